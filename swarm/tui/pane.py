"""A member's pane: its work as it happens, and what a line typed into it does."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from functools import lru_cache, partial
from itertools import islice
from typing import Literal

from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.input import create_input
from rich.cells import chop_cells
from rich.console import RenderableType
from rich.text import Text

from swarm import Team
from swarm.agent.events import CallEnded, Event, Remark, Sink, StateChanged
from swarm.config.skills import invocation_in, match_skill
from swarm.permissions.access import MODES
from swarm.providers.base import EFFORTS
from swarm.tui import render
from swarm.tui.labels import count, known_color
from swarm.tui.screen import Screen, ScreenContent, TerminalOutput, the_screen
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import some_of

HISTORY = 50  # earlier events that a pane shows when it opens
FRAME = 0.25  # events are drawn in batches, off the path from mail to model
LINES_AT_ONCE = 25  # a flood is drawn in steps, between which the agent works
FIRST_FRAME = 0.4  # a team that is spawned at once needs the processor for its first requests

_parsed = lru_cache(maxsize=1)(ANSI)
KEYS = """@NAME TEXT, @all TEXT: send mail
y, a, n [REASON]: answer the request that the console shows: yes, always, no
e, s: yes, and accept all edits, or turn the sandbox on
Esc: interrupt · Ctrl-G: move the running task to the background
Ctrl-C twice: stop this member · Alt-Enter: new line"""


class Pane:
    def __init__(self, team: Team, name: str, terminal: TerminalOutput, *, titled: bool = True) -> None:
        self.team, self.name, self._terminal, self._titled = team, name, terminal, titled
        self.keys: dict[str, Callable[[], None]] = {"c-c": self._control_c}
        self.on_stop: Callable[[], None] = lambda: None
        self.screen: Screen | None = None
        self._loop = asyncio.get_running_loop()
        self._renderer = render.EventRenderer()
        self._queue: deque[Iterator[RenderableType]] = deque()
        self._frame: asyncio.TimerHandle | None = None
        self._typing = ThreadPoolExecutor(1)  # lines take effect in order, and may wait for a restart
        self._last_control_c = 0.0
        self._title = self._shown_title = ""
        for event in team.events(name, HISTORY):
            self.emit(event)

    def emit(self, event: Event) -> None:
        if isinstance(event, StateChanged):
            usage = f" · {count(event.context_tokens)} · {event.price}" if event.context_tokens else ""
            self._title = event.state + usage
        self.print(self._renderer.lines(event))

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
        size = self.screen.size()
        style, text = self._renderer.live
        rows = chop_cells(text.expandtabs(4), size.columns)
        rows = rows[:2] if text.startswith("… ") and style else rows[-(1 if style else max(size.rows // 3, 1)) :]
        below = self.below(size.columns, size.rows - len(rows) - 2)
        return merge_formatted_text([[(style, "\n".join(rows))], "\n" if text and below else "", _parsed(below)])

    def below(self, _columns: int, _rows: int) -> str:
        return ""

    def typed(self, line: str) -> None:
        if line.strip():
            self._loop.run_in_executor(self._typing, self._run_line, line)

    def _run_line(self, line: str) -> None:
        try:
            remark = Remark(run_line(self.team, self.name, line))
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


def _first_word(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest)


def _send(team: Team, to: str, text: str) -> str:
    return "\n".join(map(str, team.route(to, text)))


def _answer(team: Team, rest: str, *, approve: bool, always: bool = False) -> str:
    id, reason = _first_word(rest)
    return str(team.answer(id, approve=approve, reason=reason or None, always=always))


def _spawn(team: Team, rest: str) -> str:
    name, prompt = _first_word(rest)
    team.spawn(name, prompt)
    return f"{name} has started."


def _mode(team: Team, rest: str) -> str:
    mode, name = _first_word(rest)
    if mode not in MODES:
        raise SwarmError(f"The modes are: {', '.join(MODES)}.")
    team.set_mode(mode, name or None)
    return f"{name or 'The team'} is now in mode {mode}."


def _model(team: Team, rest: str) -> str:
    words = rest.split()
    if not words:
        own = [f"{agent.name} uses {agent.model}." for agent in team.info.agents if agent.model]
        return " ".join([f"The team uses {team.info.model}.", *own])
    effort = next((level for level in EFFORTS if len(words) > 1 and words[-1] == level), None)
    model, *names = [word for word in words[: -1 if effort else None] if word != "--effort"]
    if len(names) > 1:
        raise SwarmError("Write /model MODEL [NAME] [EFFORT]")
    return str(team.set_model(model, *names, effort=effort))


def _sandbox(team: Team, state: str) -> str:
    if state not in ("on", "off"):
        raise SwarmError("Write /sandbox on or /sandbox off.")
    team.set_sandbox(state == "on")
    return "\n".join([f"The sandbox is {state}.", *team.sandbox_warnings()])


def _take_offer(team: Team, id: str, *, offer: Literal["accept_edits", "sandbox"]) -> str:
    return "\n".join([str(team.answer(id.strip(), approve=True, offer=offer)), *team.sandbox_warnings()])


def _shutdown(team: Team, rest: str) -> str:
    outcome = team.shutdown(*rest.split(), timeout=0)
    return f"Asked {', '.join(outcome.working + outcome.stopped) or 'everyone'} to shut down."


def _background(team: Team, name: str) -> str:
    return f"Now in the background: {', '.join(team.move_to_background(name))}."


def _help(team: Team, _rest: str) -> str:
    names = [f"/{skill.name}" for skill in team.skills() if skill.for_person and not skill.error]
    skills = [f"Skills and commands: {some_of(names, 40)}"] if names else []
    return "\n".join([*(f"/{name} {usage}" for name, (usage, _) in COMMANDS.items()), *skills, KEYS])


COMMANDS: dict[str, tuple[str, Callable[[Team, str], str]]] = {
    "approve": ("ID", partial(_answer, approve=True)),
    "always": ("ID", partial(_answer, approve=True, always=True)),
    "edits": ("ID", partial(_take_offer, offer="accept_edits")),
    "sandboxed": ("ID", partial(_take_offer, offer="sandbox")),
    "deny": ("ID [REASON]", partial(_answer, approve=False)),
    "spawn": ("NAME [PROMPT]", _spawn),
    "mode": ("MODE [NAME]", _mode),
    "model": ("[MODEL [NAME] [EFFORT]]", _model),
    "sandbox": ("on|off", _sandbox),
    "shutdown": ("[NAME...]", _shutdown),
    "background": ("NAME", _background),
    "help": ("", _help),
}


def _check_invocation(team: Team, owner: str, word: str) -> None:
    skills = team.skills(owner)
    skill = match_skill(skills, word)
    if skill is None and word[1:].isalpha():
        near = get_close_matches(word[1:], [*COMMANDS, *(one.name for one in skills if not one.error)], 1)
        raise SwarmError(f"There is no command {word}. {f'Is /{near[0]} meant?' if near else 'See /help.'}")
    if skill and not skill.for_person:
        raise SwarmError(f"{word} is a skill that only agents load.")
    if skill and owner == USER:
        raise SwarmError(f"Say who it is for: @NAME {word} ...")


def run_line(team: Team, owner: str, line: str) -> str:
    """Plain text goes to the pane's owner. Gives what to tell the person."""
    word, rest = _first_word(line)
    if word.startswith("@"):
        return _send(team, word[1:].rstrip(":,"), rest)
    if word.startswith("/") and word[1:] not in COMMANDS and invocation_in(line):
        _check_invocation(team, owner, word)
    elif word.startswith("/") and word[1:] in COMMANDS:
        usage, command = COMMANDS[word[1:]]
        if usage[:1].isalpha() and not rest:
            raise SwarmError(f"Write {word} {usage}")
        return command(team, rest)
    if owner == USER:
        raise SwarmError("Say who it is for: @NAME TEXT, or @all TEXT. See /help.")
    receipt = team.send(owner, line)
    return "" if receipt.outcome == "woke" else str(receipt)
