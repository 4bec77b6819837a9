"""An agent's unread mail, kept current by file events."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from swarm_mailbox.inbox import Entry, Inbox
from swarm_mailbox.message import Message
from swarm_mailbox.watch import SLOW_RESCAN, Watch


class Feed:
    """Nothing here marks mail read: only the transcript record that takes it does."""

    def __init__(self, inbox: Inbox, offset: int) -> None:
        self.unread: list[Entry] = []
        self.on_arrival: Callable[[Entry], None] = lambda _: None
        self._inbox, self._scanned = inbox, offset
        self._loop = asyncio.get_running_loop()
        self._waiters: set[asyncio.Future[None]] = set()
        self._rescan = SLOW_RESCAN

    @property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self.unread if entry.message]

    @contextmanager
    def watching(self, *paths: Path) -> Iterator[None]:
        """Also wake whoever waits when one of these changes."""
        with Watch(self._wake, *paths) as watch:
            self._rescan = min(self._rescan, watch.rescan)
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            timer = self._loop.call_later(self._rescan, tick)
            if self._inbox.size() != self._scanned:
                self.refresh()

        with self.watching(self._inbox.path):
            timer = self._loop.call_later(self._rescan, tick)
            try:
                self.refresh()
                yield
            finally:
                timer.cancel()

    def _wake(self) -> None:
        self._loop.call_soon_threadsafe(self.refresh)

    def refresh(self) -> None:
        if self._inbox.size() < self._scanned:  # emptied by hand
            self._scanned = 0
            self.unread.append(Entry(0))
        for entry in self._inbox.read(self._scanned):
            self._scanned = entry.end
            self.unread.append(entry)
            self.on_arrival(entry)
        self.stir()

    def stir(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def changed(self, timeout: float | None = None) -> None:
        """Return when something may have changed. With a timeout, also on the slow timer."""
        waiter = self._loop.create_future()
        self._waiters.add(waiter)
        try:
            await asyncio.wait([waiter], timeout=timeout and min(timeout, self._rescan))
        finally:
            self._waiters.discard(waiter)
