"""A full disk. A command fails on one and says so; a process that runs for days waits for room."""

import errno
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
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


def wait_for_room_from_now_on(pauses: Pauses) -> None:
    global _pauses
    _pauses = pauses


def is_anyone_paused() -> bool:
    return _pauses is not None and _pauses.is_anyone_paused()


def working_time() -> float:
    """A monotonic clock that stands still while the main thread waits for room, so that no timeout runs out then."""
    return time.monotonic() - _seconds_paused


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def write_failure(path: Path, error: OSError) -> SwarmError:
    if is_full(error):
        return DiskFull(f"Could not write {path}: {error.strerror}. Free some space, and try again.")
    return SwarmError(f"Could not write {path}: {error.strerror}.")


def with_room(path: Path, write: Callable[[], Result]) -> Result:
    """Do a write that leaves nothing behind when it fails, waiting for room if this process does that."""
    global _seconds_paused
    try:
        return write()
    except OSError as error:
        if _pauses is None or not is_full(error):
            raise
    with _pauses.pause(path) as before_retry:
        while True:
            time.sleep(RETRY_EVERY)
            if threading.current_thread() is threading.main_thread():
                _seconds_paused += RETRY_EVERY
            before_retry()
            try:
                return write()
            except OSError as error:
                if not is_full(error):
                    raise
