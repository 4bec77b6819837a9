"""What an agent does, as events. Panes, `peek` and the progress lines of `swarm run` are all drawn from these."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from swarm_mailbox.message import Message
from swarm_teamfiles.clock import timestamp


@dataclass(frozen=True)
class _Stored:
    at: str = field(default_factory=timestamp, kw_only=True, compare=False)


@dataclass(frozen=True)
class MailTaken(_Stored):
    message: Message
    kind: Literal["mail"] = "mail"


@dataclass(frozen=True)
class Said(_Stored):
    """The whole text of a reply."""

    text: str
    kind: Literal["text"] = "text"


@dataclass(frozen=True)
class CallEnded(_Stored):
    title: str
    output: str
    is_error: bool = False
    diff: str = ""
    kind: Literal["call"] = "call"

    @property
    def is_command(self) -> bool:
        return self.title.startswith("Bash(")


@dataclass(frozen=True)
class Remark(_Stored):
    """Something that swarm says about the agent."""

    text: str
    is_error: bool = False
    kind: Literal["remark"] = "remark"


COMPACTING = "Compacting the conversation."  # the remark before a summary
StoredEvent = MailTaken | Said | CallEnded | Remark

# The other events show what is under way, and are not stored.


@dataclass(frozen=True)
class Streamed:
    text: str
    thinking: bool = False


@dataclass(frozen=True)
class Replied:
    """The stream is over."""


@dataclass(frozen=True)
class CallStarted:
    title: str


@dataclass(frozen=True)
class BackingOff:
    """With no cause, the pause is over."""

    cause: str | None
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.cause}; retrying in {math.ceil(self.seconds)} s" if self.cause else ""


@dataclass(frozen=True)
class StateChanged:
    state: str
    context_tokens: int = 0
    price: str = ""
    activity: str = ""


Event = StoredEvent | Streamed | Replied | CallStarted | BackingOff | StateChanged
Sink = Callable[[Event], None]
