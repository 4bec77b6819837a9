"""Reading mail, for people and scripts."""

import time
from collections.abc import Iterator
from itertools import takewhile

from swarm.team.authority import in_agents_command
from swarm.team.mail.post import inbox_of
from swarm.team.status import unread_offset
from swarm_mailbox.message import Message
from swarm_mailbox.reader import take_unread
from swarm_mailbox.watch import changes
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def receive(
    store: Store, member: Member, timeout: float, *, follow: bool = False, from_start: bool = False
) -> Iterator[Message]:
    """Wait for the first message, yield what is there, and end. An agent's mail is shown and not consumed."""
    inbox = inbox_of(store, member.name)
    deadline, shown = time.monotonic() + timeout, unread_offset(store, member)

    is_own = not member.is_agent or (member.is_external and in_agents_command())

    def peek() -> Iterator[Message]:
        nonlocal shown
        for end, message, _ in inbox.read(shown):
            shown = end
            if message:
                yield message

    found = False
    if from_start:
        for entry in takewhile(lambda entry: entry.end <= shown, inbox.read()):
            if entry.message:
                found = True
                yield entry.message
    for _ in changes(inbox.path, timeout=timeout):
        store.read()  # fails once the team is deleted
        for message in take_unread(inbox, deadline) if is_own else peek():
            found = True
            yield message
        if found and not follow:
            return
