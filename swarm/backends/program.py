"""A member that is any other program. It has the pane and reads its own mail, so it takes no turns."""

import asyncio
import math
import os
import shlex
import signal
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from swarm.agent.events import MailTaken
from swarm.agent.transcript import Input
from swarm.ops.lifecycle import ExitReason
from swarm.runtime.backend import Backend
from swarm.runtime.inbox import is_conversation
from swarm.state.mail import inbox_of
from swarm.workspace import processes
from swarm.workspace.base import LocalWorkspace
from swarm_mailbox.inbox import read_bookmark
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import headline

_TOO_SOON = 0.3  # a program that fails within this has not started
_ORDERLY_EXITS = (0, -signal.SIGINT, 128 + signal.SIGINT)


@dataclass
class ProgramBackend(Backend):
    _process: asyncio.subprocess.Process | None = None
    _tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    _resources: AsyncExitStack = field(default_factory=AsyncExitStack)

    def argv(self) -> list[str]:
        return list(self.context.member.program or ())

    def environment(self) -> dict[str, str]:
        """The person chose this program, so it gets their whole environment."""
        inherited = {name: value for name, value in os.environ.items() if name not in ("TMUX", "TMUX_PANE")}
        return inherited | self.context.workspace.owner_variables()

    async def wait_until_up(self) -> None:
        await asyncio.sleep(_TOO_SOON)

    async def start(self) -> None:
        argv, env, cwd, run_id = self.argv(), self.environment(), self.context.workspace.roots.cwd, self.context.run_id
        if self.context.member.program and isinstance(workspace := self.context.workspace, LocalWorkspace):
            await self._resources.enter_async_context(workspace.checkpointed())  # it is one long command
        try:
            processes.require_program(argv[0], cwd, env)
            process = await asyncio.create_subprocess_exec(*processes.tagged(argv, run_id), env=env, stderr=1)
        except OSError as error:
            raise SwarmError(f"{argv[0]} could not be run: {error.strerror}.") from None
        self._process = process
        processes.note_started(process.pid, run_id)
        waits = [self.in_background(process.wait()), self.in_background(self.wait_until_up())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        if process.returncode:
            raise SwarmError(
                f"{argv[0]} exited at once, with status {process.returncode}. "
                f"To see why, run it in {cwd}: {headline(shlex.join(argv), 300)}"
            )
        self.in_background(self._end_with(process))
        self.in_background(self._keep_following())

    def has_work(self) -> bool:
        return False

    def begin_turn(self) -> None:
        """Its mail stays in the inbox until it reads it."""

    async def turn(self, objection: str | None) -> str | None:
        return None

    async def idle(self) -> None:
        self.follow_read_mark()

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._process:
            with suppress(ProcessLookupError, TimeoutError):
                self._process.terminate()
                await asyncio.wait_for(self._process.wait(), processes.GRACE)
            with suppress(ProcessLookupError):
                self._process.kill()
        await self._resources.aclose()
        with suppress(SwarmError, OSError):  # the team has been deleted
            self.follow_read_mark()

    def in_background(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Until the member leaves."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def follow_read_mark(self) -> None:
        """The transcript keeps the place too, so that the rest of swarm treats this member like any other."""
        context, inbox = self.context, self.context.inbox
        offset, landmarks = read_bookmark(inbox_of(context.store, context.name))
        if offset != context.history.state.offset:
            context.history.add(Input(offset=offset, landmarks=landmarks))
            self.reporter.show()
        if self.reporter.is_blocked:  # the answer that it waits for is looked for among the unread
            return
        read = [entry.message for entry in inbox.unread if entry.end <= offset]
        inbox.take(len(read))
        for message in read:
            if message and is_conversation(message):
                self.reporter.emit(MailTaken(message))

    async def _keep_following(self) -> None:
        with self.context.inbox.watching(self.context.store.paths.of(self.context.name).read_mark):
            while True:
                self.follow_read_mark()
                await self.context.inbox.changed(math.inf)

    async def _end_with(self, process: asyncio.subprocess.Process) -> None:
        status = await process.wait()
        if status in _ORDERLY_EXITS:
            self.context.shutdown.decide(ExitReason("has ended", self.context.name, by_name=True))
        elif not self.context.shutdown.decided:
            self.follow_read_mark()
            await self._resources.aclose()
            os._exit(abs(status))  # the launcher records the crash, as it does any agent's
