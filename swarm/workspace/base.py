"""The Workspace interface: where an agent's file tools and commands run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from swarm.permissions.access import Access, Policy, Verdict
from swarm.providers.base import Block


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
