"""The team's tools for a member that swarm does not drive, which calls them through `swarm mcp`."""

import asyncio
import os
import time
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.agent.dispatch import Arguments, define
from swarm.agent.markup import bounded
from swarm.ops import setup, spawn, status
from swarm.providers.base import Block
from swarm.runtime.inbox import is_conversation
from swarm.runtime.prompt import envelope
from swarm.state.mail import inbox_of, post
from swarm.tools.agents import Delegation, hired, spec_from
from swarm.tools.board import BOARD_CALLS, BoardCall
from swarm.tools.messages import ProtocolMessage, SendMessage
from swarm.tools.skills import for_outside_member, may_invoke
from swarm_mailbox.inbox import take_unread
from swarm_mailbox.message import Message
from swarm_mailbox.watch import SLOW_RESCAN, wakeups
from swarm_teamfiles.errors import SwarmError, problems
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

# A backend that must know when its agent has these tools names a socket in this variable.
TOOLS_LISTED = "SWARM_TOOLS_LISTED"
_MORE = "There is more. Call ReadInbox again."
_ONE_READING = 60_000  # clients cut longer results, and what they cut would be lost


class ReadInbox(Arguments):
    """Take your unread team mail. Each message comes once."""

    wait: float = Field(0, ge=0, le=3600, description="If there is none, wait so many seconds for some.")


class ListMembers(Arguments):
    """List the team's members, with what each is doing."""


class Teammate(Delegation):
    """Start a teammate, in a pane of its own. Its report comes as mail. The prompt is all that it will know."""

    model_config = ConfigDict(title="Agent")

    name: str = Field(description="Letters, digits, `-` and `_`.")


class OutsideMemberTools:
    def __init__(self, store: Store, member: Member) -> None:
        self._store, self._member = store, member
        self.instructions = f"You are {member.name} in the team {store.name}. ReadInbox gives you your mail."
        offered: list[type[BaseModel]] = [SendMessage, ReadInbox, ListMembers, *BOARD_CALLS]
        if member.role == "lead":
            offered.append(Teammate)
        self._tools = {define(shape)["name"]: shape for shape in offered}

    async def definitions(self) -> list[Block]:
        if path := os.environ.get(TOOLS_LISTED):
            _, backend = await asyncio.open_unix_connection(path)
            backend.write(b'{"hook_event_name": "ToolsListed"}\n')
            backend.close()
        return [define(shape) for shape in self._tools.values()]

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in self._tools:
            raise SwarmError(f"There is no tool {name!r}.")
        try:
            given = self._tools[name].model_validate(arguments)
        except ValidationError as error:
            raise SwarmError(f"Wrong arguments: {problems(error)}.") from None
        if isinstance(given, ReadInbox):
            return await self._read(given.wait)
        return await asyncio.to_thread(self._do, given)

    def _do(self, given: BaseModel) -> str:
        store, member = self._store, self._member
        match given:
            case SendMessage(message=ProtocolMessage(type="shutdown_response") as response):
                # Whatever supervises this member watches its inbox.
                own = Message(sender=member.name, to=member.name, type="shutdown_response", text="Its own answer.")
                own.request_id, own.approve, own.reason = response.as_response()
                post(store, own)
                return "Noted."
            case SendMessage():
                return given.do(store, member)
            case BoardCall():
                return given.do(store, member, os.environ)
            case Teammate():
                return hired(spawn.spawn(store, member, spec_from(given, store, None)))
        return "\n".join(f"{m.name} ({m.role}): {m.state} {m.activity}".strip() for m in status.status(store).members)

    async def _read(self, wait: float) -> str:
        """Waiting is on the event loop, so that a call that the client has given up on takes no mail."""
        inbox, deadline = inbox_of(self._store, self._member.name), time.monotonic() + wait
        if (text := self._take()) or not wait:
            return text or "No mail."
        with wakeups(inbox.path) as changed:
            while not (text := self._take()) and (left := deadline - time.monotonic()) > 0:
                await changed(min(left, SLOW_RESCAN))
        return text or "No mail."

    def _take(self) -> str:
        parts: list[str] = []
        room = _ONE_READING - len(_MORE)
        for message in take_unread(inbox_of(self._store, self._member.name)):
            if is_conversation(message):
                if may_invoke(message) and self._member.is_agent:
                    message = for_outside_member(message, setup.project_of_team(self._store, self._member.project))
                if parts and len(envelope(message)) >= room:
                    return "\n".join([*parts, _MORE])
                parts.append(self._fitted(message, room - 1))
                room -= len(parts[-1]) + 1
        return "\n".join(parts)

    def _fitted(self, message: Message, room: int) -> str:
        """Only one that does not fit a reading by itself is cut. Escaping may make a text five times as long."""
        if len(whole := envelope(message)) <= room:
            return whole
        text = bounded(message.text, self._store.paths.outputs, room // 6)
        return envelope(message.model_copy(update={"text": text, "summary": headline(message.summary or "", 500)}))
