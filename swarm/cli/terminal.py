"""Showing a team's session on the person's terminal."""

import os
import subprocess
import sys
from typing import NoReturn

from swarm.cli.output import has_terminal
from swarm.team import screens
from swarm_teamfiles.store import Store

_WAIT = "import posix, sys\nwhile posix.wait()[0] != int(sys.argv[1]): pass"


def terminal_size() -> tuple[int, int] | None:
    if not has_terminal():
        return None
    columns, rows = os.get_terminal_size()
    return (columns, rows - 1) if columns and rows > 1 else None


def show(store: Store) -> "subprocess.Popen[bytes]":
    """Attach, or switch if this is already inside the team's server. The client ends when the person detaches."""
    with screens.tmux_errors():
        session = screens.session_of(store)
        argv = session.attach_argv()
    env = {name: value for name, value in os.environ.items() if name != "TMUX" or session.surrounds_us()}
    return subprocess.Popen(argv, env=env)


def end_with(client: "subprocess.Popen[bytes]") -> NoReturn:
    """The person may stay for days, so what waits for them is a bare interpreter, a tenth of the size of this one."""
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-I", "-S", "-c", _WAIT, str(client.pid)])
