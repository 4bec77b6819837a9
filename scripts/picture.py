"""Draws the demo as a real terminal shows it: `picture.py FILE REVIEW_FILE`. Needs Chromium."""

import io
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from world import World, until

COLOURS = ["1d1f21", "ff7b72", "57d163", "e3b341", "79b8ff", "e48be0", "4dd0e1", "d8dee9"]
THEME = TerminalTheme((22, 24, 29), (216, 222, 233), [tuple(bytes.fromhex(colour)) for colour in COLOURS])
PAGE = '<body style="margin:0"><pre style="display:inline-block;margin:0;padding:10px;color:{foreground};'
PAGE += "background:{background};font:13px/15px 'DejaVu Sans Mono',monospace\">{code}</pre>"


def draw(screen, columns, file):
    console = Console(record=True, width=columns, file=io.StringIO())
    console.print(Text.from_ansi(screen), no_wrap=True, end="")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 2400, "height": 1200})
        page.set_content(console.export_html(theme=THEME, code_format=PAGE, inline_styles=True))
        page.locator("pre").screenshot(path=file)


def main(file, review_file, columns="140", rows="42"):
    world, outer = World(), ("-L", "terminal")
    try:
        world.tmux(*outer, "new-session", "-d", "-x", columns, "-y", rows, "env -u TMUX swarm demo")
        until(
            lambda: all(
                text in world.tmux(*outer, "capture-pane", "-p") for text in ("y: yes", "alice idle", "bob idle")
            ),
            90,
        )
        screen = world.tmux(*outer, "capture-pane", "-p", "-e", "-N")
        world.tmux(*outer, "resize-window", "-x", "100", "-y", "26")
        world.tmux(*outer, "send-keys", "C-q")
        world.terminal_shows("y yes", *outer)
        review = world.tmux(*outer, "capture-pane", "-p", "-e", "-N")
    finally:
        world.close()
    draw(screen, int(columns), file)
    draw(review, 100, review_file)


if __name__ == "__main__":
    main(*sys.argv[1:])
