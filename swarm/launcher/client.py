"""The private sockets over which members are started, and asking the launcher or a member's process over one."""

import json
import os
import socket
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from swarm.launcher.daemon import assign
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import Lease, is_held, locked, open_to_append, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.paths import TeamPaths

REPLY_TIMEOUT = 90.0
_SOCKET_IS_BACK_WITHIN = 8.0


def socket_folder() -> Path:
    # Not $TMPDIR or $XDG_RUNTIME_DIR: they differ between shells, and the latter goes at logout.
    folder = Path(f"/tmp/swarm-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise SwarmError(f"{folder} must be a folder that only you can open. Remove it and try again.")
    return folder


def address(team_root: Path, host: str | None = None) -> Path:
    """The launcher's socket, or that of a member's process. Hashed, because socket paths are short."""
    return socket_folder() / derived_id("", str(team_root), host, length=16)


def peer_address(team_root: Path) -> Path:
    """Where other teams and programs leave mail for the lead."""
    return address(team_root).with_suffix(".sock")


def listen(path: Path) -> socket.socket:
    """Only for whoever holds the lease that goes with the path."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(1024)
    return listener


@dataclass(frozen=True)
class SocketRequest:
    """One line in. A start is answered when the pane is open and when the member is ready."""

    op: Literal["start", "sweep", "refresh", "pane", "resized"]
    name: str = ""
    env: dict[str, str] = field(default_factory=dict)
    from_person: bool = False
    size: tuple[int, int] | None = None
    from_command: bool = False  # an agent's, which can have set any variable


@dataclass(frozen=True)
class SocketReply:
    stage: Literal["opened", "ready", "running", "failed"]
    error: str = ""


def encode(message: SocketRequest | SocketReply) -> bytes:
    return json.dumps(vars(message)).encode() + b"\n"


class Unreachable(SwarmError):
    pass


class NoAnswer(SwarmError):
    pass


class OtherMachine(SwarmError):
    def __init__(self, team: str, machine: str) -> None:
        super().__init__(
            f"Team {team} runs on the machine {machine}, and this is {socket.gethostname()}. Do this there."
        )
        self.machine = machine


def note_machine(paths: TeamPaths) -> None:
    """Machines may share a home folder, and so the team's files, but never its sockets."""
    if _machine(paths) != socket.gethostname():
        replace_file(paths.machine, socket.gethostname(), durable=False)


def _machine(paths: TeamPaths) -> str:
    return paths.machine.read_text().strip() if paths.machine.exists() else ""


def require_this_machine(paths: TeamPaths) -> None:
    """A machine that has only changed its name still has the sockets."""
    if (machine := _machine(paths)) in ("", socket.gethostname()):
        return
    is_live = any(map(is_held, [paths.launcher_lease, *paths.members.glob("*.lease")]))
    if is_live and not peer_address(paths.root).exists():
        raise OtherMachine(paths.root.name, machine)


def await_socket(paths: TeamPaths, host: str | None) -> None:
    """Its owner makes it again if a cleaner of /tmp has taken it."""
    path, lease = address(paths.root, host), paths.of(host).lease if host else paths.launcher_lease
    if not poll(lambda: path.exists() or not is_held(lease), _SOCKET_IS_BACK_WITHIN):
        raise SwarmError(
            f"{host or 'The launcher'} is running on {_machine(paths) or 'some machine'}, but its socket {path} cannot "
            "be reached from here. It may be suspended, or have a /tmp of its own."
        )


class PendingRequest:
    """A question in flight, so that several can be put before any is waited for."""

    def __init__(
        self, paths: TeamPaths, request: SocketRequest, host: str | None = None, timeout: float = REPLY_TIMEOUT
    ) -> None:
        self._timeout = timeout
        self._lost = f"{host}'s process is not running." if host else f"The launcher is gone; see {paths.log}."
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.settimeout(timeout)
                connection.connect(str(address(paths.root, host)))
                connection.sendall(encode(request))
            except OSError:
                raise Unreachable(self._lost) from None
            self._replies = connection.makefile("rb")

    def next(self) -> SocketReply:
        try:
            reply = SocketReply(**json.loads(self._replies.readline()))
        except TimeoutError:
            raise NoAnswer(
                f"There was no answer in {self._timeout:g} s. Is the machine overloaded, or a process suspended?"
            ) from None
        except (OSError, ValueError):
            raise Unreachable(self._lost) from None
        if reply.stage == "failed":
            raise SwarmError(reply.error)
        return reply

    def last(self) -> SocketReply:
        with self._replies:
            while (reply := self.next()).stage == "opened":
                pass
        return reply

    def close(self) -> None:
        self._replies.close()


def tell_if_running(paths: TeamPaths, request: SocketRequest, *, wait: float = 0) -> bool:
    """With `wait`, says whether it was done within so many seconds."""
    with suppress(Unreachable, NoAnswer):
        call = PendingRequest(paths, request, timeout=wait or 1)
        call.last() if wait else call.close()
        return True
    return False


def ensure_launcher(paths: TeamPaths) -> bool:
    """Start it unless it runs, and say whether it had to be started.

    It is handed its lease and its socket, so callers can connect at once and nobody polls.
    """
    with locked(paths.launcher_lock):
        if is_held(paths.launcher_lease):
            return False
        note_machine(paths)
        lease = Lease.take(paths.launcher_lease)
        try:
            with listen(address(paths.root)) as listener, open_to_append(paths.log) as log:
                assign(str(paths.root), [lease.fd, listener.fileno(), log.fileno()])
        finally:
            lease.hand_over()
    return True
