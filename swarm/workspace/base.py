"""The Workspace interface: where an agent's file tools and commands run."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from swarm.permissions.access import Access, Policy, Roots, Verdict
from swarm.permissions.paths import PathJudge
from swarm.providers.base import Block

if TYPE_CHECKING:
    from swarm.workspace.local import LocalWorkspace


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    images: list[Block] = field(default_factory=list)
    saw: dict[str, str] = field(default_factory=dict)
    is_wait: bool = False  # it waited for something that is still under way, so a repeat is no loop
    note: str = ""  # for the model, after the text
    diff: str = ""  # for the person; the model does not get it


@dataclass(frozen=True)
class Action:
    """A call that has been checked but not yet allowed. Making one must change nothing."""

    title: str
    access: Access
    perform: Callable[[Verdict], Awaitable[Output]]
    detail: Callable[[], str] = str  # what the person is shown when asked
    judge: Callable[[Policy], Awaitable[Verdict]] | None = None  # for an access that must be judged elsewhere


@dataclass(frozen=True)
class Exit:
    status: int
    problem: str = ""  # why it was ended early


# What a file tool does with its arguments. It is run on the machine that has the files.
FileOperation = Callable[[Any, "LocalWorkspace"], Action]


class Workspace(ABC):
    """One agent's files and commands. A tool does not know whether they are local, sandboxed or remote."""

    roots: Roots
    policy: Callable[[], Policy]  # read anew each time, since modes and rules change while the agent runs

    def paths(self) -> PathJudge:
        return PathJudge(self.policy(), self.roots)

    @abstractmethod
    async def prepare(self, operation: FileOperation, arguments: BaseModel) -> Action:
        """Check a call of a file tool, and change nothing yet."""

    @abstractmethod
    async def judge(self, access: Access, policy: Policy) -> Verdict: ...

    @abstractmethod
    async def run(self, command: str, verdict: Verdict, env: Mapping[str, str], write: Callable[[bytes], None]) -> Exit:
        """Run a command that was allowed, in the way that its verdict prescribes, with `env` added."""

    @abstractmethod
    def instructions(self) -> list[str]:
        """The project's instructions for agents."""

    @abstractmethod
    def owner_variables(self) -> dict[str, str]:
        """For any process that is started here: by these it finds its team, and is found by `close`."""

    @abstractmethod
    async def close(self) -> None:
        """End whatever was started."""
