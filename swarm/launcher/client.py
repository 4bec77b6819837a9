"""Asking a team's launcher, or a member's process, to do something."""

import json
import socket
from contextlib import suppress

from swarm.launcher.sockets import Ask, Told, address, encode, listen
from swarm.launcher.standby import assign
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, open_to_append
from swarm_teamfiles.lease import Lease, is_held
from swarm_teamfiles.paths import TeamPaths

PATIENCE = 90.0


class Unreachable(SwarmError):
    pass


class Call:
    """A question in flight, so that several can be put before any is waited for."""

    def __init__(self, paths: TeamPaths, ask: Ask, host: str | None = None) -> None:
        self._lost = f"{host}'s process is not running." if host else f"The launcher is gone; see {paths.log}."
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(str(address(paths.root, host)))
                connection.settimeout(PATIENCE)
                connection.sendall(encode(ask))
            except OSError:
                raise Unreachable(self._lost) from None
            self._replies = connection.makefile("rb")

    def next(self) -> Told:
        try:
            told = Told(**json.loads(self._replies.readline()))
        except TimeoutError:
            raise SwarmError(f"There was no answer in {PATIENCE:g} s. Is the machine overloaded?") from None
        except (OSError, ValueError):
            raise Unreachable(self._lost) from None
        if told.stage == "failed":
            raise SwarmError(told.error)
        return told

    def last(self) -> Told:
        with self._replies:
            while (told := self.next()).stage == "opened":
                pass
        return told

    def close(self) -> None:
        self._replies.close()


def tell_if_running(paths: TeamPaths, ask: Ask, *, wait: bool) -> bool:
    with suppress(Unreachable):
        call = Call(paths, ask)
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
        lease = Lease.take(paths.launcher_lease)
        try:
            with (
                listen(address(paths.root)) as listener,
                open_to_append(paths.log) as log,
            ):
                assign(str(paths.root), [lease.fd, listener.fileno(), log.fileno()])
        finally:
            lease.leave_to_heir()
    return True
