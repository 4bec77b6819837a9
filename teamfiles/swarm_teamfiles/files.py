"""Private, locked and atomic file access."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor, unlock_descriptor

from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id

LOCK_PATIENCE = 30.0
_SMALL = 16384
sync = getattr(os, "fdatasync", os.fsync)


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def open_to_append(path: Path) -> BinaryIO:
    return open(open_private(path, os.O_WRONLY | os.O_APPEND), "ab")


def make_private_folder(path: Path) -> None:
    if not path.parent.is_dir():
        make_private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


def lock(fd: int, path: Path, patience: float = LOCK_PATIENCE) -> None:
    if not lock_descriptor(fd, blocking=False) and not poll(
        lambda: lock_descriptor(fd, blocking=False), patience, longest_pause=0.0005
    ):
        raise SwarmError(f"Another process has kept {path} locked for {patience:g} s. Is one suspended?")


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


def replace_file(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. With `durable`, the new also survives a power cut."""
    draft = path.with_name(new_id(".draft-"))
    try:
        with open(open_private(draft), "wb") as file:
            file.write(content.encode() + b"\n" if isinstance(content, str) else content)
            file.flush()
            if durable:
                sync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise SwarmError(f"Could not write {path}: {error.strerror}.") from error
    if durable:
        sync_folder(path.parent)
