"""compact, shutdown and delete."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm.cli import completion
from swarm.cli.options import As, Json, TeamName, enter
from swarm.cli.output import WaitLine, report, say
from swarm.team import compacting
from swarm.team import shutdown as operations
from swarm_teamfiles.errors import SwarmError, TimedOut, UsageError
from swarm_teamfiles.lookup import teams_here


def compact(
    name: Annotated[str, Argument(help="A running agent.", autocompletion=completion.members)], team: TeamName = None
) -> None:
    """Replace an agent's conversation with its own summary of it."""
    store, by = enter(team)
    say(compacting.compact(store, by, name))


def shutdown(
    names: Annotated[
        list[str] | None,
        Argument(metavar="NAME", help="The whole team if none.", autocompletion=completion.members),
    ] = None,
    team: TeamName = None,
    timeout: Annotated[float, Option(metavar="SECONDS", min=0, help="How long those at work may take.")] = 30,
    force: Annotated[bool, Option("--force", help="After the timeout, kill whoever is left.")] = False,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Ask members to leave, and wait until their processes and panes are gone."""
    store, by = enter(team, claimed)
    with WaitLine() as line:
        outcome = operations.shut_down(store, by, names or [], timeout=timeout, force=force, on_wait=line.show)
    lines = [
        f"{how}: {', '.join(who)}." for how, who in (("Stopped", outcome.stopped), ("Killed", outcome.killed)) if who
    ]
    if not (outcome.working or outcome.refused):
        lines += [f"Team {store.name} is shut down."] if not names else [] if lines else ["Nobody was running."]
    if outcome.unrecorded:
        lines.append(
            f"The processes have ended, but they show as crashed until you do this again. {outcome.unrecorded}"
        )
    lines += [f"\nThe lead's last answer:\n{outcome.answer}"] if outcome.answer else []
    if lines or as_json:
        report(as_json, vars(outcome), "\n".join(lines).strip())
    refusals = "".join(f"{name} refused: {reason.rstrip('.')}. " for name, reason in outcome.refused.items())
    if outcome.working:
        still = ", ".join(outcome.working)
        raise TimedOut(f"{refusals}Still working after {timeout:g} s: {still}. The request stands; --force kills.")
    if refusals:
        raise SwarmError(f"{refusals}Ask again later, or use --force.")


def delete(
    names: Annotated[
        list[str] | None, Argument(metavar="TEAM", help="The same as --team.", autocompletion=completion.teams)
    ] = None,
    team: TeamName = None,
    force: Annotated[bool, Option("--force", help="Also kill live agents and discard unmerged work.")] = False,
) -> None:
    """Remove a team's mail, transcripts, scratch folder and worktrees. Of several in a folder, name which."""
    named = [name for name in (*(names or ()), team) if name is not None]
    if "" in named:
        raise UsageError("A team's name is empty.")
    if not (named or os.environ.get("SWARM_TEAM")) and len(here := teams_here(Path.cwd())[0]) > 1:
        known = ", ".join(store.name for store in here)
        raise SwarmError(f"This folder has several teams: {known}. Say which: `swarm delete TEAM`.")
    chosen = [enter(name) for name in named] or [enter(None)]
    for store, by in {store.name: (store, by) for store, by in chosen}.values():
        operations.delete(store, by, force=force)
        say(f"Deleted team {store.name}.")
