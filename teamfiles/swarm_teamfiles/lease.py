"""A lease is a file lock held for life. The kernel frees it when the holder dies, however it dies."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path

from filelock import unlock_descriptor

from swarm_teamfiles.files import lock, open_private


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
    fd: int

    @classmethod
    def take(cls, path: Path) -> "Lease":
        """Wait out probes, and a holder that is just leaving."""
        fd = open_private(path)
        try:
            lock(fd, path, patience=5)
        except BaseException:
            os.close(fd)
            raise
        return cls(fd)

    def release(self) -> None:
        unlock_descriptor(self.fd)
        os.close(self.fd)

    def leave_to_heir(self) -> None:
        """Let go without unlocking: the process that was handed the descriptor now holds the lease."""
        os.close(self.fd)
