"""What happened while the person was away, on one screen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from swarm.display.labels import STATE_COLORS, known_color
from swarm.display.phrases import author_of, budget_text, size_of_change
from swarm.providers.usage import dollars
from swarm.tui.tables import paint
from swarm_teamfiles.clock import local_time, short_age
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import plural, visible

if TYPE_CHECKING:
    from swarm import Change, Digest

Row = list[tuple[str, str | None]]  # cells with their colours. The last is cut to fit


@dataclass
class _Section:
    heading: str
    color: str | None
    rows: list[Row]
    weight: int = 1  # its share of a screen that is too short
    shown: int = 0

    @property
    def height(self) -> int:
        return 1 + self.shown


def report_text(digest: Digest, columns: int, rows: int) -> str:
    sections = [section for section in _sections(digest) if section.rows]
    since = local_time(digest.since, "%Y-%m-%d %H:%M")
    closed = " (shut down)" if digest.status.team.closed else ""
    opening = f"Team {digest.status.team.name}{closed} since {since} ({short_age(digest.since)} ago)"
    closing = [_money_line(digest)]
    if unread := next((member.unread for member in digest.status.members if member.name == USER), 0):
        closing[0] += f" · {unread:,} unread (`swarm inbox`)"
    room = rows - sum(-(-len(line) // columns) for line in (opening, *closing))
    if sum(1 + len(section.rows) for section in sections) > room:
        closing.append(f"All of it: swarm report --since '{since}' | less")
        room -= 1
    _share_rows(sections, room)
    lines = [line for section in sections for line in _draw(section, columns)]
    return "\n".join([visible(opening), *lines, *closing])


def _share_rows(sections: list[_Section], room: int) -> None:
    """The section that is longest for its weight gives way first, and each keeps a line."""
    for section in sections:
        section.shown = min(len(section.rows), max(room, 1))
    while sum(section.height for section in sections) > room:
        if not (shortenable := [section for section in reversed(sections) if section.shown > 1]):
            return
        max(shortenable, key=lambda section: section.shown / section.weight).shown -= 1


def _draw(section: _Section, columns: int) -> list[str]:
    from rich.cells import cell_len, set_cell_size  # here, since `status` shares this file's command and needs none

    shown = section.rows[: section.shown]
    rows = [[(visible(" ".join(text[:1000].split())), color) for text, color in row] for row in shown]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*rows, strict=True)][:-1]
    room = max(columns - 2 - sum(width + 2 for width in widths), 8)
    cut = f" ({section.shown} of {len(section.rows):,} shown)" if section.shown < len(section.rows) else ""
    lines = [paint(section.heading + cut, section.color or "blue")]
    for *cells, (last, last_color) in rows:
        padded = [paint(set_cell_size(text, width), color) for (text, color), width in zip(cells, widths, strict=True)]
        last = last if cell_len(last) <= room else set_cell_size(last, room - 1) + "…"
        lines.append("  ".join(["", *padded, paint(last, last_color)]).rstrip())
    return lines


def _money_line(digest: Digest) -> str:
    if digest.status.spend.unpriced_calls:
        return f"Cost: {budget_text(digest.status)}"
    return f"Cost: {dollars(digest.spent_usd)} in this time, {budget_text(digest.status)} in all"


def _sections(digest: Digest) -> list[_Section]:
    colors = {member.name: known_color(member.color) for member in digest.status.members}

    def row(name: str, stamp: str, text: str) -> Row:
        return [(name, colors.get(name)), (short_age(stamp) if stamp else "", None), (text, None)]

    def happened(*kinds: str) -> list[Row]:
        entries = [entry for entry in reversed(digest.journal) if entry.kind in kinds]
        return [
            row(one.agent, one.at, f"crashed: {one.text}" if one.kind == "crashed" else one.text) for one in entries
        ]

    status = digest.status
    waiting = [row("", "", status.disk_full)] if status.disk_full else []
    for request in (request for request in status.requests if request.to == USER):
        waiting.append(row(request.sender, request.created, request.subject))
    errors = happened("crashed", "failed")
    for merge in (merge for merge in status.merges if merge.state in ("conflict", "interrupted")):
        errors.append(row(merge.agent, merge.since, f"Not merged ({merge.state}): {merge.detail}"))
    if digest.changes_error:
        errors.append(row("", "", digest.changes_error))
    landed, completed, done = len(happened("landed")), len(happened("completed")), []
    if landed:
        done.append(f"{plural(landed, 'commit')} landed")
    if completed:
        done.append(f"{plural(completed, 'item')} completed, {digest.open_items:,} open")
    return [
        _Section("Waiting for you (`swarm review`)", "yellow", waiting, weight=4),
        _Section("Crashes and errors", "red", errors, weight=2),
        _Section("Agents, and their last word", None, _agent_rows(digest), weight=5),
        _Section(f"Done: {', '.join(done)}", "green", happened("landed", "completed")),
        _Section("Changed (`swarm changes`)", None, _change_rows(digest.changes, colors)),
    ]


def _agent_rows(digest: Digest) -> list[Row]:
    """Those in trouble come first, and those who have stopped last."""
    agents = [member for member in digest.status.members if member.model]
    rows: list[Row] = []
    for agent in sorted(agents, key=lambda agent: (agent.name not in digest.troubles, agent.state == "stopped")):
        said, trouble = digest.last_words.get(agent.name), digest.troubles.get(agent.name)
        last = (trouble, "red") if trouble else (said.text if said else agent.activity, None)
        state = (agent.state, STATE_COLORS.get(agent.state))
        when = short_age(said.at) if said and not trouble else ""
        rows.append([(agent.name, known_color(agent.color)), state, (when, None), last])
    return rows


def _change_rows(changes: list[Change], colors: dict[str, str | None]) -> list[Row]:
    groups: dict[tuple[str, bool], list[Change]] = {}
    for change in changes:
        groups.setdefault((author_of(change), bool(change.worktree)), []).append(change)
    rows: list[Row] = []
    for (author, in_worktree), group in groups.items():
        paths = list(dict.fromkeys(change.path for change in group))
        what = f"{plural(len(paths), 'file')}{', not merged' if in_worktree else ''}: {', '.join(paths[:20])}"
        rows.append([(author, colors.get(author)), (size_of_change(*group), None), (what, None)])
    return rows
