"""What runs in a pane: an agent, or the person's console."""

import asyncio
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress

from swarm.agent.events import Event, StateChanged
from swarm.backends.claude_code.backend import Claude
from swarm.backends.program import Program
from swarm.launcher.fork import StartInfo
from swarm.ops.disk import DiskPauses
from swarm.ops.lifecycle import HUNG_UP, ExitReason
from swarm.ops.panes import session_of
from swarm.runtime.context import Role, Seat
from swarm.runtime.process import AgentProcess
from swarm.state.members import store_state, stored_state
from swarm.tools.registry import CLAUDE_PROMPTS, role_of
from swarm.tui.console import Console
from swarm.tui.pane import Pane
from swarm.tui.screen import TerminalOutput
from swarm_panes.tmux import TmuxError
from swarm_teamfiles.disk import wait_for_room_from_now_on
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store


def main(info: StartInfo) -> None:
    store = Store(info.root, patient=True)
    team = store.read()
    member = team.member(info.name)
    os.chdir(team.cwd_of(member) if member.is_agent else "/")
    body = _program if member.is_external else _agent if member.is_agent else _console
    # Not asyncio.run, whose clean-up would wait for threads that may be waiting for us.
    asyncio.new_event_loop().run_until_complete(body(store, info))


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


def connect(pane: Pane, host: AgentProcess) -> "asyncio.Task[None]":
    """Give the pane's keys their effect, and show it."""
    pane.keys["escape"] = host.interrupt
    pane.keys["c-g"] = lambda: pane.typed(f"/background {pane.name}")
    pane.on_stop = lambda: host.seat.leaving.decide(ExitReason("was stopped by the person", by_name=True))

    async def show() -> None:
        try:
            await pane.run()
        except Exception:  # a fault in drawing must not end the work
            traceback.print_exc()
        else:
            host.hang_up(alone=_is_alone(host.seat))

    return asyncio.create_task(show())


async def _agent(store: Store, info: StartInfo) -> None:
    pane = (Console if store.read().lead.name == info.name else Pane)(store, info.name, TerminalOutput(1))
    wait_for_room_from_now_on(DiskPauses(store, info.name, pane.tell_at_once))
    host = AgentProcess(store, info.name, info.pane, role_of, pane.sink_of)
    on_signals(lambda: host.hang_up(alone=_is_alone(host.seat)), signal.SIGHUP)
    on_signals(host.hang_up, signal.SIGTERM)
    on_signals(host.interrupt, signal.SIGINT)
    showing = connect(pane, host)
    await host.run(info.ready)
    showing.cancel()


async def _program(store: Store, info: StartInfo) -> None:
    member = store.read().member(info.name)

    terminal = TerminalOutput(1)
    wait_for_room_from_now_on(DiskPauses(store, info.name))

    def entitle(event: Event) -> None:
        if isinstance(event, StateChanged):
            terminal.write(f"\x1b]2;{event.state}\x1b\\")

    seat = Seat(store, info.name, Role("", ()), entitle, info.pane, None)
    on_signals(lambda: seat.leaving.decide(ExitReason(HUNG_UP, alone=_is_alone(seat))), signal.SIGHUP)
    on_signals(lambda: seat.leaving.decide(ExitReason(HUNG_UP)), signal.SIGTERM)
    on_signals(lambda: None, signal.SIGINT, signal.SIGQUIT)  # those are the program's
    program = Claude(seat, CLAUDE_PROMPTS[member.role]) if member.cli else Program(seat)
    os._exit(await program.run(info.ready))


async def _console(store: Store, info: StartInfo) -> None:
    console = Console(store, USER, TerminalOutput(1))
    wait_for_room_from_now_on(DiskPauses(store, USER, console.tell_at_once))
    store_state(store, USER, stored_state(store, USER).but(state="idle", pid=os.getpid(), pane=info.pane))
    showing = asyncio.create_task(console.run())
    console.on_stop = lambda: console.typed("/help")
    on_signals(showing.cancel, signal.SIGHUP, signal.SIGTERM)
    on_signals(lambda: None, signal.SIGINT)
    info.ready()
    with suppress(asyncio.CancelledError):
        await showing
