"""Append-only files of lines, which any writer may be killed in the middle of."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import unlock_descriptor

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import lock, open_private, sync


def append_line(path: Path, line: bytes, admit: Callable[[int, int], bool] | None = None) -> bool:
    """Add a line and sync it, or raise and add nothing.

    `admit(descriptor, offset)` is asked under the lock, and may turn the line down.
    """
    try:
        fd = open_private(path, os.O_RDWR | os.O_APPEND)
        try:
            lock(fd, path)
            try:
                added = _add(fd, line, admit)
            finally:
                unlock_descriptor(fd)
            sync(fd)
        finally:
            os.close(fd)
    except OSError as error:
        raise SwarmError(f"Could not write to {path}: {error.strerror}.") from error
    return added


def _add(fd: int, line: bytes, admit: Callable[[int, int], bool] | None) -> bool:
    size = os.lseek(fd, 0, os.SEEK_END)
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


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0
