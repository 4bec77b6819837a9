"""The Messages API's shapes, without the cost of importing its SDK."""

from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

# Signatures cover blocks byte for byte, so they are carried as the API wrote them, not remodelled.
Block = dict[str, Any]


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


def without_thinking(turns: list[Turn]) -> list[Turn]:
    thinking = ("thinking", "redacted_thinking")
    return [Turn(role=t["role"], content=[b for b in t["content"] if b["type"] not in thinking]) for t in turns]
