"""Printing. Other people's text is shown and never obeyed; colour is for terminals."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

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
    if as_json:
        say_json(value)
    else:
        say(text)


def table(rows: Sequence[Sequence[Cell]]) -> str:
    """Columns under a heading. Those with nothing in them are left out."""
    from rich.cells import cell_len, set_cell_size  # rich is loaded where it is used: `swarm send` has no need of it

    cells = [[(cell, None) if isinstance(cell, str) else cell for cell in row] for row in rows]
    cells = [[(visible(text).replace("\n", " "), color) for text, color in row] for row in cells]
    columns = [column for column in zip(*cells, strict=True) if any(text for text, _ in column[1:])]
    widths = [max(cell_len(text) for text, _ in column) for column in columns]
    if columns and sys.stdout.isatty():
        return _fitted_table(columns, widths)
    # A script gets whole lines, and need not wait for a layout.
    padded = [[set_cell_size(text, width) for text, _ in column] for column, width in zip(columns, widths, strict=True)]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _fitted_table(columns: list[tuple[tuple[str, str | None], ...]], widths: list[int]) -> str:
    """What does not fit the terminal is cut at the right, so that ids and numbers stay whole."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(color_system="standard" if is_colourful() else None)
    fitting = sum(end < console.width - 2 for end in accumulate(width + 2 for width in widths[:-1]))
    grid = Table.grid(*(Column(no_wrap=True) for _ in range(fitting)), Column(), padding=(0, 2))
    for row in zip(*columns[: fitting + 1], strict=True):
        grid.add_row(*(Text(text, color or "", no_wrap=True, overflow="ellipsis") for text, color in row))
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


@contextmanager
def wait_line() -> Iterator[Callable[[list[str]], None]]:
    """Gives a function that says, in one line on a terminal, whom a long wait is for."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda names: status.update(Text(visible(f"Waiting for {', '.join(names)}") if names else ""))
