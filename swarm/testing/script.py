"""What a script is given, and what it answers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from threading import Event
from typing import Literal

from swarm.providers.base import Block, text_block

Fault = Literal["drop", "overloaded", "early_end", "empty", "silent", "garbled"]


def blocks_of(content: str | list[Block]) -> list[Block]:
    return [text_block(content)] if isinstance(content, str) else content


def _texts(blocks: list[Block]) -> list[str]:
    inner = (
        _texts(blocks_of(b.get("content", []))) if b["type"] == "tool_result" else [b.get("text", "")] for b in blocks
    )
    return [text for texts in inner for text in texts if text]


@dataclass(frozen=True)
class Request:
    body: Block  # in the Messages API's terms, whichever API it came by
    at: float  # time.monotonic() on arrival
    headers: dict[str, str] = field(default_factory=dict)
    api: str = "anthropic"
    raw: Block = field(default_factory=dict)  # as it was sent

    @property
    def system(self) -> str:
        return "\n".join(_texts(blocks_of(self.body.get("system", []))))

    @cached_property
    def agent(self) -> str:
        """The name of the member that is calling."""
        found = re.findall(r"^You are (\S+), in team", self.system + self._notices, re.MULTILINE)
        return found[-1] if found else ""

    @property
    def _notices(self) -> str:
        """A fork has its parent's system prompt, and is told its own name in a notice."""
        texts = (block.get("text", "") for message in self.body["messages"] for block in blocks_of(message["content"]))
        return "".join(text for text in texts if text.startswith("<notice>\nYou are "))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self) -> str:
        """All text and tool results in the conversation."""
        return "\n".join(text for message in self.body["messages"] for text in _texts(blocks_of(message["content"])))

    @property
    def _latest(self) -> list[Block]:
        since = takewhile(lambda message: message["role"] != "assistant", reversed(self.body["messages"]))
        messages = reversed([*since] or self.body["messages"][-1:])
        return [block for message in messages for block in blocks_of(message["content"])]

    @property
    def new(self) -> str:
        """The text and tool results since the model last spoke."""
        return "\n".join(_texts(self._latest))

    @property
    def results(self) -> list[Block]:
        return [block for block in self._latest if block["type"] == "tool_result"]

    @property
    def request_id(self) -> str:
        """The newest request_id that the model has been shown."""
        return str(re.findall(r'request_id="(\w+)"', self.text)[-1])

    @property
    def wants_summary(self) -> bool:
        return bool(self.body.get("tool_choice") == {"type": "none"})


@dataclass(frozen=True)
class Reply:
    """Add replies to join their content: `say("Looking.") + call("Read", file_path="a")`."""

    content: tuple[Block, ...] = ()
    stop_reason: str | None = None  # by default, what the content implies
    usage: Block | None = None  # by default, counted from the sizes, with a simulated cache
    status: int = 200
    error: Block | None = None
    headers: dict[str, str] = field(default_factory=dict)
    fault: Fault | None = None  # how the stream goes wrong, just before its end
    after: Event | None = None  # held back until this is set
    pause: float = 0  # seconds between the stream's events

    def __add__(self, other: "Reply") -> "Reply":
        return replace(self, content=self.content + other.content)

    def but(self, **changes: object) -> "Reply":
        return replace(self, **changes)  # type: ignore[arg-type]


Step = Reply | Callable[[Request], Reply]


def say(text: str) -> Reply:
    return Reply((text_block(text),))


def call(tool: str, /, **arguments: object) -> Reply:
    return Reply(({"type": "tool_use", "name": tool, "input": arguments},))


def fail(status: int, type: str, message: str = "Scripted failure", *, code: str | None = None) -> Reply:
    details = {"details": {"error_code": code}} if code else {}
    return Reply(status=status, error={"type": type, "message": message, **details})
