"""run and workflow."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import Json, text_or_stdin
from swarm.cli.output import report
from swarm.cli.settings import with_settings
from swarm.cli.starting import Coordinator, Goal, NewTeam, mention_unheld
from swarm.servers.loading import load
from swarm.team import founding
from swarm.team.members import hiring
from swarm.team.members.terms import Hire
from swarm.team.settings import Settings
from swarm.team.status import status
from swarm.team.work.checkpoints import Checkpoint
from swarm.team.written.workflows import load_workflow
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD
from swarm_teamfiles.store import Store


def _is_unattended() -> bool:
    return not (sys.stdin.isatty() and sys.stderr.isatty())


@with_settings
def run(
    settings: Settings, goal: Goal, team: NewTeam = None, coordinator: Coordinator = False, as_json: Json = False
) -> None:
    """Run a team in this process until it is done, and print the lead's answer. Needs no tmux."""
    lead = founding.Lead(text_or_stdin(goal), coordinates=coordinator)
    _see_through(
        founding.create_team(team, settings, lead=lead, kind="run", unattended=_is_unattended()),
        LEAD,
        settings,
        as_json,
    )


@with_settings
def workflow(
    settings: Settings,
    file: Annotated[Path, Argument(help="A TOML file of steps.")],
    fresh: Annotated[bool, Option("--fresh", help="Forget the steps that an earlier run finished.")] = False,
    team: NewTeam = None,
    as_json: Json = False,
) -> None:
    """Run shell and agent steps, side by side where they can be. A rerun goes on after a failure."""
    path = file.resolve()
    loaded = load_workflow(path)
    if any(step.agent for step in loaded.steps):
        founding.require_credentials()
    store = founding.create_team(team, settings, kind="run", unattended=_is_unattended())
    if fresh:
        Checkpoint(store.paths.home, path, Path(store.read().cwd)).clear()
    wanted = Hire("workflow", str(path), "workflow", loaded.name or path.name)
    _see_through(store, hiring.enlist(store, store.read().person, wanted).name, settings, as_json)


def _see_through(store: Store, name: str, settings: Settings, as_json: bool) -> None:
    mention_unheld(store)
    try:
        ending = asyncio.run(load("swarm.servers.runner").run_team(store, name))
    except SwarmError:
        if not store.paths.of(name).transcript.exists():
            store.remove()
        raise
    spend = status(store).spend
    fields = {"team": store.name, "answer": ending.answer, "error": ending.failure or None, "denied": ending.unasked}
    if ending.answer or as_json:
        report(as_json, fields | {"cost_usd": spend.cost_usd}, ending.answer)
    print(f"Team {store.name}: {spend.calls} model call{'s' * (spend.calls != 1)}, {spend.price}.", file=sys.stderr)
    denied = f"{ending.unasked} call(s) needed approval and were denied, since there is no terminal to ask on."
    advice = f"{denied} Choose a --mode, or add --allow rules or --sandbox." * bool(ending.unasked)
    if ending.failure or (ending.unasked and settings.mode is None):
        raise SwarmError(f"{ending.failure}\n{advice}".strip())
    if ending.unasked:
        print(denied, file=sys.stderr)
