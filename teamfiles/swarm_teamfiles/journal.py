"""Append-only files of lines, which any writer may be killed in the middle of."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import unlock_descriptor

from swarm_teamfiles.files import lock, open_private, sync, sync_folder
from swarm_teamfiles.space import with_room, write_failure


def append_line(path: Path, line: bytes, admit: Callable[[int, int], bool] | None = None) -> bool:
    """Add a line and sync it, or raise and add nothing.

    `admit(descriptor, offset)` is asked under the lock, and may turn the line down.
    """
    try:
        fd = open_private(path, os.O_RDWR | os.O_APPEND)
        try:
            added = with_room(path, lambda: _add(fd, path, line, admit))
            sync(fd)
        finally:
            os.close(fd)
    except OSError as error:
        raise write_failure(path, error) from error
    return added


def _add(fd: int, path: Path, line: bytes, admit: Callable[[int, int], bool] | None) -> bool:
    lock(fd, path)
    try:
        size = os.lseek(fd, 0, os.SEEK_END)
        if not size:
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


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0
