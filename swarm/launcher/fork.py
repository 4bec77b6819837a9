"""Starting a member's process: forked into its pane's terminal, or as a new interpreter where forking is unsafe."""

import fcntl
import json
import os
import signal
import socket
import sys
import termios
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from swarm.launcher.client import SocketReply, SocketRequest, encode
from swarm.launcher.daemon import ENTRY, can_fork, receive_descriptors, send_descriptors
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import Lease
from swarm_teamfiles.paths import TeamPaths


@dataclass(frozen=True)
class StartInfo:
    """What the entry point is given. It calls `ready` once it can work; an error before that fails the start."""

    root: Path
    name: str
    lease: Lease
    pane: str | None
    ready: Callable[[], None]


Entry = Callable[[StartInfo], None]


def pane_command(address: Path, token: str) -> list[str]:
    greeting = encode(SocketRequest("pane", token, {"TERM": "$TERM"})).decode().strip()
    if can_fork():
        return [sys.executable, "-I", "-S", str(Path(__file__).with_name("stub.py")), str(address), greeting]
    return [sys.executable, "-P", "-m", ENTRY, "--fresh", str(address), greeting]


@dataclass(frozen=True)
class StartJob:
    root: str
    name: str
    pane: str
    env: dict[str, str]


def fork(job: StartJob, lease: Lease, terminal: int, stub: socket.socket, entry: Entry) -> tuple[int, socket.socket]:
    """Give the child's pid, and the socket on which it reports."""
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        return pid, ours
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.setsid()
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        os.dup2(terminal, 0)
        os.dup2(terminal, 1)
        # Any other lease that stayed open here would keep a dead member alive.
        kept = {0, 1, 2, lease.fd, stub.fileno(), theirs.fileno()}
        for fd in set(map(int, os.listdir("/proc/self/fd"))) - kept:
            os.closerange(fd, fd + 1)
        sys.stdin = open(0, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        sys.stdout = open(1, "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        _run_entry(job, lease, theirs, entry)
    finally:
        os._exit(1)


def hand_over(job: StartJob, lease: Lease, fresh: socket.socket) -> None:
    send_descriptors(fresh, b"", [lease.fd])
    fresh.sendall(json.dumps(vars(job)).encode() + b"\n")


def start_fresh(address: str, greeting: str, entry: Entry) -> None:
    """The other end of `hand_over`, run by the pane itself."""
    launcher = socket.socket(socket.AF_UNIX)
    launcher.connect(address)
    launcher.sendall(greeting.replace("$TERM", os.environ.get("TERM", "screen")).encode() + b"\n")
    _, (lease,) = receive_descriptors(launcher, 1, 1)
    with launcher.makefile("rb") as lines:
        job = StartJob(**json.loads(lines.readline()))
    with open(TeamPaths(Path(job.root)).log, "ab") as log:
        os.dup2(log.fileno(), 2)
    _run_entry(job, Lease(lease), launcher, entry)


def _run_entry(job: StartJob, lease: Lease, report: socket.socket, entry: Entry) -> None:
    def tell(reply: SocketReply) -> None:
        with report:
            try:
                report.sendall(encode(reply))
            except OSError:
                return  # already told, or the launcher has died, which a member outlives

    os.environ.clear()
    os.environ.update(job.env)
    try:
        entry(StartInfo(Path(job.root), job.name, lease, job.pane, lambda: tell(SocketReply("ready"))))
    except BaseException as error:
        if not isinstance(error, SwarmError) or report.fileno() < 0:
            traceback.print_exc()
        tell(SocketReply("failed", explain(error)))
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)  # the lease is freed with the process, so that a free lease means that it is gone
