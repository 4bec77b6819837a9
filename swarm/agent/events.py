"""What an agent tells whoever shows it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from swarm_mailbox.message import Message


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
class CallEnded:
    title: str
    output: str
    is_error: bool = False
    diff: str = ""


@dataclass(frozen=True)
class MailTaken:
    message: Message


@dataclass(frozen=True)
class BackingOff:
    """With no cause, the pause is over."""

    cause: str | None
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.cause}; retrying in {math.ceil(self.seconds)} s" if self.cause else ""


@dataclass(frozen=True)
class Remark:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class StateChanged:
    state: str
    context_tokens: int = 0
    price: str = ""
    activity: str = ""


Event = Streamed | Replied | CallStarted | CallEnded | MailTaken | BackingOff | Remark | StateChanged
Sink = Callable[[Event], None]
