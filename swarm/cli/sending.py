"""send and broadcast."""

from typing import Annotated

from typer import Argument, Option

from swarm.cli.completion import members
from swarm.cli.options import As, Json, TeamName, enter, text_or_stdin
from swarm.cli.output import report
from swarm.team.mail import routing
from swarm.team.members import revival

Text = Annotated[str, Argument(help="The message, or - to read it from standard input.")]
Summary = Annotated[str | None, Option("--summary", metavar="TEXT", help="A few words for whoever watches.")]
Key = Annotated[str | None, Option("--id", metavar="KEY", help="A repeat with the same key is dropped.")]
Interrupt = Annotated[bool, Option("--interrupt", help="Cancel the turn in progress, and its command.")]


def send(
    to: Annotated[
        str, Argument(help="A name, a task's id, uds:PATH or bridge:HOST/TEAM/NAME.", autocompletion=members)
    ],
    text: Text,
    team: TeamName = None,
    sender: As = None,
    summary: Summary = None,
    id: Key = None,
    interrupt: Interrupt = False,
    as_json: Json = False,
) -> None:
    """Send a message, and say what became of it."""
    store, by = enter(team, sender)
    revival.refresh_environment(store, by.name)
    receipts = routing.send(store, by, to, text_or_stdin(text), summary=summary, id=id, interrupt=interrupt)
    fields = [vars(receipt) for receipt in receipts]
    said = "\n".join(map(str, receipts)) or "There is nobody else in the team."
    report(as_json, fields if routing.is_everyone(to) else fields[0], said)


def broadcast(
    text: Text,
    team: TeamName = None,
    sender: As = None,
    summary: Summary = None,
    id: Key = None,
    interrupt: Interrupt = False,
    as_json: Json = False,
) -> None:
    """Send a message to every other member. It restarts nobody."""
    send("*", text, team, sender, summary, id, interrupt, as_json)
