"""The rules by which the real API rejects a request, and thinking signatures that bind a conversation."""

import hashlib
import json
import re
from collections.abc import Iterator

from swarm.model.blocks import Block, Turn
from swarm.testing.script import blocks_of

_FIELDS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "thinking", "output_config"),
    *("cache_control", "stream", "metadata", "stop_sequences", "service_tier"),
}
_BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "thinking": {"thinking", "signature"},
    "tool_use": {"id", "name", "input"},
    "tool_result": {"tool_use_id", "content", "is_error"},
}
_SCHEMA_KEYWORDS = {
    *("type", "description", "title", "default", "enum", "const", "properties", "required", "additionalProperties"),
    *("items", "anyOf", "oneOf", "allOf", "$ref", "$defs", "$schema", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"),
}


def merged(body: Block) -> list[Turn]:
    turns: list[Turn] = []
    for message in body["messages"]:
        if not turns or turns[-1]["role"] != message["role"]:
            turns.append({"role": message["role"], "content": []})
        turns[-1]["content"] += blocks_of(message["content"])
    return turns


def _canonical(block: Block) -> bytes:
    return json.dumps({key: value for key, value in block.items() if key != "cache_control"}, sort_keys=True).encode()


def prefixes(body: Block) -> Iterator[tuple[Block, str, int]]:
    """Each block of the conversation, with a digest of all that precedes it and the tokens in that.

    An empty block stands for the end.
    """
    head = b"".join(map(_canonical, [*body.get("tools", []), *blocks_of(body.get("system", []))]))
    digest, size = hashlib.sha256(head), len(head)
    for block in [*(block for turn in merged(body) for block in turn["content"]), {}]:
        yield block, digest.hexdigest()[:32], size // 4
        data = _canonical(block)
        digest.update(data)
        size += 6000 if b'"base64"' in data else len(data)


def objections(body: Block, *, paused: bool) -> Iterator[str]:
    for field in body.keys() - _FIELDS:
        yield f"{field}: Extra inputs are not permitted"
    if not body.get("model") or not body.get("messages") or not 0 < body.get("max_tokens", 0) <= 128_000:
        yield "model, messages and a max_tokens of at most 128000 are required"
        return
    if body.get("thinking", {}).get("type", "adaptive") != "adaptive":
        yield "thinking.type: only adaptive is supported"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: forced tool use is not supported"
    if json.dumps(body).count('"cache_control": {') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    yield from _tool_objections(body.get("tools", []))
    yield from _turn_objections(merged(body), paused)
    for block, digest, _ in prefixes(body):
        if block.get("type") == "thinking" and block.get("signature") != digest:
            yield "Invalid `signature` in `thinking` block: it is bound to a different conversation"


def _tool_objections(tools: list[Block]) -> Iterator[str]:
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "tools: Tool names must be unique"
    for tool in tools:
        schema = tool["input_schema"]
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
            yield f"tools: the name {tool['name']!r} does not match the pattern"
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
            yield f"tools.{tool['name']}.input_schema must be an object, with no oneOf, anyOf or allOf at the top"
        for keyword in _keywords(schema) - _SCHEMA_KEYWORDS:
            yield f"tools.{tool['name']}.input_schema: the keyword {keyword} is not supported"


def _keywords(schema: object) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    inner = [schema.get("items"), *schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
    inner += [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    return set(schema).union(*map(_keywords, inner))


def _turn_objections(turns: list[Turn], paused: bool) -> Iterator[str]:
    if turns[0]["role"] != "user":
        yield "messages: the first message must use the user role"
    if turns[-1]["role"] != "user" and not paused:
        yield "This model does not support assistant message prefill"
    calls: list[str] = []
    for number, turn in enumerate(turns):
        content = turn["content"]
        kinds = [block["type"] for block in content]
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        if not content or kinds[-1] == "thinking":
            yield f"messages.{number}: content must not be empty, or end with a thinking block"
        if sorted(results) != sorted(calls):
            yield f"messages.{number}: each tool_use needs exactly one tool_result in the next message"
        if "tool_result" in kinds[len(results) :]:
            yield f"messages.{number}: tool_result blocks must come first"
        calls = [block["id"] for block in content if block["type"] == "tool_use"]
        for block in content:
            yield from (f"messages.{number}: {objection}" for objection in _block_objections(block))


def _block_objections(block: Block) -> Iterator[str]:
    for field in block.keys() - _BLOCK_FIELDS.get(block["type"], set()) - {"type", "cache_control"}:
        yield f"{block['type']}.{field}: Extra inputs are not permitted"
    if block["type"] == "text" and not block["text"].strip():
        yield "text content blocks must contain non-whitespace text"
    if block["type"] == "tool_use" and not isinstance(block["input"], dict):
        yield "tool_use.input: Input should be a valid dictionary"
    if block["type"] == "tool_result" and (block.get("is_error") or block.get("content")):
        for inner in blocks_of(block.get("content") or ""):
            yield from _block_objections(inner)
