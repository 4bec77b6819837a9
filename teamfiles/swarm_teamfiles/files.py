"""Private, locked and atomic file access."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor, unlock_descriptor

from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id
from swarm_teamfiles.space import is_anyone_paused, with_room, write_failure

LOCK_PATIENCE = 30.0
_SMALL = 16384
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


@contextmanager
def short_lock_waits(seconds: float) -> Iterator[None]:
    """For a caller that has another way on, if the holder of a lock is stuck."""
    token = _longest_wait.set(seconds)
    try:
        yield
    finally:
        _longest_wait.reset(token)


def lock(fd: int, path: Path, patience: float = LOCK_PATIENCE) -> None:
    if lock_descriptor(fd, blocking=False):
        return
    patience = min(patience, _longest_wait.get())
    deadline = time.monotonic() + patience
    while not poll(lambda: lock_descriptor(fd, blocking=False), min(patience, 0.25), longest_pause=0.0005):
        if is_anyone_paused():  # the holder may be waiting for room on the disk
            deadline = time.monotonic() + patience
        elif time.monotonic() >= deadline:
            raise LockedOut(f"Another process has kept {path} locked for {patience:g} s. Is one suspended?")


@contextmanager
def locked(path: Path, patience: float = LOCK_PATIENCE) -> Iterator[int]:
    fd = open_private(path)
    try:
        lock(fd, path, patience)
        yield fd
    finally:
        unlock_descriptor(fd)
        os.close(fd)


def read_file(path: Path) -> bytes:
    """The content of a file that is only ever replaced whole."""
    fd = os.open(path, os.O_RDONLY)
    try:
        data = os.read(fd, _SMALL)
        return data if len(data) < _SMALL else data + os.read(fd, os.fstat(fd).st_size)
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
