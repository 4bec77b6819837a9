"""Events as text for a terminal. Whatever a model, a tool or mail said passes through `visible`."""

import re
from collections.abc import Iterator
from io import StringIO

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text
from rich.theme import Theme

from swarm.agent.events import (
    BackingOff,
    CallEnded,
    CallStarted,
    Event,
    MailTaken,
    Remark,
    Replied,
    StateChanged,
    Streamed,
)
from swarm.ui.markdown import MarkdownStream
from swarm.ui.words import DIFF_COLORS, kind_of, known_color, sender_of
from swarm_mailbox.message import Message
from swarm_teamfiles.text import headline, visible

SHOWN_LINES = 40
SHOWN_CHARACTERS = 6000
_THEME = Theme({"markdown.code": "cyan"})  # no background, so that light terminals work too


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


def call(event: CallEnded, who: tuple[str, str] | None = None) -> Iterator[RenderableType]:
    lines = event.output.strip().split("\n")
    result = "" if event.is_error else f"{len(lines)} lines" if len(lines) > 1 else re.sub(r"^\d+\t", "", lines[0])
    mark = ("✗", "red") if event.is_error else ("●", "green")
    yield Group(_one_line(*filter(None, [who]), mark, (event.title, "bold"), (result, "dim")))
    if event.is_error:
        yield indented(Text(excerpt("\n".join(lines[-4:]), 4), style="red"))
    if event.diff and not who:
        yield indented(diff_text(excerpt(event.diff.split("\n", 2)[-1])))


class Transcriber:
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

    def lines(self, event: Event) -> Iterator[RenderableType]:
        match event:
            case Streamed(thinking=True):
                self._thought = (self._thought + event.text)[-300:]
            case Streamed():
                self._thought = ""
                yield from self._markdown.feed(event.text)
            case Replied():
                self._thought, self._running = "", []
                yield from self._markdown.feed("", last=True)
            case CallStarted():
                self._running.append(event.title)
            case CallEnded():
                self._running = [title for title in self._running if title != event.title]
                yield from call(event)
            case StateChanged():
                self._awaited = event.activity if event.state == "waiting" else ""
            case MailTaken():
                yield from mail(event.message)
            case BackingOff(cause=str()):
                yield Text(visible(str(event)), style="yellow")
            case Remark():
                self._running = []
                yield Text(excerpt(event.text), style="red" if event.is_error else "dim")
