"""Ending a task, and telling its owner exactly once."""

from datetime import datetime

from swarm.agent.markup import abridge
from swarm.state.mail import SendFunction
from swarm.state.tasks import Ending, Progress, Task, task_store
from swarm_mailbox.message import Message
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, storable

NOTIFIED_KINDS = ("local_bash", "local_agent", "local_workflow")
KEPT_RESULT = 29_000
TOLD_RESULT = 8_000


def end_task(
    store: Store,
    send: SendFunction,
    id: str,
    status: Ending,
    summary: str,
    result: str = "",
    progress: Progress | None = None,
) -> None:
    task_files = task_store(store)
    if len(result) > KEPT_RESULT:
        result = abridge(result, task_files.output_file(id), KEPT_RESULT)
    with task_files.edit(id) as task:
        task.progress = task.progress or progress
        task.end(status, storable(summary), storable(result))
    notify_owner(store, send, task)


def notify_owner(store: Store, send: SendFunction, task: Task) -> None:
    """Tell the owner, unless it is reading the task itself, and put the task away. It can be repeated."""
    if task.is_over and not task.awaited:
        if task.type in NOTIFIED_KINDS and not task.seen:
            send(store, _notification(store, task))
        task_store(store).close(task.id)


def usage_of(task: Task) -> str:
    times = [datetime.fromisoformat(stamp) for stamp in (task.started or task.created, task.ended or task.created)]
    usage = f"duration_ms: {max((times[1] - times[0]).total_seconds(), 0) * 1000:.0f}"
    if progress := task.progress:
        usage += f", tool_uses: {progress.tool_count}, input_tokens: {progress.input_tokens}"
        usage += f", output_tokens: {progress.output_tokens}"
    return usage


def _notification(store: Store, task: Task) -> Message:
    output = task_store(store).output_file(task.id)
    result = task.result if len(task.result) <= TOLD_RESULT else abridge(task.result, output, TOLD_RESULT)
    summary = f"{headline(task.description)}: {task.summary}"
    fields = {
        "task-id": task.id,
        "tool-use-id": task.tool_use_id or "",
        "output-file": str(output),
        "status": task.status,
        "summary": summary,
        "result": result,
        "usage": usage_of(task),
    }
    return Message(
        id=derived_id("m", task.id, "ended"),
        sender=task.agent or task.id,
        to=task.owner,
        type="task_notification",
        text=f"Task {task.id} {task.status}. {summary}\n{result}".rstrip(),
        task=fields,
    )


def abandon_tasks(store: Store, send: SendFunction, name: str, run_id: str, why: str) -> None:
    """A run is over: what its process ran is lost, and nobody is reading the tasks that it waited for."""
    task_files = task_store(store)
    for found in task_files.open_tasks():
        if found.run_id == run_id or found.owner == name:
            with task_files.edit(found.id) as task:
                if task.run_id == run_id:
                    task.end("killed" if task.type == "monitor_mcp" else "failed", f"lost, because {name} {why}")
                    task.seen |= not task.background  # its tool call is closed as interrupted instead
                task.awaited, task.background = False, task.background or not task.run_id
            notify_owner(store, send, task)
