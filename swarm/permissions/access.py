"""What a call wants, the modes and rules that it is judged by, and the verdict."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Mode

MODES: tuple[Mode, ...] = get_args(Mode)


def is_wider(mode: Mode, than: Mode) -> bool:
    return MODES.index(mode) > MODES.index(than)


def narrowest(*modes: Mode) -> Mode:
    return min(modes, key=MODES.index)


@dataclass(frozen=True)
class Target:
    """A path as it was given, made absolute, and where it leads."""

    given: Path
    real: Path

    @classmethod
    def of(cls, path: str | Path, cwd: Path) -> "Target":
        if "\0" in str(path):
            raise SwarmError("A path cannot hold a NUL character.")
        joined = os.path.join(cwd, path)
        return cls(Path(os.path.normpath(joined)), Path(os.path.realpath(joined)))


@dataclass(frozen=True)
class Reads:
    tool: str
    target: Target


@dataclass(frozen=True)
class Writes:
    tool: str
    target: Target


@dataclass(frozen=True)
class Runs:
    command: str
    outside_sandbox: bool = False
    tool: str = "Bash"


@dataclass(frozen=True)
class Uses:
    """Anything else. What is `harmless` runs unless a rule denies its tool."""

    tool: str
    harmless: bool = True
    subject: str = ""  # what a rule's pattern is matched against: an address, a kind of agent, `domain:HOST`
    leaves_team: bool = False


Access = Reads | Writes | Runs | Uses


@dataclass(frozen=True)
class Roots:
    """The folders that matter to one agent, with links resolved."""

    cwd: Path
    swarm_home: Path
    scratch: Path
    readable: tuple[Path, ...] = ()  # of the team's own files: long outputs, and its own transcript
    project: Path | None = None  # the team's folder, if the agent works in another


@dataclass(frozen=True)
class Policy:
    mode: Mode = "default"
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    sandbox: bool = False
    ask: tuple[str, ...] = ()
    limits: tuple[tuple[str, ...], ...] = ()  # from each agent definition: the only calls of some tools that it gives
    conflicts: tuple[
        tuple[str, str], ...
    ] = ()  # a worktree and a file in it, which a merge left for this agent to edit


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["allow", "ask", "deny"]
    by: str
    reason: str = ""
    rules: tuple[str, ...] = ()  # the narrow rules that would allow this from now on
    command: str | None = None  # what to run in place of the given command
    sandboxed: bool = False

    @property
    def refusal(self) -> str:
        return f"Permission denied by {self.by}: {self.reason}"
