"""What both a command and its twin in a pane print: the status, the cost, the changes, and what an undo did."""

from __future__ import annotations

from typing import TYPE_CHECKING

from swarm.providers.usage import Usage, dollars
from swarm.tui.labels import MERGE_COLORS, STATE_COLORS, count, known_color
from swarm.tui.tables import Cell, paint, table
from swarm_teamfiles.text import headline, visible

if TYPE_CHECKING:
    from swarm import Change, Status, Team, Undone

NOT_COVERED = "This does not cover files that git ignores, or commits and branches in your checkout."


def budget_text(now: Status) -> str:
    spend, granted = now.spend, dollars(now.team.granted_usd)
    if not spend.unpriced_calls:
        return f"{spend.price} of {granted}"
    return f"{spend.price} (the budget counts {dollars(spend.budgeted_usd)} of {granted})"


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


def author_of(change: Change) -> str:
    return " or ".join([change.agent, *change.overlap])


def size_of_change(*changes: Change) -> str:
    counts = [change.line_counts for change in changes]
    return f"+{sum(added for added, _ in counts)} -{sum(removed for _, removed in counts)}"


def place_of(change: Change) -> str:
    return "landed" if change.landed else "in its worktree" if change.worktree else ""


def changes_table(changes: list[Change]) -> str:
    rows = [[author_of(change), size_of_change(change), change.path, place_of(change)] for change in changes]
    return table([["AGENT", "LINES", "FILE", ""], *rows]) or "No changes."


def undone_text(undone: Undone, name: str) -> str:
    lines = _restored_lines(undone)
    if not (lines or undone.failed):
        return f"Nothing to undo. {NOT_COVERED}"
    if undone.kept_in:
        lines.append(f"The discarded work is kept as {undone.kept_in}.")
    if undone.uncertain or undone.older:
        lines.append(f"`swarm undo {name} --force` takes those back too.")
    if undone.restored:
        lines.append(f"`swarm redo {name}` brings the work back.")
    return "\n".join([*lines, NOT_COVERED])


def redone_text(redone: Undone) -> str:
    return "\n".join(_restored_lines(redone)) or ("" if redone.failed else "Nothing to redo.")


def _restored_lines(undone: Undone) -> list[str]:
    removed = set(undone.removed)
    lines = [f"{'Removed' if path in removed else 'Restored'} {path}" for path in undone.restored]
    lines += [f"Left in place, because it may be an ignored file that was moved there: {path}" for path in undone.older]
    lines += [f"Left alone, because it has changed since: {path}" for path in undone.left_alone]
    for path, names in undone.uncertain.items():
        lines.append(f"Left alone, because {' or '.join(names)} may have changed it: {path}")
    return lines
