"""The scripted server."""

import json
import socket
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from swarm.providers.base import Block
from swarm.testing.messages_apis import BedrockApi, FoundryApi, MantleApi, MessagesApi, VertexApi
from swarm.testing.openai_apis import ChatApi, ResponsesApi
from swarm.testing.script import Reply, Request, Step, fail, say
from swarm.testing.strictness import model_info, prefixes
from swarm_teamfiles.names import new_id

MAX_BODY = 32_000_000
APIS = {api.name: api() for api in (MessagesApi, BedrockApi, MantleApi, VertexApi, FoundryApi, ResponsesApi, ChatApi)}
_KEY = "scripted-dummy-key"


class ScriptedServer:
    """Answers each agent with the steps scripted for it, in order, and then with `default`.

    It rejects what the real API rejects, and lists that in `rejected`. Use it as a context manager, and run
    swarm with `env` added to a clean environment.
    """

    def __init__(self, default: Step | None = None, *, window: int = 1_000_000, strict: bool = True) -> None:
        self.default: Step = default or Reply()
        self.summary: Step = say("A summary of the conversation so far.")
        self.window, self.strict = window, strict
        self.requests: list[Request] = []
        self.rejected: list[str] = []
        self.closing = threading.Event()
        self._steps: dict[str, deque[Step]] = defaultdict(deque)
        self._cached: set[str] = set()
        self._paused: set[str] = set()
        self._refused: set[str] = set()
        self.models: dict[str, Block] = {}  # in place of what the Models API would say
        self.listed: list[Block] = []  # its list of models
        self._http = _Listener(self)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = self.env_for("anthropic")

    def __enter__(self) -> "ScriptedServer":
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, agent: str, *steps: Step) -> None:
        """A step is a reply, or a function from the request to one."""
        self._steps[agent].extend(steps)

    def seen(self, agent: str) -> list[Request]:
        return [request for request in self.requests if request.agent == agent]

    def describe(self, model: str) -> Block:
        return model_info(model, self.window) | self.models.get(model, {})

    def env_for(self, provider: str) -> dict[str, str]:
        """The variables that send one provider's calls here, with a dummy key."""
        aws = {"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "scripted-id", "AWS_SECRET_ACCESS_KEY": _KEY}
        google = {
            "CLOUD_ML_REGION": "global",
            "ANTHROPIC_VERTEX_PROJECT_ID": "scripted",
            "CLOUDSDK_AUTH_ACCESS_TOKEN": _KEY,
        }
        openai = {"OPENAI_BASE_URL": f"{self.url}/openai/v1", "OPENAI_API_KEY": _KEY}
        return {"no_proxy": "127.0.0.1"} | {
            "anthropic": {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": _KEY},
            "bedrock": {"ANTHROPIC_BEDROCK_BASE_URL": f"{self.url}/bedrock", **aws},
            "mantle": {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": f"{self.url}/mantle/anthropic", **aws},
            "vertex": {"ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/vertex/v1", **google},
            "foundry": {
                "ANTHROPIC_FOUNDRY_BASE_URL": f"{self.url}/foundry/anthropic",
                "ANTHROPIC_FOUNDRY_API_KEY": _KEY,
            },
            "openai": openai,
            "openai-chat": openai,
        }[provider]

    def _rejection(self, request: Request) -> Reply | None:
        model_info = self.describe(request.body.get("model", ""))
        return APIS[request.api].rejection(request, model_info, paused=request.agent in self._paused)

    def respond(self, request: Request) -> Reply:
        if self.strict and (rejection := self._rejection(request)) and rejection.error:
            self.rejected.append(f"{request.agent}: {rejection.error['message']}")
            return rejection
        chain = list(prefixes(request.body))
        _, digest, tokens = chain[-1]
        if tokens > self.window:
            return APIS[request.api].too_long(tokens, self.window)
        self.requests.append(request)
        steps = self._steps[request.agent]
        if self.strict and any(prefix in self._refused for _, prefix, _ in chain):
            step: Step = Reply(stop_reason="refusal")  # a conversation that holds a refused turn stays refused
        else:
            step = self.summary if request.wants_summary else steps.popleft() if steps else self.default
        reply = step if isinstance(step, Reply) else step(request)
        if reply.stop_reason == "refusal":
            self._refused.add(digest)
        if reply.stop_reason == "pause_turn":
            self._paused.add(request.agent)
        thought = {"type": "thinking", "thinking": "", "signature": digest}
        content = [
            {"id": new_id("toolu_")} | block if block["type"] == "tool_use" else block for block in reply.content
        ]
        implied = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        cached = max((size for _, prefix, size in chain if prefix in self._cached), default=0)
        self._cached.add(digest)
        usage = {"input_tokens": 0, "cache_read_input_tokens": cached, "cache_creation_input_tokens": tokens - cached}
        return reply.but(
            content=(thought, *content) if "thinking" in request.body else tuple(content),
            stop_reason=reply.stop_reason or implied,
            usage=reply.usage or usage | {"output_tokens": 1 + len(json.dumps(content)) // 4},
        )


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, owner: ScriptedServer) -> None:
        self.owner = owner
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener
    _api: MessagesApi = APIS["anthropic"]

    def log_message(self, format: str, *args: object) -> None:
        """Requests are kept in a list instead."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # agents are interrupted and killed
            super().handle()

    def do_GET(self) -> None:
        if self.path.endswith("/v1/models"):
            return self._send_json(200, {"object": "list", "data": self.server.owner.listed}, {})
        if not self.path.startswith("/v1/models/"):
            return self._refuse(fail(404, "not_found_error", "Not found"))
        return self._send_json(200, self.server.owner.describe(unquote(self.path.removeprefix("/v1/models/"))), {})

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        data, arrived = self.rfile.read(length), time.monotonic()
        if len(data) < length:
            raise ConnectionError
        matches = ((api, api.path.fullmatch(self.path.partition("?")[0])) for api in APIS.values())
        self._api, path = next(((api, path) for api, path in matches if path), (self._api, None))
        if path is None:
            return self._refuse(fail(404, "not_found_error", "Not found"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if not self._api.is_authorised(headers):
            return self._refuse(fail(401, "authentication_error", "No key"))
        if len(data) > MAX_BODY:
            return self._refuse(fail(413, "request_too_large", "Request exceeds the maximum size"))
        raw = json.loads(data)
        request = Request(self._api.to_messages(raw, path), arrived, headers, self._api.name, raw)
        reply = self.server.owner.respond(request)
        while reply.after and not reply.after.wait(0.05):
            if self.server.owner.closing.is_set():
                raise ConnectionError
        if reply.error:
            return self._refuse(reply)
        if not request.body.get("stream"):
            whole = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": request.body["model"]}
            return self._send_json(
                200, whole | {key: getattr(reply, key) for key in ("content", "stop_reason", "usage")}, {}
            )
        return self._stream(request, reply)

    def _refuse(self, reply: Reply) -> None:
        self._send_json(reply.status, self._api.error_body(reply.error or {}), reply.headers)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def _send_json(self, status: int, body: object, headers: dict[str, str]) -> None:
        data = json.dumps(body).encode()
        self._begin(status, {"content-type": "application/json", "content-length": str(len(data)), **headers})
        self.wfile.write(data)

    def _stream(self, request: Request, reply: Reply) -> None:
        api = self._api
        events = api.events(request, reply, 4 if reply.pause else 2000)
        if reply.fault == "garbled":
            events = api.garbled(events)
        elif reply.fault:
            events = [] if reply.fault == "empty" else events[: -api.closing_events]
            events += [api.overload()] if reply.fault == "overloaded" else []
        self._begin(200, {"content-type": api.content_type, "transfer-encoding": "chunked"})
        for chunk in events if reply.pause else filter(None, [b"".join(events)]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            time.sleep(reply.pause)
        if reply.fault == "silent":
            self.server.owner.closing.wait()
        if reply.fault in ("drop", "silent"):
            self.connection.shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        self.wfile.write(b"0\r\n\r\n")
