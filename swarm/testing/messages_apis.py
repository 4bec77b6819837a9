"""How the scripted server speaks the Messages API: as Anthropic serves it, and as the three clouds do."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from swarm.providers.anthropic_wire import event, stream_events
from swarm.providers.base import Block
from swarm.testing.script import Reply, Request, fail
from swarm.testing.strictness import image_error, is_model, objections, setting_objections


class MessagesApi:
    """Scripts are written in this API's terms, so every other translates its requests to it, and replies from it."""

    name = "anthropic"
    path = re.compile(r"/v1/messages")
    content_type = "text/event-stream"
    closing_events = 3  # a stream that breaks off lacks these

    def is_authorised(self, headers: Mapping[str, str]) -> bool:
        return bool(headers.get("authorization") or headers.get("x-api-key"))

    def to_messages(self, raw: Block, path: re.Match[str]) -> Block:
        return raw

    def own_objections(self, request: Request) -> Iterator[str]:
        yield from ()

    def rejection(self, request: Request, model_info: Block, *, paused: bool) -> Reply | None:
        body = request.body
        if objection := next(self.own_objections(request), None) or next(objections(body, paused=paused), None):
            return fail(400, "invalid_request_error", objection)
        if not is_model(body["model"]):
            return fail(404, "not_found_error", f"model: {body['model']}")
        if objection := next(setting_objections(body, model_info), None):
            return fail(400, "invalid_request_error", objection)
        return Reply(status=400, error=error) if (error := image_error(body)) else None

    def too_long(self, tokens: int, window: int) -> Reply:
        return fail(400, "invalid_request_error", f"prompt is too long: {tokens} tokens > {window} maximum")

    def error_body(self, error: Block) -> object:
        return {"type": "error", "error": error}

    def events(self, request: Request, reply: Reply, piece: int) -> list[bytes]:
        return list(
            stream_events(request.body["model"], [*reply.content], str(reply.stop_reason), reply.usage or {}, piece)
        )

    def garbled(self, events: list[bytes]) -> list[bytes]:
        return events[::-1]

    def overload(self) -> bytes:
        return event("error", error={"type": "overloaded_error", "message": "Overloaded"})


class FoundryApi(MessagesApi):
    name = "foundry"
    path = re.compile(r"/foundry/anthropic/v1/messages")


class MantleApi(MessagesApi):
    name = "mantle"
    path = re.compile(r"/mantle/anthropic/v1/messages")


class _ModelInPath(MessagesApi):
    def to_messages(self, raw: Block, path: re.Match[str]) -> Block:
        body = {key: value for key, value in raw.items() if key != "anthropic_version"}
        return body | {"model": unquote(path["model"]), "stream": True}

    def own_objections(self, request: Request) -> Iterator[str]:
        if "anthropic_version" not in request.raw:
            yield "anthropic_version: Field required"
        for field in request.raw.keys() & {"model", "cache_control"}:
            yield f"{field}: Extra inputs are not permitted"


class VertexApi(_ModelInPath):
    name = "vertex"
    path = re.compile(
        r"/vertex/v1/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/(?P<model>[^/]+):streamRawPredict"
    )


class BedrockApi(_ModelInPath):
    name = "bedrock"
    path = re.compile(r"/bedrock/model/(?P<model>[^/]+)/invoke-with-response-stream")
    content_type = "application/vnd.amazon.eventstream"

    def is_authorised(self, headers: Mapping[str, str]) -> bool:
        return headers.get("authorization", "").startswith(("AWS4-HMAC-SHA256 Credential=", "Bearer "))

    def own_objections(self, request: Request) -> Iterator[str]:
        yield from super().own_objections(request)
        if not re.match(r"arn:|([a-z-]+\.)?anthropic\.", request.body["model"]):
            yield "The provided model identifier is invalid."

    def too_long(self, tokens: int, window: int) -> Reply:
        return fail(400, "invalid_request_error", "Input is too long for requested model.")

    def error_body(self, error: Block) -> object:
        return {"message": error["message"]}

    def events(self, request: Request, reply: Reply, piece: int) -> list[bytes]:
        payloads = (sent.partition(b"data: ")[2].strip() for sent in super().events(request, reply, piece))
        headers = {":message-type": "event", ":event-type": "chunk"}
        return [_aws_frame(headers, {"bytes": base64.b64encode(payload).decode()}) for payload in payloads]

    def overload(self) -> bytes:
        headers = {":message-type": "exception", ":exception-type": "serviceUnavailableException"}
        return _aws_frame(headers, {"message": "Bedrock is unable to process your request."})


def _aws_frame(headers: dict[str, str], payload: Block) -> bytes:
    """One message of Amazon's event stream: lengths, a checksum, string headers, the payload and a checksum."""
    head, data = b"", json.dumps(payload).encode()
    for name, value in (headers | {":content-type": "application/json"}).items():
        head += struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
    lengths = struct.pack(">II", 16 + len(head) + len(data), len(head))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + data
    return frame + struct.pack(">I", zlib.crc32(frame))
