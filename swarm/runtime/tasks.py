"""Tasks that run as coroutines in an agent's own process, and waiting for any task."""

import asyncio
import math
from collections.abc import Callable, Coroutine

from swarm.ops.mail import deliver
from swarm.ops.notifications import end_task, notify_owner
from swarm.runtime.inbox import InboxWatcher
from swarm.state.tasks import Ending, Task, task_store
from swarm_teamfiles.errors import explain
from swarm_teamfiles.files import working_time
from swarm_teamfiles.store import Store

Outcome = tuple[Ending, str, str]  # the status, a summary and the result
_BRIEF = 0.1  # most commands are over before a watch would be worth setting up


class TaskRunner:
    def __init__(self, store: Store, inbox: InboxWatcher) -> None:
        self._store, self._inbox, self.files = store, inbox, task_store(store)
        self._running: dict[str, tuple[asyncio.Task[Outcome], asyncio.Task[None]]] = {}
        self.may_have_open = False  # tasks of its own. Looking reads every open task of the team
        self._closing = False

    def start(self, task: Task, work: Coroutine[None, None, Outcome]) -> None:
        task.start()
        self.may_have_open = True
        try:
            self.files.add(task, durable=task.background)
        except BaseException:
            work.close()
            raise
        job = asyncio.create_task(work)
        self._running[task.id] = (job, asyncio.create_task(self._supervise(task.id, job)))

    async def _supervise(self, id: str, job: asyncio.Task[Outcome]) -> None:
        job.add_done_callback(lambda _: self._inbox.stir())
        try:
            await asyncio.wait([job], timeout=_BRIEF)
            if not job.done():
                with self._inbox.watching(self.files.open_file(id)):
                    while not (job.done() or self.files.get(id).stop_requested):
                        await self._inbox.changed(math.inf)
                if not job.cancelling():
                    job.cancel()
                await asyncio.wait([job])
            if job.cancelled():
                outcome: Outcome = ("killed", "it was stopped", "")
            else:
                outcome = ("failed", explain(error), "") if (error := job.exception()) else job.result()
            if not (self._closing and job.cancelled()):  # those are reported as lost, with the member's end
                end_task(self._store, deliver, id, *outcome)
        finally:
            del self._running[id]
            self._inbox.stir()

    async def cancel(self, id: str) -> None:
        if running := self._running.get(id):
            running[0].cancel()
            await asyncio.wait([running[1]])

    async def close(self) -> None:
        self._closing = True
        await asyncio.gather(*map(self.cancel, list(self._running)))

    async def wait_for(self, id: str, timeout: float, is_enough: Callable[[Task], bool]) -> Task:
        """Until the task ends, the time is up, or something else is enough."""
        deadline = working_time() + timeout

        def settled() -> Task | None:
            task = self.files.get(id)
            return task if task.is_over or is_enough(task) or working_time() >= deadline else None

        if id in self._running and not settled():
            await asyncio.wait([self._running[id][1]], timeout=min(_BRIEF, timeout))
        if task := settled():
            return task
        with self._inbox.watching(self.files.open_file(id)):
            while not (task := settled()):
                await self._inbox.changed(max(deadline - working_time(), 0.001))
        return task

    def begin_reading(self, id: str) -> None:
        """The owner is about to read this task, so its end will not be mailed meanwhile."""
        with self.files.edit(id) as task:
            task.awaited = not task.is_over

    def end_reading(self, id: str, *, saw_end: bool) -> None:
        with self.files.edit(id) as task:
            task.awaited, task.seen = False, task.seen or saw_end
        notify_owner(self._store, deliver, task)
