"""How many panes a window can show readably, and where each goes."""

import math

READABLE = (38, 10)  # a pane with its border
MOST_IN_A_WINDOW = 9


def _console_width(width: int) -> int:
    return max(READABLE[0], width // 2 if width < 4 * READABLE[0] else width // 3)


def capacity(width: int, height: int, *, with_console: bool) -> int:
    """Counting the console."""
    beside = width - _console_width(width) if with_console else width
    tiles = min(max(beside, 0) // READABLE[0] * (height // READABLE[1]), MOST_IN_A_WINDOW)
    return tiles + 1 if with_console else max(tiles, 1)


def _shares(start: int, length: int, count: int) -> list[tuple[int, int]]:
    """Equal parts with a border between them, each as its start and its length."""
    edges = [start + (length + 1) * part // count for part in range(count + 1)]
    return [(edges[part], edges[part + 1] - edges[part] - 1) for part in range(count)]


def _cell(x: int, y: int, width: int, height: int, parts: list[str] | None = None, brackets: str = "{}") -> str:
    if parts and len(parts) == 1:
        return parts[0]
    return f"{width}x{height},{x},{y}" + (brackets[0] + ",".join(parts) + brackets[1] if parts else ",0")


def _columns(x: int, width: int, height: int, panes: int) -> list[str]:
    """As few columns as will do, since text wants width more than height."""
    count = min(math.ceil(panes / max(min(height // READABLE[1], 3), 1)), max(width // READABLE[0], 1))
    columns = []
    for number, (left, across) in enumerate(_shares(x, width, count)):
        rows = _shares(0, height, panes // count + (number < panes % count))
        columns.append(_cell(left, 0, across, height, [_cell(left, top, across, down) for top, down in rows], "[]"))
    return columns


def describe(width: int, height: int, panes: int, *, with_console: bool) -> str:
    """The argument of select-layout: the console on the left, and the others tiled beside it."""
    if with_console and panes > 1:
        left = min(_console_width(width), width // 2)
        parts = [_cell(0, 0, left, height), *_columns(left + 1, width - left - 1, height, panes - 1)]
    else:
        parts = _columns(0, width, height, panes)
    layout, checksum = _cell(0, 0, width, height, parts), 0
    for byte in layout.encode():
        checksum = ((checksum >> 1) + ((checksum & 1) << 15) + byte) & 0xFFFF
    return f"{checksum:04x},{layout}"
