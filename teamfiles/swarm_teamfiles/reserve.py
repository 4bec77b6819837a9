"""A little disk space that is set aside, so that the end of a team can be recorded on a full disk."""

import os
from contextlib import suppress
from pathlib import Path

from swarm_teamfiles.files import write_whole
from swarm_teamfiles.journal import size_of
from swarm_teamfiles.names import new_id

RESERVE_BYTES = 256 * 1024


def _fill(path: Path) -> None:
    write_whole(path, os.urandom(RESERVE_BYTES), durable=False)  # random, since some file systems compress


def keep_reserve(home: Path) -> None:
    if size_of(home / "reserve") < RESERVE_BYTES:
        with suppress(OSError):  # there is no room now; the next start tries again
            _fill(home / "reserve")


def spend_reserve(home: Path) -> None:
    (home / "reserve").unlink(missing_ok=True)


def check_room(folder: Path) -> None:
    """Raise OSError unless a file can be written. Only a real write meets a quota."""
    _fill(probe := folder / new_id(".probe-"))
    probe.unlink()
