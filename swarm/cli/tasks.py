"""tasks."""

import math
from typing import Annotated

import typer
from typer import Argument, Option

from swarm.cli.options import Json, TeamName, enter
from swarm.cli.output import report, say, say_json, table
from swarm.ops.tasks import find_task, kill, list_tasks, move_to_background, with_progress
from swarm.state.tasks import Task, task_store
from swarm_mailbox.watch import changes
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import visible

tasks = typer.Typer(help="See and control commands, subagents and other running work.", no_args_is_help=True)
Id = Annotated[str, Argument(help="A task's id, or an agent's name.")]
_PAGE = 1 << 20


def _fields(store: Store, task: Task) -> dict[str, object]:
    private = {"run_id", "awaited", "seen", "read_offset", "stop_requested", "result"}
    return task.model_dump(exclude=private) | {"output_file": str(task_store(store).output_file(task.id))}


@tasks.command("list")
def list_(team: TeamName = None, as_json: Json = False) -> None:
    """List the team's tasks, oldest first."""
    store, _ = enter(team)
    found = list_tasks(store)
    rows = [["ID", "TYPE", "STATUS", "OWNER", "TOOLS", "DESCRIPTION"]]
    for task in found:
        status = task.status if task.background or task.is_over else "foreground"
        rows.append(
            [
                task.id,
                task.type,
                status,
                task.owner,
                str(task.progress.tool_count if task.progress else ""),
                task.description,
            ]
        )
    report(as_json, [_fields(store, task) for task in found], table(rows) or "No tasks.")


@tasks.command()
def output(
    id: Id,
    offset: Annotated[int, Option(min=0, help="Start at this byte.")] = 0,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing until the task ends.")] = False,
    team: TeamName = None,
    as_json: Json = False,
) -> None:
    """Print what a task has written. With --json: up to 1 MiB, and the offset to go on from."""
    store, _ = enter(team)
    task_files, task = task_store(store), find_task(store, id)
    if as_json:
        text, offset = task_files.read_output(task.id, offset, _PAGE)
        return say_json(_fields(store, with_progress(store, task)) | {"output": text, "offset": offset})
    for _ in changes(task_files.output_file(task.id), task_files.open_folder, timeout=math.inf if follow else 0):
        now = task_files.find(task.id)
        while now and (page := task_files.read_output(task.id, offset, _PAGE))[0]:
            text, offset = page
            print(visible(text.replace("\r\n", "\n")), end="", flush=True)
        if not now or now.is_over:
            break


@tasks.command()
def stop(id: Id, team: TeamName = None, as_json: Json = False) -> None:
    """Stop a task: TERM to its processes, then KILL."""
    store, by = enter(team)
    task = kill(store, by, id)
    report(as_json, _fields(store, task), f"Task {task.id} is {task.status}.")


@tasks.command()
def background(id: Id, team: TeamName = None) -> None:
    """Move a foreground command or subagent to the background, so that its agent can go on."""
    store, by = enter(team)
    say(f"Now in the background: {', '.join(move_to_background(store, by, id))}.")
