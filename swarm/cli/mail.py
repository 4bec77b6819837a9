"""send, broadcast, inbox and log."""

import math
import re
from typing import Annotated, get_args

from typer import Argument, Option

from swarm.cli.options import As, Json, Since, TeamName, complete_members, open_team, text_or_stdin
from swarm.cli.output import report, say, say_json
from swarm.display.labels import kind_of, known_color, sender_of
from swarm.tui.tables import paint
from swarm_mailbox.message import Message, MessageType
from swarm_teamfiles.clock import local_time, parse_time
from swarm_teamfiles.errors import TimedOut, UsageError
from swarm_teamfiles.names import is_everyone
from swarm_teamfiles.text import headline, visible

Text = Annotated[str, Argument(help="The message, or - to read it from standard input.")]
Summary = Annotated[str | None, Option("--summary", metavar="TEXT", help="A few words for whoever watches.")]
Key = Annotated[str | None, Option("--id", metavar="KEY", help="A repeat with the same key is dropped.")]
Interrupt = Annotated[bool, Option("--interrupt", help="Cancel the turn in progress, and its command.")]


def send(
    to: Annotated[
        str, Argument(help="A name, a task's id, uds:PATH or bridge:HOST/TEAM/NAME.", autocompletion=complete_members)
    ],
    text: Text,
    team_name: TeamName = None,
    sender: As = None,
    summary: Summary = None,
    id: Key = None,
    interrupt: Interrupt = False,
    as_json: Json = False,
) -> None:
    """Send a message, and say what became of it."""
    team = open_team(team_name, sender)
    team.refresh_environment()
    receipts = team.route(to, text_or_stdin(text), summary=summary, id=id, interrupt=interrupt)
    fields = [vars(receipt) for receipt in receipts]
    said = "\n".join(map(str, receipts)) or "There is nobody else in the team."
    report(as_json, fields if is_everyone(to) else fields[0], said)


def broadcast(
    text: Text,
    team_name: TeamName = None,
    sender: As = None,
    summary: Summary = None,
    id: Key = None,
    interrupt: Interrupt = False,
    as_json: Json = False,
) -> None:
    """Send a message to every other member. It restarts nobody."""
    send("*", text, team_name, sender, summary, id, interrupt, as_json)


def message_text(message: Message, *extras: str) -> str:
    """The text is indented, so that no line of it can pass for a heading."""
    when = local_time(message.timestamp)
    origin = message.origin if sender_of(message) != message.sender else None
    about = ", ".join(filter(None, [kind_of(message), origin, message.summary, *extras]))
    heading = f"{when} {paint(headline(message.sender), known_color(message.color))} → {visible(headline(message.to))}"
    body = visible(message.text.replace("\r\n", "\n").rstrip()).replace("\n", "\n  ")
    return f"{heading.strip()}{f' ({visible(headline(about, 300))})' if about else ''}\n  {body}"


def inbox(
    team_name: TeamName = None,
    owner: As = None,
    everything: Annotated[bool, Option("--all", help="Also what has been read.")] = False,
    wait: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Wait this long for mail; else exit 124.")
    ] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing; with --json, an object a line.")] = False,
    as_json: Json = False,
) -> None:
    """Print unread mail and mark it read. An agent's mail is only shown."""
    team = open_team(team_name, owner)
    timeout = wait if wait is not None else math.inf if follow else 0
    count = 0
    # Each message is out before the loop moves past it, so a closed pipe loses none.
    for count, message in enumerate(team.receive(None, timeout, follow=follow, from_start=everything), 1):
        if not as_json:
            print(message_text(message), flush=True)
            continue
        print(end="" if follow else "[\n" if count == 1 else ",")
        say_json(message.model_dump(exclude_none=True), indent=None)
    if as_json and not follow:
        print("]" if count else "[]")
    if not count and wait is not None and wait > 0:
        raise TimedOut(f"No mail came for {team.member().name} in {wait:g} s.")
    if not count and not as_json:
        say("No mail." if everything else "No unread mail.")


def _pattern(typed: str) -> re.Pattern[str]:
    """`total()` and `a[0` are found as they are written, whatever they mean as an expression."""
    try:
        return re.compile(f"{re.escape(typed)}|{typed}", re.IGNORECASE | re.MULTILINE)
    except re.error:
        return re.compile(re.escape(typed), re.IGNORECASE)


def log(
    members: Annotated[
        list[str] | None,
        Option(
            "--member", "-m", metavar="NAME", help="Only from or to it. Repeatable.", autocompletion=complete_members
        ),
    ] = None,
    types: Annotated[list[str] | None, Option("--type", metavar="TYPE", help="Only of this type. Repeatable.")] = None,
    since: Since = None,
    grep: Annotated[
        str | None, Option(metavar="PATTERN", help="Only with this text or regular expression, in any case.")
    ] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing; with --json, an object a line.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Print all mail in time order, and whether each message has been taken."""
    team = open_team(team_name)
    names = {team.member(name).name for name in members or ()}
    if unknown := set(types or ()) - set(get_args(MessageType)):
        raise UsageError(f"There is no type {unknown.pop()!r}. The types are: {', '.join(get_args(MessageType))}.")
    mail, moment, pattern = team.mail_log(), "" if since is None else parse_time(since), _pattern(grep or "")
    if moment:
        mail.skip_before(moment)

    def is_wanted(message: Message, inbox: str) -> bool:
        if (names and not names & {message.sender, inbox}) or (types and message.type not in types):
            return False
        is_recent = not message.timestamp or message.timestamp >= moment
        return is_recent and bool(pattern.search(message.text) or pattern.search(message.summary or ""))

    for _ in team.watch("mail", timeout=math.inf if follow else 0):
        offsets = mail.read_offsets()
        found = [
            (entry.message, entry.end <= offsets.get(entry.inbox, 0) or team.is_settled(entry.message))
            for entry in mail.fresh()
            if is_wanted(entry.message, entry.inbox)
        ]
        fields = [message.model_dump(exclude_none=True) | {"taken": taken} for message, taken in found if as_json]
        if follow:
            for value in fields:
                say_json(value, indent=None)
        elif as_json:
            say_json(fields, indent=None)
        if found and not as_json:
            print(
                "\n".join(message_text(message, "taken" if taken else "unread") for message, taken in found), flush=True
            )
