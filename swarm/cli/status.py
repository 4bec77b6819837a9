"""status, peek, teams, cost, wait and doctor."""

import math
import shutil
import sys
import time
from typing import Annotated

import typer
from typer import Argument, Option

from swarm import Status, Team
from swarm.cli.options import Json, TeamName, complete_members, open_team
from swarm.cli.output import Cell, is_colourful, paint, say, say_json, table, wait_line
from swarm.providers.usage import Usage, dollars
from swarm.tui.labels import STATE_COLORS, count, known_color
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import headline, visible

_LEVEL_COLORS = {"ok": "green", "warning": "yellow", "problem": "red"}
_MERGE_COLORS = {"merging": "green", "checking": "green", "conflict": "red", "failed": "red", "interrupted": "yellow"}


def _status_text(now: Status) -> str:
    team = now.team
    spent = now.spend.price + (f", counted as {dollars(now.spend.budgeted_usd)}" if now.spend.unpriced_usd else "")
    budget = f"{spent} of {dollars(team.granted_usd)}"
    mode = f"mode {team.mode}{', sandboxed' if team.sandbox else ''}"
    heading = f"Team {team.name}{' (shut down)' if team.closed else ''} · {team.model} · {mode} · {budget}"
    rows: list[list[Cell]] = [["NAME", "STATE", "UNREAD", "ITEM", "MODE", "MODEL", "CONTEXT", "COST", "DOING"]]
    rows += [
        [
            (member.name, known_color(member.color)),
            (member.state, STATE_COLORS.get(member.state)) if member.model else member.role,
            str(member.unread or ""),
            member.item or "",
            member.mode if member.mode and member.mode != team.mode else "",
            member.model if member.model and member.model != team.model else "",
            count(member.context_tokens) if member.context_tokens else "",
            member.spend.price if member.spend.calls or member.spend.unpriced_calls else "",
            member.activity or (member.error, "red"),
        ]
        for member in now.members
    ]
    paused = [paint(now.disk_full, "red")] if now.disk_full else []
    waiting = [
        paint(f"{r.id} from {r.sender} waits for {r.to}: {headline(r.text, 60)}", "yellow") for r in now.requests
    ]
    if waiting:
        waiting.append("See `swarm requests`.")
    queue: list[list[Cell]] = [["MERGE OF", "INTO", "STATE", ""]]
    queue += [[m.agent, m.branch, (m.state, _MERGE_COLORS.get(m.state)), m.detail] for m in now.merges]
    merges = ["", table(queue)] if now.merges else []
    return "\n".join([visible(heading), *paused, table(rows), *merges, *waiting])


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
            print(clear + _status_text(now), flush=True)
        if watch:
            time.sleep(0.2)


def teams(as_json: Json = False) -> None:
    """List all teams."""
    found = Team.overview()
    rows: list[list[Cell]] = [["TEAM", "STATE", "AGENTS", "FOLDER"]]
    for team in found:
        state = "damaged" if team.error else "live" if team.live else "not running"
        rows.append([team.name, state, str(team.agents or ""), team.error or team.cwd])
    if as_json:
        say_json([{"team": team.name, **vars(team)} for team in found])
    else:
        print(table(rows) or "No teams. Make one with `swarm create`.")


def cost(team_name: TeamName = None, as_json: Json = False) -> None:
    """Show tokens and money, by agent."""
    team = Team.open(team_name)
    spends = team.usage()
    total = sum(spends.values(), Usage())
    latest = {name: spend.models[-1] for name, spend in spends.items() if spend.models}
    latest |= {agent.name: agent.model or team.info.model for agent in team.info.agents}
    if as_json:
        members = [{"name": name, "model": latest.get(name), **spend.public} for name, spend in spends.items()]
        return say_json({"team": team.name, **total.public, "members": members})
    rows: list[list[Cell]] = [
        ["AGENT", "CALLS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "CACHE HITS", "COST", "MODEL"]
    ]
    for name, spend in [*spends.items(), ("(team)", total)]:
        tokens = (spend.input_tokens, spend.output_tokens, spend.cache_read_tokens, spend.cache_write_tokens)
        counts = (f"{number:,}" for number in (spend.calls, *tokens))
        used = "" if spend is total else ", ".join(spend.models) or latest.get(name, "")
        rows.append([name, *counts, f"{spend.cache_hit_rate or 0:.0%}", spend.price, used])
    return print(table(rows))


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
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Show an agent's latest work, without attaching."""
    team = open_team(team_name)
    member = team.member(name)
    if not member.is_agent:
        raise SwarmError(f"{member.name} is not an agent. See its mail with `swarm log --member {member.name}`.")
    from swarm.tui.render import EventRenderer, to_ansi  # here, since the other commands need no Markdown

    status, renderer, events = team.member_status(member.name), EventRenderer(), team.events(member.name, last)
    parts = [part for event in events for part in renderer.lines(event)]
    work = to_ansi(parts, shutil.get_terminal_size((120, 24)).columns, styled=is_colourful() and not as_json)
    if as_json:
        return say_json(status.public | {"work": work})
    print(work, end="")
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
