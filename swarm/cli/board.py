"""board."""

from typing import Annotated

import typer
from typer import Argument, Option

from swarm.cli.options import As, Json, TeamName, enter, text_or_stdin
from swarm.cli.output import report, table
from swarm.ops import board as board_ops
from swarm.ops.board import update
from swarm.state.board import Item, read_board
from swarm_teamfiles.store import Store

board = typer.Typer(help="The team's shared to-do list.", no_args_is_help=True)
Id = Annotated[str, Argument(help="An item's id.")]


def _show(store: Store, item: Item, as_json: bool) -> None:
    now = read_board(store)
    report(as_json, now.public(item), now.line(item))


@board.command()
def add(
    subject: str,
    description: Annotated[str, Option(metavar="TEXT", help="Or - for standard input.")] = "",
    after: Annotated[list[str] | None, Option(metavar="ID", help="It waits for this item. Repeatable.")] = None,
    owner: Annotated[str | None, Option(metavar="NAME", help="Else it is offered to an idle teammate.")] = None,
    team: TeamName = None,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Add an item."""
    store, by = enter(team, claimed)
    _show(
        store,
        board_ops.add(store, by, text_or_stdin(subject), text_or_stdin(description), after=after or (), owner=owner),
        as_json,
    )


@board.command("list")
def list_(team: TeamName = None, as_json: Json = False) -> None:
    """List the items."""
    now = read_board(enter(team)[0])
    rows = [[item.id, item.status, item.owner or "", " ".join(now.blockers(item)), item.subject] for item in now.items]
    text = "" if as_json else table([["ID", "STATUS", "OWNER", "BLOCKED BY", "SUBJECT"], *rows])
    report(as_json, [now.public(item) for item in now.items], text or "The board is empty.")


@board.command()
def claim(id: Id, team: TeamName = None, claimed: As = None, as_json: Json = False) -> None:
    """Take an item. Of those who race for one, exactly one succeeds."""
    store, by = enter(team, claimed)
    _show(store, update(store, by, id, status="in_progress"), as_json)


@board.command()
def done(id: Id, team: TeamName = None, claimed: As = None, as_json: Json = False) -> None:
    """Complete an item."""
    store, by = enter(team, claimed)
    _show(store, update(store, by, id, status="completed"), as_json)


@board.command()
def assign(
    id: Id,
    owner: Annotated[str, Argument(help="A member. With none, the item goes back on the board.")] = "",
    team: TeamName = None,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Give an item to a member, who is woken when it is ready."""
    store, by = enter(team, claimed)
    _show(store, update(store, by, id, owner=owner), as_json)
