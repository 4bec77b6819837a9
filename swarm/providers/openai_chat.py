"""OpenAI's Chat Completions API, which Gemini, OpenRouter, Ollama, vLLM and llama.cpp serve too."""

import json
from collections.abc import Iterator
from typing import Any

from swarm.providers.base import Block, Prompt, Turn, calls_of, text_block, text_of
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

_STOP_REASONS = {
    "length": "max_tokens",
    "content_filter": "refusal",
    "malformed_function_call": "schema_enforcement_failed",
}
_REASONING = ("reasoning_content", "reasoning")  # servers differ in what they call it
# Gemini wants a signature on each call. This is the one that Google gives for calls that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatProvider(OpenAIProvider):
    optional = (
        ("stream_options", r"stream_options|include_usage"),
        ("prompt_cache_key", r"prompt_cache_key"),
        ("cache_control", r"cache_control"),
        ("calls without reasoning", r"reasoning_content.*(passed back|missing)"),
        ("reasoning", r"\breasoning(_content|_details)?\b"),
    )

    def _request(self, model: str, effort: Effort | None, prompt: Prompt, refused: set[str]) -> Block:
        functions = [
            {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["input_schema"]}
            for tool in prompt.tools
        ]
        settings = {
            "tools": [{"type": "function", "function": function} for function in functions],
            "tool_choice": None if prompt.may_call_tools else "none",
            "reasoning_effort": effort,
            "stream_options": {"include_usage": True},
            "prompt_cache_key": None if self.endpoint else cache_key(prompt),
            "cache_control": {"type": "ephemeral"} if "claude" in model else None,  # it caches only when asked to
        }
        messages: list[Block] = [{"role": "system", "content": text_of(prompt.system)}]
        for turn in prompt.messages:
            if turn["role"] == "user":
                messages += _user_messages(turn)
            else:
                messages.append(_assistant_message(turn, model, refused))
        return {"model": model, "messages": messages} | without_refused(settings, refused)

    async def _open(self, request: Block) -> Any:
        create = self.client.chat.completions.create
        return await create(model=request["model"], messages=[], stream=True, extra_body=request)

    def _take(self, event: Block, draft: Draft) -> None:
        draft.usage = event.get("usage") or draft.usage
        for choice in event.get("choices") or ():
            _take_delta(choice.get("delta") or {}, draft)
            if (reason := str(choice.get("finish_reason") or "").lower()) == "error":
                raise self.classify(choice.get("error") or {})
            if reason:
                draft.stop_reason = draft.stop_reason or _STOP_REASONS.get(reason.rpartition(" ")[2], "end_turn")


def _take_delta(delta: Block, draft: Draft) -> None:
    if field := next((name for name in _REASONING if delta.get(name)), None):
        draft.write(delta[field], thinking=True)
        draft.state["field"] = field
    if details := delta.get("reasoning_details"):
        _take_details(details, draft.state.setdefault("reasoning_details", []))
    if text := delta.get("content"):
        draft.write(text)
    if delta.get("refusal"):
        draft.stop_reason = "refusal"
    for piece in delta.get("tool_calls") or ():
        _take_call(piece, draft)


def _take_details(pieces: list[Block], details: list[Block]) -> None:
    """OpenRouter streams one signed text in pieces, and wants it back whole."""
    for piece in pieces:
        last = details[-1] if details else {}
        if piece.get("type") == last.get("type") == "reasoning.text" and piece.get("index") == last.get("index"):
            text = (last.get("text") or "") + (piece.get("text") or "")
            last.update({key: value for key, value in piece.items() if value}, text=text)
        else:
            details.append(piece)


def _take_call(piece: Block, draft: Draft) -> None:
    """A name begins a call. Gemini gives its calls no index, or all the same one."""
    function, index = piece.get("function") or {}, piece.get("index")
    known = draft.calls[index] if isinstance(index, int) and index < len(draft.calls) else None
    is_continued = known and known.id and piece.get("id") in (None, known.id)
    if function.get("name") and not is_continued:
        draft.calls.append(Call(piece.get("id") or "", function["name"]))
        known = None
    call = known if known and is_continued else draft.calls[-1]
    call.arguments += function.get("arguments") or ""
    if signature := piece.get("extra_content"):
        place = next(number for number, other in enumerate(draft.calls) if other is call)
        draft.state.setdefault("signatures", {})[str(place)] = signature


def _user_messages(turn: Turn) -> Iterator[Block]:
    """A tool's message holds only text, so its images follow in one from the user."""
    rest: list[Block] = []
    for block in turn["content"]:
        if block["type"] != "tool_result":
            rest.append(block)
            continue
        text, images = result_parts(block)
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
        if images:
            rest += [text_block(f"The images in the result of {block['tool_use_id']}:"), *images]
    if any(block["type"] == "image" for block in rest):
        yield {"role": "user", "content": list(map(_part, rest))}
    elif rest:
        yield {"role": "user", "content": text_of(rest)}


def _part(block: Block) -> Block:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": data_url(block)}}
    return text_block(block["text"])


def _assistant_message(turn: Turn, model: str, refused: set[str]) -> Block:
    blocks = turn["content"]
    state = state_of(blocks)
    signatures = state.get("signatures") or (
        {"0": _UNSIGNED} if model.removeprefix("models/").startswith("gemini") else {}
    )
    calls = []
    for place, call in enumerate(calls_of(blocks)):
        function = {"name": call.name, "arguments": json.dumps(call.input, ensure_ascii=False)}
        calls.append({"id": call.id, "type": "function", "function": function})
        if str(place) in signatures:
            calls[-1]["extra_content"] = signatures[str(place)]
    message: Block = {"role": "assistant", "content": text_of(blocks) or None}
    if calls:
        message["tool_calls"] = calls
    with_reasoning = "reasoning" not in refused
    if with_reasoning and "reasoning_details" in state:
        message["reasoning_details"] = state["reasoning_details"]
    elif with_reasoning and "field" in state:
        message[state["field"]] = next(block["thinking"] for block in blocks if "state" in block)
    elif calls and "calls without reasoning" in refused:
        message["reasoning_content"] = "(Not kept.)"
    return message
