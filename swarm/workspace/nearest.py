"""What a model probably meant by a path or a quotation that is not there, and how that differs.

People's names and text hold characters that only look like those that a model types, and it cannot see that.
"""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher, get_close_matches
from itertools import islice
from pathlib import Path

from swarm.permissions.paths import PACKAGE_FOLDERS

_LOOK_ALIKES = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc\u00b4",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    "": "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\ufe0f",
}
_PLAIN = {ord(other): plain for plain, others in _LOOK_ALIKES.items() for other in others}
_MOST_ENTRIES = 20_000
_MOST_COMPARED = 200  # characters, since a comparison may take the cube of that
_MOST_QUOTED = 30  # lines


def _folded(text: str) -> str:
    """The same for texts that a reader would take to be the same."""
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.translate(_PLAIN)))
    return " ".join(text.casefold().split())


def _spelt(text: str) -> str:
    if not text:
        return "nothing"
    if text.isascii() or len(text) > 4:
        return repr(text[:40])
    return " and ".join(f"U+{ord(one):04X} {unicodedata.name(one, '')}".strip() for one in text)


def _differing_parts(written: str, actual: str) -> Iterator[tuple[str, str]]:
    alike = os.path.commonprefix([written, actual])  # noqa: RUF071 - text, compared by the character
    start = max(len(alike) - 1, 0)
    written, actual = written[start : start + _MOST_COMPARED], actual[start : start + _MOST_COMPARED]
    for kind, a, b, c, d in SequenceMatcher(None, written, actual, autojunk=False).get_opcodes():
        if kind != "equal" and _MOST_COMPARED not in (b, d):  # or it may come of the cut
            yield written[a:b], actual[c:d]


def differences(written: list[str], actual: list[str]) -> str:
    unequal = islice((pair for pair in zip(written, actual, strict=False) if pair[0] != pair[1]), 4)
    pairs = dict.fromkeys(part for pair in unequal for part in _differing_parts(*pair))
    said = [f"{_spelt(there)} where you wrote {_spelt(here)}" for here, there in pairs]
    return f"It has {'; '.join(said[:3])}{', and differs further' if len(said) > 3 else ''}." if said else ""


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:_MOST_COMPARED], other[:_MOST_COMPARED], autojunk=False).ratio()


def nearest_path(missing: Path, cwd: Path, may_show: Callable[[Path], bool]) -> str:
    """A sentence, or nothing. Only what the agent could read without asking is named."""
    if found := _respelt(missing, may_show):
        shown, written = (
            os.path.relpath(path, cwd) if path.is_relative_to(cwd) else str(path) for path in (found, missing)
        )
        return f"The nearest is {shown}\n{differences([written], [shown])}"
    elsewhere = [os.path.relpath(path, cwd) for path in islice(filter(may_show, _named(missing.name, cwd)), 3)]
    return f"The same name is in another folder: {', '.join(elsewhere)}" if elsewhere else ""


def _respelt(missing: Path, may_show: Callable[[Path], bool]) -> Path | None:
    path = next(parent for parent in missing.parents if os.path.isdir(parent))
    for step in missing.relative_to(path).parts:
        try:
            with os.scandir(path) as entries:
                names = {_folded(entry.name): entry.name for entry in islice(entries, _MOST_ENTRIES)}
        except OSError:
            return None
        near = (
            [step]
            if os.path.lexists(path / step)
            else [names[one] for one in get_close_matches(_folded(step), names, 5, 0.75)]
        )
        if (name := next((name for name in near if may_show(path / name)), None)) is None:
            return None
        path /= name
    return path if path != missing else None


def _named(name: str, cwd: Path) -> Iterator[Path]:
    wanted, seen = _folded(name), 0
    for parent, folders, files in os.walk(cwd):
        folders[:] = sorted(one for one in folders if not one.startswith(".") and one not in PACKAGE_FOLDERS)
        yield from (Path(parent, one) for one in files if _folded(one) == wanted)
        if (seen := seen + len(files) + len(folders)) > _MOST_ENTRIES:
            return


def nearest_text(content: str, wanted: str) -> str:
    """Some sentences with the file's own lines, or nothing."""
    lines = content.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    quoted = wanted.replace("\r\n", "\n").strip("\n").split("\n")
    if all(re.match(r" *\d+\t", line) for line in quoted):
        return "It begins with the line numbers that Read adds. Leave them out."
    start = _likeliest_start(lines, quoted)
    if start is None:
        return ""
    actual = lines[start : start + len(quoted)]
    if len(quoted) == 1 or not quoted[0][:1].isspace():
        actual[0] = _trimmed(actual[0], quoted[0], at_start=True, at_end=len(quoted) == 1)
    if len(actual) == len(quoted) > 1:
        actual[-1] = _trimmed(actual[-1], quoted[-1], at_start=False, at_end=True)
    if len(quoted) == 1 and _likeness(_folded(quoted[0]), _folded(actual[0])) < 0.6:
        return ""
    shown = "\n".join(actual[:_MOST_QUOTED])[:4000]
    return f"The nearest is at line {start + 1}. {differences(quoted, actual)} The file has:\n{shown}"


def _likeliest_start(lines: list[str], quoted: list[str]) -> int | None:
    """Each quoted line that is found votes for where the quotation would then begin."""
    folded, votes = [_folded(line) for line in lines[:500_000]], Counter[int]()
    keys = sorted(((_folded(line), at) for at, line in enumerate(quoted)), key=lambda pair: -len(pair[0]))[:10]
    for key, at in keys:
        votes.update({number - at: len(key) for number, line in enumerate(folded) if key and key in line})
    if not votes:
        key, at = keys[0]
        words = set(sorted(re.findall(r"\w+", key), key=len)[-5:])
        sharing = Counter(
            {number: sum(len(word) for word in words if word in line) for number, line in enumerate(folded)}
        )
        for number, _ in (+sharing).most_common(10):
            likeness = _likeness(key, _trimmed(folded[number], key, at_start=True, at_end=True))
            votes[number - at] = int(1000 * likeness) if likeness > 0.6 else 0
    return max(votes.most_common(1)[0][0], 0) if +votes else None


def _trimmed(actual: str, written: str, *, at_start: bool, at_end: bool) -> str:
    """A quotation may begin and end in the middle of a line, which is no difference."""
    if at_start and len(actual) > _MOST_COMPARED:
        word = max(re.findall(r"\w+", written), key=len, default="")
        actual = actual[max(actual.find(word) - written.find(word) - 20, 0) :]
    matcher = SequenceMatcher(None, written[:_MOST_COMPARED], actual[:_MOST_COMPARED], autojunk=False)
    blocks = [block for block in matcher.get_matching_blocks() if block.size > 2]
    if not blocks:
        return actual
    start = max(blocks[0].b - blocks[0].a, 0) if at_start and not written[0].isspace() else 0
    return actual[start : blocks[-1].b + len(written) - blocks[-1].a if at_end else None]
