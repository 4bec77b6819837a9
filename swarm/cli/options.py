"""The options that several commands take, and their shell completion."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Context, Option

from swarm import Team
from swarm.backends import BACKENDS
from swarm_mailbox.message import MAX_BYTES
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Effort, Mode


def complete_teams() -> list[str]:
    return [team.name for team in Team.all()]


def complete_members(ctx: Context) -> list[str]:
    with suppress(SwarmError):  # an error has no place in the middle of a line being typed
        return [member.name for member in Team.open(ctx.params.get("team_name")).info.members]
    return []


def complete_requests(ctx: Context) -> list[str]:
    with suppress(SwarmError):
        return sorted(request.id for request in Team.open(ctx.params.get("team_name")).requests())
    return []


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
Since = Annotated[
    str | None, Option("--since", metavar="WHEN", help="Such as 30m, 2h, 9:30, yesterday or 2027-01-02, in local time.")
]
ModelName = Annotated[str | None, Option("--model", metavar="MODEL", help="A name such as opus, or PROVIDER:ID.")]
EffortLevel = Annotated[Effort | None, Option("--effort", help="How hard the model thinks.")]
ModeName = Annotated[Mode | None, Option("--mode", help="What runs without asking.")]
CliName = Annotated[
    str | None, Option("--cli", metavar="|".join(BACKENDS), help="Run that program in the pane, with its own login.")
]
Allow = Annotated[
    list[str] | None, Option("--allow", metavar="RULE", help="Run without asking, as 'Bash(npm test *)'. Repeatable.")
]
Ask = Annotated[list[str] | None, Option("--ask", metavar="RULE", help="Always ask, in any mode. Repeatable.")]
Deny = Annotated[list[str] | None, Option("--deny", metavar="RULE", help="Never allow, in any mode. Repeatable.")]


def open_team(name: str | None, member: str | None = None) -> Team:
    """The team that the command means, for whoever is acting."""
    return Team.open(name).acting_as(member)


def text_or_stdin(text: str) -> str:
    """For `-`, read just enough to know whether the text is over the limit."""
    if text != "-":
        return text
    data = sys.stdin.buffer.read(MAX_BYTES + 8)
    text = data.decode("utf-8-sig", "ignore" if len(data) == MAX_BYTES + 8 else "surrogateescape")
    return text.removesuffix("\n").removesuffix("\r") if len(data) < MAX_BYTES + 8 else text.ljust(MAX_BYTES + 1)
