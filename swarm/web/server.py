"""The routes, and the checks on every request."""

import asyncio
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from swarm import Team
from swarm.web import live, stream
from swarm.web.actions import ACTIONS, Action
from swarm_mailbox.message import MAX_ENCODED
from swarm_teamfiles.errors import SwarmError, explain, problems
from swarm_teamfiles.names import USER

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_token(given: str) -> bool:
    """It is read each time, so that a new one takes effect in a running server."""
    token = Team.web_token()
    return bool(token) and secrets.compare_digest(given.encode(errors="replace"), token.encode())


def _token_of(request: HTTPConnection) -> str:
    return request.query_params.get("token") or request.headers.get("authorization", "").removeprefix("Bearer ")


def _page(status: int = 200) -> Response:
    return HTMLResponse((_STATIC / "index.html").read_text("utf-8"), status)


def _refusal(request: HTTPConnection) -> Response | None:
    # Any port, since `ssh -L` may use another. The name is what DNS rebinding cannot fake.
    host, path = request.headers.get("host", ""), request.scope["path"]
    if not re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", host):
        return JSONResponse({"error": "The Host must be localhost."}, 403)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"error": "Requests from other origins are refused."}, 403)
    # The page's own files hold no data, and its socket asks for the token itself. The browser keeps that in the
    # page's storage: a cookie would also be sent to every other port of localhost, where agents' servers run.
    if is_token(_token_of(request)) or path.startswith("/static/") or request.scope["type"] == "websocket":
        return None
    return _page(401) if path == "/" else JSONResponse({"error": "Give the token that `swarm web` printed."}, 401)


def _guarded(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (_refusal(HTTPConnection(scope)) or app)(scope, receive, send_with_headers)

    return guarded


def _refused(_request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return JSONResponse({"error": problems(error)}, 400)
    return JSONResponse({"error": explain(error) if isinstance(error, SwarmError | OSError) else str(error)}, 409)


@lru_cache(maxsize=16)
def _followed(name: str, _id: str) -> Team:
    """A team's streams share one timeline."""
    return Team.open(name).acting_as(USER)


def build(default_team: str | None, is_over: Callable[[], bool]) -> ASGIApp:
    def team_of(request: Request) -> Team:
        if not (name := request.query_params.get("team") or default_team):
            raise SwarmError("Name a team, as in ?team=NAME.")
        return Team.open(name).acting_as(USER)

    def posted(shape: type[Action]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_ENCODED:
                    return JSONResponse({"error": "The body is over the limit. A message takes 1 MiB."}, 413)
            action = shape.model_validate_json(body)
            result = await asyncio.to_thread(action.perform, team_of(request), request.path_params.get("subject", ""))
            return JSONResponse({"result": result})

        return endpoint

    async def events(request: Request) -> Response:
        last, team = request.headers.get("last-event-id", ""), team_of(request)
        after = int(last) if re.fullmatch("[0-9]{1,18}", last) else None
        found = stream.events(
            _followed(team.name, team.info.id), after, lambda: is_over() or not is_token(_token_of(request))
        )
        return StreamingResponse(found, media_type="text/event-stream")

    async def follow(websocket: WebSocket) -> None:
        await live.serve(websocket, is_token)

    routes = [
        Route("/", lambda _: _page()),
        Mount("/static", StaticFiles(directory=_STATIC)),
        WebSocketRoute("/live", follow),
        Route("/status", lambda request: JSONResponse(team_of(request).status().public)),
        Route("/events", events),
        *(Route(path, posted(shape), methods=["POST"]) for path, shape in ACTIONS.items()),
    ]
    refusals = dict.fromkeys((SwarmError, OSError, ValidationError), _refused)
    return _guarded(Starlette(routes=routes, exception_handlers=refusals))


def serve(default_team: str | None, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SwarmError(f"Port {port} cannot be used ({error.strerror}). Choose another, or --port 0.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = build(default_team, lambda: server.should_exit)
    config = uvicorn.Config(app, log_level="error", lifespan="off", ws="wsproto", ws_max_size=1 << 16)
    server: uvicorn.Server = uvicorn.Server(config)
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}")
    server.run([listener])
