"""A terminal with an input line and a few live lines below ordinary output, so tmux's scrollback works."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import AnyFormattedText, StyleAndTextTuples, fragment_list_to_text, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.cells import cell_len

from swarm_teamfiles.text import storable


class _Output(Vt100_Output):
    def flush(self) -> None:
        with suppress(OSError):  # the terminal has hung up, and its member is leaving
            super().flush()


class Screen:
    def __init__(
        self,
        terminal: TextIO,
        prompt: str,
        live: Callable[[], AnyFormattedText],
        on_line: Callable[[str], None],
        keys: dict[str, Callable[[], None]],
    ) -> None:
        self._terminal, self._on_line = terminal, on_line
        self.draft = Buffer(multiline=True, accept_handler=self._accept)
        entry = Window(
            BufferControl(self.draft),
            height=Dimension(min=1, max=6),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wrap: " " * len(prompt) if line or wrap else [("bold", prompt)],
        )
        self._fragments: StyleAndTextTuples = []
        lines = Window(FormattedTextControl(lambda: self._fragments), dont_extend_height=True)
        above = ConditionalContainer(lines, Condition(lambda: any(self._drawn)))
        depth = ColorDepth.MONOCHROME if os.environ.get("NO_COLOR") else ColorDepth.ANSI_COLORS_ONLY
        self._output = _Output(terminal, self.size, default_color_depth=depth, enable_cpr=False)
        self._app: Application[None] = Application(
            Layout(HSplit([above, entry]), focused_element=entry),
            key_bindings=self._bindings(keys),
            output=self._output,
            erase_when_done=True,
            before_render=self._measure,
            include_default_pygments_style=False,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,  # an idle pane must not wake
        )
        self._live = live
        self._drawn: list[int] = []  # the widths of the live lines, as last drawn
        self._erase = self._app.renderer.erase
        vars(self._app.renderer)["erase"] = self._erase_rewrapped
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.1  # how long Esc waits to be the start of a key

    def size(self) -> Size:
        try:
            columns, rows = os.get_terminal_size(self._terminal.fileno())
        except OSError:
            columns = rows = 0  # it has hung up
        return Size(rows or 24, columns or 80)

    async def run(self) -> None:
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

    def _measure(self, _: object) -> None:
        self._fragments = to_formatted_text(self._live())
        self._drawn = [cell_len(line) for line in fragment_list_to_text(self._fragments).split("\n")]

    def _erase_rewrapped(self, leave_alternate_screen: bool = True) -> None:
        """When a pane narrows, tmux wraps the live lines, which prompt_toolkit does not expect."""
        self._output.cursor_up(sum(max(width - 1, 0) // self.size().columns for width in self._drawn))
        self._drawn = []
        self._erase(leave_alternate_screen)

    def _accept(self, draft: Buffer) -> bool:
        self._on_line(storable(draft.text))
        return False

    def _bindings(self, keys: dict[str, Callable[[], None]]) -> KeyBindings:
        bindings = KeyBindings()

        def bind(action: Callable[[], object], *sequence: str) -> None:
            def handle(_: KeyPressEvent) -> None:
                action()

            bindings.add(*sequence)(handle)

        bind(self.draft.validate_and_handle, "enter")
        bind(self.draft.validate_and_handle, "c-j")  # Enter, if typed before the terminal was ours
        bind(lambda: self.draft.insert_text("\n"), "escape", "enter")
        for key, action in keys.items():
            bind(action, key)
        return bindings
