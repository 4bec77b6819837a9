"""/help, in as much detail as the pane has room for."""

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from swarm.tui.render import to_lines
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import some_of, visible

_KEYS = {
    "@NAME TEXT": "mail it, or @all",
    "@path": "attach a file",
    "!command": "run it in your shell",
    "y, a, n WHY": "yes, always, no",
    "Ctrl-Q": "review all requests",
    "Ctrl-O": "a command's output",
    "Tab": "complete",
    "Esc": "interrupt",
    "Ctrl-G": "to the background",
    "Alt-Enter": "new line",
    "Ctrl-C twice": "stop this member",
}
_SHORTEST = """@NAME mail · @path file · !shell
Ctrl-Q review · Ctrl-O output
/status /cost /report /diff /merge
/undo /compact /clear /spawn /mode
/model /sandbox /shutdown
/help keys|skills|COMMAND"""


def _columns(rows: dict[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for left, right in rows.items():
        grid.add_row(Text(left, "cyan"), Text(right))
    return grid


def help_text(
    topic: str, commands: dict[str, tuple[str, str]], skills: list[str], columns: int, rows: int
) -> list[RenderableType]:
    """`commands` has the usage of each, and what it does."""
    described = {f"/{name} {usage}".strip(): does for name, (usage, does) in commands.items()}
    named = Text(visible(f"Skills and commands: {some_of([f'/{name}' for name in skills], 40) or 'none'}"))
    if topic in commands:
        return [Text(f"/{topic} {commands[topic][0]}", "cyan"), Text(commands[topic][1])]
    if topic:
        if topic not in ("keys", "skills"):
            raise SwarmError("Write /help keys, /help skills or /help COMMAND.")
        return [_columns(_KEYS) if topic == "keys" else named]
    listed = Text(" ".join(f"/{name}" for name in commands), "cyan")
    choices: list[list[RenderableType]] = [
        [_columns(_KEYS | described), *([named] if skills else [])],
        [_columns(_KEYS), listed, Text("More: /help COMMAND, /help skills", "dim")],
    ]
    return next((parts for parts in choices if len(to_lines(parts, columns)) <= rows - 3), [Text(_SHORTEST)])
