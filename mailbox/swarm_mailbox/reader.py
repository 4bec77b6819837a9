"""Reading with a read mark, for people and scripts. An agent keeps its place in its transcript."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from swarm_mailbox.inbox import Bookmark, Cursor, Entry, Inbox, Landmarks
from swarm_mailbox.message import Message
from swarm_teamfiles.disk import with_room
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import LOCK_TIMEOUT, locked, open_private, read_file, replace_file

log = logging.getLogger("swarm")
_reading: set[tuple[int, int, Path]] = set()


def _stored_bookmark(inbox: Inbox) -> Bookmark:
    try:
        offset, _, landmarks = read_file(inbox.bookmark_file).partition(b" ")
        return Bookmark(int(offset), Landmarks.model_validate_json(landmarks))
    except (FileNotFoundError, ValueError):
        return Bookmark()


def _marked_offset(inbox: Inbox) -> int:
    try:
        return int(read_file(inbox.read_mark))
    except (FileNotFoundError, ValueError):
        return 0  # to show mail twice is better than to lose it


def read_bookmark(inbox: Inbox) -> Bookmark:
    """The mark moves with each message, and the bookmark is synced once a reading is over."""
    stored, marked = _stored_bookmark(inbox), _marked_offset(inbox)
    if marked <= stored.offset or not inbox.holds(stored) or marked > inbox.size():
        return inbox.locate(stored)
    cursor = Cursor(stored)
    for entry in takewhile(lambda entry: entry.end <= marked, inbox.read(stored.offset)):
        cursor.advance(entry)
    return cursor.bookmark


@contextmanager
def _mark(path: Path, timeout: float) -> Iterator[int]:
    """Readers take turns, so that each message goes to one. A thread does not wait for itself."""
    reader = (os.getpid(), threading.get_ident(), path)
    if reader in _reading:
        with open(open_private(path), "rb") as file:
            yield file.fileno()
        return
    with locked(path, timeout) as fd:
        _reading.add(reader)
        try:
            yield fd
        finally:
            _reading.discard(reader)


def take_unread(inbox: Inbox, deadline: float = 0) -> Iterator[Message]:
    """Yield what is there now. A message is marked read when the caller comes back for the next."""
    with _mark(inbox.read_mark, max(LOCK_TIMEOUT, deadline - time.monotonic())) as fd:
        last, cursor = inbox.size(), Cursor(read_bookmark(inbox))
        if cursor.offset < last:
            inbox.sync()
        try:
            for entry in inbox.read(cursor.offset):
                if entry.end > last:
                    return
                if entry.message:
                    yield entry.message
                elif entry.problem:
                    log.warning(entry.problem)
                _set_mark(inbox, fd, entry.end)
                cursor.advance(entry)
        finally:
            with suppress(SwarmError, OSError):  # the mark alone will do, on a full disk or in a deleted team
                _store_bookmark(inbox, fd, cursor.bookmark)


def _set_mark(inbox: Inbox, fd: int, offset: int) -> None:
    with_room(inbox.read_mark, partial(os.pwrite, fd, b"%20d\n" % offset, 0))


def _store_bookmark(inbox: Inbox, fd: int, bookmark: Bookmark) -> None:
    stored = _stored_bookmark(inbox)
    if bookmark.offset > stored.offset or not inbox.holds(stored):
        if not inbox.holds(stored):
            _set_mark(inbox, fd, bookmark.offset)  # it counted the bytes of the file as it was
        replace_file(inbox.bookmark_file, f"{bookmark.offset} {(bookmark.landmarks or Landmarks()).model_dump_json()}")


class Follower:
    """Shows an inbox as it grows, and marks nothing."""

    def __init__(self, inbox: Inbox, start: Bookmark) -> None:
        self._inbox, self._cursor = inbox, Cursor(start)

    def entries(self) -> Iterator[Entry]:
        """What has come since the last call."""
        self._cursor = Cursor(self._inbox.locate(self._cursor.bookmark))
        for entry in self._inbox.read(self._cursor.offset):
            self._cursor.advance(entry)
            yield entry

    def messages(self) -> Iterator[Message]:
        return (entry.message for entry in self.entries() if entry.message)
