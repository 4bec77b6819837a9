"""A unified diff as numbered lines, ready to be coloured. Every line of the text is kept, whatever it looks like."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from rich.syntax import Syntax
from rich.text import Text

from swarm import Request
from swarm_teamfiles.text import visible

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_LONGEST_COLOURED = 1000


@dataclass(frozen=True, slots=True)
class Line:
    text: str  # safe for a terminal
    style: str = ""
    language: str = ""
    path: str = ""
    sign: str = ""  # "+", "-" or " " for a line of a file
    number: int = 0  # in the new file, or in the old one if it was removed
    drawn: Text | None = None  # the text with styles of its own


def plain_lines(text: str, style: str = "", language: str = "") -> list[Line]:
    return [Line(line, style, language) for line in visible(text).expandtabs(4).split("\n")]


@lru_cache(maxsize=256)
def _language_of(path: str) -> str:
    return Syntax.guess_lexer(path)


def diff_lines(diff: str, path: str = "") -> list[Line]:
    """Without a path, each file's is taken from its heading."""
    lines: list[Line] = []
    old = new = old_left = new_left = 0
    name = path
    for raw in visible(diff).split("\n"):
        sign, text = raw[:1], raw[1:].expandtabs(4)
        if sign == "-" and old_left > 0:
            lines.append(Line(text, "red", path=name, sign=sign, number=old))
            old, old_left = old + 1, old_left - 1
        elif sign in ("+", " ") and new_left > 0:
            lines.append(Line(text, "", _language_of(name), name, sign, new))
            new, new_left = new + 1, new_left - 1
            if sign == " ":
                old, old_left = old + 1, old_left - 1
        elif hunk := _HUNK.match(raw):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            lines.append(Line(raw.expandtabs(4), "cyan", path=name))
        else:
            is_heading = raw.startswith(("--- ", "+++ ", "diff --git ", "index "))
            if raw.startswith(("--- ", "+++ ")) and not path and raw[4:] != "/dev/null":
                name = raw[4:].removeprefix("a/" if sign == "-" else "b/").strip()
            if not (is_heading and path):
                lines.append(Line(raw.expandtabs(4), "dim" if is_heading else "", path=name))
    return lines


def runs_of_code(lines: list[Line]) -> Iterator[tuple[str, list[int], str]]:
    """Each run's language, places and text. It is coloured as one, since a string may have several lines."""
    kept = [(at, line) for at, line in enumerate(lines) if line.sign != "-" and len(line.text) <= _LONGEST_COLOURED]
    for language, run in groupby(kept, key=lambda pair: pair[1].language):
        if language:
            places = [at for at, _ in run]
            yield language, places, "\n".join(lines[at].text for at in places)


def request_lines(request: Request) -> tuple[str, list[Line]]:
    """The question of a permission request, and its command or its diff."""
    question, _, detail = request.text.partition("\n")
    if not detail:
        return visible(question), []
    is_command = request.title.startswith("Bash(")
    return visible(question), plain_lines(detail, language="bash") if is_command else diff_lines(detail)


def comment_on(line: Line, text: str) -> str:
    """The mail that carries a comment. It quotes the line, since its number may change before it is read."""
    if not line.sign:
        return f"A comment on your changes{f' to {line.path}' if line.path else ''}:\n{text}"
    which = f"line {line.number}" if line.sign != "-" else f"the line that you removed (it was {line.number})"
    quoted = f"> {line.text[:400]}\n" if line.text else ""
    return f"A comment on {line.path}, {which}:\n{quoted}{text}"
