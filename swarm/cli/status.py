"""status, report, peek, teams, cost, wait and doctor."""

import math
import shutil
import sys
import time
from typing import Annotated

import typer
from typer import Argument, Option

from swarm import Team
from swarm.cli.options import Json, Since, TeamName, complete_members, open_team
from swarm.cli.output import say, say_json, wait_line
from swarm.providers.usage import Usage
from swarm.tui.report import report_text
from swarm.tui.summaries import cost_table, latest_models, status_text
from swarm.tui.tables import Cell, is_colourful, paint, table
from swarm_teamfiles.clock import parse_time
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import visible

_LEVEL_COLORS = {"ok": "green", "warning": "yellow", "problem": "red"}


def status(
    team_name: TeamName = None,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it up to date; with --json, an object a line.")] = False,
    as_json: Json = False,
) -> None:
    """Show what each member is doing, and what waits for you."""
    team = Team.open(team_name)
    last = None
    for _ in team.watch("members", "mail", timeout=math.inf if watch else 0, rescan=1):
        if (now := team.status()) == last:
            continue
        last = now
        if as_json:
            say_json(now.public, indent=None if watch else 2)
        else:
            clear = "\x1b[H\x1b[J" if watch and sys.stdout.isatty() else ""
            print(clear + status_text(now), flush=True)
        if watch:
            time.sleep(0.2)


def teams(as_json: Json = False) -> None:
    """List all teams."""
    found = Team.overview()
    rows: list[list[Cell]] = [["TEAM", "STATE", "AGENTS", "WAITING", "ERRORS", "COST", "FOLDER"]]
    for team in found:
        state = "damaged" if team.error else "live" if team.live else "not running"
        waiting, errors = (str(team.waiting or ""), "yellow"), (str(team.errors or ""), "red")
        price = team.spend.price if team.spend.calls or team.spend.unpriced_calls else ""
        rows.append([team.name, state, str(team.agents or ""), waiting, errors, price, team.error or team.cwd])
    if as_json:
        say_json([team.public for team in found])
    else:
        print(table(rows) or "No teams. Make one with `swarm create`.")


def report(since: Since = None, team_name: TeamName = None, as_json: Json = False) -> None:
    """Say what has happened since your last report, and what waits for you."""
    team = open_team(team_name)
    digest = team.digest(None if since is None else parse_time(since))
    if as_json:
        return say_json(digest.public)
    columns, rows = shutil.get_terminal_size() if sys.stdout.isatty() else (120, sys.maxsize)
    print(report_text(digest, columns, rows - 1), flush=True)
    if since is None:
        team.note_seen(digest.until)


def cost(team_name: TeamName = None, as_json: Json = False) -> None:
    """Show tokens and money, by agent."""
    team = Team.open(team_name)
    if not as_json:
        return print(cost_table(team))
    spends = team.usage()
    total, latest = sum(spends.values(), Usage()), latest_models(team, spends)
    members = [{"name": name, "model": latest.get(name), **spend.public} for name, spend in spends.items()]
    return say_json({"team": team.name, **total.public, "members": members})


def wait(
    team_name: TeamName = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="Then exit 124.")] = None,
) -> None:
    """Wait until no agent works, waits for an answer or has mail to take. Exit 1 if one crashed at work."""
    with wait_line() as show:
        Team.open(team_name).wait(math.inf if timeout is None else timeout, show)


def peek(
    name: Annotated[str, Argument(help="An agent, or a task's id.", autocompletion=complete_members)],
    last: Annotated[int, Option("--last", "-n", min=1, metavar="N", help="How many messages and calls.")] = 20,
    full: Annotated[bool, Option("--full", help="With all that each call printed, and long mail whole.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Show an agent's latest work, without attaching."""
    team = open_team(team_name)
    member = team.member(name)
    if not member.is_agent:
        raise SwarmError(f"{member.name} is not an agent. See its mail with `swarm log --member {member.name}`.")
    from swarm.tui.render import history  # here, since the other commands need no Markdown

    status, events = team.member_status(member.name), team.events(member.name, last)
    width = shutil.get_terminal_size((120, 24)).columns
    if as_json:
        return say_json(status.public | {"work": history(events, width, full=full, timed=False, styled=False)})
    print(history(events, width, full=full, timed=True, styled=is_colourful()), end="")
    return say(f"{member.name} is {status.state}" + (f": {status.activity}" if status.activity else "."))


def doctor(as_json: Json = False) -> None:
    """Check this machine and every team's files, and say how to fix what is wrong."""
    found = Team.doctor()
    if as_json:
        say_json([vars(finding) for finding in found])
    for finding in () if as_json else found:
        level = paint(f"{finding.level:8}", _LEVEL_COLORS[finding.level])
        print(level + visible(f"{finding.check}: {finding.detail}".rstrip(": ")))
    if any(finding.level == "problem" for finding in found):
        raise typer.Exit(1)
