"""OpenAI's Responses API. Nothing is stored there: the reasoning comes back encrypted, and is kept with the turn."""

import json
from collections.abc import Iterator
from typing import Any

from swarm.providers.base import Block, Prompt, Turn, calls_of, text_of
from swarm.providers.openai import (
    Call,
    Draft,
    OpenAIProvider,
    cache_key,
    data_url,
    result_parts,
    state_of,
    without_refused,
)
from swarm_teamfiles.schema import Effort

_INCOMPLETE = {"content_filter": "refusal"}  # any other reason means that it was cut off


class ResponsesProvider(OpenAIProvider):
    optional = (
        ("summary", r"summar|\breasoning\b"),
        ("include", r"\binclude\b|encrypted"),
        ("prompt_cache_key", r"prompt_cache_key"),
    )

    def _request(self, model: str, effort: Effort | None, prompt: Prompt, refused: set[str]) -> Block:
        tools = [
            {"type": "function", "name": tool["name"], "description": tool.get("description", "")}
            | {"parameters": tool["input_schema"], "strict": False}
            for tool in prompt.tools
        ]
        settings = {
            "tools": tools,
            "tool_choice": None if prompt.may_call_tools else "none",
            "reasoning": without_refused({"effort": effort, "summary": "auto"}, refused),
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": cache_key(prompt),
        }
        items = [item for turn in prompt.messages for item in _items(turn)]
        request = {"model": model, "instructions": text_of(prompt.system), "input": items, "store": False}
        return request | without_refused(settings, refused)

    async def _open(self, request: Block) -> Any:
        return await self.client.responses.create(model=request["model"], stream=True, extra_body=request)

    def _take(self, event: Block, draft: Draft) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                draft.write(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                draft.write(event["delta"], thinking=True)
            case "response.reasoning_summary_part.done":
                draft.write("\n\n", thinking=True)
            case "response.output_item.done":
                _take_item(event["item"], draft)
            case "response.completed":
                draft.usage = event["response"].get("usage") or {}
                draft.stop_reason = draft.stop_reason or "end_turn"
            case "response.incomplete":
                draft.usage = event["response"].get("usage") or {}
                reason = (event["response"].get("incomplete_details") or {}).get("reason", "")
                draft.stop_reason = _INCOMPLETE.get(reason, "max_tokens")
            case "response.failed":
                raise self.classify(event["response"].get("error") or {})
            case "error":
                raise self.classify({key: value for key, value in event.items() if key != "type"})


def _take_item(item: Block, draft: Draft) -> None:
    """The items are kept in their order, but without the arguments of calls, which the turn's blocks have."""
    kept = {key: value for key, value in item.items() if key not in ("status", "arguments") and value is not None}
    if item["type"] == "function_call":
        draft.calls.append(Call(item["call_id"], item["name"], item["arguments"]))
    elif item["type"] == "message" and any(part["type"] == "refusal" for part in item["content"]):
        draft.stop_reason = "refusal"
    elif item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content")):
        draft.state["is_partial"] = True  # sent back, it would be looked for among the stored items
    draft.state.setdefault("items", []).append(kept)


def _items(turn: Turn) -> Iterator[Block]:
    if turn["role"] == "assistant":
        yield from _assistant_items(turn["content"])
        return
    parts = []
    for block in turn["content"]:
        if block["type"] == "tool_result":
            text, images = result_parts(block)
            output = [{"type": "input_text", "text": text}, *map(_image, images)] if images else text
            yield {"type": "function_call_output", "call_id": block["tool_use_id"], "output": output}
        else:
            parts.append(_image(block) if block["type"] == "image" else {"type": "input_text", "text": block["text"]})
    if parts:
        yield {"type": "message", "role": "user", "content": parts}


def _image(block: Block) -> Block:
    return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}


def _assistant_items(blocks: list[Block]) -> list[Block]:
    """The server's own items if the turn is as it gave it, since reasoning must be followed by what it led to."""
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": json.dumps(call.input, ensure_ascii=False),
        }
        for call in calls_of(blocks)
    ]
    state = state_of(blocks)
    given = state.get("items", [])
    is_whole = sum(item["type"] == "function_call" for item in given) == len(calls)
    if given and is_whole and given[-1]["type"] != "reasoning" and not state.get("is_partial"):
        remaining = iter(calls)
        return [item | next(remaining) if item["type"] == "function_call" else item for item in given]
    said = [{"type": "output_text", "text": text, "annotations": []}] if (text := text_of(blocks)) else []
    return [{"type": "message", "role": "assistant", "content": said}, *calls] if said else calls
