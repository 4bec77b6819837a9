"""One agent's place in a team: what its tools work with."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from swarm.agent.dispatch import Dispatcher, Tool
from swarm.agent.events import Sink
from swarm.agent.transcript import History
from swarm.ops import approvals, limits
from swarm.ops.merge import edit_log
from swarm.ops.policy import policy_of
from swarm.permissions.access import Roots
from swarm.runtime.inbox import InboxWatcher, ShutdownHandler
from swarm.runtime.reporter import StateReporter
from swarm.runtime.tasks import TaskRunner
from swarm.state.mail import inbox_of
from swarm.state.requests import Request, find_request
from swarm.workspace.local import Desk, command_environment
from swarm.workspace.processes import MARKER
from swarm.workspace.ssh import SshConnection
from swarm_mailbox.message import Message
from swarm_teamfiles.names import LEAD, USER, derived_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


class NobodyToAsk(Exception):
    pass


@dataclass(frozen=True)
class Role:
    prompt: str
    tools: tuple["Tool[Seat]", ...]
    script: Callable[["Seat", "Dispatcher[Seat]"], Awaitable[str]] | None = None  # takes its turns in place of a model
    uses_mcp: bool = True


class Toolset(Protocol):
    """Tools from outside swarm, which all the agents of one process share."""

    async def start(self, seat: "Seat") -> None: ...

    def tools(self) -> "list[Tool[Seat]]": ...

    def instructions(self) -> list[str]: ...

    def news(self) -> str: ...


class Seat:
    def __init__(
        self, store: Store, name: str, role: Role, sink: Sink, pane: str | None, extras: Toolset | None
    ) -> None:
        paths = store.paths
        self.store, self.name, self._role = store, name, role
        self.extras = extras if role.uses_mcp else None
        self.history = History(paths.of(name).transcript)
        self.display = StateReporter(store, name, self.history, sink, pane)
        self.feed = InboxWatcher(inbox_of(store, name), self.history.state.bookmark)
        self.leaving = ShutdownHandler(store, name, self.display.member_state.run_id)
        self.jobs = TaskRunner(store, self.feed)
        team = store.read()
        readable = (paths.outputs, paths.tasks, self.history.path, paths.worktrees)
        self.roots = Roots(Path(team.cwd_of(self.member)), paths.home, paths.scratch, readable, Path(team.cwd))
        self.revived = bool(self.history.state.steps)
        self.has_delegated = self.revived
        self.ran_commands = False
        self.withdraws_on_cancel = False  # otherwise a question stands, for the run that follows
        self.link = SshConnection(paths.home, remote) if (remote := self.member.remote) else None
        self.unconfirmed: dict[tuple[str, str], str] = {}

    @property
    def member(self) -> Member:
        return self.store.read().member(self.name)

    def tools(self) -> "list[Tool[Seat]]":
        member = self.member
        return [
            tool
            for tool in (*self._role.tools, *(self.extras.tools() if self.extras else ()))
            if member.has_tool(tool.name)
        ]

    @property
    def desk(self) -> Desk:
        store, team, principal = self.store, self.store.read(), self.member
        while principal.is_temporary and principal.role != "worker" and (parent := team.find(principal.parent or "")):
            principal = parent
        on_behalf_of = principal.name if principal.name != self.name else None
        policy, progress = partial(policy_of, store, self.name), partial(limits.note_progress, store)
        return Desk(self.name, on_behalf_of, self.roots, policy, self.history.state.seen, edit_log(store), progress)

    def marks(self) -> dict[str, str]:
        """The variables by which whatever this member starts finds its team, and is found at the end."""
        self.ran_commands = True
        own = {"SWARM_HOME": str(self.roots.swarm_home), "SWARM_TEAM": self.store.name, "SWARM_MEMBER": self.name}
        return own | {MARKER: self.display.member_state.run_id}

    def command_environment(self) -> dict[str, str]:
        return command_environment(os.environ) | self.marks()

    def id_for(self, prefix: str, *cause: object) -> str:
        """The same after a restart, as long as the conversation stands at the same step."""
        return derived_id(prefix, self.store.read().id, self.name, self.history.state.steps, *cause)

    async def ask(self, request: Request, what: str, is_moot: Callable[[], Awaitable[bool]]) -> Message | None:
        """Wait for the answer, or for the question to lapse (None). A restart finds either where it left off."""
        store, paths = self.store, self.store.paths
        mailed = False
        with ExitStack() as waiting:
            waiting.enter_context(self.feed.watching(paths.team_file, paths.counters, paths.requests))
            while True:
                # An answer is sent before its request is removed, so look in the other order.
                standing = find_request(store, request.id)
                self.feed.refresh()
                if self._response_to(request) or await is_moot():
                    approvals.withdraw(store, request.id)
                    self.feed.refresh()  # what made it moot may have been an answer, which is whole by now
                    return self._response_to(request)
                if (standing or request).to == USER and store.read().unattended:
                    approvals.withdraw(store, request.id)
                    self.display.show(unasked=self.display.member_state.unasked + 1)
                    raise NobodyToAsk
                if not mailed:
                    waiting.enter_context(self.display.waiting(what))
                if not (standing and mailed) and not self.leaving.decided:
                    approvals.open_request(store, request)
                mailed = True
                try:
                    await self.feed.changed(math.inf)
                except asyncio.CancelledError:
                    if self.withdraws_on_cancel:
                        approvals.withdraw(store, request.id)
                    raise

    def _response_to(self, request: Request) -> Message | None:
        if request.pause:
            return None  # the whole team shares it, so its answer is read from the team's state
        kind, judges = request.type.replace("request", "response"), (USER, LEAD) if request.is_plan else (USER,)
        matches = (m for m in self.feed.messages if (m.type, m.request_id) == (kind, request.id) and m.sender in judges)
        return next(matches, None)
