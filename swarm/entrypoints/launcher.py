"""The launcher's process. It opens panes first, and loads the agents' code only when it must fork one."""

import gc
import io
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from swarm.launcher import fork
from swarm.launcher.client import SocketRequest
from swarm.launcher.daemon import assignment
from swarm.launcher.server import Launcher
from swarm.ops import lifecycle, models, outside, trust
from swarm.ops.disk import DiskPauses
from swarm.ops.panes import restore_socket, session_of
from swarm.providers import PROVIDERS, ProviderSpec
from swarm.state.members import get_member, is_alive
from swarm.workspace.processes import shed_tag
from swarm_teamfiles.files import Lease, wait_for_room_from_now_on
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store, TeamGone, keep_reserve


class TeamSupervisor:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reconciler = lifecycle.Reconciler(store, None)
        self._has_stopgap = False  # the environment of an agent's command, which happened to start this launcher

    def environment(self, held: dict[str, str], request: SocketRequest) -> dict[str, str]:
        if request.from_command:
            self._has_stopgap |= not held
            return held or request.env
        with suppress(TeamGone):
            held = models.merged_environment(self._store.read(), {} if self._has_stopgap else held, request)
            self._has_stopgap = False
            # The launcher began with no provider's variables. The person's hooks may need those that are not in use.
            harmless = models.for_commands(self._store, held)
            for spec in PROVIDERS.values():
                os.environ.update(spec.variables_in(harmless))
        return held

    def begin(self, name: str, env: dict[str, str]) -> tuple[Lease, str] | None:
        lease = lifecycle.begin_run(self._store, name, env)
        return (lease, get_member(self._store, self._store.read(), name).color) if lease else None

    def abort(self, name: str, cause: str) -> None:
        lifecycle.abort_start(self._store, name, cause)

    def sweep(self, exit_cause: Callable[[str], str]) -> list[str]:
        return self._reconciler.sweep(exit_cause)

    def answer_peer(self, line: bytes) -> bytes:
        return outside.answer_peer(self._store, line)

    def is_over(self) -> bool:
        try:
            team = self._store.read()
        except TeamGone:
            return True
        if any(is_alive(self._store, agent.name) for agent in team.agents):
            return False
        return bool(team.closed) or not is_alive(self._store, USER)


def load_for_forking(providers: list[ProviderSpec], *, with_mcp: bool) -> fork.Entry:
    """Each part is loaded once, when the first member that needs it is forked."""
    gc.disable()  # loading makes no garbage, and looking for it takes a fifth of the time
    from swarm.entrypoints import member  # here, so that panes open before the agents' code has loaded

    for spec in providers:
        member.preload_provider(spec)
    member.preload(with_mcp=with_mcp)
    gc.freeze()  # or the first collection in each child would copy every page
    gc.enable()
    return member.main


def _run_unforked(info: fork.StartInfo) -> None:
    from swarm.entrypoints import member

    member.main(info)


class ErrorLog(io.StringIO):
    """Standard error. Nothing may die of being unable to tell of an error, as on a full disk."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
        return len(text)

    def fileno(self) -> int:
        return 2


def main(arguments: list[str]) -> None:
    shed_tag()
    sys.stderr = ErrorLog()
    if arguments[:1] == ["--fresh"]:
        return fork.start_fresh(arguments[1], arguments[2], _run_unforked)
    root, fds = assignment()
    if not root:
        return None
    lease, listener, log = fds
    os.dup2(log, 2)
    store = Store(Path(root), patient=True)
    keep_reserve(store.paths.home)
    wait_for_room_from_now_on(DiskPauses(store, store.read().lead.name))
    restore_socket(store)

    def load() -> fork.Entry:
        team = store.read()
        return load_for_forking(
            models.providers_in_use(team), with_mcp=bool(team.mcp_config or trust.trusted_servers(team))
        )

    launcher = Launcher(store.paths, session_of(store), TeamSupervisor(store), load)
    return launcher.serve(Lease(lease), socket.socket(fileno=listener))


if __name__ == "__main__":
    main(sys.argv[1:])
    os._exit(0)  # unloading the SDK would take half a second
