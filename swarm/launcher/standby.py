"""A launcher process that is loading and has no team yet.

This imports almost nothing, so that a command can start one first thing and load beside it, on another core.
"""

import os
import socket
import subprocess
import sys
import threading

from swarm.model.credentials import without_credentials

ENTRY = "swarm.servers.launcher"
_OF_ONE_MEMBER = ("SWARM_LIFE", "SWARM_MEMBER", "SWARM_TEAM")
_standing_by: list[socket.socket] = []


def own_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_ONE_MEMBER}


def stand_by() -> None:
    """If it is never given a team, it ends with this process."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-X", "no_debug_ranges", "-m", ENTRY],  # column numbers would cost 2 MB
            env=without_credentials(own_environment()),  # a tmux server that it starts would show them to any pane
            cwd="/",
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as our zombie
    _standing_by.append(ours)


def assign(root: str, fds: list[int]) -> None:
    if not _standing_by:
        stand_by()
    with _standing_by.pop() as launcher:
        socket.send_fds(launcher, [os.fsencode(root)], fds)


def assignment() -> tuple[str, list[int]]:
    """The other end of `assign`."""
    with socket.socket(fileno=os.dup(0)) as starter:
        root, fds, _, _ = socket.recv_fds(starter, 4096, 3)
    for fd in fds:
        os.set_inheritable(fd, False)
    return os.fsdecode(root), fds
