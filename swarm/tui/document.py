"""Lines wrapped to a width, with a cursor. Only what is on screen is coloured, so a long text opens quickly."""

from io import StringIO

from rich.cells import cell_len
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from swarm.display.diffs import Line, runs_of_code

_BLOCK = 200  # lines that are coloured together
_GUTTER_STYLES = {"+": "black on green", "-": "black on red"}


def coloured(lines: list[Line]) -> list[Text]:
    texts = [line.drawn or Text(line.text, line.style) for line in lines]
    for language, places, code in runs_of_code(lines):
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


class Document:
    def __init__(self, lines: list[Line], width: int) -> None:
        self.lines, self.width = lines or [Line("")], width
        self.top = self.cursor = 0  # rows
        self._gutter = gutter_width(self.lines)
        self._console = Console(file=StringIO())
        self._blocks: dict[int, list[list[Text]]] = {}
        self._rows: list[tuple[int, int]] = []  # each a line's index, and which of its rows it is
        for index, line in enumerate(self.lines):
            count = 1 if cell_len(line.text) <= self._room(line) else len(self._wrap(line, Text(line.text)))
            self._rows += [(index, row) for row in range(count)]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def current(self) -> Line:
        return self.lines[self._rows[self.cursor][0]]

    def row(self, number: int) -> Text:
        index, part = self._rows[number]
        block, within = divmod(index, _BLOCK)
        if block not in self._blocks:
            lines = self.lines[block * _BLOCK : (block + 1) * _BLOCK]
            self._blocks[block] = [self._wrap(line, text) for line, text in zip(lines, coloured(lines), strict=True)]
        margin = gutter(self.lines[index], self._gutter, is_first_row=part == 0)
        return Text.assemble(margin, self._blocks[block][within][part], no_wrap=True, overflow="crop")

    def move(self, rows: int, height: int) -> None:
        """The cursor, and the view if it must follow."""
        self.cursor = min(max(self.cursor + rows, 0), len(self) - 1)
        self.top = min(max(self.top, self.cursor - height + 1), self.cursor, max(len(self) - height, 0))

    def scroll(self, rows: int, height: int) -> None:
        self.top = min(max(self.top + rows, 0), max(len(self) - height, 0))
        self.move(rows, height)

    def _room(self, line: Line) -> int:
        return max(self.width - (self._gutter if line.sign else 0), 4)

    def _wrap(self, line: Line, text: Text) -> list[Text]:
        if cell_len(line.text) <= self._room(line):
            return [text]
        return list(text.wrap(self._console, self._room(line), justify="default", overflow="fold", no_wrap=False))
