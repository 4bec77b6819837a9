"""Reading with a read mark, for people and scripts. An agent keeps its place in its transcript."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarm_mailbox.inbox import Inbox
from swarm_mailbox.message import Message
from swarm_teamfiles.files import LOCK_PATIENCE, locked, open_private

log = logging.getLogger("swarm")
_reading: set[tuple[int, int, Path]] = set()


def read_offset(inbox: Inbox) -> int:
    try:
        return int(inbox.read_mark.read_bytes())
    except (FileNotFoundError, ValueError):
        return 0  # to show mail twice is better than to lose it


@contextmanager
def _mark(path: Path, patience: float) -> Iterator[int]:
    """Readers take turns, so that each message goes to one. A thread does not wait for itself."""
    reader = (os.getpid(), threading.get_ident(), path)
    if reader in _reading:
        with open(open_private(path), "rb") as file:
            yield file.fileno()
        return
    with locked(path, patience) as fd:
        _reading.add(reader)
        try:
            yield fd
        finally:
            _reading.discard(reader)


def take_unread(inbox: Inbox, deadline: float = 0) -> Iterator[Message]:
    """Yield what is there now. A message is marked read when the caller comes back for the next."""
    with _mark(inbox.read_mark, max(LOCK_PATIENCE, deadline - time.monotonic())) as fd:
        last = inbox.size()
        for end, message, problem in inbox.read(read_offset(inbox)):
            if end > last:
                return
            if message:
                yield message
            elif problem:
                log.warning(problem)
            os.pwrite(fd, b"%20d\n" % end, 0)
