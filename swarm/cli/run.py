"""run and workflow."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm import LeadSpec, Settings, SwarmError, Team
from swarm.cli.options import Json, text_or_stdin
from swarm.cli.output import report
from swarm.cli.start import Coordinator, Goal, NewTeam, mention_unapplied, with_settings


def _is_unattended() -> bool:
    return not (sys.stdin.isatty() and sys.stderr.isatty())


@with_settings
def run(
    settings: Settings, goal: Goal, team_name: NewTeam = None, coordinator: Coordinator = False, as_json: Json = False
) -> None:
    """Run a team in this process until it is done, and print the lead's answer. Needs no tmux."""
    lead = LeadSpec(text_or_stdin(goal), coordinates=coordinator)
    team = Team.create_with(settings, team_name, lead, kind="run", unattended=_is_unattended())
    _run_to_end(team, settings, as_json)


@with_settings
def workflow(
    settings: Settings,
    file: Annotated[Path, Argument(help="A TOML file of steps.")],
    fresh: Annotated[bool, Option("--fresh", help="Forget the steps that an earlier run finished.")] = False,
    team_name: NewTeam = None,
    as_json: Json = False,
) -> None:
    """Run shell and agent steps, side by side where they can be. A rerun goes on after a failure."""
    team = Team.create_for_workflow(settings, team_name, file.resolve(), fresh=fresh, unattended=_is_unattended())
    _run_to_end(team, settings, as_json)


def _run_to_end(team: Team, settings: Settings, as_json: bool) -> None:
    from swarm.entrypoints.run import run_team  # here, so that `swarm --help` does not load the agents' code

    mention_unapplied(team)
    ending = run_team(team)
    spend = team.status().spend
    fields = {"team": team.name, "answer": ending.answer, "error": ending.failure or None, "denied": ending.unasked}
    if ending.answer or as_json:
        report(as_json, fields | {"cost_usd": spend.cost_usd}, ending.answer)
    calls = "1 model call" if spend.calls == 1 else f"{spend.calls} model calls"
    print(f"Team {team.name}: {calls}, {spend.price}.", file=sys.stderr)
    denied = f"{ending.unasked} call(s) needed approval and were denied, since there is no terminal to ask on."
    advice = f"{denied} Choose a --mode, or add --allow rules or --sandbox." if ending.unasked else ""
    if ending.failure or (ending.unasked and settings.mode is None):
        raise SwarmError(f"{ending.failure}\n{advice}".strip())
    if ending.unasked:
        print(denied, file=sys.stderr)
