"""The Provider interface, with the messages that go to a model and the errors that come back."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from swarm.providers import Endpoint
from swarm.providers.usage import Usage
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Effort
from swarm_teamfiles.text import storable

# Signatures cover blocks byte for byte, so they are carried as the API wrote them, not remodelled.
Block = dict[str, Any]
EFFORTS: tuple[Effort, ...] = get_args(Effort)
MAX_OUTPUT_TOKENS = 64_000
DEFAULT_WINDOW = 200_000


class Turn(TypedDict):
    role: Literal["user", "assistant"]
    content: list[Block]


@dataclass(frozen=True)
class Prompt:
    system: list[Block]
    tools: list[Block]
    messages: list[Turn]
    may_call_tools: bool = True


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: object


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def image_block(media_type: str, base64: str) -> Block:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}}


def text_of(blocks: list[Block]) -> str:
    return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")


def calls_of(blocks: list[Block]) -> list[ToolCall]:
    return [ToolCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]


def storable_blocks(blocks: list[Block]) -> list[Block]:
    return list(json.loads(storable(json.dumps(blocks, ensure_ascii=False))))


def without_thinking(turns: list[Turn]) -> list[Turn]:
    thinking = ("thinking", "redacted_thinking")
    return [Turn(role=t["role"], content=[b for b in t["content"] if b["type"] not in thinking]) for t in turns]


class ProviderError(SwarmError):
    """Trying again now would not help."""


class TransientError(ProviderError):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class ContextTooLong(ProviderError):
    """The conversation must shrink. `window` is the server's limit, if it named one."""

    def __init__(self, cause: str, window: int | None = None) -> None:
        super().__init__(cause)
        self.window = window


class StaleThinking(ProviderError):
    """The server no longer accepts the conversation's thinking blocks."""


class UnsupportedSetting(ProviderError):
    """The model does not take one of the request's settings."""

    def __init__(self, cause: str, setting: Literal["thinking", "effort", "max_tokens"], most: int = 0) -> None:
        super().__init__(cause)
        self.setting, self.most = setting, most


class ContentRefused(ProviderError):
    """Something in the conversation is refused, and will be for as long as it is there."""


class ImagesRefused(ContentRefused):
    """With no paths, any of them."""

    def __init__(self, cause: str, paths: list[str]) -> None:
        super().__init__(cause)
        self.paths = paths


class ToolRefused(ContentRefused):
    def __init__(self, cause: str, tool: str) -> None:
        super().__init__(cause)
        self.tool = tool  # its place in the list, or its name


@dataclass(frozen=True)
class Traits:
    """What a model takes. Of one that is not known, all is assumed until its server says otherwise."""

    adaptive_thinking: bool = True
    efforts: tuple[Effort, ...] = EFFORTS
    max_output: int = MAX_OUTPUT_TOKENS
    window: int | None = None

    def nearest_effort(self, wanted: Effort | None) -> Effort | None:
        """The highest that it has up to the one wanted."""
        lower = EFFORTS[: EFFORTS.index(wanted) + 1] if wanted else ()
        return next((effort for effort in reversed(lower) if effort in self.efforts), None)


@dataclass(frozen=True)
class Answer:
    content: list[Block]
    stop_reason: str
    spend: Usage
    refused_as: str = ""  # the category of a refusal


class Listener:
    def streamed(self, text: str, *, thinking: bool) -> None:
        """A piece of the reply has arrived."""

    def wasted(self, spend: Usage) -> None:
        """A stream broke off, but its tokens are billed."""


class Provider(ABC):
    """One model API. Conversations are stored as Messages API blocks, so any other API translates them here.

    Such an API keeps what it needs back, such as encrypted reasoning, under `state` in a thinking block.
    A process makes one instance, which all its agents share. It may keep what it learns in the folder `cache`.
    """

    def __init__(self, cache: Path | None = None, endpoint: Endpoint | None = None) -> None:
        self.cache, self.endpoint = cache, endpoint

    @classmethod
    async def warm_up(cls) -> None:
        """Build whatever the SDK builds on first use. The launcher calls this before it forks, so it is shared."""

    @abstractmethod
    async def stream(self, model: str, effort: Effort | None, prompt: Prompt, listener: Listener) -> Answer:
        """Make one attempt at a reply. The type of the ProviderError that it raises says what to do next."""

    def traits(self, model: str) -> Traits:
        """What the model can do, as far as that is known without waiting."""
        return Traits()

    async def window(self, model: str) -> int:
        """The size of the model's context, in tokens."""
        return self.traits(model).window or DEFAULT_WINDOW


@dataclass(frozen=True)
class Model:
    provider: Provider
    name: str  # at its provider
    effort: Effort | None = None
    label: str = ""  # with the provider's prefix, as people name it
