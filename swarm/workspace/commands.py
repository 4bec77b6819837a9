"""Running one command on this machine, and passing on its output."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm.permissions.access import Connects
from swarm.workspace import processes
from swarm.workspace.processes import GRACE, Launch
from swarm_teamfiles.errors import SwarmError, explain

MAX_OUTPUT = 256 * 1024 * 1024


@dataclass(frozen=True)
class Exit:
    status: int
    problem: str = ""  # why it was ended early
    wanted: tuple[Connects, ...] = ()  # the hosts that were refused only because nobody was asked


class _Pump:
    """Copies from a pipe up to the cap, and drains it for as long as anything holds it open."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self.trouble: asyncio.Future[str] = self._loop.create_future()
        self._write = write
        self._room = MAX_OUTPUT
        self._open = True
        self._source, self.inlet = os.pipe()
        os.set_blocking(self._source, False)
        self._loop.add_reader(self._source, self.drain)

    def drain(self) -> None:
        for _ in range(16):  # bounded, so that a flood does not starve the event loop
            try:
                data = os.read(self._source, 65536) if self._open else b""
            except BlockingIOError:
                return None
            if not data:
                return self._close()
            try:
                self._write(data := data[: self._room])
                self._room -= len(data)
            except (SwarmError, OSError) as error:
                return self._close(f"its output could not be stored ({explain(error)})")
            if not self._room:
                return self._close("its output reached the cap of 256 MB")

    def _close(self, trouble: str = "") -> None:
        if self._open:
            self._open = False
            self._loop.remove_reader(self._source)
            os.close(self._source)
        if trouble:
            self.trouble.set_result(trouble)


async def run_command(launch: Launch, cwd: Path, write: Callable[[bytes], None]) -> tuple[Exit, int]:
    """Wait for the command, not for what it leaves in the background. Cancelling ends all that it has started.

    Also gives its process group.
    """
    pump, owner = _Pump(write), launch.env.get(processes.MARKER)
    try:
        process = await asyncio.create_subprocess_exec(
            *processes.tagged(launch.argv, owner),
            cwd=cwd,
            env=launch.env,
            pass_fds=launch.fds,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=pump.inlet,
            stderr=pump.inlet,
            start_new_session=True,
        )
    finally:
        os.close(pump.inlet)
    processes.note_started(process.pid, owner)
    ended = asyncio.ensure_future(process.wait())
    endings: list[asyncio.Future[Any]] = [ended, pump.trouble]
    try:
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    finally:
        if not ended.done():
            await _end_command(process.pid, ended)
        pump.drain()
        processes.note_survivors(process.pid, owner)
    return Exit(await ended, pump.trouble.result() if pump.trouble.done() else ""), process.pid


async def _end_command(leader: int, leader_ended: "asyncio.Future[int]") -> None:
    family = processes.family_of_session(leader)
    try:
        processes.send_to_all(family, signal.SIGTERM)
        await asyncio.wait([leader_ended], timeout=GRACE)
    finally:
        processes.send_to_all(family, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)  # for those that were forked meanwhile
