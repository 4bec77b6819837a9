"""run."""

import asyncio
import sys

from swarm.cli.options import (
    Allow,
    Budget,
    Deny,
    EffortLevel,
    Json,
    MaxAgents,
    ModelName,
    ModeName,
    Sandbox,
    text_or_stdin,
)
from swarm.cli.output import report
from swarm.cli.starting import Goal, NewTeam
from swarm.servers.loading import load
from swarm.team import founding
from swarm.team.founding import Settings
from swarm.team.status import status
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD


def run(
    goal: Goal,
    team: NewTeam = None,
    model: ModelName = None,
    effort: EffortLevel = None,
    mode: ModeName = None,
    allow: Allow = None,
    deny: Deny = None,
    sandbox: Sandbox = False,
    budget: Budget = None,
    max_agents: MaxAgents = None,
    as_json: Json = False,
) -> None:
    """Run a team in this process until it is done, and print the lead's answer. Needs no tmux."""
    settings = Settings(model, effort, mode, allow or [], deny or [], sandbox, budget, max_agents)
    unattended = not (sys.stdin.isatty() and sys.stderr.isatty())
    store = founding.create_team(team, settings, goal=text_or_stdin(goal), kind="run", unattended=unattended)
    try:
        ending = asyncio.run(load("swarm.servers.runner").run_team(store))  # not loaded for --help
    except SwarmError:
        if not store.paths.of(LEAD).transcript.exists():
            store.remove()
        raise
    spend = status(store).spend
    fields = {"team": store.name, "answer": ending.answer, "error": ending.failure or None, "denied": ending.unasked}
    if ending.answer or as_json:
        report(as_json, fields | {"cost_usd": spend.cost_usd}, ending.answer)
    print(f"Team {store.name}: {spend.calls} model calls, {spend.price}.", file=sys.stderr)
    if ending.failure:
        raise SwarmError(ending.failure)
    if ending.unasked:
        denied = f"{ending.unasked} call(s) needed approval and were denied, since there is no terminal to ask on."
        if mode is None:
            raise SwarmError(f"{denied} Choose a --mode, or add --allow rules or --sandbox.")
        print(denied, file=sys.stderr)
