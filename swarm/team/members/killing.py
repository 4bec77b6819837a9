"""Killing a team's own processes when they cannot be asked. It takes no lock and writes nothing."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from swarm.launcher.sockets import address, peer_address
from swarm.launcher.standby import ENTRY
from swarm.team.members.presence import stored_presence
from swarm.team.screens import close_panes
from swarm.workspace.processes import await_end, send_to_all
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def _holders(store: Store, leases: list[Path]) -> list[psutil.Process]:
    """A process of swarm's is known by the lease that it has open, so no reused pid is ever taken for it."""
    held = {str(lease) for lease in leases if is_held(lease)}
    recorded = {stored_presence(store, agent.name).pid for agent in store.read().agents}
    found = []
    for process in psutil.process_iter() if held else ():
        with suppress(psutil.Error, OSError):
            is_swarms = process.pid != os.getpid() and (process.pid in recorded or ENTRY in process.cmdline())
            # One that has it open only to read is just looking whether it is held.
            if is_swarms and any(f.path in held and getattr(f, "mode", "") != "r" for f in process.open_files()):
                found.append(process)
    return found


def _kill(store: Store, leases: list[Path]) -> bool:
    """Again and again, since the launcher and the agents restart each other. Says whether there were any."""
    for attempt in range(10):
        if not (found := _holders(store, leases)):
            return attempt > 0
        send_to_all(found + [client for process in found for client in _tmux_clients(process)], signal.SIGKILL)
        await_end(found)
    return True


def _tmux_clients(process: psutil.Process) -> list[psutil.Process]:
    """One that waits for a suspended server would wait for ever."""
    with suppress(psutil.Error):
        return [child for child in process.children() if child.name().startswith("tmux")]
    return []


def kill_members(store: Store, members: list[Member]) -> None:
    """Those who have a process of their own."""
    _kill(store, [store.paths.of(member.name).lease for member in members if not member.host])


def wake_hosts(store: Store, members: list[Member]) -> None:
    """One that runs in a suspended process cannot be killed apart from it."""
    send_to_all(_holders(store, [store.paths.of(m.name).lease for m in members if m.host]), signal.SIGCONT)


def kill_team(store: Store) -> None:
    """The launcher, the console and any agent. Their panes and sockets go too."""
    paths, names = store.paths, [USER, *(agent.name for agent in store.read().agents)]
    if _kill(store, [paths.launcher_lease, *(paths.of(name).lease for name in names)]):
        close_panes(store)
        peer_address(paths.root).unlink(missing_ok=True)
    for host in [None, *names]:
        address(paths.root, host).unlink(missing_ok=True)
