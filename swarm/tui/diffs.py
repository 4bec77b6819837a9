"""A unified diff as numbered lines with syntax colour. Every line of the text is kept, whatever it looks like."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from rich.syntax import Syntax
from rich.text import Text

from swarm_teamfiles.text import visible

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_LONGEST_COLOURED = 1000
_GUTTER_STYLES = {"+": "black on green", "-": "black on red"}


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


def coloured(lines: list[Line]) -> list[Text]:
    """Neighbouring lines of code are read together, so that a string of several lines is known for one."""
    texts = [line.drawn or Text(line.text, line.style) for line in lines]
    kept = [(at, line) for at, line in enumerate(lines) if line.sign != "-" and len(line.text) <= _LONGEST_COLOURED]
    for language, run in groupby(kept, key=lambda pair: pair[1].language):
        if language:
            places = [at for at, _ in run]
            code = "\n".join(lines[at].text for at in places)
            parts = Syntax("", language, theme="ansi_dark").highlight(code).split("\n", allow_blank=True)
            for at, part in zip(places, parts, strict=False):
                texts[at] = part if part.plain == lines[at].text else texts[at]
    return texts


def gutter_width(lines: list[Line]) -> int:
    highest = max((line.number for line in lines), default=0)
    return len(str(highest)) + 2 if highest else 0


def gutter(line: Line, width: int, *, is_first_row: bool = True) -> Text:
    if not line.sign:
        return Text()
    number = str(line.number) if is_first_row else ""
    return Text.assemble((f"{number:>{width - 2}}{line.sign}", _GUTTER_STYLES.get(line.sign, "dim")), " ")
