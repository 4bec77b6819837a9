"""A model's Markdown, drawn a line at a time as it streams. Nothing that it wrote may vanish into formatting."""

import re
from collections.abc import Iterator
from copy import copy
from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, TableElement
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from swarm.display.markdown import literal_parser
from swarm_teamfiles.text import visible

LONGEST_LINE = 4000
_MARKUP = re.compile(r"[*`#>\[|~]|^\s*([-+]|\d+[.)])\s|^---")
_PARSER = literal_parser().disable("fence")  # the stream finds those itself
_FENCE = re.compile(r"```+ ?([\w+#.-]{0,20})")


class _FoldedTable(TableElement):
    """A cell that is too long goes on in the next line, where rich would cut it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar = {**Markdown.elements, "table_open": _FoldedTable}


_BLANK = _Markdown("")  # copied, because making one builds a parser of its own


def _literal(text: str) -> Markdown:
    """Markdown in which HTML, entities and links are shown, not interpreted."""
    markdown = copy(_BLANK)
    markdown.parsed = _PARSER.parse(text)
    return markdown


class MarkdownStream:
    def __init__(self) -> None:
        self.tail = ""  # the line that is not finished yet
        self._language: str | None = None
        self._table: list[str] = []

    def feed(self, text: str, *, last: bool = False) -> Iterator[RenderableType]:
        *lines, self.tail = (self.tail + text).split("\n")
        if self.tail and (last or len(self.tail) > LONGEST_LINE):
            lines.append(self.tail)
            self.tail = ""
        for line in lines:
            yield from self._line(visible(line.removesuffix("\r")))
        if last:
            yield from self._end_table()
            self._language = None

    def _line(self, line: str) -> Iterator[RenderableType]:
        body = line.lstrip()
        if self._language is None and body.startswith("|") and len(self._table) < 200:
            self._table.append(line)
            return
        yield from self._end_table()
        if (fence := _FENCE.fullmatch(body.rstrip())) and not (fence[1] and self._language is not None):
            self._language = fence[1] if self._language is None else None
        elif len(line) > LONGEST_LINE or (self._language is None and not _MARKUP.search(line)):
            yield Text(line)
        elif self._language is not None:
            code = Syntax("", self._language or "text", theme="ansi_dark").highlight(line)
            code.rstrip()
            yield Padding(code, (0, 0, 0, 2), expand=False)
        elif heading := re.match(r"#{1,6} +(.*)", body):
            yield Text(heading[1], style="bold underline")
        else:
            yield Padding(_literal(body), (0, 0, 0, min(len(line) - len(body), 8)), expand=False)

    def _end_table(self) -> Iterator[RenderableType]:
        if rows := self._table:
            self._table = []
            # A row with more bars than the heading would lose its last cells.
            is_even = len({(row.count("|"), row.rstrip()[-1] == "|") for row in rows}) == 1
            is_table = is_even and len(rows) > 1 and re.fullmatch(r"[\s|:-]+", rows[1])
            yield _literal("\n".join(rows)) if is_table else Text("\n".join(rows))
