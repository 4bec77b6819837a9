"""Running tmux commands on one server."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.programs import find_program

Command = list[str]
TIMEOUT = 10.0
_TIMEOUT_WHILE_SILENT = 0.5


class TmuxError(SwarmError):
    pass


class TmuxSilent(TmuxError):
    """The server is there, and does not answer."""


def find_tmux() -> str:
    program = find_program("tmux")
    if program is None:
        raise TmuxError(
            "tmux is not installed. Install it (`apt install tmux`, `brew install tmux`), "
            "or use `swarm run`, which needs none."
        )
    return program


def check_version() -> None:
    from libtmux.common import tmux_cmd  # here, since it is slow to load and most commands need no tmux

    printed = "".join(tmux_cmd("-V", tmux_bin=find_tmux()).stdout)
    version = re.match(r"tmux (\d+)\.(\d+)", printed)
    if version and (int(version[1]), int(version[2])) < (3, 2):
        raise TmuxError(f"swarm needs tmux 3.2 or newer, and this is {printed}. Upgrade it.")


def current_socket() -> str | None:
    """The socket of the server that this process runs in, if any."""
    return os.environ.get("TMUX", "").rsplit(",", 2)[0] or None


def usual_socket() -> str:
    """The socket that a plain `tmux` would use here."""
    folder = Path(os.environ.get("TMUX_TMPDIR") or "/tmp").resolve()
    return current_socket() or str(folder / f"tmux-{os.getuid()}" / "default")


class Tmux:
    def __init__(self, socket: str, timeout: float = TIMEOUT) -> None:
        self.socket = socket
        self._timeout = timeout
        self._is_silent = False
        self._env = dict(os.environ)  # as it is now: a server keeps what it is started with, and shows it to anyone

    def argv(self, *commands: Command) -> list[str]:
        # Without -u, a C locale turns tabs and non-ASCII names into underscores.
        words = [find_tmux(), "-u", "-S", self.socket]
        for command in commands:
            words += [word[:-1] + "\\;" if word.endswith(";") else word for word in command] + [";"]
        return words[:-1]

    def run(self, *commands: Command) -> list[str]:
        """Run commands as one batch, and give the lines that they print."""
        timeout = _TIMEOUT_WHILE_SILENT if self._is_silent else self._timeout
        try:  # libtmux has no time limit
            done = subprocess.run(
                self.argv(*commands),
                stdin=subprocess.DEVNULL,
                env=self._env,
                capture_output=True,
                encoding="utf-8",
                errors="backslashreplace",
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            self._is_silent = True
            raise TmuxSilent(f"The tmux server on {self.socket} does not answer. Is it suspended?") from None
        self._is_silent = False
        # tmux exits with 0 when it cannot create its socket.
        if done.returncode or (done.stderr and not done.stdout):
            raise TmuxError(f"tmux {commands[0][0]} failed on {self.socket}: {' '.join(done.stderr.split())}")
        return done.stdout.rstrip("\n").split("\n") if done.stdout.strip("\n") else []

    def restore_socket(self) -> None:
        """If a cleaner of /tmp has taken it. SIGUSR1 is tmux's own way to have it made again."""
        path = Path(self.socket)
        if path.exists() or not (server := self._server()):
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(psutil.Error):
            server.send_signal(signal.SIGUSR1)
        deadline = time.monotonic() + 1
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def _server(self) -> psutil.Process | None:
        """The newest that was bound to our socket's path."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_own_tmux = process.name().startswith("tmux") and process.uids().real == os.getuid()
                if is_own_tmux and any(str(each.laddr) == self.socket for each in process.net_connections("unix")):
                    found.append((process.create_time(), process))
        return max(found, key=lambda pair: pair[0])[1] if found else None
