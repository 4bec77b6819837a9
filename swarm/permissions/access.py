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
    other_name: str = ""  # Claude Code's for an MCP tool, where ours has a digest


@dataclass(frozen=True)
class Connects:
    """A sandboxed command, through the proxy. A name is judged first, and then a private address that it leads to."""

    host: str
    port: int
    is_private: bool = False
    by_name: str = ""  # the name that led to this address
    tool: str = "Network"

    @property
    def subject(self) -> str:
        """What one answer covers. Each port of a private address is likely to be another service."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.is_private else host


Access = Reads | Writes | Runs | Uses | Connects


@dataclass(frozen=True)
class Roots:
    """The folders that matter to one agent, with links resolved."""

    cwd: Path
    swarm_home: Path
    scratch: Path
    readable: tuple[Path, ...] = ()  # of the team's own files: long outputs, and its own transcript
    project: Path | None = None  # the team's folder, if the agent works in another
    skills: tuple[Path, ...] = ()  # the folders of those that lie outside the working folder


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
    has_edit_tools: bool = True
    hosts: tuple[tuple[str, bool], ...] = ()  # those that the person was asked about, each with the answer
    sandbox_env: tuple[str, ...] = ()  # patterns for variables that the sandbox keeps, whatever they look like
    protected: tuple[str, ...] = ()  # files that say what swarm runs, which the sandbox keeps read-only


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["allow", "ask", "deny"]
    by: str
    reason: str = ""
    rules: tuple[str, ...] = ()  # the narrow rules that would allow this from now on
    command: str | None = None  # what to run in place of the given command
    sandboxed: bool = False
    read_only: bool = False  # the command cannot change the working folder: by proof, or because the sandbox stops it
    only_git: bool = False  # it is proven to show no file but through git, and none there that is protected

    @property
    def refusal(self) -> str:
        return f"Permission denied by {self.by}: {self.reason}"
