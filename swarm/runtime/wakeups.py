"""Waiting for files to change, on an event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from swarm_mailbox.watch import SLOW_RESCAN, Watch


@contextmanager
def wakeups(*paths: Path) -> Iterator[Callable[[float], Awaitable[None]]]:
    """Gives a wait that ends at its timeout, or once the paths may have changed since the last."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        if not changed.is_set():
            loop.call_soon_threadsafe(changed.set)

    async def wait(timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout if watch.rescan == SLOW_RESCAN else min(timeout, watch.rescan)):
                await changed.wait()
        changed.clear()

    with Watch(wake, *paths) as watch:
        yield wait
