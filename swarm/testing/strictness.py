"""The rules by which the real API rejects a request, and thinking signatures that bind a conversation."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Iterator
from functools import lru_cache

from jsonschema import Draft202012Validator, SchemaError
from PIL import Image

from swarm.providers.base import Block, Turn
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


_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_SHORT_NAMES = re.compile(r"(?i)sonnet|opus|haiku|fable|default|opusplan|inherit|.*\[1m\]")


def is_model(name: str) -> bool:
    """Any name will do, as on a local server, but the short ones that only a client knows."""
    return not _SHORT_NAMES.fullmatch(name)


def model_info(name: str, window: int) -> Block:
    """What the Models API says of a model, which is also what a request for it is held to."""
    plain = name.replace(".", "-")
    is_old = bool(re.search(r"claude-3|claude-\w+-4(-[015])?(-\d{8}|$)", plain))
    efforts = _EFFORTS[:3] if "opus-4-5" in plain else () if is_old else _EFFORTS
    levels = {
        level: {"supported": level in efforts and not (level == "xhigh" and "-4-6" in plain)} for level in _EFFORTS
    }
    capabilities = {
        "effort": {"supported": bool(efforts), **levels},
        "thinking": {"supported": True, "types": {"adaptive": {"supported": not is_old}}},
    }
    most = 32_000 if re.search(r"opus-4-[01]", plain) else 64_000 if is_old else 128_000
    return {"type": "model", "id": name, "max_input_tokens": window, "max_tokens": most, "capabilities": capabilities}


def setting_objections(body: Block, info: Block) -> Iterator[str]:
    capabilities, effort = info["capabilities"], body.get("output_config", {}).get("effort")
    if effort and not capabilities["effort"].get(effort, {}).get("supported"):
        yield f"This model does not support the effort level {effort!r}"
    if "thinking" in body and not capabilities["thinking"]["types"]["adaptive"]["supported"]:
        yield "adaptive thinking is not supported on this model"
    if body["max_tokens"] > info["max_tokens"]:
        yield f"max_tokens: {body['max_tokens']} > {info['max_tokens']}, which is the most for this model"


def image_error(body: Block) -> Block | None:
    """The error, with its details, for images that are damaged or too large."""
    sides = {}
    for number, message in enumerate(body["messages"]):
        for at, block in enumerate(blocks_of(message["content"])):
            path, inner = f"messages.{number}.content.{at}", blocks_of(block.get("content") or [])
            for where, one in [(path, block), *((f"{path}.content.{i}", one) for i, one in enumerate(inner))]:
                if one["type"] == "image":
                    sides[where] = _longest_side(one["source"]["media_type"], one["source"]["data"])
    most = 2000 if len(sides) > 20 else 8000
    if damaged := [path for path, side in sides.items() if not side]:
        details = {"error_code": "media_processing_failed", "paths": damaged}
        return {"type": "invalid_request_error", "message": "Could not process image", "details": details}
    if large := [path for path, side in sides.items() if side > most]:
        details = {"error_code": "image_dimensions_too_large", "paths": large}
        return {"type": "invalid_request_error", "message": f"An image exceeds {most} pixels", "details": details}
    return None


@lru_cache(maxsize=64)
def _longest_side(media_type: str, data: str) -> int:
    try:
        with Image.open(io.BytesIO(base64.b64decode(data))) as image:
            return max(image.size) if image.get_format_mimetype() == media_type and len(data) <= 5 << 20 else 0
    except (OSError, ValueError):
        return 0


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
    for number, tool in enumerate(tools):
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
            yield f"tools.{number}.name: {tool['name']!r} does not match the pattern"
        if objection := _schema_objection(json.dumps(tool["input_schema"])):
            yield f"tools.{number}.input_schema: {objection}"


@lru_cache(maxsize=1024)
def _schema_objection(text: str) -> str | None:
    schema = json.loads(text)
    if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
        return "it must be an object, with no oneOf, anyOf or allOf at the top"
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError:
        return "it must be valid JSON Schema 2020-12"
    for part in _subschemas(schema):
        for keyword in part.keys() - _SCHEMA_KEYWORDS:
            return f"the keyword {keyword} is not supported"
        if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in part.get("properties", {})):
            return "property keys should match the pattern ^[a-zA-Z0-9_.-]{1,64}$"
    return None


def _subschemas(schema: object) -> Iterator[Block]:
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get("items"), *schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
        for part in [*inner, *schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]:
            yield from _subschemas(part)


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
            if block.get("is_error") and inner["type"] != "text":
                yield "tool_result: all content must be type `text` if `is_error` is true"
