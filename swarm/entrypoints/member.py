"""What runs in a pane: an agent, or the person's console."""

import asyncio
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import watchdog.observers  # noqa: F401  (every member watches files, so the launcher loads this before it forks)
from pydantic import BaseModel

from swarm.agent.events import Event, Said, StateChanged
from swarm.api import Team
from swarm.backends import native  # noqa: F401  (likewise)
from swarm.backends.registry import backend_of
from swarm.launcher.fork import StartInfo
from swarm.ops.disk import DiskPauses
from swarm.ops.lifecycle import ExitReason
from swarm.ops.panes import session_of
from swarm.runtime.context import ToolContext, Toolset
from swarm.runtime.process import AgentProcess
from swarm.state.events import encode
from swarm.state.members import store_state, stored_state
from swarm.tools.registry import PROMPTS, tools_of
from swarm.tui.console import Console
from swarm.tui.pane import Pane
from swarm.tui.render import EventRenderer, to_ansi
from swarm.tui.screen import TerminalOutput, warm_up_screen
from swarm_panes.tmux import TmuxError
from swarm_teamfiles.disk import wait_for_room_from_now_on
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store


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


def preload(*, with_mcp: bool) -> None:
    """Build in the launcher what every member would otherwise build for itself, so that they share its memory."""
    from swarm.providers.anthropic import warm_up  # a member that needs no model need not load the SDK

    if with_mcp:
        import swarm.tools.mcp_client  # noqa: F401
    asyncio.run(warm_up())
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


def mcp_toolset(store: Store) -> Toolset | None:
    if not (config := store.read().mcp_config):
        return None
    from swarm.tools.mcp_client import McpToolset  # here, since the MCP SDK is large and most teams have no server

    return McpToolset(Path(config))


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
    pane.keys["escape"] = process.runner.interrupt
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
    process = AgentProcess(store, info.name, info.pane, pane.sink_of, mcp_toolset(store))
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
