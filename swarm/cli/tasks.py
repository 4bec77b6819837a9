"""tasks."""

from typing import Annotated

import typer
from typer import Argument, Option

from swarm import Task, Team
from swarm.cli.options import Json, TeamName, open_team
from swarm.cli.output import report, say, say_json
from swarm.tui.tables import table
from swarm_teamfiles.text import visible

tasks = typer.Typer(help="See and control commands, subagents and other running work.", no_args_is_help=True)
Id = Annotated[str, Argument(help="A task's id, or an agent's name.")]


def _fields(team: Team, task: Task) -> dict[str, object]:
    private = {"run_id", "awaited", "seen", "read_offset", "stop_requested", "result"}
    return task.model_dump(exclude=private) | {"output_file": str(team.task_output_path(task.id))}


@tasks.command("list")
def list_(team_name: TeamName = None, as_json: Json = False) -> None:
    """List the team's tasks, oldest first."""
    team = open_team(team_name)
    found = team.tasks()
    rows = [["ID", "TYPE", "STATUS", "OWNER", "TOOLS", "DESCRIPTION"]]
    for task in found:
        status = task.status if task.background or task.is_over else "foreground"
        tools = str(task.progress.tool_count) if task.progress else ""
        rows.append([task.id, task.type, status, task.owner, tools, task.description])
    report(as_json, [_fields(team, task) for task in found], table(rows) or "No tasks.")


@tasks.command()
def output(
    id: Id,
    offset: Annotated[int, Option(min=0, help="Start at this byte.")] = 0,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing until the task ends.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Print what a task has written. With --json: up to 1 MiB, and the offset to go on from."""
    team = open_team(team_name)
    task = team.task(id)
    if as_json:
        text, offset = next(team.task_output(task.id, offset), ("", offset))
        return say_json(_fields(team, task) | {"output": text, "offset": offset})
    for text, _ in team.task_output(task.id, offset, follow=follow):
        print(visible(text.replace("\r\n", "\n")), end="", flush=True)


@tasks.command()
def stop(id: Id, team_name: TeamName = None, as_json: Json = False) -> None:
    """Stop a task: TERM to its processes, then KILL."""
    team = open_team(team_name)
    task = team.stop_task(id)
    report(as_json, _fields(team, task), f"Task {task.id} is {task.status}.")


@tasks.command()
def background(id: Id, team_name: TeamName = None) -> None:
    """Move a foreground command or subagent to the background, so that its agent can go on."""
    team = open_team(team_name)
    say(f"Now in the background: {', '.join(team.move_to_background(id))}.")
