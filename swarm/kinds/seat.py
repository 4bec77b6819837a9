"""One agent's place in a team: what its tools work with."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from swarm.agent.tool import Tool
from swarm.kinds.display import Display
from swarm.kinds.feed import Feed
from swarm.kinds.leaving import Leaving
from swarm.permissions.access import Place
from swarm.permissions.paths import PathJudge
from swarm.team import requests
from swarm.team.policy import policy_of
from swarm.team.requests import Request
from swarm.transcript.history import History
from swarm.workspace.processes import MARKER
from swarm.workspace.shell import command_environment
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


@dataclass
class Seat:
    store: Store
    name: str
    history: History
    feed: Feed
    display: Display
    leaving: Leaving
    revived: bool
    ran_commands: bool = False

    def __post_init__(self) -> None:
        paths = self.store.paths
        readable = (paths.outputs, self.history.path)
        self.place = Place(Path(self.store.read().cwd), paths.home, paths.scratch, readable)

    @property
    def member(self) -> Member:
        return self.store.read().member(self.name)

    def paths(self) -> PathJudge:
        return PathJudge(policy_of(self.store, self.name), self.place)

    def command_environment(self) -> dict[str, str]:
        self.ran_commands = True
        own = {"SWARM_HOME": str(self.place.swarm_home), "SWARM_TEAM": self.store.name, "SWARM_MEMBER": self.name}
        return command_environment(os.environ) | own | {MARKER: self.display.presence.life}

    def id_for(self, prefix: str, *cause: object) -> str:
        """The same after a restart, as long as the conversation stands at the same step."""
        return derived_id(prefix, self.store.read().id, self.name, self.history.standing.steps, *cause)

    async def ask(self, request: Request, what: str, is_moot: Callable[[], bool]) -> Message | None:
        """Wait for the answer, or for the question to lapse (None). A restart finds either where it left off."""
        store, paths = self.store, self.store.paths
        mailed = False
        with ExitStack() as waiting:
            waiting.enter_context(self.feed.watching(paths.team_file, paths.pace, paths.requests))
            while True:
                # An answer is sent before its request is removed, so look in the other order.
                standing = requests.find_request(store, request.id)
                self.feed.refresh()
                if self._response_to(request) or is_moot():
                    requests.withdraw(store, request.id)
                    self.feed.refresh()  # what made it moot may have been an answer, which is whole by now
                    return self._response_to(request)
                if (standing or request).to == USER and store.read().unattended:
                    requests.withdraw(store, request.id)
                    self.display.show(unasked=self.display.presence.unasked + 1)
                    raise NobodyToAsk
                if not mailed:
                    waiting.enter_context(self.display.waiting(what))
                if not (standing and mailed) and not self.leaving.decided:
                    requests.put(store, request)
                mailed = True
                await self.feed.changed(math.inf)

    def _response_to(self, request: Request) -> Message | None:
        if request.hold:
            return None  # the whole team shares it, so its answer is read from the team's state
        kind, judges = request.type.replace("request", "response"), (USER, LEAD if "plan" in request.type else USER)
        matches = (m for m in self.feed.messages if (m.type, m.request_id) == (kind, request.id) and m.sender in judges)
        return next(matches, None)
