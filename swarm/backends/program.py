"""A member that is another program: it has the pane, reads its own mail, and is supervised from here."""

import asyncio
import math
import os
import shlex
import signal
from collections.abc import Callable
from contextlib import suppress

from swarm.agent.transcript import Input
from swarm.ops.lifecycle import ExitReason
from swarm.runtime.context import Seat
from swarm.runtime.runner import wind_up
from swarm.state.mail import inbox_of
from swarm.workspace import processes
from swarm.workspace.processes import GRACE
from swarm_mailbox.inbox import Entry
from swarm_mailbox.reader import read_bookmark
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import headline

_TOO_SOON = 0.3  # a program that fails within this has not started


class Program:
    def __init__(self, seat: Seat) -> None:
        self.seat = seat
        self._inbox = inbox_of(seat.store, seat.name)
        seat.feed.on_arrival, seat.leaving.on_decided = self.hear, seat.feed.stir

    def argv(self) -> list[str]:
        return list(self.seat.member.program or ())

    def environment(self) -> dict[str, str]:
        """The person chose this program, so it gets their whole environment."""
        inherited = {name: value for name, value in os.environ.items() if name not in ("TMUX", "TMUX_PANE")}
        return inherited | self.seat.marks()

    def hear(self, entry: Entry) -> None:
        self.seat.leaving.hear(entry)

    def is_busy(self) -> bool:
        return False

    async def started(self) -> None:
        await asyncio.sleep(_TOO_SOON)
        self.seat.display.show("idle")

    async def run(self, ready: Callable[[], None]) -> int:
        """Gives the status to exit with. One that is not 0 leaves the member crashed."""
        seat, argv = self.seat, self.argv()
        seat.display.show()
        env, run_id = self.environment(), seat.display.member_state.run_id
        try:
            processes.require_program(argv[0], seat.roots.cwd, env)
            process = await asyncio.create_subprocess_exec(*processes.tagged(argv, run_id), env=env, stderr=1)
        except OSError as error:
            raise SwarmError(f"{argv[0]} could not be run: {error.strerror}.") from None
        processes.note_started(process.pid, run_id)
        ended, starting = asyncio.create_task(process.wait()), asyncio.create_task(self.started())
        ended.add_done_callback(lambda _: seat.feed.stir())
        with seat.feed.running(), seat.feed.watching(self._inbox.read_mark):
            await asyncio.wait([ended, starting], return_when=asyncio.FIRST_COMPLETED)
            if process.returncode:
                raise SwarmError(
                    f"{argv[0]} exited at once, with status {process.returncode}. "
                    f"To see why, run it in {seat.roots.cwd}: {headline(shlex.join(argv), 300)}"
                )
            ready()
            while not (ended.done() or seat.leaving.decided):
                self.follow_read_mark()
                if seat.leaving.agreed or (seat.leaving.pending and not self.is_busy()):
                    seat.leaving.agree()
                else:
                    await seat.feed.changed(math.inf)
        starting.cancel()
        self.follow_read_mark()
        if not seat.leaving.decided and process.returncode not in (0, -signal.SIGINT, 128 + signal.SIGINT):
            return abs(ended.result())
        with suppress(ProcessLookupError):
            process.terminate()
            await asyncio.wait([ended], timeout=GRACE)
            process.kill()
        await wind_up(seat, seat.leaving.decided or ExitReason("has ended", seat.name, by_name=True))
        return 0

    def follow_read_mark(self) -> None:
        """The transcript keeps the place too, so that the rest of swarm treats this member like any other."""
        seat, (offset, landmarks) = self.seat, read_bookmark(self._inbox)
        if offset != seat.history.state.offset:
            seat.history.add(Input(offset=offset, landmarks=landmarks))
            seat.display.show()
        if not seat.display.paused:  # an answer is looked for among these
            seat.feed.take(sum(entry.end <= offset for entry in seat.feed.unread))
