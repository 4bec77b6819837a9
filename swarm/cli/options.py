"""The options that several commands take, and their shell completion."""

import sys
from collections.abc import Callable
from typing import Annotated

from typer import Context, Option

from swarm.ops.authority import actor
from swarm_mailbox.message import MAX_BYTES
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Cli, Effort, Member, Mode
from swarm_teamfiles.store import Store, all_teams, find_team


def complete_teams() -> list[str]:
    return [store.name for store in all_teams()]


def _of_the_team(names: Callable[[Store], list[str]]) -> Callable[[Context], list[str]]:
    def complete(ctx: Context) -> list[str]:
        try:
            return names(find_team(ctx.params.get("team")))
        except SwarmError:
            return []  # an error has no place in the middle of a line being typed

    return complete


complete_members = _of_the_team(lambda store: [member.name for member in store.read().members])
complete_requests = _of_the_team(lambda store: sorted(path.stem for path in store.paths.requests.glob("r*.json")))


TeamName = Annotated[
    str | None,
    Option("--team", "-t", metavar="TEAM", help="Else $SWARM_TEAM, else this folder's.", autocompletion=complete_teams),
]
As = Annotated[
    str | None,
    Option(
        "--as",
        metavar="NAME",
        help="Act as this member. Else $SWARM_MEMBER, else user.",
        autocompletion=complete_members,
    ),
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
