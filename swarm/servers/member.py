"""What runs in a pane: an agent, or the person's console."""

import asyncio
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress

from swarm.agent.events import Event, StateChanged
from swarm.kinds.claude.supervisor import Claude
from swarm.kinds.program import Program
from swarm.launcher.birth import Newborn
from swarm.roles.table import CLAUDE_PROMPTS, role_of
from swarm.runtime.host import Host
from swarm.runtime.leaving import HUNG_UP, Farewell
from swarm.runtime.seat import Role, Seat
from swarm.team.disk_pauses import DiskPauses
from swarm.team.members.presence import store_presence, stored_presence
from swarm.team.screens import session_of
from swarm.ui.console import Console
from swarm.ui.output import TerminalOutput
from swarm.ui.pane import Pane
from swarm_panes.tmux import TmuxError
from swarm_teamfiles.names import USER
from swarm_teamfiles.space import wait_for_room_from_now_on
from swarm_teamfiles.store import Store


def live(born: Newborn) -> None:
    store = Store(born.root, patient=True)
    team = store.read()
    member = team.member(born.name)
    os.chdir(team.cwd_of(member) if member.is_agent else "/")
    body = _program if member.is_external else _agent if member.is_agent else _console
    # Not asyncio.run, whose clean-up would wait for threads that may be waiting for us.
    asyncio.new_event_loop().run_until_complete(body(store, born))


def on_signals(action: Callable[[], object], *numbers: int) -> None:
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, action)


def _is_alone(seat: Seat) -> bool:
    """One pane that is closed has left for good. If they all went, the team will be resumed as it was."""
    store = seat.store
    in_tmux = not seat.leaving.decided and store.paths.team_file.exists() and store.read().tmux_socket
    try:
        return bool(in_tmux and any(pane.member != seat.name for pane in session_of(store, timeout=2).panes()))
    except TmuxError:
        return False


def connect(pane: Pane, host: Host) -> "asyncio.Task[None]":
    """Give the pane's keys their effect, and show it."""
    pane.keys["escape"] = host.interrupt
    pane.keys["c-g"] = lambda: pane.typed(f"/background {pane.name}")
    pane.on_stop = lambda: host.seat.leaving.decide(Farewell("was stopped by the person", by_name=True))

    async def show() -> None:
        try:
            await pane.run()
        except Exception:  # a fault in drawing must not end the work
            traceback.print_exc()
        else:
            host.hang_up(alone=_is_alone(host.seat))

    return asyncio.create_task(show())


async def _agent(store: Store, born: Newborn) -> None:
    pane = (Console if store.read().lead.name == born.name else Pane)(store, born.name, TerminalOutput(1))
    wait_for_room_from_now_on(DiskPauses(store, born.name, pane.tell_at_once))
    host = Host(store, born.name, born.pane, role_of, pane.sink_of)
    on_signals(lambda: host.hang_up(alone=_is_alone(host.seat)), signal.SIGHUP)
    on_signals(host.hang_up, signal.SIGTERM)
    on_signals(host.interrupt, signal.SIGINT)
    showing = connect(pane, host)
    await host.run(born.ready)
    showing.cancel()


async def _program(store: Store, born: Newborn) -> None:
    member = store.read().member(born.name)

    terminal = TerminalOutput(1)
    wait_for_room_from_now_on(DiskPauses(store, born.name))

    def entitle(event: Event) -> None:
        if isinstance(event, StateChanged):
            terminal.write(f"\x1b]2;{event.state}\x1b\\")

    seat = Seat(store, born.name, Role("", ()), entitle, born.pane, None)
    on_signals(lambda: seat.leaving.decide(Farewell(HUNG_UP, alone=_is_alone(seat))), signal.SIGHUP)
    on_signals(lambda: seat.leaving.decide(Farewell(HUNG_UP)), signal.SIGTERM)
    on_signals(lambda: None, signal.SIGINT, signal.SIGQUIT)  # those are the program's
    program = Claude(seat, CLAUDE_PROMPTS[member.role]) if member.cli else Program(seat)
    os._exit(await program.run(born.ready))


async def _console(store: Store, born: Newborn) -> None:
    console = Console(store, USER, TerminalOutput(1))
    wait_for_room_from_now_on(DiskPauses(store, USER, console.tell_at_once))
    store_presence(store, USER, stored_presence(store, USER).but(state="idle", pid=os.getpid(), pane=born.pane))
    showing = asyncio.create_task(console.run())
    console.on_stop = lambda: console.typed("/help")
    on_signals(showing.cancel, signal.SIGHUP, signal.SIGTERM)
    on_signals(lambda: None, signal.SIGINT)
    born.ready()
    with suppress(asyncio.CancelledError):
        await showing
