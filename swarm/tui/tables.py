"""Tables and colour for standard output, which may be a shell's terminal, a pane or a pipe."""

import os
import sys
from collections.abc import Sequence
from itertools import accumulate

from swarm_teamfiles.text import visible

Cell = str | tuple[str, str | None]  # a text, or a text and its colour


_COLORS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")  # in the order of their codes


def is_colourful() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def paint(text: str, color: str | None) -> str:
    return (
        f"\x1b[{30 + _COLORS.index(color)}m{visible(text)}\x1b[0m"
        if color in _COLORS and is_colourful()
        else visible(text)
    )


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
