"""Waking up when files change. Events are only hints: every user also rescans on a timer."""

import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver, ObservedWatch

SLOW_RESCAN = 3.0
BLIND_RESCAN = 0.2


class _Hub:
    """The process's one observer: inotify instances are scarce."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.observer: BaseObserver | None = None
        self.folders: dict[Path, tuple[ObservedWatch, int]] = {}
        self.listeners: dict[str, tuple[Callable[[], None], ...]] = {}

    def dispatch(self, event: "FileSystemEvent") -> None:
        path = os.fsdecode(event.dest_path or event.src_path)
        for wake in self.listeners.get(path, ()) + self.listeners.get(os.path.dirname(path), ()):
            with suppress(RuntimeError):  # the listener's event loop has just closed
                wake()

    def add(self, folder: Path, path: str, wake: Callable[[], None]) -> None:
        # Here, because most commands look once and never watch.
        from watchdog import events
        from watchdog.observers import Observer

        kinds = [events.FileModifiedEvent, events.FileCreatedEvent, events.FileMovedEvent, events.FileDeletedEvent]
        with self.lock:
            if self.observer is None:
                self.observer = Observer(timeout=3600)
                self.observer.start()
            watch, users = self.folders.get(folder, (None, 0))
            watch = watch or self.observer.schedule(cast(Any, self), folder, event_filter=kinds)
            self.folders[folder] = (watch, users + 1)
            self.listeners[path] = (*self.listeners.get(path, ()), wake)

    def remove(self, folder: Path, path: str, wake: Callable[[], None]) -> None:
        with self.lock:
            self.listeners[path] = tuple(other for other in self.listeners[path] if other is not wake)
            if not self.listeners[path]:
                del self.listeners[path]
            watch, users = self.folders.pop(folder)
            if users > 1:
                self.folders[folder] = (watch, users - 1)
            elif self.observer:
                with suppress(KeyError):  # a deleted folder ends its own watch
                    self.observer.unschedule(watch)


_hub = _Hub()
os.register_at_fork(after_in_child=lambda: _Hub.__init__(_hub))


class Watch:
    """While entered, calls `wake` from another thread when a file, or anything in a folder, changes."""

    def __init__(self, wake: Callable[[], None], *paths: Path) -> None:
        self.rescan = SLOW_RESCAN
        self._wake = wake
        self._paths = paths
        self._added: list[tuple[Path, str]] = []

    def __enter__(self) -> "Watch":
        for path in self._paths:
            target = (path if path.is_dir() else path.parent, str(path))
            try:
                _hub.add(*target, self._wake)
                self._added.append(target)
            except OSError as error:
                logging.getLogger("swarm").info("Polling %s, which cannot be watched: %s", path, error)
                self.rescan = BLIND_RESCAN
        return self

    def __exit__(self, *_: object) -> None:
        for target in self._added:
            _hub.remove(*target, self._wake)


def changes(*paths: Path, timeout: float, rescan: float = SLOW_RESCAN) -> Iterator[None]:
    """Yield at once, then whenever the paths may have changed, until the time is up."""
    deadline = time.monotonic() + timeout
    yield
    if timeout <= 0:
        return
    changed = threading.Event()
    with Watch(changed.set, *paths) as watch:
        while True:
            changed.clear()
            yield
            left = deadline - time.monotonic()
            if left <= 0:
                return
            changed.wait(min(left, rescan, watch.rescan))


@contextmanager
def wakeups(*paths: Path) -> Iterator[Callable[[float], Awaitable[None]]]:
    """Gives a wait that ends at its timeout, or once the paths may have changed since the last."""
    import asyncio  # here, because short commands have no other use for it

    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        if not changed.is_set():
            loop.call_soon_threadsafe(changed.set)

    async def wait(timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout if watch.rescan == SLOW_RESCAN else min(timeout, watch.rescan)):
                await changed.wait()
        changed.clear()

    with Watch(wake, *paths) as watch:
        yield wait
