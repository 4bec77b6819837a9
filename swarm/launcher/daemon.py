"""A launcher process that is loading and has no team yet.

This imports almost nothing, so that a command can start one first thing and load beside it, on another core.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from swarm.config.key_names import key_names
from swarm.providers import PROVIDERS, credentials_of, without_credentials
from swarm_teamfiles.paths import swarm_home

ENTRY = "swarm.entrypoints.launcher"
_OF_ONE_MEMBER = ("SWARM_LIFE", "SWARM_MEMBER", "SWARM_TEAM")
_CONFIRM = b"?"
_unassigned: list[socket.socket] = []


def own_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_ONE_MEMBER}


def can_fork() -> bool:
    """Otherwise swarm works as it does on macOS."""
    return sys.platform == "linux" and os.environ.get("SWARM_FORK") != "0"


def send_descriptors(connection: socket.socket, data: bytes, fds: list[int]) -> None:
    """macOS may drop a descriptor that the sender closes before it has been received, so that is waited for there."""
    socket.send_fds(connection, [(b"." if can_fork() else _CONFIRM) + data], fds)
    if not can_fork():
        connection.settimeout(60)
        connection.recv(1)
        connection.settimeout(None)


def receive_descriptors(connection: socket.socket, size: int, count: int) -> tuple[bytes, list[int]]:
    data, fds, _, _ = socket.recv_fds(connection, size, count)
    for fd in fds:
        os.set_inheritable(fd, False)
    if data.startswith(_CONFIRM):
        with suppress(OSError):  # the sender has gone
            connection.sendall(_CONFIRM)
    return data[1:], fds


def start_daemon() -> None:
    """If it is never given a team, it ends with this process."""
    ours, theirs = socket.socketpair()
    private = [*credentials_of(PROVIDERS.values()), *key_names(swarm_home())]  # which it will use is not known yet
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-X", "no_debug_ranges", "-m", ENTRY],  # column numbers would cost 2 MB
            env=without_credentials(own_environment(), private),  # /proc and tmux would show them to any command
            cwd="/",
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as our zombie
    _unassigned.append(ours)


def assign(root: str, fds: list[int]) -> None:
    if not _unassigned:
        start_daemon()
    with _unassigned.pop() as launcher:
        send_descriptors(launcher, os.fsencode(root), fds)


def assignment() -> tuple[str, list[int]]:
    """The other end of `assign`."""
    with socket.socket(fileno=os.dup(0)) as starter:
        root, fds = receive_descriptors(starter, 4096, 3)
    return os.fsdecode(root), fds
