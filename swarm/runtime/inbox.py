"""An agent's unread mail, kept current by file events, and its answers to the shutdown requests among it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from swarm.ops.lifecycle import ExitReason
from swarm.ops.mail import deliver
from swarm_mailbox.inbox import Bookmark, Cursor, Entry, Inbox
from swarm_mailbox.message import Message
from swarm_mailbox.watch import SLOW_RESCAN, Watch
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store

# These answer a tool call, or are orders to the runner. They are not for the model to read.
_NOT_CONVERSATION = ("permission_response", "plan_approval_response", "compact_request", "interrupt_request")


def is_conversation(message: Message) -> bool:
    is_own_answer = message.type == "shutdown_response" and message.sender == message.to
    return message.type not in _NOT_CONVERSATION and not is_own_answer


class InboxWatcher:
    """Nothing here marks mail read: only the transcript record that takes it does."""

    def __init__(self, inbox: Inbox, start: Bookmark) -> None:
        self.unread: list[Entry] = []
        self.on_arrival: Callable[[Entry], None] = lambda _: None
        self.wakeups = 0
        self._inbox = inbox
        self._start = inbox.locate(start)  # where the unread mail begins
        self._scanned = Cursor(self._start)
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
            if self._inbox.size() != self._scanned.offset:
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
        if not self._inbox.holds(self._scanned.bookmark):  # edited or emptied by hand
            self._scanned = Cursor(self._inbox.locate(self._scanned.bookmark))
            self.rewind(self._start)
        for entry in self._inbox.read(self._scanned.offset):
            self._scanned.advance(entry)
            self.unread.append(entry)
            self.on_arrival(entry)
        self.stir()

    def rewind(self, start: Bookmark) -> None:
        """Count what lies past a bookmark as unread again. It has arrived before, so nobody is told."""
        self._start = self._inbox.locate(start)
        if self._start.offset > self._scanned.offset:
            self._scanned = Cursor(self._start)
        entries = self._inbox.read(self._start.offset)
        self.unread[:] = takewhile(lambda entry: entry.end <= self._scanned.offset, entries)

    def take(self, count: int) -> Bookmark:
        """Drop the oldest entries, and give the place after them, which the caller must record."""
        cursor = Cursor(self._start)
        for entry in self.unread[:count]:
            cursor.advance(entry)
        if count:
            self._inbox.sync()
        del self.unread[:count]
        self._start = cursor.bookmark
        return self._start

    def stir(self) -> None:
        """Wake whoever waits in `changed`."""
        self.wakeups += 1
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


class ShutdownHandler:
    def __init__(self, store: Store, name: str, run_id: str) -> None:
        self._store, self._name, self._run_id = store, name, run_id
        self.pending: list[Message] = []
        self.asked_at = 0
        self.agreed = False  # by the model; it leaves when the round is over
        self.decided: ExitReason | None = None
        self.on_decided: Callable[[], None] = lambda: None

    def binds(self, message: Message) -> bool:
        return message.type == "shutdown_request" and message.run_id == self._run_id

    def hear(self, entry: Entry) -> None:
        if entry.message and self.binds(entry.message):
            self.pending.append(entry.message)
            self.asked_at = entry.end
            if entry.message.force:
                self.agree()

    def agree(self) -> None:
        requests = tuple({request.sender: request for request in self.pending}.values())
        by = USER if any(request.sender == USER for request in requests) else requests[-1].sender
        how = "was stopped by force" if self.pending[-1].force else "has shut down"
        by_name = not all(request.whole_team for request in self.pending)
        self.decide(ExitReason(f"{how}, as {by} asked", by, by_name, requests, mark=self.asked_at))

    def decide(self, reason: ExitReason) -> None:
        if self.decided is None:
            self.decided = reason
            self.on_decided()

    def answer(self, request_id: str, *, approve: bool, reason: str | None) -> None:
        if all(request.request_id != request_id for request in self.pending):
            still_open = ", ".join(str(request.request_id) for request in self.pending) or "none"
            raise SwarmError(f"No shutdown request {request_id!r} is open for you. Open: {still_open}.")
        if approve:
            self.agreed = True
        else:
            self.refuse(reason or "it gave no reason")

    def refuse(self, reason: str) -> None:
        refused, self.pending, self.decided, self.agreed = self.pending, [], None, False
        if any(request.whole_team for request in refused):
            with self._store.edit() as team:
                team.closed = None if team.closed == "gently" else team.closed
        for request in refused:
            text = f"{self._name} refuses to shut down: {reason}"
            response = Message(sender=self._name, to=request.sender, type="shutdown_response", text=text)
            response.request_id, response.approve, response.reason = request.request_id, False, reason
            deliver(self._store, response)
