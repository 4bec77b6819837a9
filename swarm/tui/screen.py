"""A terminal with an input line and a few live lines below ordinary output, so tmux's scrollback works."""

import asyncio
import io
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TextIO

from prompt_toolkit import layout
from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import AnyFormattedText, StyleAndTextTuples, fragment_list_to_text, to_formatted_text
from prompt_toolkit.input import DummyInput, Input, create_pipe_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.cells import cell_len

from swarm_teamfiles.text import storable

KEYS = ("escape", "tab", "c-c", "c-g", "c-o", "c-q")  # which the content may give a meaning
MAX_BACKLOG = 1 << 20
_GAP = b"\r\n\x1b[0m[The terminal was not reading, so some output is left out here.]\r\n"


def color_depth() -> ColorDepth:
    return ColorDepth.MONOCHROME if os.environ.get("NO_COLOR") else ColorDepth.ANSI_COLORS_ONLY


@dataclass
class ScreenContent:
    """What the screen shows, and what its keys do."""

    terminal: TextIO = field(default_factory=io.StringIO)
    prompt: str = "> "
    live: Callable[[], AnyFormattedText] = str
    on_line: Callable[[str], object] = str
    keys: dict[str, Callable[[], None]] = field(default_factory=dict)  # of those in KEYS


class Screen:
    def __init__(self) -> None:
        self._content = ScreenContent()
        self._fragments: StyleAndTextTuples = []
        self._drawn: list[int] = []  # the widths of the live lines, as last drawn
        self.draft = Buffer(multiline=True, accept_handler=self._accept)
        heights = layout.Dimension(min=1, max=6)
        entry = layout.Window(
            layout.BufferControl(self.draft),
            height=heights,
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=self._prefix,
        )
        lines = layout.Window(layout.FormattedTextControl(lambda: self._fragments), dont_extend_height=True)
        self._output = Vt100_Output(self._content.terminal, self.size, enable_cpr=False)
        self._app: Application[None] = Application(
            layout.Layout(
                layout.HSplit([layout.ConditionalContainer(lines, Condition(lambda: any(self._drawn))), entry]), entry
            ),
            key_bindings=self._bindings(),
            input=DummyInput(),
            output=self._output,
            color_depth=color_depth,
            erase_when_done=True,
            before_render=self._measure,
            include_default_pygments_style=False,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,  # an idle pane must not wake
        )
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.1  # how long Esc waits to be the start of a key
        self._erase = self._app.renderer.erase
        vars(self._app.renderer)["erase"] = self._erase_rewrapped

    def size(self) -> Size:
        try:
            columns, rows = os.get_terminal_size(self._content.terminal.fileno())
        except OSError:
            columns = rows = 0  # it has hung up
        return Size(rows or 24, columns or 80)

    def showing(self, content: ScreenContent) -> "Screen":
        self._content, self._output.stdout = content, content.terminal
        return self

    async def run(self, keyboard: Input) -> None:
        """Until the keyboard is gone."""
        self._app.input = keyboard
        with suppress(EOFError, OSError):
            await self._app.run_async(set_exception_handler=False, handle_sigint=False)

    def show(self, finished: str = "") -> None:
        """Print finished lines, and redraw what is live. The draft stays as it is."""
        if finished:
            self._app.renderer.erase()
            self._output.enable_autowrap()
            self._output.enable_bracketed_paste()
            self._output.write_raw(finished)
            self._output.flush()
        self._app.invalidate()

    def clear(self, *, scrollback: bool) -> None:
        self._app.renderer.erase()
        self._output.write_raw("\x1b[H\x1b[2J\x1b[3J" if scrollback else "\x1b[H\x1b[2J")

    def _prefix(self, line: int, wraps: int) -> AnyFormattedText:
        prompt = self._content.prompt
        return " " * len(prompt) if line or wraps else [("bold", prompt)]

    def _measure(self, _: object) -> None:
        self._fragments = to_formatted_text(self._content.live())
        self._drawn = [cell_len(line) for line in fragment_list_to_text(self._fragments).split("\n")]

    def _erase_rewrapped(self, leave_alternate_screen: bool = True) -> None:
        """When a pane narrows, tmux wraps the live lines, which prompt_toolkit does not expect."""
        self._output.cursor_up(sum(max(width - 1, 0) // self.size().columns for width in self._drawn))
        self._drawn = []
        self._erase(leave_alternate_screen)

    def _accept(self, draft: Buffer) -> bool:
        self._content.on_line(storable(draft.text))
        return False

    def _bindings(self) -> KeyBindings:
        bindings = KeyBindings()

        def bind(action: Callable[[], object], *sequence: str) -> None:
            bindings.add(*sequence)(lambda _: action() and None)

        def pass_on(key: str) -> None:
            bind(lambda: self._content.keys.get(key, bool)(), key)

        bind(self.draft.validate_and_handle, "enter")
        bind(self.draft.validate_and_handle, "c-j")  # Enter, if typed before the terminal was ours
        bind(lambda: self.draft.insert_text("\n"), "escape", "enter")
        for key in KEYS:
            pass_on(key)
        return bindings


@cache
def the_screen() -> Screen:
    """One for each process. It is costly to build, so the launcher does that before it forks."""
    return Screen()


async def warm_up_screen() -> None:
    with create_pipe_input() as keyboard:
        running = asyncio.create_task(the_screen().showing(ScreenContent(live=lambda: "rehearsal")).run(keyboard))
        await asyncio.sleep(0)
        keyboard.close()
        await running


class TerminalOutput(io.StringIO):
    """A write never waits: a thread does. What would pile up beyond a limit is dropped."""

    def __init__(self, fd: int) -> None:
        super().__init__()
        self._fd = fd
        self._backlog: deque[bytes] = deque()
        self._size = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._copy, daemon=True).start()

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return os.isatty(self._fd)

    def write(self, text: str) -> int:
        data = text.encode(errors="replace") if self._size < MAX_BACKLOG else _GAP
        with self._changed:
            if data and not (data is _GAP and self._backlog and self._backlog[-1] is _GAP):
                self._backlog.append(data)
                self._size += len(data)
                self._changed.notify_all()
        return len(text)

    def drain(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, timeout)

    def _copy(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                data = rest = b"".join(self._backlog)
                self._backlog.clear()
            with suppress(OSError):  # the terminal has hung up, and its member is leaving
                while rest:
                    rest = rest[os.write(self._fd, rest) :]
            with self._changed:
                self._size -= len(data)
                self._changed.notify_all()
