"""Printing. Other people's text is shown and never obeyed; colour is for terminals."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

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
    if columns and sys.stdout.isatty():
        return _fitted_table(columns)
    # A script gets whole lines, and need not wait for a layout.
    widths = [max(cell_len(text) for text, _ in column) for column in columns]
    padded = [[set_cell_size(text, width) for text, _ in column] for column, width in zip(columns, widths, strict=True)]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _fitted_table(columns: list[tuple[tuple[str, str | None], ...]]) -> str:
    """The widest columns are cut to fit the terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid, console = Table.grid(padding=(0, 2)), Console(color_system="standard" if is_colourful() else None)
    for row in zip(*columns, strict=True):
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
