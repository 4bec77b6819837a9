"""Sending mail and saying what became of it, and reading it as a person or a script."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from swarm.backends import backend_of
from swarm.launcher.client import OtherMachine
from swarm.ops import limits, restart
from swarm.ops.authority import in_agents_command, require_power_over
from swarm.state.mail import inbox_of, post, start_of_unread
from swarm.state.members import ENDED, StateName, get_member, is_alive, state_of, stored_state
from swarm.state.requests import is_settled
from swarm_mailbox.inbox import Follower, take_unread
from swarm_mailbox.message import Message, check_text
from swarm_mailbox.watch import changes
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, is_everyone
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store

Outcome = Literal["delivered", "queued", "interrupted", "woke", "restarted", "duplicate"]
_SAID = {
    "delivered": "Delivered to {}.",
    "queued": "Queued for {}, who is busy and will see it between tool calls.",
    "interrupted": "Interrupted {}, who takes this up now.",
    "woke": "Woke {}, who was idle.",
    "restarted": "Restarted {}, who had {}, with its history.",
    "duplicate": "Dropped: {} already has a message with this id.",
}


@dataclass(frozen=True)
class Receipt:
    id: str
    to: str
    outcome: Outcome
    note: str = ""  # why a member that is not running was not restarted
    was: StateName | None = None  # an agent's state before the message

    def __str__(self) -> str:
        if self.note:
            return f"Queued for {self.to}, who is not running: {self.note.rstrip('.')}."
        if (self.outcome, self.was) == ("queued", "waiting"):
            return f"Queued for {self.to}, who waits for an answer. Mail does not give one; see the open requests."
        return _SAID[self.outcome].format(self.to, "crashed" if self.was == "crashed" else "stopped")


def deliver(store: Store, message: Message) -> Receipt:
    team = store.read()
    return _deliver(store, team, get_member(store, team, message.to), message)


def _deliver(store: Store, team: TeamFile, recipient: Member, message: Message) -> Receipt:
    """Append, then check the lease: with the leaver's check of its inbox, that leaves no gap."""
    if not recipient.is_agent:
        is_new = post(store, message, team)
        return Receipt(message.id, recipient.name, "delivered" if is_new else "duplicate")
    before = stored_state(store, recipient.name)
    outcome: Outcome = "woke" if before.state == "idle" else "queued"
    if message.interrupt and before.state in ("working", "waiting"):
        outcome = "interrupted"
    if not post(store, message, team):
        outcome = "duplicate"
    if before.state not in ENDED and is_alive(store, recipient.name):
        return Receipt(message.id, recipient.name, outcome, was=before.state)
    return _restart(store, recipient, message, outcome)


def _restart(store: Store, recipient: Member, message: Message, outcome: Outcome) -> Receipt:
    team, current = store.read(), state_of(store, recipient)
    if outcome == "duplicate" and not restart.needs_restart(store, team, recipient, current):
        return Receipt(message.id, recipient.name, outcome)
    if current.state not in ENDED and not current.run_id:  # it is being spawned
        return Receipt(message.id, recipient.name, "queued")
    if note := restart.why_no_restart(team, recipient, current, message):
        return Receipt(message.id, recipient.name, "queued", note)
    try:
        if message.type == "message":
            restart.start_member(store, recipient, by=message.sender)
        else:
            restart.request_start(store, recipient, by=message.sender).close()
    except OtherMachine as error:
        return Receipt(message.id, recipient.name, "queued", f"its machine, {error.machine}, will restart it")
    except SwarmError as error:
        return Receipt(message.id, recipient.name, "queued", f"it could not be restarted. {error}")
    return Receipt(message.id, recipient.name, "restarted", was=current.state)


def is_outside(to: str) -> bool:
    return to.startswith(("uds:", "bridge:"))


def _audience(team: TeamFile, sender: Member) -> list[Member]:
    """An agent that means the person to read something writes to them by name."""
    left_out = (sender.name, USER) if sender.is_agent else (sender.name,)
    return [m for m in team.members if m.name not in left_out and m.is_listed]


def check_mail(text: str, summary: str | None, id: str | None) -> None:
    check_text(text, summary, id)
    if not text or text.isspace():
        raise SwarmError("The message is empty. Give it some text.")


def send(
    store: Store,
    sender: Member,
    to: str,
    text: str,
    *,
    summary: str | None = None,
    id: str | None = None,
    interrupt: bool = False,
    team: TeamFile | None = None,
) -> list[Receipt]:
    """Send to one member, or with `*` or `all` to every other. `team` saves reading the file again."""
    check_mail(text, summary, id)
    team = team or store.read()
    everyone = is_everyone(to)
    recipients = _audience(team, sender) if everyone else [get_member(store, team, to)]
    if sender.is_agent and recipients == [sender]:
        raise SwarmError(f"That is yourself. The others are: {', '.join(m.name for m in team.members if m != sender)}.")
    for recipient in recipients if interrupt else ():
        require_power_over(team, sender, recipient, "interrupt")
        if recipient.is_agent and not backend_of(recipient).can_interrupt:
            raise SwarmError(f"{recipient.name} is another program, which swarm cannot interrupt. Send without that.")
    if sender.name == USER:
        limits.person_spoke(store)
    receipts = []
    for recipient in recipients:
        message = Message(id=id or "", sender=sender.name, to=recipient.name, text=text, summary=summary)
        if everyone or interrupt:
            message.broadcast, message.interrupt = everyone or None, interrupt or None
        receipts.append(_deliver(store, team, recipient, message))
    return receipts


def receive(
    store: Store, member: Member, timeout: float, *, follow: bool = False, from_start: bool = False
) -> Iterator[Message]:
    """Wait for the first message, yield what is there, and end. An agent's mail is shown and not consumed."""
    inbox = inbox_of(store, member.name)
    deadline, unread = time.monotonic() + timeout, start_of_unread(store, member)
    follower = Follower(inbox, unread)

    is_own = not member.is_agent or (backend_of(member).reads_own_mail and in_agents_command())

    found = False
    if from_start:
        for entry in takewhile(lambda entry: entry.end <= unread.offset, inbox.read()):
            if entry.message:
                found = True
                yield entry.message
    for _ in changes(inbox.path, timeout=timeout):
        store.read()  # fails once the team is deleted
        for message in take_unread(inbox, deadline) if is_own else follower.messages():
            if from_start or not is_settled(store, message):
                found = True
                yield message
        if found and not follow:
            return
