"""The options that several commands take."""

import sys
from typing import Annotated

from typer import Option

from swarm.cli.completion import members, teams
from swarm.team.authority import actor
from swarm_mailbox.message import MAX_BYTES
from swarm_teamfiles.lookup import find_team
from swarm_teamfiles.schema import Cli, Effort, Member, Mode
from swarm_teamfiles.store import Store

TeamName = Annotated[
    str | None,
    Option("--team", "-t", metavar="TEAM", help="Else $SWARM_TEAM, else this folder's.", autocompletion=teams),
]
As = Annotated[
    str | None,
    Option("--as", metavar="NAME", help="Act as this member. Else $SWARM_MEMBER, else user.", autocompletion=members),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
ModelName = Annotated[str | None, Option("--model", metavar="MODEL", help="The model, by its full name.")]
EffortLevel = Annotated[Effort | None, Option("--effort", help="How hard the model thinks.")]
ModeName = Annotated[Mode | None, Option("--mode", help="What runs without asking.")]
CliName = Annotated[Cli | None, Option("--cli", help="Run that program in the pane, with its own login.")]
Allow = Annotated[
    list[str] | None, Option("--allow", metavar="RULE", help="Run unasked, as 'Bash(npm test *)'. Repeatable.")
]
Ask = Annotated[list[str] | None, Option("--ask", metavar="RULE", help="Always ask, in any mode. Repeatable.")]
Deny = Annotated[list[str] | None, Option("--deny", metavar="RULE", help="Never allow, in any mode. Repeatable.")]


def enter(team: str | None, claimed: str | None = None) -> tuple[Store, Member]:
    """The team that the command means, and who is acting."""
    store = find_team(team)
    return store, actor(store.read(), claimed)


def text_or_stdin(text: str) -> str:
    """For `-`, read just enough to know whether the text is over the limit."""
    if text != "-":
        return text
    data = sys.stdin.buffer.read(MAX_BYTES + 8)
    text = data.decode("utf-8-sig", "ignore" if len(data) == MAX_BYTES + 8 else "surrogateescape")
    return text.removesuffix("\n").removesuffix("\r") if len(data) < MAX_BYTES + 8 else text.ljust(MAX_BYTES + 1)
