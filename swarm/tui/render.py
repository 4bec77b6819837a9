"""Events as text for a terminal. Whatever a model, a tool or mail said passes through `visible`."""

import re
import sys
from collections.abc import Iterator
from copy import copy
from io import StringIO

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from swarm import Team
from swarm.agent import events
from swarm.tui.labels import DIFF_COLORS, kind_of, known_color, sender_of
from swarm_mailbox.message import Message
from swarm_teamfiles.text import headline, visible

LONGEST_SAID = 20_000
SHOWN_LINES = 40
SHOWN_CHARACTERS = 6000
_THEME = Theme({"markdown.code": "cyan"})  # no background, so that light terminals work too
LONGEST_LINE = 4000
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["entity", "reference"])
_MARKUP = re.compile(r"[*_`#>\[|~]|^\s*([-+]|\d+[.)])\s|^---")
_BLANK = Markdown("", hyperlinks=False)  # copied, because making one builds a parser of its own


def to_ansi(parts: list[RenderableType], width: int, *, styled: bool = True) -> str:
    console = Console(
        theme=_THEME,
        file=StringIO(),
        width=max(width, 10),
        force_terminal=styled,
        color_system="standard" if styled else None,
    )
    lines = []
    for part in parts:
        with console.capture() as capture:
            console.print(part)
        # rich pads lines, which would wrap when the pane narrows, and puts blank lines around lists.
        lines += [line.rstrip(" ") for line in capture.get().strip("\n").split("\n")]
    return "".join(f"{line}\n" for line in lines)


def excerpt(text: str, lines: int = SHOWN_LINES) -> str:
    head = "\n".join(text[:SHOWN_CHARACTERS].replace("\r\n", "\n").split("\n")[:lines])
    rest = len(text.replace("\r\n", "\n").rstrip()) - len(head)
    return visible(head.rstrip()) + (f"\n… {rest:,} more characters" if rest > 0 else "")


def indented(text: Text) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)


def diff_text(diff: str) -> Text:
    return Text("\n").join(Text(line, style=DIFF_COLORS.get(line[:1], "")) for line in diff.split("\n"))


def mail(message: Message) -> Iterator[RenderableType]:
    color = known_color(message.color) or "default"
    about = " ".join(filter(None, [kind_of(message), message.summary]))
    yield Text.assemble(
        (f"✉ {visible(headline(sender_of(message), 80))}", f"bold {color}"), (f" {visible(headline(about))}", "dim")
    )
    yield indented(Text(excerpt(message.text), style=color))


def _one_line(*parts: tuple[str, str]) -> Text:
    return Text.assemble(
        *((visible(headline(text, 400)) + " ", style) for text, style in parts), no_wrap=True, overflow="ellipsis"
    )


def call(event: events.CallEnded, who: tuple[str, str] | None = None) -> Iterator[RenderableType]:
    lines = event.output.strip().split("\n")
    result = "" if event.is_error else f"{len(lines)} lines" if len(lines) > 1 else re.sub(r"^\d+\t", "", lines[0])
    mark = ("✗", "red") if event.is_error else ("●", "green")
    yield Group(_one_line(*filter(None, [who]), mark, (event.title, "bold"), (result, "dim")))
    if event.is_error:
        yield indented(Text(excerpt("\n".join(lines[-4:]), 4), style="red"))
    if event.diff and not who:
        yield indented(diff_text(excerpt(event.diff.split("\n", 2)[-1])))


class EventRenderer:
    """One agent's events as finished lines, and a live line for what is not finished."""

    def __init__(self) -> None:
        self._markdown = MarkdownStream()
        self._thought = self._awaited = ""
        self._running: list[str] = []

    @property
    def live(self) -> tuple[str, str]:
        """A style and a text."""
        if self._markdown.tail:
            return "", visible(self._markdown.tail)
        if self._awaited:
            return "italic", visible(f"… waits for {self._awaited}")
        if self._running:
            return "italic", visible(f"… {headline(self._running[-1], 200)}")
        return "italic", visible(" ".join(self._thought.split()))

    def lines(self, event: events.Event) -> Iterator[RenderableType]:
        match event:
            case events.Streamed(thinking=True):
                self._thought = (self._thought + event.text)[-300:]
            case events.Streamed():
                self._thought = ""
                yield from self._markdown.feed(event.text)
            case events.Said():
                yield from self._markdown.feed(event.text[-LONGEST_SAID:], last=True)
            case events.Replied():
                self._thought, self._running = "", []
                yield from self._markdown.feed("", last=True)
            case events.CallStarted():
                self._running.append(event.title)
            case events.CallEnded():
                self._running = [title for title in self._running if title != event.title]
                yield from call(event)
            case events.StateChanged():
                self._awaited = event.activity if event.state == "waiting" else ""
            case events.MailTaken():
                yield from mail(event.message)
            case events.BackingOff(cause=str()):
                yield Text(visible(str(event)), style="yellow")
            case events.Remark():
                self._running = []
                yield Text(excerpt(event.text), style="red" if event.is_error else "dim")


def _literal(text: str) -> Markdown:
    """Markdown in which HTML, entities and link targets are shown, not interpreted."""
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
        if body.startswith("```"):
            self._language = body.strip("` ") if self._language is None else None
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
            is_table = len(rows) > 1 and re.fullmatch(r"[\s|:-]+", rows[1])
            yield _literal("\n".join(rows)) if is_table else Text("\n".join(rows))


def progress_of(team: Team, name: str) -> events.Sink:
    """Plain lines on standard error, where there is no terminal."""
    member = team.member(name)

    def emit(event: events.Event) -> None:
        match event:
            case events.CallEnded():
                line = headline(event.title) + (f" failed: {headline(event.output, 200)}" if event.is_error else "")
            case events.BackingOff(cause=str()):
                line = str(event)
            case events.Remark() if member.role != "workflow":  # its steps have told their failures
                line = headline(event.text, 400)
            case _:
                return
        print(visible(f"{member.name}: {line}"), file=sys.stderr, flush=True)

    return emit
