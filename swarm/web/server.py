"""The page's routes, its stream of events, and the checks on every request."""

import asyncio
import json
import re
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from typing import Literal, TypeVar

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from swarm import Team
from swarm_mailbox.message import MAX_ENCODED
from swarm_teamfiles.errors import SwarmError, problems

BACKLOG = 200

_LOOK_EVERY = 0.5  # a crash changes no file
Body = TypeVar("Body", bound=BaseModel)


class _Mail(BaseModel):
    to: str
    text: str
    id: str | None = None  # a repeat is dropped


class _Answer(BaseModel):
    approve: bool
    always: bool = False
    offer: Literal["accept_edits", "sandbox"] | None = None
    reason: str | None = None


def _refusal(request: Request, token: str) -> Response | None:
    # Any port, since `ssh -L` may use another. The name is what DNS rebinding cannot fake.
    host = request.headers.get("host", "")
    if not re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", host):
        return JSONResponse({"error": "The Host must be localhost."}, 403)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"error": "Requests from other origins are refused."}, 403)
    given = request.query_params.get("token") or request.headers.get("authorization", "").removeprefix("Bearer ")
    if not secrets.compare_digest(given.encode(), token.encode()):
        return JSONResponse({"error": "Give the token that `swarm web` printed."}, 401)
    return None


def _page() -> Response:
    """One document, so that nothing has to be fetched without the token."""
    nonce = secrets.token_urlsafe(16)
    html, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    inlined = f'<style nonce="{nonce}">{style}</style><script type="module" nonce="{nonce}">{script}</script></head>'
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:"
    )
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
    return HTMLResponse(html.replace("</head>", inlined), headers=headers)


def _posted(shape: type[Body], do: Callable[[Body, Request], object]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_ENCODED:
                return JSONResponse({"error": "The body is over the limit. A message takes 1 MiB."}, 413)
        try:
            return JSONResponse({"result": await asyncio.to_thread(do, shape.model_validate_json(body), request)})
        except ValidationError as error:
            return JSONResponse({"error": problems(error)}, 400)
        except SwarmError as error:
            return JSONResponse({"error": str(error)}, 409)

    return endpoint


def build(team: Team, token: str, is_over: Callable[[], bool]) -> ASGIApp:

    def send(mail: _Mail, _: Request) -> str:
        return "\n".join(map(str, team.route(mail.to, mail.text, id=mail.id)))

    def answer(given: _Answer, request: Request) -> str:
        return str(team.answer(request.path_params["id"], **given.model_dump()))

    async def stream(request: Request) -> Response:
        last = request.headers.get("last-event-id", "")
        after = int(last) if re.fullmatch("[0-9]{1,18}", last) else None
        return StreamingResponse(events(team, after, is_over), media_type="text/event-stream")

    app = Starlette(
        routes=[
            Route("/", lambda _: _page()),
            Route("/status", lambda _: JSONResponse(team.status().public)),
            Route("/events", stream),
            Route("/send", _posted(_Mail, send), methods=["POST"]),
            Route("/requests/{id}", _posted(_Answer, answer), methods=["POST"]),
        ]
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        await (_refusal(Request(scope), token) or app)(scope, receive, send)

    return guarded


def serve(team: Team, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SwarmError(f"Port {port} cannot be used ({error.strerror}). Choose another, or --port 0.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_urlsafe(24)
    app = build(team, token, lambda: server.should_exit)
    server: uvicorn.Server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
    server.run([listener])


def _event(kind: str, id: int, data: object) -> str:
    return f"id: {id}\nevent: {kind}\ndata: {json.dumps(data)}\n\n"


async def events(team: Team, after: int | None, is_over: Callable[[], bool]) -> AsyncIterator[str]:
    """`mail` for each message after a number; `status` and `board` at the start, and whole at each change."""
    timeline = team.timeline
    last = timeline.advance()
    sent = max(last - BACKLOG, 0) if after is None else min(after, last)
    shown: dict[str, object] = {}
    board, quiet_since = None, time.monotonic()

    with suppress(SwarmError), team.wakeups("mail", "members", "requests", "board", "settings") as changed:
        while not is_over():
            started = time.monotonic()
            for number in range(sent + 1, timeline.advance() + 1):
                sent = number
                if message := timeline.message(number):
                    yield _event("mail", sent, message.model_dump(exclude_none=True))
            if (now := team.status().public) != shown:
                yield _event("status", sent, shown := now)
            if (items := team.board()) is not board:
                board = items
                yield _event("board", sent, [items.public(item) for item in items.items])
            if time.monotonic() - quiet_since > 15:
                quiet_since = time.monotonic()
                yield ": still here\n\n"
            await asyncio.sleep(min(time.monotonic() - started, 0.05))  # a busy team changes without pause
            await changed(_LOOK_EVERY)
