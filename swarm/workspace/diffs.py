"""Unified diffs, for people to read, in time that grows no faster than n log n.

Lines that occur once on each side anchor the comparison. difflib, which is cubic at worst, sees only short stretches
between anchors, and only so many.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

_CONTEXT = 3
_LONGEST_STRETCH = 200
MAX_LINES, _MAX_CHARACTERS = 200_000, 16_000_000  # of each side, from the first difference on
_COMPARISONS = 400_000  # what difflib may spend on one diff, in pairs of lines


def diff(before: str | None, after: str | None, name: str) -> str:
    skipped, old_text, new_text = _differing_stretch(_plain(before), _plain(after))
    old, new = (text[:_MAX_CHARACTERS].split("\n", MAX_LINES)[:-1] for text in (old_text, new_text))
    lines = []
    for group in _Matcher(old, new).get_grouped_opcodes(_CONTEXT):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        lines.append(f"@@ -{_span(old_start, old_end, skipped)} +{_span(new_start, new_end, skipped)} @@")
        for kind, old_from, old_to, new_from, new_to in group:
            if kind == "equal":
                lines += [f" {line}" for line in old[old_from:old_to]]
            else:
                lines += [f"-{line}" for line in old[old_from:old_to]]
                lines += [f"+{line}" for line in new[new_from:new_to]]
    if (len(old), len(new)) != (old_text.count("\n"), new_text.count("\n")):
        lines.append("\\ The change goes on, and is too large to show whole.")
    old_name, new_name = ("/dev/null" if text is None else name for text in (before, after))
    return "\n".join([f"--- {old_name}", f"+++ {new_name}", *lines]) if lines else ""


def _span(start: int, end: int, skipped: int) -> str:
    first, count = skipped + start + 1, end - start
    return str(first) if count == 1 else f"{first if count else first - 1},{count}"


def _plain(text: str | None) -> str:
    """Every line ends in a newline, and in nothing else."""
    if not text:
        return ""
    return (text if text.endswith("\n") else text + "\n").replace("\r\n", "\n")


def _differing_stretch(old: str, new: str) -> tuple[int, str, str]:
    """How many lines are skipped at the start, and each side's lines that differ, with their context."""
    shortest = min(len(old), len(new))
    head = bisect_left(range(shortest), True, key=lambda at: not new.startswith(old[: at + 1]))
    tail = bisect_left(range(shortest - head), True, key=lambda at: not new.endswith(old[-at - 1 :]))
    start, end = old.rfind("\n", 0, head) + 1, len(old) - tail
    for _ in range(_CONTEXT):
        start = old.rfind("\n", 0, max(start - 1, 0)) + 1
    for _ in range(_CONTEXT + 1):
        end = old.find("\n", end) + 1 or len(old)
    new_end = end + len(new) - len(old)
    return old.count("\n", 0, start), old[start:end], new[start:new_end]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run of positions, rising on both sides, of lines that each side has once."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if new_counts[line] == old_counts.get(line) == 1}
    pairs = [(at, places[line]) for at, line in enumerate(old) if line in places]
    ends: list[int] = []  # for each length of run, the pair that ends the best one so far
    previous: list[int] = []
    for number, (_, place) in enumerate(pairs):
        length = bisect_left(ends, place, key=lambda earlier: pairs[earlier][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [number]
    run, number = [], ends[-1] if ends else -1
    while number >= 0:
        run.append(pairs[number])
        number = previous[number]
    return run[::-1]


class _Matcher(SequenceMatcher[str]):
    """difflib's grouping into hunks, over matches that are found here."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new
        self._comparisons_left = _COMPARISONS

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for old_at, new_at in self._equal_lines():
            if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (old_at, new_at):
                blocks[-1] = Match(blocks[-1].a, blocks[-1].b, blocks[-1].size + 1)
            else:
                blocks.append(Match(old_at, new_at, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _equal_lines(self) -> Iterator[tuple[int, int]]:
        old_from = new_from = 0
        for old_to, new_to in [*_anchors(self._old, self._new), (len(self._old), len(self._new))]:
            if old_from < old_to and new_from < new_to:
                for old_at, new_at in self._between(self._old[old_from:old_to], self._new[new_from:new_to]):
                    yield old_from + old_at, new_from + new_at
            if old_to < len(self._old):
                yield old_to, new_to
            old_from, new_from = old_to + 1, new_to + 1

    def _between(self, old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
        if 1 < max(len(old), len(new)) <= _LONGEST_STRETCH and self._comparisons_left > 0:
            self._comparisons_left -= len(old) * len(new)
            for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
                yield from ((block.a + step, block.b + step) for step in range(block.size))
            return
        # Line against line: from the top as far as they agree, and the rest as counted from the bottom.
        shortest, shift = min(len(old), len(new)), len(new) - len(old)
        head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
        yield from ((at, at) for at in range(head))
        yield from (
            (at, at + shift) for at in range(len(old) - shortest + head, len(old)) if old[at] == new[at + shift]
        )
