"""GET /events: a team's mail, status and board, for programs."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from swarm import Team
from swarm_teamfiles.errors import SwarmError

BACKLOG = 200
_LOOK_EVERY = 0.5  # a crash changes no file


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
