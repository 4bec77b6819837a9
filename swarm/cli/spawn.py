"""spawn, join, compact, shutdown and delete."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm import SpawnSpec, Team
from swarm.cli import options
from swarm.cli.options import As, Json, TeamName, complete_members, complete_teams, open_team, text_or_stdin
from swarm.cli.output import report, say, wait_line, warn
from swarm.config.agents import find_definition
from swarm_teamfiles.errors import SwarmError, TimedOut, UsageError

Name = Annotated[str, Argument(help="Up to 40 letters, digits, - and _.")]


def spawn(
    name: Name,
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="PROMPT -- COMMAND",
            help="Its first message (- reads it from standard input), and a program to run in place of an agent.",
        ),
    ] = None,
    team_name: TeamName = None,
    model: options.ModelName = None,
    effort: options.EffortLevel = None,
    mode: options.ModeName = None,
    agent: Annotated[str | None, Option(metavar="DEFINITION", help="A name in .claude/agents/, or a file.")] = None,
    worktree: Annotated[bool, Option("--worktree", help="Give it a git worktree and a branch of its own.")] = False,
    setup: Annotated[
        str | None, Option(metavar="COMMAND", help="Set the worktree up with this, in place of copying environments.")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="REF", help="Start the worktree there. Else at your last commit.")
    ] = None,
    cwd: Annotated[Path | None, Option(metavar="DIR", help="Work in that folder, or in a worktree of it.")] = None,
    on: Annotated[
        str | None, Option(metavar="HOST[:DIR]", help="Run its file and shell tools on that machine.")
    ] = None,
    cli: options.CliName = None,
    in_process: Annotated[bool, Option("--in-process", help="Run it inside the agent lead's process.")] = False,
    as_json: Json = False,
) -> None:
    """Start a teammate in a pane of its own."""
    team = open_team(team_name)
    words = words or []
    # The parser drops the `--`, which is all that tells a command from a prompt.
    program = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if len(program) > len(words) or len(words) - len(program) > 1:
        raise UsageError("Give the name, then the prompt as one quoted argument, then `--` and any command.")
    prompt = text_or_stdin(words[0]) if len(words) > len(program) else None
    definition = find_definition(agent, Path(team.info.cwd), may_be_path=True) if agent else None
    spec = SpawnSpec(name, prompt, model=model, effort=effort, mode=mode, definition=definition, cli=cli)
    spec = replace(spec, worktree=worktree, setup=setup, base=base, cwd=cwd and cwd.expanduser())
    spec = replace(spec, on=on, in_process=in_process, program=program or None)
    if definition and definition.unapplied:
        warn(f"swarm does not apply this from {definition.name}: {', '.join(definition.unapplied)}.")
    member = team.spawn_with(spec)
    status = team.member_status(member.name)
    started = f"{member.name} has started in team {team.name}, in mode {status.mode}."
    worktree_fields = member.worktree and member.worktree.model_dump(include={"path", "branch", "port", "warnings"})
    report(as_json, status.public | {"worktree": worktree_fields}, f"{started}\n{team.describe_place(member)}".strip())


def join(name: Name, team_name: TeamName = None, as_json: Json = False) -> None:
    """Add a member with no agent, for a script."""
    team = open_team(team_name)
    team.join(name)
    name = team.member(name).name
    fields = {"team": team.name, "name": name, "inbox": str(team.inbox_path(name))}
    report(as_json, fields, f"{name} is in team {team.name}. It sends and reads with `--as {name}`.")


def compact(
    name: Annotated[str, Argument(help="A running agent.", autocompletion=complete_members)], team_name: TeamName = None
) -> None:
    """Replace an agent's conversation with its own summary of it."""
    team = open_team(team_name)
    say(team.compact(name))


def shutdown(
    names: Annotated[
        list[str] | None,
        Argument(metavar="NAME", help="The whole team if none.", autocompletion=complete_members),
    ] = None,
    team_name: TeamName = None,
    timeout: Annotated[float, Option(metavar="SECONDS", min=0, help="How long those at work may take.")] = 30,
    force: Annotated[bool, Option("--force", help="After the timeout, kill whoever is left.")] = False,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Ask members to leave, and wait until their processes and panes are gone."""
    team = open_team(team_name, claimed)
    with wait_line() as show:
        outcome = team.shutdown(*names or (), timeout=timeout, force=force, on_wait=show)
    lines = [
        f"{how}: {', '.join(who)}." for how, who in (("Stopped", outcome.stopped), ("Killed", outcome.killed)) if who
    ]
    all_have_left = not (outcome.working or outcome.refused)
    if all_have_left and not names:
        lines.append(f"Team {team.name} is shut down.")
    elif all_have_left and not lines:
        lines.append("Nobody was running.")
    if outcome.unrecorded:
        lines.append(
            f"The processes have ended, but they show as crashed until you do this again. {outcome.unrecorded}"
        )
    if outcome.answer:
        lines.append(f"\nThe lead's last answer:\n{outcome.answer}")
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
        list[str] | None, Argument(metavar="TEAM", help="The same as --team.", autocompletion=complete_teams)
    ] = None,
    team_name: TeamName = None,
    force: Annotated[bool, Option("--force", help="Also kill live agents and discard unmerged work.")] = False,
    keep_branches: Annotated[
        bool, Option("--keep-branches", help="Commit the work that is not merged, and leave it as branches.")
    ] = False,
) -> None:
    """Remove a team's mail, transcripts, scratch folder and worktrees. Of several in a folder, name which."""
    named = [name for name in (*(names or ()), team_name) if name is not None]
    if "" in named:
        raise UsageError("A team's name is empty.")
    if not (named or os.environ.get("SWARM_TEAM")) and len(here := Team.in_this_folder()) > 1:
        known = ", ".join(team.name for team in here)
        raise SwarmError(f"This folder has several teams: {known}. Say which: `swarm delete TEAM`.")
    chosen = [open_team(name) for name in named] or [open_team(None)]
    for team in {team.name: team for team in chosen}.values():
        kept = team.delete(force=force, keep_branches=keep_branches)
        say("\n".join([f"Deleted team {team.name}.", *(f"Kept the branch {branch}." for branch in kept)]))
