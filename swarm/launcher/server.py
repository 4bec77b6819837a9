"""The launcher: one single-threaded process that imports once, forks each member and reaps it."""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from swarm.launcher import birth
from swarm.launcher.sockets import Ask, Told, address, encode, listen, peer_address
from swarm.launcher.switchboard import Switchboard
from swarm.model.credentials import has_credentials
from swarm_panes.session import Session
from swarm_panes.tmux import TmuxError
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import locked
from swarm_teamfiles.lease import Lease, is_held
from swarm_teamfiles.names import new_id
from swarm_teamfiles.paths import TeamPaths
from swarm_teamfiles.space import working_time

SWEEP_EVERY = 0.5
BIRTH_PATIENCE = 60.0


class Charge(Protocol):
    """The team, as far as the launcher needs to know it."""

    def begin(self, name: str, env: dict[str, str]) -> tuple[Lease, str] | None:
        """The lease and the colour of a member that may start; None if it already runs."""

    def abort(self, name: str, cause: str) -> None: ...

    def sweep(self, cause_of_death: Callable[[str], str]) -> list[str]:
        """Clear up after the dead, and name those who should start."""

    def is_over(self) -> bool: ...

    def answer_peer(self, line: bytes) -> bytes: ...


@dataclass
class _Birth:
    name: str
    lease: Lease | None
    pane: str
    clients: list[socket.socket]
    deadline: float = field(default_factory=lambda: working_time() + BIRTH_PATIENCE)


class Launcher:
    def __init__(self, paths: TeamPaths, session: Session, charge: Charge, load: Callable[[], birth.Entry]) -> None:
        self._paths, self._session, self._charge, self._load = paths, session, charge, load
        self._address = address(paths.root)
        self._lines = Switchboard()
        self._env: dict[str, str] = {}
        self._births: dict[str, _Birth] = {}  # by the token that the pane will present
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
        self._lines.listen(listener, self._asked)
        self._lines.listen(listen(peer_address(self._paths.root)), self._peer_wrote)
        while self._paths.team_file.exists():
            self._lines.serve(self._sweep_at - time.monotonic())
            if time.monotonic() >= self._sweep_at:
                self._sweep()
                is_over = not self._births and not self._lines.unheard[self._asked] and self._charge.is_over()
                if is_over and self._retire(lease):
                    return
        self._session.close()
        self._unlink()

    def _hear_signals(self) -> None:
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)

    def _unlink(self) -> None:
        for path in (self._address, peer_address(self._paths.root)):
            path.unlink(missing_ok=True)

    def _retire(self, lease: Lease) -> bool:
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
        born = all(pending.name != name for pending in self._births.values())
        return born and self._paths.team_file.exists() and not is_held(self._paths.of(name).lease)

    def _peer_wrote(self, peer: socket.socket, line: bytes, _fds: list[int]) -> None:
        with peer, suppress(OSError):  # it did not stay for the answer
            peer.sendall(self._charge.answer_peer(line))
        self._sweep_at = 0

    def _asked(self, client: socket.socket, line: bytes, fds: list[int]) -> None:
        try:
            ask = Ask(**json.loads(line))
        except (ValueError, TypeError):
            return client.close()
        if ask.op == "pane":
            return self._pane_is_up(ask, client, fds)
        if ask.env and (not has_credentials(self._env) or (ask.from_person and has_credentials(ask.env))):
            self._env = ask.env
        if ask.op == "start":
            return self._start(ask.name, [client], ask.size)
        if ask.op == "resized":
            self._session.arrange(only_if_resized=True)
        if ask.op == "sweep":
            self._sweep()
            self._sweep_at = 0  # and see whether that was the end
        _tell([client], Told("ready"))

    def _start(self, name: str, clients: list[socket.socket], size: tuple[int, int] | None = None) -> None:
        for pending in self._births.values():
            if pending.name == name:
                _tell(clients, Told("opened"))
                return pending.clients.extend(clients)
        lease = None
        try:
            if name in self._pids and self._has_ended(name):
                self._charge.sweep(self._reap)
            begun = self._charge.begin(name, self._env)
            if begun is None:
                return _tell(clients, Told("running"))
            lease, color = begun
            self._reap(name)
            self._restore_sockets()
            if name in self._shown:
                self._session.close({name})
            token = new_id("")
            pane = self._session.open(name, color, birth.pane_command(self._address, token), size)
        except (SwarmError, TmuxError, OSError) as error:
            cause = str(error) if isinstance(error, TmuxError) else explain(error)
            return self._fail(_Birth(name, lease, "", clients), cause)
        self._shown.add(name)
        self._births[token] = _Birth(name, lease, pane, clients)
        _tell(clients, Told("opened"))

    def _pane_is_up(self, hello: Ask, pane: socket.socket, fds: list[int]) -> None:
        pending = self._births.get(hello.name)
        try:
            if pending and pending.lease:
                job = birth.Job(str(self._paths.root), pending.name, pending.pane, self._env | hello.env)
                if fds:
                    self._pids[pending.name], report = birth.fork(job, pending.lease, fds[0], pane, self._load())
                    self._hear_signals()  # loading runs an event loop, which takes them over
                else:
                    birth.hand_over(job, pending.lease, pane)
                    report = pane.dup()
                pending.lease.leave_to_heir()
                pending.lease = None
                self._lines.await_line(report, partial(self._reported, hello.name))
        except OSError as error:
            self._fail(self._births.pop(hello.name), explain(error))
        finally:
            pane.close()
            for fd in fds:
                os.close(fd)

    def _reported(self, token: str, report: socket.socket, line: bytes, _fds: list[int]) -> None:
        report.close()
        if pending := self._births.pop(token, None):
            told = Told(**json.loads(line)) if line else Told("failed", f"It died at once; see {self._paths.log}.")
            if told.stage == "ready":
                _tell(pending.clients, told)
            else:
                self._fail(pending, told.error)

    def _fail(self, pending: _Birth, cause: str) -> None:
        if pending.lease:
            pending.lease.release()
        elif pending.pane and pending.name in self._pids:
            os.kill(self._pids[pending.name], signal.SIGKILL)
            self._reap(pending.name)
        if pending.pane:
            self._session.close({pending.name})
            self._shown.discard(pending.name)
        with suppress(SwarmError, OSError):  # the caller hears the cause even if it cannot be stored
            self._charge.abort(pending.name, cause)
        _tell(pending.clients, Told("failed", cause))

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
        for token, pending in list(self._births.items()):
            if working_time() > pending.deadline:
                self._fail(self._births.pop(token), "Its pane did not start. Can tmux run this Python?")
        self._restore_sockets()
        gone = set(filter(self._has_ended, self._shown))
        try:
            due = self._charge.sweep(self._reap)
        except (SwarmError, OSError) as error:
            print(f"launcher: {explain(error)}", file=sys.stderr)
            due = []
        for name in gone:
            self._reap(name)
        if gone and not self._charge.is_over():
            self._session.close(gone)
        self._shown -= gone
        for name in due:
            self._start(name, [])


def _tell(clients: list[socket.socket], told: Told) -> None:
    for client in clients:
        with suppress(OSError):  # it did not stay for the answer
            client.sendall(encode(told))
        if told.stage != "opened":
            client.close()
