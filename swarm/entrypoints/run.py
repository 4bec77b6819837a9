"""`swarm run`: the whole team in this process, until it is quiet."""

import asyncio
import math
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from swarm.api import Team
from swarm.entrypoints.member import connect, mcp_toolset, on_signals
from swarm.launcher.client import note_machine
from swarm.launcher.sockets import peer_address
from swarm.ops import lifecycle, limits, outside
from swarm.ops.disk import DiskPauses
from swarm.ops.mail import deliver
from swarm.ops.shutdown import shut_down
from swarm.ops.status import wait_until_quiet
from swarm.runtime.process import AgentProcess, listening
from swarm.runtime.prompt import NO_ANSWER
from swarm.state.members import stored_state
from swarm.tui.console import Console
from swarm.tui.render import progress_of
from swarm.tui.screen import TerminalOutput
from swarm_mailbox.message import MAX_ENCODED, Message
from swarm_teamfiles.disk import wait_for_room_from_now_on
from swarm_teamfiles.errors import SwarmError, TimedOut
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.store import Store

COMMAND_TIMEOUT = 600.0  # for commands that still run when every agent is idle


@dataclass(frozen=True)
class Ending:
    answer: str
    failure: str  # of the lead, or why the team was held
    unasked: int


def run_team(team: Team) -> Ending:
    """Run the team's one member, and all whom it starts. If that member cannot start, no team is left."""
    store, name = Store(team.path), team.info.agents[0].name
    try:
        return asyncio.run(_run(store, name))
    except SwarmError:
        if not store.paths.of(name).transcript.exists():
            store.remove()
        raise


async def _run(store: Store, name: str) -> Ending:
    note_machine(store.paths)
    lease = lifecycle.begin_run(store, name, os.environ)
    assert lease
    terminal = TerminalOutput(2)
    console = None if store.read().unattended else Console(Team(store, USER), name, terminal, titled=False)
    pauses = DiskPauses(store, name, console.tell_at_once if console else lambda text: terminal.write(f"{text}\n"))
    wait_for_room_from_now_on(pauses)
    process = AgentProcess(
        store, name, None, console.sink_of if console else partial(progress_of, Team(store)), mcp_toolset(store)
    )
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
        state = process.runner.context.history.state
        return name == LEAD and not (state.answer_is_final or state.error)

    def end_when_quiet() -> bool:
        await_quiet()
        if owes_answer() and not process.runner.context.shutdown.decided:
            deliver(store, Message(sender=name, to=name, type="notice", text=NO_ANSWER))
            await_quiet()
        finished = not process.runner.context.shutdown.decided or process.runner.context.shutdown.decided.finished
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
    unasked = sum(stored_state(store, path.stem).unasked for path in store.paths.members.glob("*.json"))
    return Ending(process.runner.context.history.state.answer, failure if finished else "The run was stopped.", unasked)
