"""Writing to a terminal that may have stopped reading, as a pane does while tmux is suspended."""

import io
import os
import threading
from collections import deque
from contextlib import suppress

MAX_BACKLOG = 1 << 20
_GAP = b"\r\n\x1b[0m[The terminal was not reading, so some output is left out here.]\r\n"


class TerminalOutput(io.StringIO):
    """A write never waits: a thread does. What would pile up beyond a limit is dropped."""

    def __init__(self, fd: int) -> None:
        super().__init__()
        self._fd = fd
        self._backlog: deque[bytes] = deque()
        self._size = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._copy, daemon=True).start()

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return os.isatty(self._fd)

    def write(self, text: str) -> int:
        data = text.encode(errors="replace") if self._size < MAX_BACKLOG else _GAP
        with self._changed:
            if data and not (data is _GAP and self._backlog and self._backlog[-1] is _GAP):
                self._backlog.append(data)
                self._size += len(data)
                self._changed.notify_all()
        return len(text)

    def drain(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, timeout)

    def _copy(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                data = rest = b"".join(self._backlog)
                self._backlog.clear()
            with suppress(OSError):  # the terminal has hung up, and its member is leaving
                while rest:
                    rest = rest[os.write(self._fd, rest) :]
            with self._changed:
                self._size -= len(data)
                self._changed.notify_all()
