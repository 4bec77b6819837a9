"""Serving one of the team's sockets on an event loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from swarm.launcher.sockets import listen, socket_folder
from swarm_mailbox.watch import SLOW_RESCAN
from swarm_teamfiles.errors import SwarmError

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


@asynccontextmanager
async def listening(path: Path, handler: Handler, longest_line: int = 1 << 16) -> AsyncIterator[None]:
    """It listens anew if a cleaner of /tmp takes the socket."""

    async def start() -> asyncio.Server:
        socket_folder()
        return await asyncio.start_unix_server(handler, sock=listen(path), limit=longest_line, backlog=1024)

    server = await start()

    async def restore() -> None:
        nonlocal server
        while True:
            await asyncio.sleep(SLOW_RESCAN)
            if not path.exists():
                server.close()
                with suppress(SwarmError, OSError):  # /tmp is full; the next round tries again
                    server = await start()

    restoring = asyncio.create_task(restore())
    try:
        yield
    finally:
        restoring.cancel()
        server.close()
        path.unlink(missing_ok=True)
