"""What the file tools need to know of the agent that they work for, wherever the files are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from swarm.permissions.access import Place, Policy
from swarm.permissions.paths import PathJudge
from swarm.workspace.edits import Edit, EditLog, digest


@dataclass(frozen=True)
class Desk:
    agent: str
    on_behalf_of: str | None
    place: Place
    policy: Callable[[], Policy]
    seen: Mapping[str, str]  # by path, a digest of the content that the agent knows
    log: EditLog
    on_change: Callable[[], None]

    def edit_of(self, path: Path, before: str | None, after: str | None) -> Edit:
        return Edit(
            agent=self.agent, on_behalf_of=self.on_behalf_of, path=str(path), before=digest(before), after=digest(after)
        )

    def paths(self) -> PathJudge:
        return PathJudge(self.policy(), self.place)


class AtDesk(Protocol):
    @property
    def desk(self) -> Desk: ...
