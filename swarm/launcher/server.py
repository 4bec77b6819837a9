"""The launcher: one single-threaded process that imports once, forks each member and reaps it."""

import json
import os
import selectors
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from swarm.launcher import fork
from swarm.launcher.client import SocketReply, SocketRequest, address, encode, listen, peer_address, socket_folder
from swarm_mailbox.message import MAX_ENCODED
from swarm_panes.session import Session
from swarm_panes.tmux import TmuxError
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import Lease, is_held, locked, working_time
from swarm_teamfiles.names import new_id
from swarm_teamfiles.paths import TeamPaths

SWEEP_EVERY = 0.5
START_TIMEOUT = 60.0


class Supervisor(Protocol):
    """The team, as far as the launcher needs to know it."""

    def environment(self, held: dict[str, str], request: SocketRequest) -> dict[str, str]:
        """What members are started with, now that a caller has given its own."""

    def begin(self, name: str, env: dict[str, str]) -> tuple[Lease, str] | None:
        """The lease and the colour of a member that may start; None if it already runs."""

    def abort(self, name: str, cause: str) -> None: ...

    def sweep(self, exit_cause: Callable[[str], str]) -> list[str]:
        """Record the end of members that have died, and name those who should start."""

    def is_over(self) -> bool: ...

    def answer_peer(self, line: bytes) -> bytes: ...


@dataclass
class _PendingStart:
    name: str
    lease: Lease | None
    pane: str
    clients: list[socket.socket]
    deadline: float = field(default_factory=lambda: working_time() + START_TIMEOUT)


class Launcher:
    def __init__(
        self, paths: TeamPaths, session: Session, supervisor: Supervisor, load: Callable[[], fork.Entry]
    ) -> None:
        self._paths, self._session, self._supervisor, self._load = paths, session, supervisor, load
        self._address = address(paths.root)
        self._lines = LineServer()
        self._env: dict[str, str] = {}
        self._starting: dict[str, _PendingStart] = {}  # by the token that the pane will present
        self._pids: dict[str, int] = {}
        self._shown: set[str] = set()
        with suppress(TmuxError):
            self._shown = {pane.member for pane in session.panes()}
        self._sweep_at = time.monotonic() + SWEEP_EVERY
        self._signals, self._alarm = socket.socketpair()

    def serve(self, lease: Lease, listener: socket.socket) -> None:
        self._hear_signals()
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGHUP, lambda *_: None)
        self._lines.when_readable(self._signals, self._signalled)
        self._lines.listen(listener, self._handle_request)
        self._lines.listen(listen(peer_address(self._paths.root)), self._peer_wrote)
        while self._paths.team_file.exists():
            self._lines.serve(self._sweep_at - time.monotonic())
            if time.monotonic() >= self._sweep_at:
                self._sweep()
                is_needed = self._starting or self._lines.unheard[self._handle_request]
                if not is_needed and self._supervisor.is_over() and self._exit(lease):
                    return
        self._session.close()
        self._unlink()

    def _hear_signals(self) -> None:
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)

    def _unlink(self) -> None:
        for path in (self._address, peer_address(self._paths.root)):
            path.unlink(missing_ok=True)

    def _exit(self, lease: Lease) -> bool:
        """Under the lock that starting a launcher takes, so that the next one finds everything free."""
        with suppress(FileNotFoundError), locked(self._paths.launcher_lock):
            if self._lines.is_ringing():
                return False
            self._unlink()
            self._session.close()
            for name in list(self._pids):
                with suppress(ProcessLookupError):
                    os.kill(self._pids[name], signal.SIGKILL)  # only a console can be left
                self._reap(name)
            lease.release()
            return True
        return False  # the team's folder is gone, which ends the loop too

    def _signalled(self) -> None:
        self._signals.recv(4096)
        if any(self._has_ended(name) for name in self._pids):  # rather than a tmux command
            self._sweep_at = 0

    def _has_ended(self, name: str) -> bool:
        is_started = all(pending.name != name for pending in self._starting.values())
        return is_started and self._paths.team_file.exists() and not is_held(self._paths.of(name).lease)

    def _peer_wrote(self, peer: socket.socket, line: bytes, _fds: list[int]) -> None:
        with peer, suppress(OSError):  # it did not stay for the answer
            peer.sendall(self._supervisor.answer_peer(line))
        self._sweep_at = 0

    def _handle_request(self, client: socket.socket, line: bytes, fds: list[int]) -> None:
        try:
            request = SocketRequest(**json.loads(line))
        except (ValueError, TypeError):
            return client.close()
        if request.op == "pane":
            return self._pane_is_up(request, client, fds)
        if request.env:
            self._env = self._supervisor.environment(self._env, request)
        if request.op == "start":
            return self._start(request.name, [client], request.size)
        if request.op == "resized":
            self._session.arrange(only_if_resized=True)
        if request.op == "sweep":
            self._sweep()
            self._sweep_at = 0  # and see whether that was the end
        _tell([client], SocketReply("ready"))

    def _start(self, name: str, clients: list[socket.socket], size: tuple[int, int] | None = None) -> None:
        for pending in self._starting.values():
            if pending.name == name:
                _tell(clients, SocketReply("opened"))
                return pending.clients.extend(clients)
        lease = None
        try:
            if name in self._pids and self._has_ended(name):
                self._supervisor.sweep(self._reap)
            begun = self._supervisor.begin(name, self._env)
            if begun is None:
                return _tell(clients, SocketReply("running"))
            lease, color = begun
            self._reap(name)
            self._restore_sockets()
            if name in self._shown:
                self._session.close({name})
            token = new_id("")
            pane = self._session.open(name, color, fork.pane_command(self._address, token), size)
        except (SwarmError, OSError) as error:
            return self._fail(_PendingStart(name, lease, "", clients), explain(error))
        self._shown.add(name)
        self._starting[token] = _PendingStart(name, lease, pane, clients)
        _tell(clients, SocketReply("opened"))

    def _pane_is_up(self, hello: SocketRequest, pane: socket.socket, fds: list[int]) -> None:
        pending = self._starting.get(hello.name)
        try:
            if pending and pending.lease:
                job = fork.StartJob(str(self._paths.root), pending.name, pending.pane, self._env | hello.env)
                if fds:
                    self._pids[pending.name], report = fork.fork(job, pending.lease, fds[0], pane, self._load())
                    self._hear_signals()  # loading runs an event loop, which takes them over
                else:
                    fork.hand_over(job, pending.lease, pane)
                    report = pane.dup()
                pending.lease.hand_over()
                pending.lease = None
                self._lines.await_line(report, partial(self._reported, hello.name))
        except OSError as error:
            self._fail(self._starting.pop(hello.name), explain(error))
        finally:
            pane.close()
            for fd in fds:
                os.close(fd)

    def _reported(self, token: str, report: socket.socket, line: bytes, _fds: list[int]) -> None:
        report.close()
        if pending := self._starting.pop(token, None):
            no_reply = SocketReply("failed", f"It died at once; see {self._paths.log}.")
            reply = SocketReply(**json.loads(line)) if line else no_reply
            if reply.stage == "ready":
                _tell(pending.clients, reply)
            else:
                self._fail(pending, reply.error)

    def _fail(self, pending: _PendingStart, cause: str) -> None:
        if pending.lease:
            pending.lease.release()
        elif pending.pane and pending.name in self._pids:
            os.kill(self._pids[pending.name], signal.SIGKILL)
            self._reap(pending.name)
        if pending.pane:
            self._session.close({pending.name})
            self._shown.discard(pending.name)
        with suppress(SwarmError, OSError):  # the caller hears the cause even if it cannot be stored
            self._supervisor.abort(pending.name, cause)
        _tell(pending.clients, SocketReply("failed", cause))

    def _reap(self, name: str) -> str:
        """For a member whose lease is free: its process has ended, or is about to."""
        if name not in self._pids:
            return ""
        status = os.waitstatus_to_exitcode(os.waitpid(self._pids.pop(name), 0)[1])
        if status < 0:
            return f"it was killed by {signal.Signals(-status).name}"
        return f"it exited with status {status}; see {self._paths.log}"

    def _restore_sockets(self) -> None:
        with suppress(SwarmError, OSError):  # /tmp is full; the next sweep tries again
            self._lines.restore()
            if not all(map(self._has_ended, self._shown)):
                self._session.restore_socket()

    def _sweep(self) -> None:
        self._sweep_at = time.monotonic() + SWEEP_EVERY
        for token, pending in list(self._starting.items()):
            if working_time() > pending.deadline:
                self._fail(self._starting.pop(token), "Its pane did not start. Can tmux run this Python?")
        self._restore_sockets()
        gone = set(filter(self._has_ended, self._shown))
        try:
            due = self._supervisor.sweep(self._reap)
        except (SwarmError, OSError) as error:
            print(f"launcher: {explain(error)}", file=sys.stderr)
            due = []
        for name in gone:
            self._reap(name)
        if gone and not self._supervisor.is_over():
            self._session.close(gone)
        self._shown -= gone
        for name in due:
            self._start(name, [])


def _tell(clients: list[socket.socket], reply: SocketReply) -> None:
    for client in clients:
        with suppress(OSError):  # it did not stay for the answer
            client.sendall(encode(reply))
        if reply.stage != "opened":
            client.close()


LineHandler = Callable[[socket.socket, bytes, list[int]], None]  # given the connection, its line and any descriptors


class LineServer:
    def __init__(self) -> None:
        self.unheard: Counter[LineHandler] = Counter()  # connections whose line has yet to come
        self._selector = selectors.DefaultSelector()
        self._listeners: dict[LineHandler, socket.socket] = {}

    def when_readable(self, source: socket.socket, then: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, then)

    def listen(self, listener: socket.socket, handler: LineHandler) -> None:
        self._listeners[handler] = listener
        listener.set_inheritable(False)
        listener.setblocking(False)
        self.when_readable(listener, partial(self._accept, listener, handler))

    def await_line(self, connection: socket.socket, handler: LineHandler) -> None:
        received, fds = bytearray(), []

        def read() -> None:
            data = b""
            with suppress(ConnectionError):
                data, more, _, _ = socket.recv_fds(connection, 1 << 20, 1)
                fds.extend(more)
            received.extend(data)
            if not data or b"\n" in data or len(received) > MAX_ENCODED:
                self._selector.unregister(connection)
                self.unheard[handler] -= 1
                handler(connection, bytes(received), fds)

        self.unheard[handler] += 1
        self.when_readable(connection, read)

    def serve(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            if key.fd in self._selector.get_map():
                key.data()

    def is_ringing(self) -> bool:
        return any(key.fileobj in self._listeners.values() for key, _ in self._selector.select(0))

    def restore(self) -> None:
        """Listen again on any socket that a cleaner of /tmp has taken."""
        for handler, listener in list(self._listeners.items()):
            if not os.path.exists(path := listener.getsockname()):
                socket_folder()
                self.listen(listen(Path(path)), handler)
                self._accept(listener, handler)  # whoever had just got through
                self._selector.unregister(listener)
                listener.close()

    def _accept(self, listener: socket.socket, handler: LineHandler) -> None:
        with suppress(BlockingIOError):
            while True:
                connection, _ = listener.accept()
                connection.setblocking(True)
                self.await_line(connection, handler)
