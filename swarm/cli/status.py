"""status, peek, teams, cost, wait and doctor."""

import math
import shutil
import sys
import time
from typing import Annotated

import typer
from typer import Argument, Option

from swarm.cli.options import Json, TeamName, complete_members, enter
from swarm.cli.output import Cell, WaitLine, is_colourful, paint, say, say_json, table
from swarm.ops import status as status_ops
from swarm.ops.doctor import findings
from swarm.ops.status import Status, member_status, overview, usage_fields, wait_until_done
from swarm.providers.usage import Usage, dollars
from swarm.state.events import recent_events
from swarm.state.members import get_member
from swarm.state.usage import usage_by_agent
from swarm.tui.labels import STATE_COLORS, count, known_color
from swarm.tui.render import EventRenderer, to_ansi
from swarm_mailbox.watch import changes
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.store import find_team
from swarm_teamfiles.text import headline, visible


def _status_text(now: Status) -> str:
    team = now.team
    spent = now.spend.price + (f", counted as {dollars(now.spend.budgeted_usd)}" if now.spend.unpriced_usd else "")
    budget = f"{spent} of {dollars(team.granted_usd)}"
    heading = f"Team {team.name}{' (shut down)' if team.closed else ''} · mode {team.mode} · {budget}"
    rows: list[list[Cell]] = [["NAME", "STATE", "UNREAD", "ITEM", "MODE", "CONTEXT", "COST", "DOING"]]
    rows += [
        [
            (member.name, known_color(member.color)),
            (member.state, STATE_COLORS.get(member.state)) if member.model else member.role,
            str(member.unread or ""),
            member.item or "",
            member.mode if member.mode and member.mode != team.mode else "",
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
    return "\n".join([visible(heading), *paused, table(rows), *waiting, *["See `swarm requests`."] * bool(waiting)])


def status(
    team: TeamName = None,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it up to date; with --json, an object a line.")] = False,
    as_json: Json = False,
) -> None:
    """Show what each member is doing, and what waits for you."""
    store = find_team(team)
    last = None
    for _ in changes(store.paths.members, store.paths.inboxes, timeout=math.inf if watch else 0, rescan=1):
        if (now := status_ops.status(store)) == last:
            continue
        last = now
        if as_json:
            say_json(now.public, indent=None if watch else 2)
        else:
            print("\x1b[H\x1b[J" * (watch and sys.stdout.isatty()) + _status_text(now), flush=True)
        time.sleep(0.2 * watch)


def teams(as_json: Json = False) -> None:
    """List all teams."""
    found = overview()
    rows: list[list[Cell]] = [["TEAM", "STATE", "AGENTS", "FOLDER"]]
    for team in found:
        state = "damaged" if team.error else "live" if team.live else "not running"
        rows.append([team.name, state, str(team.agents or ""), team.error or team.cwd])
    if as_json:
        say_json([{"team": team.name, **vars(team)} for team in found])
    else:
        print(table(rows) or "No teams. Make one with `swarm create`.")


def cost(team: TeamName = None, as_json: Json = False) -> None:
    """Show tokens and money, by agent."""
    store = find_team(team)
    spends = usage_by_agent(store)
    total = sum(spends.values(), Usage())
    if as_json:
        members = [{"name": name, **usage_fields(spend)} for name, spend in spends.items()]
        return say_json({"team": store.name, **usage_fields(total), "members": members})
    rows: list[list[Cell]] = [["AGENT", "CALLS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "CACHE HITS", "COST"]]
    for name, spend in [*spends.items(), ("(team)", total)]:
        counts = (
            spend.calls,
            spend.input_tokens,
            spend.output_tokens,
            spend.cache_read_tokens,
            spend.cache_write_tokens,
        )
        rows.append([name, *(f"{number:,}" for number in counts), f"{spend.cache_hit_rate or 0:.0%}", spend.price])
    return print(table(rows))


def wait(
    team: TeamName = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="Then exit 124.")] = None,
) -> None:
    """Wait until no agent works, waits for an answer or has mail to take. Exit 1 if one crashed at work."""
    with WaitLine() as line:
        wait_until_done(find_team(team), math.inf if timeout is None else timeout, line.show)


def peek(
    name: Annotated[str, Argument(help="An agent, or a task's id.", autocompletion=complete_members)],
    count: Annotated[int, Option("--last", "-n", min=1, metavar="N", help="How many messages and calls.")] = 20,
    team: TeamName = None,
    as_json: Json = False,
) -> None:
    """Show an agent's latest work, without attaching."""
    store, _ = enter(team)
    member = get_member(store, store.read(), name)
    if not member.is_agent:
        raise SwarmError(f"{member.name} is not an agent. See its mail with `swarm log --member {member.name}`.")
    status, transcriber = member_status(store, store.read(), member), EventRenderer()
    events = recent_events(store.paths.of(member.name).transcript, store.read(), count)
    parts = [part for event in events for part in transcriber.lines(event)]
    work = to_ansi(parts, shutil.get_terminal_size((120, 24)).columns, styled=is_colourful() and not as_json)
    if as_json:
        return say_json(status.public | {"work": work})
    print(work, end="")
    return say(f"{member.name} is {status.state}" + (f": {status.activity}" if status.activity else "."))


_LEVEL_COLORS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(as_json: Json = False) -> None:
    """Check this machine and every team's files, and say how to mend what is wrong."""
    found = list(findings())
    if as_json:
        say_json([vars(finding) for finding in found])
    for finding in () if as_json else found:
        print(
            paint(f"{finding.level:8}", _LEVEL_COLORS[finding.level])
            + visible(f"{finding.check}: {finding.detail}".rstrip(": "))
        )
    if any(finding.level == "problem" for finding in found):
        raise typer.Exit(1)
