"""A member's pane: its work as it happens, and what a line typed into it does."""

import asyncio
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice

from prompt_toolkit.formatted_text import ANSI, AnyFormattedText
from prompt_toolkit.input import create_input
from rich.console import RenderableType
from rich.text import Text

from swarm import Team
from swarm.agent.events import CallEnded, Event, MailTaken, Said, Sink, StateChanged, Streamed
from swarm.display.labels import count, known_color
from swarm.tui import render
from swarm.tui.commands import Prompt
from swarm.tui.completion import completions
from swarm.tui.lines import run_line
from swarm.tui.requests import RequestPrompt
from swarm.tui.screen import Screen, ScreenContent, TerminalOutput, the_screen
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import some_of, visible_output

HISTORY = 50  # earlier events that a pane shows when it opens
REDRAWN = 500  # lines and paragraphs that are wrapped anew when its width changes
FRAME = 0.25  # events are drawn in batches, off the path from mail to model
LINES_AT_ONCE = 25  # a flood is drawn in steps, between which the agent works
FIRST_FRAME = 0.4  # a team that is spawned at once needs the processor for its first requests
LOOK_EVERY = 30.0

_parsed = lru_cache(maxsize=1)(ANSI)


class Pane:
    def __init__(self, team: Team, name: str, terminal: TerminalOutput, *, in_tmux: bool = True) -> None:
        self.team, self.name, self._terminal, self._in_tmux = team, name, terminal, in_tmux
        self.keys: dict[str, Callable[[], None]] = {
            "escape": self._escape,
            "tab": self._complete,
            "c-c": self._control_c,
            "c-o": self._show_output,
            "c-q": lambda: self.typed("/queue"),  # if tmux has not taken it
        }
        self.on_stop: Callable[[], None] = lambda: None
        self.on_interrupt: Callable[[], None] = lambda: None
        self.screen: Screen | None = None
        self._loop = asyncio.get_running_loop()
        self._renderer = render.EventRenderer(key="Ctrl-O")
        self._asked = RequestPrompt(lambda parts: self.print(parts, 0))
        self._following: asyncio.Task[None] | None = None
        self._queue: deque[Iterator[RenderableType]] = deque()
        self._printed: deque[RenderableType] = deque(maxlen=REDRAWN)
        self._printed_width = 0
        self._size = (0, 0)
        self._frame: asyncio.TimerHandle | None = None
        self._below: tuple[object, list[str]] = (None, [])
        self._typing = ThreadPoolExecutor(1)  # lines take effect in order, and may wait for a restart
        self._jobs: dict[threading.Event, str] = {}  # what the person has started, each with its way to be cancelled
        self._choices = ("", "")  # a draft, and what Tab has offered for it
        self._outputs_shown = 0
        self._has_asked = False  # its agent's last words were a question
        self._last_control_c = 0.0
        self._title = self._shown_title = ""
        for event in team.events(name, HISTORY):
            self.emit(event)

    def emit(self, event: Event) -> None:
        if isinstance(event, StateChanged):
            usage = f" · {count(event.context_tokens)} · {event.price}" if event.context_tokens else ""
            self._title = event.state + usage
            self._note_state(event.state)
        elif isinstance(event, CallEnded):
            self._outputs_shown = 0
        elif isinstance(event, Said | Streamed) and event.text.strip():
            self._has_asked = event.text.rstrip().endswith("?")
        elif isinstance(event, MailTaken) and event.message.sender == USER:
            self._has_asked = False
        self.print(self._renderer.lines(event))

    def _note_state(self, state: str) -> None:
        """A pane watches the requests only while its agent waits."""
        if state == "waiting" and not self._following:
            self._following = self._loop.create_task(self._follow_own_requests())
        elif state != "waiting" and self._following:
            self._following.cancel()
            self._following = None
            self._asked.update([])

    async def _follow_own_requests(self) -> None:
        with suppress(SwarmError), self.team.wakeups("requests") as changed:  # an error: the team is being deleted
            while True:
                self._asked.update([one for one in self.team.requests() if (one.sender, one.to) == (self.name, USER)])
                self.print(delay=0)
                await changed(LOOK_EVERY)

    def sink_of(self, name: str) -> Sink:
        """Those who run in this process show only their tool calls here."""
        member = self.team.member(name)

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
        content = ScreenContent(self._terminal, f"{self.name}> ", self.live, self.typed, self.keys)
        self.screen = the_screen().showing(content)
        self.print(delay=0)
        try:
            await self.screen.run(create_input())
        finally:
            self._draw(10 * LINES_AT_ONCE)
            self.screen = None

    def live(self) -> AnyFormattedText:
        if self.screen is None:
            return ""
        rows, columns = size = self.screen.size()
        if size != self._size:
            self._size = size
            self._loop.call_later(0.3, self._after_resize, size)
        self._asked.note_drawn(self.screen.draft.text)
        lines, (draft, offered) = self._unfinished_lines(columns, rows), self._choices
        is_offering = offered and draft == self.screen.draft.text
        choices = render.to_lines([Text(offered, "cyan")], columns)[: max(rows // 3, 1)] if is_offering else []
        wait = self._asked.time_to_wait
        key = (columns, rows - len(lines) - len(choices) - 1, self._asked.requests, self._heading(columns), not wait)
        if key != self._below[0]:
            if wait:
                self._loop.call_later(wait + 0.01, self.screen.show)
            self._below = (key, self._lines_below(*key[:2]))
        return _parsed("\n".join([*lines, *self._below[1], *choices]))

    def _unfinished_lines(self, columns: int, rows: int) -> list[str]:
        """The end of a reply that is streaming, or else what is under way."""
        jobs = ", ".join(filter(None, self._jobs.values()))
        if self._renderer.unfinished and not jobs:
            return render.wrapped(self._renderer.unfinished, columns)[-max(rows // 3, 1) :]
        if jobs:
            lines = render.wrapped(visible_output(f"… {jobs} (Esc stops it)"), columns)[:2]
        elif any(request.sender == self.name for request in self._asked.requests):
            lines = []
        else:
            doing, thought = self._renderer.doing, self._renderer.thought
            lines = render.wrapped(doing, columns)[:2] or render.wrapped(thought, columns)[-1:]
        return [f"\x1b[3m{line}\x1b[0m" for line in lines]

    def _heading(self, _columns: int) -> Text:
        """What stands above the request."""
        return Text()

    def _lines_below(self, columns: int, rows: int) -> list[str]:
        text = self._heading(columns)
        heading = render.to_lines([text], columns)[: min(3, rows // 4)] if text else []
        gap = [" "] if heading and rows > 25 else []
        return [*gap, *heading, *self._asked.lines(columns, rows - len(gap) - len(heading))]

    def _after_resize(self, size: tuple[int, int]) -> None:
        if size == self._size and self.screen and self._in_tmux:  # it has stopped changing
            self._resized(self.screen)

    def _resized(self, screen: Screen) -> None:
        """tmux would break lines that are already wrapped a second time, and in the middle of words."""
        if self._printed and self._printed_width != screen.size().columns:
            rows, self._printed_width = screen.size()
            is_whole = len(self._printed) < REDRAWN  # otherwise the scrollback has what is not kept here
            lines = render.to_lines(list(self._printed)[0 if is_whole else -rows :], self._printed_width)
            screen.clear(scrollback=is_whole)
            screen.show("".join(f"{line}\n" for line in lines[0 if is_whole else -rows :]))

    def _clear(self) -> None:
        self._queue.clear()
        self._printed.clear()
        self._asked.note_cleared()
        self._below = (None, [])
        if self.screen and self._in_tmux:
            self.screen.clear(scrollback=True)
            self.screen.show()

    def typed(self, line: str) -> None:
        if not (line.strip() and self.screen):
            return
        request, (rows, columns) = self._asked.answerable, self.screen.size()
        try:
            answer = self._asked.read_answer(
                line, "NAME" if self.name == USER else self.name, owner_has_asked=self._has_asked
            )
        except SwarmError as error:
            return self.tell(str(error), "yellow")
        if answer and request:
            self._typing.submit(self._attempt, partial(answer.give, self.team, request.id))
            return
        soon = self._loop.call_soon_threadsafe

        def show(parts: Iterable[RenderableType]) -> None:
            soon(self.print, list(parts), 0)

        prompt = Prompt(self.team, self.name, request, columns, rows, show, partial(soon, self._clear), self._start_job)
        self._typing.submit(self._attempt, partial(run_line, prompt, line))

    def _attempt(self, action: Callable[[], str]) -> None:
        try:
            text, style = action(), "dim"
        except (SwarmError, OSError) as error:
            text, style = explain(error), "red"
        except Exception as error:  # a bug of ours, which a thread would otherwise swallow
            logging.getLogger("swarm").exception("A line typed into the pane of %s failed.", self.name)
            text, style = f"That failed: {error!r}. The team's errors.log has more.", "red"
        if text:
            self._loop.call_soon_threadsafe(self.tell, text, style)

    def _start_job(self, label: str, job: Callable[[Callable[[], bool]], str]) -> None:
        """One with no label cannot be cancelled."""
        cancelled, soon = threading.Event(), self._loop.call_soon_threadsafe

        def run() -> None:
            soon(self._jobs.__setitem__, cancelled, label)
            soon(self.print, (), 0)
            self._attempt(partial(job, cancelled.is_set))
            soon(self._jobs.pop, cancelled)
            soon(self.print, (), 0)

        threading.Thread(target=run, daemon=True).start()

    def _cancel_jobs(self) -> bool:
        running = [cancelled for cancelled, label in self._jobs.items() if label]
        for cancelled in running:
            cancelled.set()
        return bool(running)

    def _escape(self) -> None:
        if not self._cancel_jobs():
            self.on_interrupt()

    def _complete(self) -> None:
        assert self.screen
        draft = self.screen.draft
        with suppress(SwarmError):  # an error has no place in the middle of a line being typed
            word, choices = completions(self.team, self.name, draft.document.text_before_cursor)
            if len(common := os.path.commonprefix(choices)) >= len(word) and common:  # noqa: RUF071 - text
                draft.delete_before_cursor(len(word))
                draft.insert_text(common)
            names = [choice.strip()[word.rfind("/", 1) + 1 :] for choice in choices]
            self._choices = (draft.text, some_of(names, 30) if len(choices) > 1 else "")

    def _show_output(self) -> None:
        """Of the last command, and at each further press of the one before."""
        events = self.team.events(self.name, REDRAWN)
        commands = [event for event in events if isinstance(event, CallEnded) and event.is_command]
        if self._outputs_shown == len(commands):
            self.tell(f"{self.name} has run no {'earlier ' if commands else ''}command lately.")
            self._outputs_shown = 0
        else:
            self._outputs_shown += 1
            self.print(render.call(commands[-self._outputs_shown], full=True), 0)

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
        elif self._cancel_jobs():
            return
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
        if self._in_tmux and self._title != self._shown_title:
            self._shown_title = self._title
            self._terminal.write(f"\x1b]2;{self._title}\x1b\\")
        columns = self.screen.size().columns
        if not self._printed:
            self._printed_width = columns
        elif columns != self._printed_width and parts:
            self._printed_width = 0  # they are now of two widths
        self._printed += parts
        self.screen.show(render.to_ansi(parts, columns) if parts else "")
        if self._queue and self._frame is None:
            self._frame = self._loop.call_later(0.03, self._draw)
