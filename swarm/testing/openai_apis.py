"""How the scripted server speaks OpenAI's Responses and Chat Completions, and what they reject.

A model's name decides what else it does. `gpt-4*` cannot reason, `gemini*` signs its calls and wants the signatures
back, and `deepseek*` wants its reasoning back.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise

from swarm.providers.anthropic_wire import event, pieces
from swarm.providers.base import Block, image_block, text_block
from swarm.testing.messages_apis import MessagesApi
from swarm.testing.script import Reply, Request
from swarm.testing.strictness import image_error, merged
from swarm_teamfiles.names import new_id

Objection = tuple[str, str]  # the parameter, and the message
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_SEALED = "sealed-"
_COMMON_FIELDS = {
    "model",
    "stream",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "store",
    "prompt_cache_key",
    "metadata",
}


def _invalid(parameter: str | None, message: str, code: str | None = None) -> Reply:
    return Reply(
        status=400, error={"type": "invalid_request_error", "message": message, "param": parameter, "code": code}
    )


def _blocks(content: str | list[Block] | None) -> list[Block]:
    if not isinstance(content, list):
        return [text_block(content)] if content else []
    return [_image(part["image_url"]) if "image_url" in part else text_block(part.get("text", "")) for part in content]


def _image(given: str | Block) -> Block:
    kind, _, data = (given if isinstance(given, str) else given["url"]).removeprefix("data:").partition(";base64,")
    return image_block(kind, data)


def _call_turn(id: str, function: Block) -> Block:
    call = {"type": "tool_use", "id": id, "name": function["name"], "input": json.loads(function["arguments"])}
    return {"role": "assistant", "content": [call]}


def _result_turn(id: str, output: str | list[Block]) -> Block:
    result: Block = {
        "type": "tool_result",
        "tool_use_id": id,
        "content": output if isinstance(output, str) else _blocks(output),
    }
    if isinstance(output, str) and output.startswith("Error: "):
        result |= {"content": output.removeprefix("Error: "), "is_error": True}
    return {"role": "user", "content": [result]}


def _arguments(call: Block) -> str:
    return call["input"] if isinstance(call["input"], str) else json.dumps(call["input"])


def _prompt_tokens(usage: Block) -> int:
    return sum(usage.get(key, 0) for key in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"))


class _OpenAIApi(MessagesApi, ABC):
    fields: frozenset[str]

    @abstractmethod
    def _functions(self, raw: Block) -> list[Block]: ...

    @abstractmethod
    def _turns(self, raw: Block) -> Iterator[Block]:
        """In the Messages API's terms, with `system` as one more role."""

    @abstractmethod
    def _objections(self, raw: Block) -> Iterator[Objection]: ...

    def to_messages(self, raw: Block, path: re.Match[str]) -> Block:
        turns = list(self._turns(raw))
        body = {
            "model": raw["model"],
            "stream": raw.get("stream"),
            "system": [block for turn in turns if turn["role"] == "system" for block in turn["content"]],
            "messages": merged({"messages": [turn for turn in turns if turn["role"] != "system"]}),
            "tools": [
                {"name": one["name"], "description": one.get("description"), "input_schema": one.get("parameters")}
                for one in self._functions(raw)
            ],
        }
        if not raw["model"].startswith("gpt-4"):
            body["thinking"] = {"type": "adaptive"}
        return body | ({"tool_choice": {"type": "none"}} if raw.get("tool_choice") == "none" else {})

    def rejection(self, request: Request, model_info: Block, *, paused: bool) -> Reply | None:
        if objection := next(self._common_objections(request), None) or next(self._objections(request.raw), None):
            return _invalid(*objection)
        if image_error(request.body):
            return _invalid(None, "You uploaded an unsupported image.", "image_parse_error")
        return None

    def _common_objections(self, request: Request) -> Iterator[Objection]:
        raw = request.raw
        for field in raw.keys() - self.fields - _COMMON_FIELDS:
            yield field, f"Unknown parameter: '{field}'."
        if raw.get("tools") == [] or ("tool_choice" in raw and "tools" not in raw):
            yield "tools", "'tools' must not be empty, and 'tool_choice' is only allowed with it."
        for number, function in enumerate(self._functions(raw)):
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]):
                yield f"tools[{number}].name", "Invalid name: it does not match the pattern."
            schema = function.get("parameters") or {}
            if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
                yield (
                    f"tools[{number}].parameters",
                    "Invalid schema: it must be an object, with no alternatives at the top.",
                )
        calls: list[str] = []
        for turn in request.body["messages"]:
            results = [block["tool_use_id"] for block in turn["content"] if block["type"] == "tool_result"]
            if sorted(results) != sorted(calls) or any(
                one["type"] != "tool_result" for one in turn["content"][: len(results)]
            ):
                yield "input", "Each function call must be followed by exactly one output, and each output by its call."
            calls = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
            if any(len(id) > 40 for id in calls):
                yield "input", "Invalid call id: string too long. Expected a string with maximum length 40."

    def _effort_objections(self, model: str, parameter: str, effort: str | None) -> Iterator[Objection]:
        if effort and model.startswith("gpt-4"):
            yield parameter, f"Unsupported parameter: '{parameter}' is not supported with this model."
        if effort and effort not in _EFFORTS:
            yield parameter, f"Unsupported value: '{effort}' is not supported with the '{model}' model."

    def too_long(self, tokens: int, window: int) -> Reply:
        return _invalid("input", "Your input exceeds the context window of this model.", "context_length_exceeded")

    def garbled(self, events: list[bytes]) -> list[bytes]:
        return [*events[:2], b'data: {"half": \n\n', *events[2:]]

    def error_body(self, error: Block) -> object:
        code = error.get("code") or error.get("details", {}).get("error_code")
        return {
            "error": {"message": error["message"], "type": error["type"], "param": error.get("param"), "code": code}
        }


class ChatApi(_OpenAIApi):
    name = "openai-chat"
    path = re.compile(r"/openai/v1/chat/completions")
    fields = frozenset({"messages", "stream_options", "reasoning_effort", "max_completion_tokens"})

    def _functions(self, raw: Block) -> list[Block]:
        return [tool["function"] for tool in raw.get("tools", [])]

    def _turns(self, raw: Block) -> Iterator[Block]:
        for message in raw["messages"]:
            if message["role"] == "tool":
                yield _result_turn(message["tool_call_id"], message["content"])
                continue
            yield {"role": message["role"].replace("developer", "system"), "content": _blocks(message.get("content"))}
            yield from (_call_turn(call["id"], call["function"]) for call in message.get("tool_calls", []))

    def _objections(self, raw: Block) -> Iterator[Objection]:
        model, messages = raw["model"], raw["messages"]
        yield from self._effort_objections(model, "reasoning_effort", raw.get("reasoning_effort"))
        turn_start = max(number for number, message in enumerate(messages) if message["role"] == "user")
        for number, message in enumerate(messages):
            where, calls = f"messages[{number}]", message.get("tool_calls")
            if calls == [] or (message.get("content") is None and not calls):
                yield where, "A message needs content, or at least one tool call."
            if message["role"] != "user" and any(block["type"] == "image" for block in _blocks(message.get("content"))):
                yield where, "Image URLs are only allowed for messages with role 'user'."
            if calls and number > turn_start and model.startswith("gemini") and "extra_content" not in calls[0]:
                yield where, "Function call is missing a thought_signature in functionCall parts."
            if calls and number > turn_start and model.startswith("deepseek") and "reasoning_content" not in message:
                yield where, "The reasoning_content in the thinking mode must be passed back to the API."

    def too_long(self, tokens: int, window: int) -> Reply:
        message = f"This model's maximum context length is {window} tokens. Your messages resulted in {tokens} tokens."
        return _invalid("messages", message, "context_length_exceeded")

    def events(self, request: Request, reply: Reply, piece: int) -> list[bytes]:
        model, usage = request.body["model"], reply.usage or {}
        reasons = {
            "tool_use": "stop" if model.startswith("gemini") else "tool_calls",
            "max_tokens": "length",
            "refusal": "content_filter",
        }
        choices: list[Block] = [
            {"delta": delta} for delta in [{"role": "assistant"}, *self._deltas(model, reply, piece)]
        ]
        choices.append({"delta": {}, "finish_reason": reasons.get(str(reply.stop_reason), "stop")})
        counts = {"prompt_tokens": _prompt_tokens(usage), "completion_tokens": usage["output_tokens"]}
        counts["prompt_tokens_details"] = {"cached_tokens": usage.get("cache_read_input_tokens", 0)}
        wants_usage = request.raw.get("stream_options", {}).get("include_usage")
        chunks: list[Block] = [{"choices": [{"index": 0, **choice}]} for choice in choices]
        chunks.append({"choices": [], "usage": counts if wants_usage else None})
        head = {"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": 0, "model": model}
        return [*(f"data: {json.dumps(head | chunk)}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n"]

    def _deltas(self, model: str, reply: Reply, piece: int) -> Iterator[Block]:
        if model.startswith("deepseek"):
            yield {"reasoning_content": "Thinking."}
        for text in (block["text"] for block in reply.content if block["type"] == "text"):
            yield from ({"content": part} for part in pieces(text, piece))
        for index, block in enumerate(block for block in reply.content if block["type"] == "tool_use"):
            call = {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": ""}}
            if model.startswith("gemini"):  # whole, with no index, and only the first is signed
                call["function"]["arguments"] = _arguments(block)
                signed = {"extra_content": {"google": {"thought_signature": f"{_SEALED}{block['id']}"}}}
                yield {"tool_calls": [call if index else call | signed]}
                continue
            yield {"tool_calls": [{"index": index, **call}]}
            for part in pieces(_arguments(block), min(piece, 20)):
                yield {"tool_calls": [{"index": index, "function": {"arguments": part}}]}

    def overload(self) -> bytes:
        return b'data: {"error": {"message": "Overloaded", "type": "server_error"}}\n\n'


class ResponsesApi(_OpenAIApi):
    name = "openai"
    path = re.compile(r"/openai/v1/responses")
    fields = frozenset({"input", "instructions", "reasoning", "include", "max_output_tokens", "text"})
    closing_events = 2

    def _functions(self, raw: Block) -> list[Block]:
        return [tool for tool in raw.get("tools", []) if tool["type"] == "function"]

    def _turns(self, raw: Block) -> Iterator[Block]:
        yield {"role": "system", "content": _blocks(raw.get("instructions"))}
        for item in raw["input"]:
            match item.get("type", "message"):
                case "message":
                    yield {"role": item["role"].replace("developer", "system"), "content": _blocks(item["content"])}
                case "function_call":
                    yield _call_turn(item["call_id"], item)
                case "function_call_output":
                    yield _result_turn(item["call_id"], item["output"])

    def _objections(self, raw: Block) -> Iterator[Objection]:
        model, reasoning = raw["model"], raw.get("reasoning", {})
        yield from self._effort_objections(model, "reasoning.effort", reasoning.get("effort"))
        if model.startswith("gpt-4") and reasoning:
            yield "reasoning.summary", "Unsupported parameter: 'reasoning.summary' is not supported with this model."
        if model.startswith("gpt-4") and raw.get("include"):
            yield "include", "Encrypted content is not supported with this model."
        for number, function in enumerate(self._functions(raw)):
            schema = function["parameters"]
            if function.get("strict") and set(schema.get("required", ())) != set(schema.get("properties", ())):
                yield f"tools[{number}].parameters", "Invalid schema: a strict function must require every property."
        items: list[Block] = [*raw["input"], {}]
        for item, following in pairwise(items):
            yield from self._item_objections(item, following)

    def _item_objections(self, item: Block, following: Block) -> Iterator[Objection]:
        if item.get("type") == "reasoning":
            if not str(item.get("encrypted_content")).startswith(_SEALED):
                yield "input", f"The encrypted content for item {item.get('id')} could not be verified."
            if not str(following.get("id")).startswith(("fc_", "msg_", "rs_")):
                yield (
                    "input",
                    f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item.",
                )
        if item.get("type") == "function_call" and not item.get("id", "fc_").startswith("fc_"):
            yield "input", "Invalid id: expected one that begins with 'fc'."
        expected = "output_" if item.get("role") == "assistant" else "input_"
        for part in item["content"] if "role" in item and isinstance(item["content"], list) else ():
            if not part["type"].startswith(expected):
                yield "input", f"Invalid value: '{part['type']}' is not for the role {item['role']}."

    def events(self, request: Request, reply: Reply, piece: int) -> list[bytes]:
        usage, response = (
            reply.usage or {},
            {"id": "resp_scripted", "object": "response", "model": request.body["model"]},
        )
        sent = [event("response.created", response=response | {"status": "in_progress", "output": []})]
        items = [_output_item(block, request.raw) for block in reply.content]
        for index, (block, item) in enumerate(zip(reply.content, items, strict=True)):
            place = {"output_index": index, "item_id": item["id"]}
            sent.append(
                event("response.output_item.added", output_index=index, item={"type": item["type"], "id": item["id"]})
            )
            for part in pieces(block.get("text", ""), piece):
                sent.append(event("response.output_text.delta", **place, content_index=0, delta=part))
            sent.append(event("response.output_item.done", output_index=index, item=item))
        counts = {"input_tokens": _prompt_tokens(usage), "output_tokens": usage["output_tokens"]}
        counts["input_tokens_details"] = {"cached_tokens": usage.get("cache_read_input_tokens", 0)}
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(str(reply.stop_reason))
        status = "incomplete" if reason else "completed"
        ending = {
            "status": status,
            "output": items,
            "usage": counts,
            "incomplete_details": reason and {"reason": reason},
        }
        return [*sent, event(f"response.{status}", response=response | ending)]

    def overload(self) -> bytes:
        return event("response.failed", response={"error": {"code": "server_error", "message": "Overloaded"}})


def _output_item(block: Block, raw: Block) -> Block:
    if block["type"] == "thinking":
        is_wanted = "reasoning.encrypted_content" in raw.get("include", ())
        sealed = f"{_SEALED}{block['signature']}" if is_wanted else None
        return {"type": "reasoning", "id": new_id("rs_"), "summary": [], "encrypted_content": sealed}
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        return {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed", "content": content}
    call = {"call_id": block["id"], "name": block["name"], "arguments": _arguments(block)}
    return {"type": "function_call", "id": new_id("fc_"), "status": "completed", **call}
