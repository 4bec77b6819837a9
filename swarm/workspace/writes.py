"""Writing a file of the project whole or not at all, without losing its links, owner or attributes."""

import os
import shutil
from pathlib import Path

from swarm_teamfiles import files as disk
from swarm_teamfiles.files import sync, sync_folder
from swarm_teamfiles.names import derived_id

_PAGE = 4096


def draft_of(path: Path) -> Path:
    """The same name each time, so that what a crash leaves can be found."""
    return path.with_name(derived_id(".swarm-draft-", path.name))


def save(path: Path, data: bytes) -> None:
    """Whole or not at all. A copy takes the file's place, unless that would lose its links, owner or attributes."""
    try:
        fd = os.open(path, os.O_RDWR | os.O_NOFOLLOW)  # which a read-only file refuses, as a rename would not
    except FileNotFoundError:
        return _replace(path, data, None)
    try:
        status = os.fstat(fd)
        if status.st_nlink == 1:
            try:
                return _replace(path, data, status)
            except OSError as error:  # it is another user's, it is a mount, or its folder is closed to us
                if disk.is_full(error):
                    raise
        return _overwrite(fd, data)
    finally:
        os.close(fd)


def _replace(path: Path, data: bytes, old: os.stat_result | None) -> None:
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        _write_at(fd, data, 0)
        if old:
            os.fchown(fd, old.st_uid, old.st_gid)
            shutil.copystat(path, draft)  # the mode, flags and extended attributes
            os.utime(fd)
        os.fsync(fd)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    finally:
        os.close(fd)
    sync_folder(path.parent)


def _overwrite(fd: int, data: bytes) -> None:
    """It grows first, so a full disk loses nothing. A kill leaves it torn, and the edit log then puts it back."""
    size = os.fstat(fd).st_size
    try:
        _write_at(fd, data[size:], size)
    except OSError:
        os.ftruncate(fd, size)
        raise
    _write_at(fd, data[:size], 0)
    os.ftruncate(fd, len(data))
    sync(fd)


def _write_at(fd: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(fd, rest, offset)
        rest, offset = rest[written:], offset + written


def is_torn(current: bytes, old: bytes, new: bytes) -> bool:
    """Whether each page is the old one or the new, as after an overwrite that was cut off."""
    grown, written = old + new[len(old) :], new + old[len(new) :]
    return len(current) >= min(len(old), len(new)) and all(
        grown.startswith(page := current[at : at + _PAGE], at) or written.startswith(page, at)
        for at in range(0, len(current), _PAGE)
    )
