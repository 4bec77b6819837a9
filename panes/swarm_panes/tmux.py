"""Running tmux commands on one server."""

import os
import re
import shutil
from pathlib import Path

from libtmux.common import tmux_cmd

Command = list[str]


class TmuxError(Exception):
    """The message is meant for a person."""


def find_tmux() -> str:
    program = shutil.which("tmux")
    if program is None:
        raise TmuxError(
            "tmux is not installed. Install it (`apt install tmux`, `brew install tmux`), "
            "or use `swarm run`, which needs none."
        )
    return program


def check_version() -> None:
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
    def __init__(self, socket: str) -> None:
        self.socket = socket

    def argv(self, *commands: Command) -> list[str]:
        # Without -u, a C locale turns tabs and non-ASCII names into underscores.
        words = [find_tmux(), "-u", "-S", self.socket]
        for command in commands:
            words += [word[:-1] + "\\;" if word.endswith(";") else word for word in command] + [";"]
        return words[:-1]

    def run(self, *commands: Command) -> list[str]:
        """Run commands as one batch, and give the lines that they print."""
        program, *arguments = self.argv(*commands)
        done = tmux_cmd(*arguments, tmux_bin=program)
        # tmux exits with 0 when it cannot create its socket.
        if done.returncode or (done.stderr and not done.stdout):
            raise TmuxError(f"tmux {commands[0][0]} failed on {self.socket}: {' '.join(done.stderr)}")
        return done.stdout
