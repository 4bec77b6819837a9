"""Private files that are locked, replaced whole or appended to, and the leases that tell who is alive.

On a full disk a command fails and says so, while a process that runs for days waits for room.
"""

import errno
import fcntl
import math
import mmap
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

from filelock import lock_descriptor, unlock_descriptor

from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id

Result = TypeVar("Result")
RETRY_EVERY = 0.2
LOCK_TIMEOUT = 30.0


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


sync = getattr(os, "fdatasync", os.fsync)
_longest_wait = ContextVar("longest_wait", default=math.inf)


class LockedOut(SwarmError):
    pass


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    return with_room(path, lambda: os.open(path, flags | os.O_CREAT, 0o600))


def open_to_append(path: Path) -> BinaryIO:
    return open(open_private(path, os.O_WRONLY | os.O_APPEND), "ab")


def append_bytes(path: Path, data: bytes) -> None:
    """For output and logs, which are neither locked nor synced."""
    fd = open_private(path, os.O_WRONLY | os.O_APPEND)
    try:
        write_all(fd, path, data)
    finally:
        os.close(fd)


def write_all(fd: int, path: Path, data: bytes) -> None:
    while data:
        data = data[with_room(path, partial(os.write, fd, data)) :]


def claim(path: Path) -> bool:
    """Make an empty file. Of all who try, exactly one is given True."""
    try:
        os.close(open_private(path, os.O_WRONLY | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def make_private_folder(path: Path) -> None:
    if path.is_dir():
        return
    make_private_folder(path.parent)
    with_room(path, lambda: path.mkdir(mode=0o700, exist_ok=True))
    sync_folder(path.parent)


def remove_folder(path: Path) -> None:
    """If it is there. Also where a program has made part of it read-only, as Go does with its cache."""
    try:
        shutil.rmtree(path)
    except FileNotFoundError:
        pass
    except PermissionError:
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    os.chmod(folder, 0o700)
        shutil.rmtree(path)


@contextmanager
def short_lock_waits(seconds: float) -> Iterator[None]:
    """For a caller that has another way on, if the holder of a lock is stuck."""
    token = _longest_wait.set(seconds)
    try:
        yield
    finally:
        _longest_wait.reset(token)


def lock(fd: int, path: Path, timeout: float = LOCK_TIMEOUT) -> None:
    if lock_descriptor(fd, blocking=False):
        return
    timeout = min(timeout, _longest_wait.get())
    deadline = time.monotonic() + timeout
    while not poll(lambda: lock_descriptor(fd, blocking=False), min(timeout, 0.25), longest_pause=0.0005):
        if is_anyone_paused():  # the holder may be waiting for room on the disk
            deadline = time.monotonic() + timeout
        elif time.monotonic() >= deadline:
            raise LockedOut(f"Another process has kept {path} locked for {timeout:g} s. Is one suspended?")


@contextmanager
def locked(path: Path, timeout: float = LOCK_TIMEOUT) -> Iterator[int]:
    fd = open_private(path)
    try:
        lock(fd, path, timeout)
        yield fd
    finally:
        unlock_descriptor(fd)
        os.close(fd)


def read_file(path: Path) -> bytes:
    """The content of a file that is only ever replaced whole. A file object would double the time."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, os.fstat(fd).st_size)
    finally:
        os.close(fd)


def sync_folder(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_whole(path: Path, data: bytes, *, durable: bool) -> None:
    """One try at what `replace_file` does."""
    draft = path.with_name(new_id(".draft-"))
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                sync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


def replace_file(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. With `durable`, the new also survives a power cut."""
    data = content.encode() + b"\n" if isinstance(content, str) else content
    try:
        with_room(path, lambda: write_whole(path, data, durable=durable))
    except OSError as error:
        raise write_failure(path, error) from error


def append_line(
    path: Path, line: bytes, admit: Callable[[int, int], bool] | None = None, *, durable: bool = True
) -> bool:
    """Add a line to a file that any writer may be killed in the middle of, or raise and add nothing.

    `admit(descriptor, offset)` is asked under the lock, and may turn the line down.
    """
    try:
        fd = open_private(path, os.O_RDWR | os.O_APPEND)
        try:
            added = with_room(path, lambda: _add(fd, path, line, admit, durable))
            if durable:
                sync(fd)
        finally:
            os.close(fd)
    except OSError as error:
        raise write_failure(path, error) from error
    return added


def _add(fd: int, path: Path, line: bytes, admit: Callable[[int, int], bool] | None, durable: bool) -> bool:
    lock(fd, path)
    try:
        size = os.lseek(fd, 0, os.SEEK_END)
        if durable and not size:
            sync_folder(path.parent)  # or a power cut could take the new file's name
        seal = b"\n" if size and os.pread(fd, 1, size - 1) != b"\n" else b""
        if admit and not admit(fd, size + len(seal)):
            return False
        data = seal + line + b"\n"
        try:
            while data:
                data = data[os.write(fd, data) :]
        except OSError:
            os.ftruncate(fd, size)
            raise
        return True
    finally:
        unlock_descriptor(fd)


def read_lines(path: Path, offset: int) -> Iterator[tuple[bytes, int]]:
    """Each line from an offset on, with the offset of its end. The last may lack its newline."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            for line in file:
                offset += len(line)
                yield line, offset
                if not line.endswith(b"\n"):
                    return  # whatever follows is the rest of this line
    except FileNotFoundError:
        return


def read_lines_backwards(path: Path, offset: int | None = None) -> Iterator[tuple[bytes, int]]:
    """Each line before an offset, from the last to the first, with the offset of its end."""
    if not size_of(path):
        return
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data) if offset is None else min(offset, len(data))
        while end > 0:
            start = data.rfind(b"\n", 0, end - 1) + 1
            yield data[start:end], end
            end = start


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def is_held(path: Path) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        # Shared, so that two probes do not take each other for the holder.
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


@dataclass(frozen=True)
class Lease:
    """A file lock that a process holds while it runs. The kernel frees it when the holder dies, however it dies."""

    fd: int

    @classmethod
    def take(cls, path: Path) -> "Lease":
        """Wait out probes, and a holder that is just leaving."""
        fd = open_private(path)
        try:
            lock(fd, path, timeout=5)
        except BaseException:
            os.close(fd)
            raise
        return cls(fd)

    def release(self) -> None:
        unlock_descriptor(self.fd)
        os.close(self.fd)

    def hand_over(self) -> None:
        """Let go without unlocking: the process that was handed the descriptor now holds the lease."""
        os.close(self.fd)
