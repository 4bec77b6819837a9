"""Draws the demo as a real terminal and a browser show it: `picture.py FOLDER`. Needs Chromium."""

import io
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import chromium, serve
from world import World, until

COLOURS = ["1d1f21", "ff7b72", "57d163", "e3b341", "79b8ff", "e48be0", "4dd0e1", "d8dee9"]
THEME = TerminalTheme((22, 24, 29), (216, 222, 233), [tuple(bytes.fromhex(colour)) for colour in COLOURS])
PAGE = '<body style="margin:0"><pre style="display:inline-block;margin:0;padding:10px;color:{foreground};'
PAGE += "background:{background};font:13px/15px 'DejaVu Sans Mono',monospace\">{code}</pre>"


def draw(screen, columns, file):
    console = Console(record=True, width=columns, file=io.StringIO())
    console.print(Text.from_ansi(screen), no_wrap=True, end="")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 2400, "height": 1200})
        page.set_content(console.export_html(theme=THEME, code_format=PAGE, inline_styles=True))
        page.locator("pre").screenshot(path=file)


def draw_page(world, file):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.goto(f"{serve(world)[1]}#/team/demo/review/alice")
        page.get_by_role("button", name="Merge").click(trial=True)
        page.screenshot(path=file)


def main(folder, columns="140", rows="42"):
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
        draw_page(world, f"{folder}/web.png")
    finally:
        world.close()
    draw(screen, int(columns), f"{folder}/demo.png")
    draw(review, 100, f"{folder}/review.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
