"""The words for a budget, an answer, a change and an undo."""

from __future__ import annotations

from typing import TYPE_CHECKING

from swarm.providers.usage import dollars

if TYPE_CHECKING:
    from swarm import Answered, Change, Status, Team, Undone

NOT_COVERED = "This does not cover files that git ignores, or commits and branches in your checkout."


def budget_text(now: Status) -> str:
    spend, granted = now.spend, dollars(now.team.granted_usd)
    if not spend.unpriced_calls:
        return f"{spend.price} of {granted}"
    return f"{spend.price} (the budget counts {dollars(spend.budgeted_usd)} of {granted})"


def answered_text(team: Team, answered: Answered) -> str:
    return "\n".join([str(answered), *(team.sandbox_warnings() if answered.offer == "sandbox" else [])])


def author_of(change: Change) -> str:
    return " or ".join([change.agent, *change.overlap])


def size_of_change(*changes: Change) -> str:
    counts = [change.line_counts for change in changes]
    return f"+{sum(added for added, _ in counts)} -{sum(removed for _, removed in counts)}"


def place_of(change: Change) -> str:
    return "landed" if change.landed else "in its worktree" if change.worktree else ""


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
