"""Events as text for a terminal. Whatever a model, a tool or mail said passes through `visible`."""

import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from io import StringIO

from rich.cells import chop_cells
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text
from rich.theme import Theme

from swarm import Team
from swarm.agent import events
from swarm.display.labels import DIFF_COLORS, kind_of, known_color, sender_of
from swarm.tui.markdown import MarkdownStream
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import local_time
from swarm_teamfiles.text import headline, visible, visible_output

LONGEST_SAID = 20_000
SHOWN_LINES = 40
SHOWN_CHARACTERS = 6000
_THEME = Theme({"markdown.code": "cyan"})  # no background, so that light terminals work too
LAST_LINES = 3  # of what a command printed


def to_ansi(parts: Iterable[RenderableType], width: int, *, styled: bool = True) -> str:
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
        drawn = "\n".join(line.rstrip(" ") for line in capture.get().split("\n"))
        lines += drawn.strip("\n").split("\n")
    return "".join(f"{line}\n" for line in lines)


def to_lines(parts: Iterable[RenderableType], width: int) -> list[str]:
    return to_ansi(parts, width).split("\n")[:-1]


def wrapped(text: str, width: int) -> list[str]:
    """Plain text, more cheaply than rich would: it is done for every frame of a stream."""
    return [row for line in textwrap.wrap(text, width, tabsize=4) for row in chop_cells(line, width)]


def excerpt(text: str, lines: int = SHOWN_LINES) -> str:
    head = "\n".join(text[:SHOWN_CHARACTERS].replace("\r\n", "\n").split("\n")[:lines])
    rest = len(text.replace("\r\n", "\n").rstrip()) - len(head)
    return visible(head.rstrip()) + (f"\n… {rest:,} more characters" if rest > 0 else "")


def indented(text: Text) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)


def diff_text(diff: str) -> Text:
    return Text("\n").join(Text(line, style=DIFF_COLORS.get(line[:1], "")) for line in diff.split("\n"))


def mail(message: Message, *, full: bool = False) -> Iterator[RenderableType]:
    color = known_color(message.color) or "default"
    about = " ".join(filter(None, [kind_of(message), message.summary]))
    yield Text.assemble(
        (f"✉ {visible(headline(sender_of(message), 80))}", f"bold {color}"), (f" {visible(headline(about))}", "dim")
    )
    yield indented(Text(visible_output(message.text) if full else excerpt(message.text), style=color))


def one_line(*parts: tuple[str, str]) -> RenderableType:
    cut = [(visible(headline(text, 400)) + " ", style) for text, style in parts]
    return Group(Text.assemble(*cut, no_wrap=True, overflow="ellipsis"))  # printed by itself, a Text would wrap


def call(
    event: events.CallEnded, who: tuple[str, str] | None = None, *, full: bool = False, key: str = ""
) -> Iterator[RenderableType]:
    """`key` names the key that shows all of a command's output."""
    lines = event.output.strip().split("\n")
    shows_output = event.is_error or full or (event.is_command and not who)
    result = "" if shows_output else f"{len(lines)} lines" if len(lines) > 1 else re.sub(r"^\d+\t", "", lines[0])
    mark = ("✗", "red") if event.is_error else ("●", "green")
    if full:
        yield Text.assemble(mark, " ", (visible_output(event.title), "bold"))
        yield indented(Text(visible_output(event.output), style="red" if event.is_error else ""))
    else:
        yield one_line(*filter(None, [who]), mark, (event.title, "bold"), (result, "dim"))
    if shows_output and not full:
        kept = lines[-(LAST_LINES + event.is_error) :]
        if len(lines) > len(kept):
            more = f"… {len(lines) - len(kept):,} more lines{f' ({key})' if key and event.is_command else ''}"
            yield indented(Text(more, style="dim italic"))
        last = "\n".join(line if len(line) <= 300 else f"…{line[-300:]}" for line in kept)
        yield indented(Text(visible_output(last), style="red" if event.is_error else "dim"))
    if event.diff and not who:
        changed = event.diff.split("\n", 2)[-1]
        yield indented(diff_text(visible_output(changed) if full else excerpt(changed)))


class EventRenderer:
    """One agent's events as finished lines, and a live line for what is not finished."""

    def __init__(self, *, full: bool = False, key: str = "") -> None:
        self._full, self._key = full, key
        self._markdown = MarkdownStream()
        self._thought = self._awaited = ""
        self._running: list[str] = []

    @property
    def unfinished(self) -> str:
        return visible(self._markdown.tail)

    @property
    def doing(self) -> str:
        if self._awaited:
            return visible(f"… waits for {self._awaited}")
        return visible(f"… {headline(self._running[-1], 200)}") if self._running else ""

    @property
    def thought(self) -> str:
        return visible(" ".join(self._thought.split()))

    def lines(self, event: events.Event) -> Iterator[RenderableType]:
        match event:
            case events.Streamed(thinking=True):
                self._thought = (self._thought + event.text)[-300:]
            case events.Streamed():
                self._thought = ""
                yield from self._markdown.feed(event.text)
            case events.Said():
                yield from self._markdown.feed(event.text if self._full else event.text[-LONGEST_SAID:], last=True)
            case events.Replied():
                self._thought, self._running = "", []
                yield from self._markdown.feed("", last=True)
            case events.CallStarted():
                self._running.append(event.title)
            case events.CallEnded():
                self._running = [title for title in self._running if title != event.title]
                yield from call(event, full=self._full, key=self._key)
            case events.StateChanged():
                self._awaited = event.activity if event.state == "waiting" else ""
            case events.MailTaken():
                yield from mail(event.message, full=self._full)
            case events.BackingOff(cause=str()):
                yield Text(visible(str(event)), style="yellow")
            case events.Remark():
                self._running = []
                yield Text(
                    visible_output(event.text) if self._full else excerpt(event.text),
                    style="red" if event.is_error else "dim",
                )


def history(stored: list[events.StoredEvent], width: int, *, full: bool, timed: bool, styled: bool) -> str:
    """With `timed`, each event has its time in the margin, under a line for its day."""
    renderer, lines, last_day = EventRenderer(full=full, key="--full"), [], ""
    margin = len("00:00:00 ") if timed else 0
    for event in stored:
        if timed and (day := local_time(event.at, "%A %Y-%m-%d")) != last_day:
            lines.append(f"── {day}")
            last_day = day
        drawn = to_ansi([*renderer.lines(event)], width - margin, styled=styled).split("\n")[:-1]
        time = local_time(event.at, "%H:%M:%S") if timed else ""
        lines += [((time if number == 0 else "").ljust(margin) + line).rstrip() for number, line in enumerate(drawn)]
    return "".join(f"{line}\n" for line in lines)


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
