"""spawn and join."""

from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import EffortLevel, Json, ModelName, ModeName, TeamName, enter, text_or_stdin
from swarm.cli.output import report
from swarm.team import hiring
from swarm.team.status import member_status

Name = Annotated[str, Argument(help="Up to 40 letters, digits, - and _.")]


def spawn(
    name: Name,
    prompt: Annotated[str | None, Argument(help="Its first message, or - for standard input.")] = None,
    team: TeamName = None,
    model: ModelName = None,
    effort: EffortLevel = None,
    mode: ModeName = None,
    in_process: Annotated[bool, Option("--in-process", help="Run it inside the agent lead's process.")] = False,
    as_json: Json = False,
) -> None:
    """Start a teammate in a pane of its own."""
    store, by = enter(team)
    prompt = prompt and text_or_stdin(prompt)
    member = hiring.hire(
        store, by, hiring.Hire(name, prompt, model=model, effort=effort, mode=mode, in_process=in_process)
    )
    status = member_status(store, store.read(), member)
    report(as_json, status.public, f"{member.name} has started in team {store.name}, in mode {status.mode}.")


def join(name: Name, team: TeamName = None, as_json: Json = False) -> None:
    """Add a member with no agent, for a script."""
    store, _ = enter(team)
    name = hiring.join(store, name).name
    fields = {"team": store.name, "name": name, "inbox": str(store.paths.of(name).inbox)}
    report(as_json, fields, f"{name} is in team {store.name}. It sends and reads with `--as {name}`.")
