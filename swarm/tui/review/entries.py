"""What the three lists of the review hold, and the text that each entry shows."""

from dataclasses import dataclass

from rich.text import Text

from swarm import Change, QueuedMerge, Request
from swarm.display.diffs import Line, diff_lines, plain_lines, request_lines
from swarm.display.phrases import author_of, place_of, size_of_change
from swarm.tui.markdown import MarkdownStream
from swarm.tui.render import to_lines
from swarm_teamfiles.clock import short_age
from swarm_teamfiles.text import some_of

_RULES_ABOVE = 3
_LONGEST_RENDERED = 100_000  # characters of a plan. A longer one is shown as it was written


@dataclass(frozen=True)
class RequestEntry:
    request: Request

    @property
    def key(self) -> str:
        return self.request.id + self.request.asking

    @property
    def agent(self) -> str:
        return self.request.sender

    def cells(self) -> tuple[str, str]:
        return short_age(self.request.created), self.request.subject

    def lines(self, width: int) -> list[Line]:
        request = self.request
        if request.is_plan and len(request.text) <= _LONGEST_RENDERED:
            drawn = map(Text.from_ansi, to_lines(MarkdownStream().feed(request.text, last=True), width))
            return [Line(text.plain, drawn=text) for text in drawn]
        if request.is_plan:
            return plain_lines(request.text)
        question, detail = request_lines(request)
        lines = plain_lines(question, "dim" if detail else "")
        if request.rules:
            lines += plain_lines(f"Always lets the whole team use: {some_of(request.rules, _RULES_ABOVE)}", "dim")
        lines += detail
        if len(request.rules) > _RULES_ABOVE:
            lines += plain_lines("\n".join(["", "All the rules that Always adds:", *request.rules]), "dim")
        return lines


@dataclass(frozen=True)
class ChangeEntry:
    change: Change
    nth: int  # among the same agent's changes to the same file

    @property
    def key(self) -> str:
        return f"{self.change.agent} {self.change.path} {self.nth}"

    @property
    def agent(self) -> str:
        return self.change.agent

    def cells(self) -> tuple[str, str]:
        change = self.change
        notes = [place_of(change), f"by {author_of(change)}" if change.overlap else ""]
        return size_of_change(change), " · ".join(filter(None, [change.path, *notes]))

    def lines(self, _width: int) -> list[Line]:
        return _file_lines(self.change)


@dataclass(frozen=True)
class MergeEntry:
    """Work that is in the merge queue, was sent back from it, or could join it."""

    agent: str
    merge: QueuedMerge | None
    output: str
    changes: tuple[Change, ...]

    @property
    def key(self) -> str:
        return self.agent

    def cells(self) -> tuple[str, str]:
        if self.merge is None:
            return (
                "not merged",
                f"{size_of_change(*self.changes)} in {', '.join(one.path for one in self.changes[:20])}",
            )
        return self.merge.state, " · ".join(filter(None, [f"into {self.merge.branch}", self.merge.detail]))

    def lines(self, _width: int) -> list[Line]:
        lines = plain_lines(self.merge.detail, "yellow") if self.merge and self.merge.detail else []
        if self.output:
            lines += [*plain_lines("The check's output", "bold"), *plain_lines(self.output + "\n")]
        return lines + [line for change in self.changes for line in _file_lines(change)]


Entry = RequestEntry | ChangeEntry | MergeEntry


def _file_lines(change: Change) -> list[Line]:
    heading = plain_lines(change.path, "bold")[0]
    return [Line(heading.text, heading.style, path=change.path), *diff_lines(change.diff, change.path)]


def change_entries(changes: list[Change]) -> list[Entry]:
    counts: dict[tuple[str, str], int] = {}
    entries: list[Entry] = []
    for change in sorted(changes, key=lambda change: (change.landed, change.agent)):
        counts[change.agent, change.path] = nth = counts.get((change.agent, change.path), 0) + 1
        entries.append(ChangeEntry(change, nth))
    return entries


def merge_entries(queue: list[tuple[QueuedMerge, str]], changes: list[Change]) -> list[Entry]:
    """`queue` has each merge with its check's output."""
    unmerged: dict[str, tuple[Change, ...]] = {}
    for change in changes:
        if change.worktree and not change.landed:
            unmerged[change.agent] = (*unmerged.get(change.agent, ()), change)
    queued = [MergeEntry(merge.agent, merge, output, unmerged.pop(merge.agent, ())) for merge, output in queue]
    return [*queued, *(MergeEntry(agent, None, "", work) for agent, work in unmerged.items())]
