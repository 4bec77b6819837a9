"""A member's process: an agent or the console in a pane, or the whole team under `swarm run`."""

import asyncio
import gc
import math
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pydantic import BaseModel

from swarm.agent.events import Event, Said, StateChanged
from swarm.api import Team
from swarm.backends import backend_of
from swarm.config.mcp_servers import load_mcp_servers
from swarm.launcher.client import note_machine, peer_address
from swarm.launcher.fork import StartInfo
from swarm.ops import lifecycle, limits, outside, trust
from swarm.ops.disk import DiskPauses
from swarm.ops.lifecycle import ExitReason
from swarm.ops.mail import deliver
from swarm.ops.panes import session_of
from swarm.ops.shutdown import shut_down
from swarm.ops.status import wait_until_quiet
from swarm.providers import ProviderSpec
from swarm.runtime.context import ToolContext, Toolset
from swarm.runtime.process import AgentProcess, listening
from swarm.runtime.prompt import NO_ANSWER
from swarm.state.events import encode
from swarm.state.members import store_state, stored_state
from swarm.tools import PROMPTS, tools_of
from swarm.tui.console import Console
from swarm.tui.pane import Pane
from swarm.tui.render import EventRenderer, progress_of, to_ansi
from swarm.tui.screen import TerminalOutput, warm_up_screen
from swarm_mailbox.message import MAX_ENCODED, Message
from swarm_panes.tmux import TmuxError
from swarm_teamfiles.errors import SwarmError, TimedOut
from swarm_teamfiles.files import wait_for_room_from_now_on
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.store import Store

COMMAND_TIMEOUT = 600.0  # for commands that still run when every agent is idle


def main(info: StartInfo) -> None:
    store = Store(info.root, patient=True)
    team = store.read()
    member = team.member(info.name)
    os.chdir(team.cwd_of(member) if member.is_agent else "/")
    if not member.is_agent:
        body = _run_console
    else:
        body = _run_with_own_screen if backend_of(member).own_screen else _run_in_pane
    # Not asyncio.run, whose clean-up would wait for threads that may be waiting for us.
    asyncio.new_event_loop().run_until_complete(body(store, info))


@cache
def preload_provider(spec: ProviderSpec) -> None:
    asyncio.run(spec.load().warm_up())


@cache
def preload(*, with_mcp: bool) -> None:
    """Build in the launcher what every member would otherwise build for itself, so that they share its memory."""
    import watchdog.observers  # noqa: F401

    import swarm.backends.native

    if with_mcp:
        import swarm.tools.mcp_client  # noqa: F401
    asyncio.run(warm_up_screen())
    for role in PROMPTS:
        for tool in tools_of(role):
            assert tool.definition
    _build_models(BaseModel)
    encode(sample := Said("**a** `b`\n- c\n"))
    to_ansi([*EventRenderer().lines(sample)], 80)


def _build_models(model: type[BaseModel]) -> None:
    for child in model.__subclasses__():
        if child.__module__.startswith("swarm"):
            child.model_rebuild()
            _build_models(child)


def mcp_toolset(store: Store, name: str) -> Toolset | None:
    team = store.read()
    named = load_mcp_servers(Path(team.mcp_config)) if team.mcp_config else {}
    if not (of_project := trust.trusted_servers(team, team.agent(name).project)) and not named:
        return None
    from swarm.tools.mcp_client import McpToolset  # here, since the MCP SDK is large and most teams have no server

    return McpToolset(named, of_project)


def on_signals(action: Callable[[], object], *numbers: int) -> None:
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, action)


def _is_alone(context: ToolContext) -> bool:
    """One pane that is closed has left for good. If they all went, the team will be resumed as it was."""
    store = context.store
    in_tmux = not context.shutdown.decided and store.paths.team_file.exists() and store.read().tmux_socket
    try:
        return bool(in_tmux and any(pane.member != context.name for pane in session_of(store, timeout=2).panes()))
    except TmuxError:
        return False


def _stop_on_signals(process: AgentProcess) -> None:
    on_signals(lambda: process.hang_up(alone=_is_alone(process.runner.context)), signal.SIGHUP)
    on_signals(process.hang_up, signal.SIGTERM)


def connect(pane: Pane, process: AgentProcess) -> asyncio.Task[None]:
    """Give the pane's keys their effect, and show it."""
    context = process.runner.context
    pane.on_interrupt = process.runner.interrupt
    pane.keys["c-g"] = lambda: pane.typed(f"/background {pane.name}")
    pane.on_stop = lambda: context.shutdown.decide(ExitReason("was stopped by the person", by_name=True))

    async def show() -> None:
        try:
            await pane.run()
        except Exception:  # a bug in drawing must not end the work
            traceback.print_exc()
        else:
            process.hang_up(alone=_is_alone(context))

    return asyncio.create_task(show())


async def _run_in_pane(store: Store, info: StartInfo) -> None:
    pane_class = Console if store.read().lead.name == info.name else Pane
    pane = pane_class(Team(store, USER), info.name, TerminalOutput(1))
    wait_for_room_from_now_on(DiskPauses(store, info.name, pane.tell_at_once))
    process = AgentProcess(store, info.name, info.pane, pane.sink_of, mcp_toolset(store, info.name))
    _stop_on_signals(process)
    on_signals(process.runner.interrupt, signal.SIGINT)
    showing = connect(pane, process)
    await process.run(info.ready)
    showing.cancel()


async def _run_with_own_screen(store: Store, info: StartInfo) -> None:
    terminal = TerminalOutput(1)

    def set_title(event: Event) -> None:
        if isinstance(event, StateChanged):
            terminal.write(f"\x1b]2;{event.state}\x1b\\")

    wait_for_room_from_now_on(DiskPauses(store, info.name))
    process = AgentProcess(store, info.name, info.pane, lambda _: set_title)
    _stop_on_signals(process)
    on_signals(lambda: None, signal.SIGINT, signal.SIGQUIT)  # those are the program's
    await process.run(info.ready)


async def _run_console(store: Store, info: StartInfo) -> None:
    console = Console(Team(store, USER), USER, TerminalOutput(1))
    wait_for_room_from_now_on(DiskPauses(store, USER, console.tell_at_once))
    store_state(store, USER, stored_state(store, USER).but(state="idle", pid=os.getpid(), pane=info.pane))
    showing = asyncio.create_task(console.run())
    console.on_stop = lambda: console.typed("/help")
    on_signals(showing.cancel, signal.SIGHUP, signal.SIGTERM)
    on_signals(lambda: None, signal.SIGINT)
    info.ready()
    with suppress(asyncio.CancelledError):
        await showing


@dataclass(frozen=True)
class RunResult:
    answer: str
    failure: str  # of the lead, or why the team was paused
    auto_denied: int


def run_team(team: Team) -> RunResult:
    """Run the team's one member, and all whom it starts. If that member cannot start, no team is left."""
    store, name = Store(team.path), team.info.agents[0].name
    try:
        return asyncio.run(_run(store, name))
    except SwarmError:
        if not store.paths.of(name).transcript.exists():
            store.remove()
        raise


async def _run(store: Store, name: str) -> RunResult:
    note_machine(store.paths)
    lease = lifecycle.begin_run(store, name, os.environ)
    assert lease
    terminal = TerminalOutput(2)
    console = None if store.read().unattended else Console(Team(store, USER), name, terminal, in_tmux=False)
    pauses = DiskPauses(store, name, console.tell_at_once if console else lambda text: terminal.write(f"{text}\n"))
    wait_for_room_from_now_on(pauses)
    sink_of = console.sink_of if console else partial(progress_of, Team(store))
    gc.set_threshold(700)  # the usual one, since this may run for hours
    process = AgentProcess(store, name, None, sink_of, mcp_toolset(store, name))
    context = process.runner.context
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        on_signals(process.hang_up, number)
        signal.signal(number, pauses.give_up)  # the loop still hears of it, but not while it waits for room
    showing = connect(console, process) if console else None

    def await_quiet() -> None:
        wait_until_quiet(store, math.inf, commands=False)
        with suppress(TimedOut):
            wait_until_quiet(store, COMMAND_TIMEOUT)
        wait_until_quiet(store, math.inf, commands=False)

    def owes_answer() -> bool:
        state = context.history.state
        return name == LEAD and not (state.answer_is_final or state.error)

    def end_when_quiet() -> bool:
        await_quiet()
        if owes_answer() and not context.shutdown.decided:
            deliver(store, Message(sender=name, to=name, type="notice", text=NO_ANSWER))
            await_quiet()
        finished = not context.shutdown.decided or context.shutdown.decided.finished
        shut_down(store, store.read().person, [], timeout=0, force=True)
        return finished

    endings: list[asyncio.Task[bool]] = []

    async def answer_peer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, ConnectionError):  # too long a line, or it did not stay
            writer.write(outside.answer_peer(store, await reader.readline()))
        writer.close()

    try:
        async with listening(peer_address(store.paths.root), answer_peer, MAX_ENCODED):
            await process.run(lambda: endings.append(asyncio.create_task(asyncio.to_thread(end_when_quiet))))
    finally:
        lease.release()
        if showing:
            showing.cancel()
            with suppress(asyncio.CancelledError):
                await showing
        terminal.drain(timeout=2)
    finished = await endings[0]
    pause = limits.current_pause(store)
    failure = stored_state(store, name).error or (pause.cause if pause and pause.declined else "")
    if not failure and owes_answer():
        failure = "The lead ended without an answer, also when it was asked for one."
    auto_denied = sum(stored_state(store, path.stem).auto_denied for path in store.paths.members.glob("*.json"))
    return RunResult(context.history.state.answer, failure if finished else "The run was stopped.", auto_denied)
