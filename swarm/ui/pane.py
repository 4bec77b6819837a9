"""A member's pane: its work as it happens, and a line to type in."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice

from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.input import create_input
from rich.cells import chop_cells
from rich.console import RenderableType
from rich.text import Text

from swarm.agent.events import CallEnded, Event, Remark, Sink, StateChanged
from swarm.ui import commands, render
from swarm.ui.output import TerminalOutput
from swarm.ui.replay import recent_events
from swarm.ui.screen import Screen, Tenant, the_screen
from swarm.ui.words import count, known_color
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

FRAME = 0.25  # events are drawn in batches, off the path from mail to model
LINES_AT_ONCE = 25  # a flood is drawn in steps, between which the agent works
FIRST_FRAME = 0.4  # a team that is hired at once needs the processor for its first requests

_parsed = lru_cache(maxsize=1)(ANSI)


class Pane:
    def __init__(self, store: Store, name: str, terminal: TerminalOutput, *, titled: bool = True) -> None:
        self.store, self.name, self._terminal, self._titled = store, name, terminal, titled
        self.keys: dict[str, Callable[[], None]] = {"c-c": self._control_c}
        self.on_stop: Callable[[], None] = lambda: None
        self.screen: Screen | None = None
        self._loop = asyncio.get_running_loop()
        self._transcriber = render.Transcriber()
        self._queue: deque[Iterator[RenderableType]] = deque()
        self._frame: asyncio.TimerHandle | None = None
        self._typing = ThreadPoolExecutor(1)  # lines take effect in order, and may wait for a restart
        self._last_control_c = 0.0
        self._title = self._shown_title = ""
        for event in recent_events(store.paths.of(name).transcript, store.read()):
            self.emit(event)

    def emit(self, event: Event) -> None:
        if isinstance(event, StateChanged):
            usage = f" · {count(event.context_tokens)} · {event.price}" if event.context_tokens else ""
            self._title = event.state + usage
        self.print(self._transcriber.lines(event))

    def sink_of(self, member: Member) -> Sink:
        """Those who run in this process show only their tool calls here."""

        def emit(event: Event) -> None:
            if isinstance(event, CallEnded):
                self.print(render.call(event, (member.name, known_color(member.color) or "default")))

        return self.emit if member.name == self.name else emit

    def print(self, parts: Iterable[RenderableType] = (), delay: float = FRAME) -> None:
        """A generator does its work only when its turn to be drawn comes."""
        self._queue.append(iter(parts))
        if self.screen and (self._frame is None or not delay):
            if self._frame:
                self._frame.cancel()
            self._frame = self._loop.call_later(delay, self._draw)

    async def run(self, delay: float = FIRST_FRAME) -> None:
        """Returns when the terminal hangs up."""
        await asyncio.sleep(delay)
        self.screen = the_screen().let_to(Tenant(self._terminal, f"{self.name}> ", self.live, self.typed, self.keys))
        self.print(delay=0)
        try:
            await self.screen.run(create_input())
        finally:
            self._draw(10 * LINES_AT_ONCE)
            self.screen = None

    def live(self) -> AnyFormattedText:
        if self.screen is None:
            return ""
        size = self.screen.size()
        style, text = self._transcriber.live
        rows = chop_cells(text.expandtabs(4), size.columns)
        rows = rows[:2] if text.startswith("… ") and style else rows[-(1 if style else max(size.rows // 3, 1)) :]
        below = self.below(size.columns, size.rows - len(rows) - 2)
        return merge_formatted_text([[(style, "\n".join(rows))], "\n" * bool(text and below), _parsed(below)])

    def below(self, _columns: int, _rows: int) -> str:
        return ""

    def typed(self, line: str) -> None:
        if line.strip():
            self._loop.run_in_executor(self._typing, self._run_line, line)

    def _run_line(self, line: str) -> None:
        try:
            remark = Remark(commands.run_line(self.store, self.name, line))
        except (SwarmError, OSError) as error:
            remark = Remark(explain(error), is_error=True)
        if remark.text:
            self._loop.call_soon_threadsafe(self.tell, remark.text, "red" if remark.is_error else "dim")

    def tell(self, text: str, style: str = "dim") -> None:
        self.print([Text(render.excerpt(text), style=style)], 0)

    def tell_at_once(self, text: str) -> None:
        """For a pause on a full disk, during which the event loop may stand still."""
        if threading.current_thread() is not threading.main_thread():
            self._loop.call_soon_threadsafe(self.tell, text, "yellow")
        elif self.screen:
            self.tell(text, "yellow")
            self._draw(10 * LINES_AT_ONCE)
        else:
            self._terminal.write(f"{render.excerpt(text)}\r\n")

    def _control_c(self) -> None:
        assert self.screen
        if self.screen.draft.text:
            self.screen.draft.reset()
        elif time.monotonic() - self._last_control_c < 2:
            self.on_stop()
        else:
            self._last_control_c = time.monotonic()
            self.tell(f"Press Ctrl-C again to stop {self.name}.")

    def _draw(self, most: int = LINES_AT_ONCE) -> None:
        self._frame = None
        if self.screen is None:
            return
        parts: list[RenderableType] = []
        while self._queue and len(parts) < most:
            parts += islice(self._queue[0], most - len(parts))
            if len(parts) < most:
                self._queue.popleft()
        if self._titled and self._title != self._shown_title:
            self._shown_title = self._title
            self._terminal.write(f"\x1b]2;{self._title}\x1b\\")
        self.screen.show(render.to_ansi(parts, self.screen.size().columns) if parts else "")
        if self._queue and self._frame is None:
            self._frame = self._loop.call_later(0.03, self._draw)
