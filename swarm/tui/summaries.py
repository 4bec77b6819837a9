"""What both a command and its twin in a pane print: the status, the cost and the changes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from swarm.display.labels import MERGE_COLORS, STATE_COLORS, count, known_color
from swarm.display.phrases import author_of, budget_text, place_of, size_of_change
from swarm.providers.usage import Usage
from swarm.tui.tables import Cell, paint, table
from swarm_teamfiles.text import headline, visible

if TYPE_CHECKING:
    from swarm import Change, Status, Team


def status_text(now: Status) -> str:
    team = now.team
    mode = f"mode {team.mode}{', sandboxed' if team.sandbox else ''}"
    heading = f"Team {team.name}{' (shut down)' if team.closed else ''} · {team.model} · {mode} · {budget_text(now)}"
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
        paint(f"{r.id} from {r.sender} waits for {r.to}: {headline(r.subject, 60)}", "yellow") for r in now.requests
    ]
    if waiting:
        waiting.append("See `swarm requests`, or answer in `swarm review`.")
    queue: list[list[Cell]] = [["MERGE OF", "INTO", "STATE", ""]]
    queue += [[m.agent, m.branch, (m.state, MERGE_COLORS.get(m.state)), m.detail] for m in now.merges]
    merges = ["", table(queue)] if now.merges else []
    return "\n".join([visible(heading), *paused, table(rows), *merges, *waiting])


def latest_models(team: Team, spends: dict[str, Usage]) -> dict[str, str]:
    latest = {name: spend.models[-1] for name, spend in spends.items() if spend.models}
    return latest | {agent.name: agent.model or team.info.model for agent in team.info.agents}


def cost_table(team: Team, *, brief: bool = False) -> str:
    """`brief` leaves out the tokens, so that the money is not cut off in a narrow pane."""
    spends = team.usage()
    total, latest = sum(spends.values(), Usage()), latest_models(team, spends)
    rows = [["AGENT", "CALLS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "CACHE HITS", "COST", "MODEL"]]
    for name, spend in [*spends.items(), ("(team)", total)]:
        tokens = (spend.input_tokens, spend.output_tokens, spend.cache_read_tokens, spend.cache_write_tokens)
        counts = (f"{number:,}" for number in (spend.calls, *tokens))
        used = "" if spend is total else ", ".join(spend.models) or latest.get(name, "")
        rows.append([name, *counts, f"{spend.cache_hit_rate or 0:.0%}", spend.price, used])
    return table([[*row[:2], *row[-2:]] for row in rows] if brief else rows)


def changes_table(changes: list[Change]) -> str:
    rows = [[author_of(change), size_of_change(change), change.path, place_of(change)] for change in changes]
    return table([["AGENT", "LINES", "FILE", ""], *rows]) or "No changes."
