"""A full disk. A command fails on one and says so; a process that runs for days waits for room."""

import errno
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol, TypeVar

from swarm_teamfiles.errors import SwarmError

Result = TypeVar("Result")
RETRY_EVERY = 0.2


class DiskFull(SwarmError):
    pass


class Pauses(Protocol):
    """How a process that waits for room makes that known."""

    def pause(self, path: Path) -> AbstractContextManager[Callable[[], None]]:
        """Entered for as long as a write waits. Gives what to call before each new try, which may raise."""

    def is_anyone_paused(self) -> bool: ...


_pauses: Pauses | None = None
_seconds_paused = 0.0
_may_wait = ContextVar("may_wait", default=True)


def wait_for_room_from_now_on(pauses: Pauses) -> None:
    global _pauses
    _pauses = pauses


def is_anyone_paused() -> bool:
    return _pauses is not None and _pauses.is_anyone_paused()


def working_time() -> float:
    """A monotonic clock that stands still while the main thread waits for room, so that no timeout runs out then."""
    return time.monotonic() - _seconds_paused


def is_full(error: BaseException) -> bool:
    return isinstance(error, DiskFull) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))


def write_failure(path: Path, error: OSError) -> SwarmError:
    if is_full(error):
        return DiskFull(f"Could not write {path}: {error.strerror}. Free some space, and try again.")
    return SwarmError(f"Could not write {path}: {error.strerror}.")


@contextmanager
def without_waiting() -> Iterator[None]:
    """For writes under a lock that others need. The caller lets go of it, and then waits."""
    token = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(token)


def with_room(path: Path, write: Callable[[], Result], cancelled: threading.Event | None = None) -> Result:
    """Do a write that leaves nothing behind when it fails, waiting for room if this process does that."""
    global _seconds_paused
    began = time.monotonic()
    try:
        return write()
    except (OSError, DiskFull) as error:
        if _pauses is None or not (is_full(error) and _may_wait.get()):
            raise
    pause = min(max(RETRY_EVERY, 4 * (time.monotonic() - began)), 5)  # a large write is not tried without a break
    with _pauses.pause(path) as before_retry:
        while True:
            if (cancelled or threading.Event()).wait(pause):
                raise DiskFull(f"There was no room for {path}.")
            if threading.current_thread() is threading.main_thread():
                _seconds_paused += pause
            before_retry()
            try:
                return write()
            except (OSError, DiskFull) as error:
                if not is_full(error):
                    raise
