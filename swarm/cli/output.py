"""Printing. Other people's text is shown and never obeyed; colour is for terminals."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from unicodedata import combining, east_asian_width

import typer

from swarm_teamfiles.text import visible

Cell = str | tuple[str, str | None]  # a text, or a text and its colour


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def is_colourful() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def paint(text: str, color: str | None) -> str:
    return typer.style(visible(text), fg=color) if color and is_colourful() else visible(text)


def say(text: str) -> None:
    print(visible(text), flush=True)


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr, flush=True)


def say_json(value: object, *, indent: int | None = 2) -> None:
    # Only control characters and their like are escaped, so that the output is safe in a terminal too.
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    print(text if visible(text) == text else json.dumps(value, indent=indent), flush=True)


def report(as_json: bool, value: object, text: str) -> None:
    say_json(value) if as_json else say(text)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def table(rows: Sequence[Sequence[Cell]]) -> str:
    """Aligned columns under a heading. On a terminal, what does not fit at the right is cut."""
    cells = [[(cell, None) if isinstance(cell, str) else cell for cell in row] for row in rows]
    cells = [[(visible(text).replace("\n", " "), color) for text, color in row] for row in cells]
    columns = [column for column in zip(*cells, strict=True) if any(text for text, _ in column[1:])]
    widths = [max(_width(text) for text, _ in column) for column in columns]
    lines = []
    for row in zip(*columns, strict=True):
        room, line = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize, ""
        for (text, color), width in zip(row, widths, strict=True):
            if room > 1:
                shown = text if _width(text) <= room else text[: room - 1] + "…"
                line += paint(shown, color) + " " * (width + 2 - _width(shown))
            room -= width + 2
        lines.append(line.rstrip())
    return "\n".join(lines)


class WaitLine:
    """On a terminal, one line that says what a long wait is for."""

    def __enter__(self) -> "WaitLine":
        self._shown = ""
        return self

    def show(self, names: list[str]) -> None:
        line = visible(f"Waiting for {', '.join(names)}")[: shutil.get_terminal_size().columns - 1] if names else ""
        if sys.stderr.isatty() and line != self._shown:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
            self._shown = line

    def __exit__(self, *_: object) -> None:
        self.show([])
