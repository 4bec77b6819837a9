"""The page's socket. The browser says which page it shows, and is sent the parts of it that change.

It is a WebSocket because a browser allows only six HTTP connections to a server, and each tab would hold one.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from swarm import Team
from swarm.web.pages import View

HEARTBEAT = 1.5  # seconds. The browser takes a longer silence for a link that has stalled
_WRONG_TOKEN = 4401


class _Hello(BaseModel):
    token: str
    address: str


async def serve(websocket: WebSocket, is_token: Callable[[str], bool]) -> None:
    await websocket.accept()
    tasks: list[asyncio.Task[None]] = []
    try:
        with suppress(WebSocketDisconnect, ValidationError, TimeoutError, KeyError):  # a KeyError: it sent no text
            hello = _Hello.model_validate_json(await asyncio.wait_for(websocket.receive_text(), 10))
            if not is_token(hello.token):
                return await websocket.close(_WRONG_TOKEN)
            tasks.append(asyncio.create_task(_beat(websocket, lambda: is_token(hello.token))))
            while True:
                tasks.append(asyncio.create_task(_follow(websocket, View(hello.address))))
                hello.address = _Hello.model_validate_json(await websocket.receive_text()).address
                tasks.pop().cancel()
    finally:
        for task in tasks:
            task.cancel()


async def _beat(websocket: WebSocket, is_allowed: Callable[[], bool]) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # it has closed
        while is_allowed():
            await websocket.send_json({})
            await asyncio.sleep(HEARTBEAT)
        await websocket.close(_WRONG_TOKEN)


async def _follow(websocket: WebSocket, view: View) -> None:
    try:
        while True:
            await _follow_these_teams(websocket, view)
    except WebSocketDisconnect:
        pass
    except Exception:  # a page that has stopped changing must not go on looking live
        logging.getLogger("swarm").exception("The page %s could not be drawn.", view.address)
        with suppress(WebSocketDisconnect, RuntimeError):
            await websocket.close(1011)


async def _follow_these_teams(websocket: WebSocket, view: View) -> None:
    """Until a team is made or deleted."""
    teams = Team.all()
    with Team.wakeups_of({team: view.topics_of(team) for team in teams}) as changed:
        while [team.name for team in Team.all()] == [team.name for team in teams]:
            started = time.monotonic()
            if update := await asyncio.to_thread(view.update):
                await websocket.send_json(update)
            await asyncio.sleep(max(time.monotonic() - started, 0.02))  # a busy team changes without pause
            await changed(view.look_every)
