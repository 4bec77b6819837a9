"""Using a path in a sandboxed folder, where a command in the background may swap any part of it for a link.

The path is opened step by step without following one, and is then used through its descriptor.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PosixPath

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.programs import sandboxed_folders_around


class _Held(PosixPath):
    """It is shown by its name, and opened by its descriptor."""

    descriptor: int

    def __fspath__(self) -> str:
        return f"/proc/self/fd/{self.descriptor}"


def is_exposed(path: Path) -> bool:
    return bool(sandboxed_folders_around(path))


@contextmanager
def _opened(path: Path, *, make: bool) -> Iterator[int]:
    fd = os.open("/", os.O_PATH)
    try:
        for name in path.parts[1:]:
            if make and not os.path.lexists(f"/proc/self/fd/{fd}/{name}"):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=fd)
            try:
                parent, fd = fd, os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
            os.close(parent)
            if stat.S_ISLNK(os.fstat(fd).st_mode):
                raise SwarmError(f"{path} has become a link to somewhere else since it was allowed. Try again.")
        yield fd
    finally:
        os.close(fd)


@contextmanager
def held_file(path: Path) -> Iterator[Path]:
    """For reading. The path is one that had its links resolved."""
    if isinstance(path, _Held) or not is_exposed(path):
        yield path
        return
    with _opened(path, make=False) as fd:
        held = _Held(path)
        held.descriptor = fd
        yield held


@contextmanager
def held_folder(path: Path, *, make: bool = False) -> Iterator[Path]:
    """For making, replacing and removing what is in it."""
    if not is_exposed(path):
        if make:
            path.mkdir(parents=True, exist_ok=True)
        yield path
        return
    with _opened(path, make=make) as fd:
        yield Path(f"/proc/self/fd/{fd}")


def copy_file(source: str, destination: str) -> None:
    """Only the file that is really at a path. For many files this is quicker than holding each."""
    fd = os.open(source, os.O_PATH)
    try:
        if os.readlink(opened := f"/proc/self/fd/{fd}") != source:
            raise OSError(errno.ELOOP, "It was replaced by a link while it was copied", source)
        shutil.copyfile(opened, destination)
    finally:
        os.close(fd)
