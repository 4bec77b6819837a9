"""board."""

from typing import Annotated

import typer
from typer import Argument, Option

from swarm import Team
from swarm.cli.options import As, Json, TeamName, open_team, text_or_stdin
from swarm.cli.output import report
from swarm.tui.tables import table

board = typer.Typer(help="The team's shared to-do list.", no_args_is_help=True)
Id = Annotated[str, Argument(help="An item's id.")]


def _show(team: Team, id: str, as_json: bool) -> None:
    now = team.board()
    report(as_json, now.public(now.item(id)), now.line(now.item(id)))


@board.command()
def add(
    subject: str,
    description: Annotated[str, Option(metavar="TEXT", help="Or - for standard input.")] = "",
    after: Annotated[list[str] | None, Option(metavar="ID", help="It waits for this item. Repeatable.")] = None,
    owner: Annotated[str | None, Option(metavar="NAME", help="Else it is offered to an idle teammate.")] = None,
    team_name: TeamName = None,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Add an item."""
    team = open_team(team_name, claimed)
    item = team.add_item(text_or_stdin(subject), text_or_stdin(description), after=after or (), owner=owner)
    _show(team, item.id, as_json)


@board.command("list")
def list_(team_name: TeamName = None, as_json: Json = False) -> None:
    """List the items."""
    now = open_team(team_name).board()
    rows = [[item.id, item.status, item.owner or "", " ".join(now.blockers(item)), item.subject] for item in now.items]
    text = "" if as_json else table([["ID", "STATUS", "OWNER", "BLOCKED BY", "SUBJECT"], *rows])
    report(as_json, [now.public(item) for item in now.items], text or "The board is empty.")


@board.command()
def claim(id: Id, team_name: TeamName = None, claimed: As = None, as_json: Json = False) -> None:
    """Take an item. Of those who race for one, exactly one succeeds."""
    team = open_team(team_name, claimed)
    _show(team, team.update_item(id, status="in_progress").id, as_json)


@board.command()
def done(id: Id, team_name: TeamName = None, claimed: As = None, as_json: Json = False) -> None:
    """Complete an item."""
    team = open_team(team_name, claimed)
    _show(team, team.update_item(id, status="completed").id, as_json)


@board.command()
def assign(
    id: Id,
    owner: Annotated[str, Argument(help="A member. With none, the item goes back on the board.")] = "",
    team_name: TeamName = None,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Give an item to a member, who is woken when it is ready."""
    team = open_team(team_name, claimed)
    _show(team, team.update_item(id, owner=owner).id, as_json)
