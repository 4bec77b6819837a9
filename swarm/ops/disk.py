"""Making it known that a process waits for room on a disk, which cannot be done by writing."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

from swarm.ops import hooks
from swarm.ops.status import pause_text
from swarm.state.mail import post
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import DiskFull, is_held
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store

_ANNOUNCE_EVERY = 60.0  # a disk that is nearly full fills again and again


class DiskPauses:
    """A paused process holds the team's pause lease, which `status` and `wait` see. The first tells the person."""

    def __init__(self, store: Store, name: str, show: Callable[[str], object] = lambda _: None) -> None:
        self._store, self._name, self._show = store, name, show
        self._given_up = False
        self._quiet_until = 0.0
        with suppress(OSError):
            store.paths.pause_lease.touch(0o600)
            store.paths.log.touch(0o600)  # for the hook

    def give_up(self, *_: object) -> None:
        self._given_up = True

    def is_anyone_paused(self) -> bool:
        return is_held(self._store.paths.pause_lease)

    @contextmanager
    def pause(self, path: Path) -> Iterator[Callable[[], None]]:
        began, text = time.monotonic(), pause_text(str(path))
        self._show(text)
        with self._lease(path) as take_lease:

            def before_retry() -> None:
                take_lease()  # its holder may have gone on
                self._store.read()  # fails once the team is deleted
                if self._given_up:
                    raise DiskFull(f"Stopped while the disk was full ({path}).")

            announces = poll(take_lease, 0.02) and began >= self._quiet_until
            if announces:
                self._quiet_until = began + _ANNOUNCE_EVERY
                with suppress(SwarmError, OSError):
                    hooks.call_for_attention(self._store, self._name, "disk_full", text)
            yield before_retry
        text = f"The disk was full for {time.monotonic() - began:.0f} s ({path}). The work paused, and now goes on."
        self._show(text)
        if announces:
            with suppress(SwarmError):
                post(self._store, Message(sender=self._name, to=USER, type="notice", text=text))

    @contextmanager
    def _lease(self, path: Path) -> Iterator[Callable[[], bool]]:
        try:
            fd = os.open(self._store.paths.pause_lease, os.O_RDWR)
        except OSError:  # the disk was already too full to make it
            yield lambda: True
            return
        try:
            with suppress(OSError):  # which fails if the disk that is full is this file's own
                os.ftruncate(fd, 0)
                os.write(fd, os.fsencode(path))
            yield lambda: lock_descriptor(fd, blocking=False)
        finally:
            os.close(fd)
