"""TaskOutput and TaskStop."""

import asyncio

from pydantic import Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.agent.markup import MAX_RESULT
from swarm.ops import tasks as task_ops
from swarm.ops.notifications import usage_of
from swarm.permissions.access import Uses, Verdict
from swarm.runtime.context import ToolContext
from swarm.state.tasks import Task
from swarm.workspace.base import Action, Output
from swarm_teamfiles.files import size_of

_PAGE = MAX_RESULT - 2000


class TaskOutput(Arguments):
    """Get a background task's status and what it has written since you last looked.

    It returns early if mail comes. You need not call it to learn of a task's end: a notification wakes you.
    """

    task_id: str
    block: bool = Field(True, description="Wait for the task to end. True if not given.")
    timeout: int = Field(30_000, ge=0, le=3_600_000, description="How long to wait, in milliseconds.")


class TaskStop(Arguments):
    """Stop a task at once: a command, a subagent, a worker, a workflow or a teammate."""

    task_id: str = Field(description="Its id, or an agent's name.")


async def _output(arguments: TaskOutput, context: ToolContext, _: str) -> Action:
    def has_other_mail(task: Task) -> bool:
        return any((message.task or {}).get("task-id") != task.id for message in context.waiting_mail())

    async def perform(_: Verdict) -> Output:
        tasks, task = context.tasks, task_ops.find_task(context.store, arguments.task_id)
        mine = task.owner == context.name
        if mine:
            tasks.begin_reading(task.id)
        try:
            task = await tasks.wait_for(task.id, arguments.timeout / 1000 if arguments.block else 0, has_other_mail)
        finally:
            if mine:
                tasks.end_reading(task.id, saw_end=task.is_over)
        is_wait = arguments.block and arguments.timeout > 0 and not task.is_over
        return Output(_describe(context, task_ops.with_progress(context.store, task), mine), is_wait=is_wait)

    return Action(f"TaskOutput({arguments.task_id})", Uses("TaskOutput"), perform)


def _describe(context: ToolContext, task: Task, mine: bool) -> str:
    task_files = context.tasks.files
    path, start = task_files.output_file(task.id), task.read_offset if mine else 0
    skipped = max(size_of(path) - start - _PAGE, 0)  # the newest output is what tells how it is going
    text, offset = task_files.read_output(task.id, start + skipped, _PAGE)
    if mine:
        with task_files.edit(task.id) as edited:
            edited.read_offset = offset
    lines = [f"Task {task.id} is {task.status}" + (f": {task.summary}" if task.summary else ".")]
    if task.progress:
        lines.append(usage_of(task))
    if skipped:
        lines.append(f"[{skipped:,} bytes skipped. The whole is in {path} ]")
    return "\n".join([*lines, text.rstrip("\n") or "(no new output)"])


async def _stop(arguments: TaskStop, context: ToolContext, _: str) -> Action:
    async def perform(_: Verdict) -> Output:
        task = task_ops.find_task(context.store, arguments.task_id)
        mine = task.owner == context.name and not task.is_over
        if mine:
            context.tasks.begin_reading(task.id)
        try:
            task = await asyncio.to_thread(task_ops.kill, context.store, context.member, task.id)
        finally:
            if mine:
                context.tasks.end_reading(task.id, saw_end=task.status == "killed")
        return Output(f"Task {task.id} is {task.status}.")

    return Action(f"TaskStop({arguments.task_id})", Uses("TaskStop"), perform)


TASK_OUTPUT = Tool(TaskOutput, _output)
TASK_STOP = Tool(TaskStop, _stop)
