"""`swarm mcp`: one member's place in a team, offered to any MCP client."""

import asyncio
import os
import time
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.agent.dispatch import Arguments, define
from swarm.agent.markup import bounded
from swarm.launcher.sockets import address
from swarm.ops import spawn, status
from swarm.runtime.prompt import envelope, is_conversation
from swarm.state.mail import inbox_of, post
from swarm.tools.agents import Delegation, spec_from
from swarm.tools.board import BOARD_CALLS, BoardCall
from swarm.tools.messages import ProtocolMessage, SendMessage
from swarm_mailbox.message import Message
from swarm_mailbox.reader import take_unread
from swarm_mailbox.watch import SLOW_RESCAN, wakeups
from swarm_teamfiles.errors import SwarmError, explain, problems
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

_MORE = "There is more. Call ReadInbox again."
_ONE_READING = 60_000  # clients cut longer results, and what they cut would be lost


class ReadInbox(Arguments):
    """Take your unread team mail. Each message comes once."""

    wait: float = Field(0, ge=0, le=3600, description="If there is none, wait so many seconds for some.")


class ListMembers(Arguments):
    """List the team's members, with what each is doing."""


class Teammate(Delegation):
    """Hire a teammate, in a pane of its own. Its report comes as mail. The prompt is all that it will know."""

    model_config = ConfigDict(title="Agent")

    name: str = Field(description="Letters, digits, `-` and `_`.")


class McpSeat:
    def __init__(self, store: Store, member: Member) -> None:
        self._store, self._member = store, member
        offered: list[type[BaseModel]] = [SendMessage, ReadInbox, ListMembers, *BOARD_CALLS]
        self._tools = {define(shape)["name"]: shape for shape in offered + [Teammate] * (member.role == "lead")}

    async def serve(self) -> None:
        instructions = f"You are {self._member.name} in the team {self._store.name}. ReadInbox gives you your mail."
        server = Server("swarm", instructions=instructions, on_list_tools=self._list, on_call_tool=self._call)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list(self, _context: Any, _page: Any) -> types.ListToolsResult:
        if self._member.cli:  # its supervisor holds the first mail back until now
            _, supervisor = await asyncio.open_unix_connection(address(self._store.paths.root, self._member.name))
            supervisor.write(b'{"hook_event_name": "ToolsListed"}\n')
            supervisor.close()
        return types.ListToolsResult(tools=[types.Tool(**define(shape)) for shape in self._tools.values()])

    async def _call(self, _context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        failed = True
        try:
            if call.name not in self._tools:
                raise SwarmError(f"There is no tool {call.name!r}.")
            given = self._tools[call.name].model_validate(call.arguments or {})
            text = await (
                self._read(given.wait) if isinstance(given, ReadInbox) else asyncio.to_thread(self._do, given)
            )
            failed = False
        except ValidationError as error:
            text = f"Wrong arguments: {problems(error)}."
        except (SwarmError, OSError) as error:
            text = explain(error)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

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
                hired = spawn.spawn(store, member, spec_from(given, store, None))
                return f"{hired.name} has started. Its report will come as mail."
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
