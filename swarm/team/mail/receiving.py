"""Reading mail, for people and scripts."""

import time
from collections.abc import Iterator
from itertools import takewhile

from swarm.team.authority import in_agents_command
from swarm.team.mail.post import inbox_of
from swarm.team.status import start_of_unread
from swarm_mailbox.message import Message
from swarm_mailbox.reader import Follower, take_unread
from swarm_mailbox.watch import changes
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def receive(
    store: Store, member: Member, timeout: float, *, follow: bool = False, from_start: bool = False
) -> Iterator[Message]:
    """Wait for the first message, yield what is there, and end. An agent's mail is shown and not consumed."""
    inbox = inbox_of(store, member.name)
    deadline, unread = time.monotonic() + timeout, start_of_unread(store, member)
    follower = Follower(inbox, unread)

    is_own = not member.is_agent or (member.is_external and in_agents_command())

    found = False
    if from_start:
        for entry in takewhile(lambda entry: entry.end <= unread.offset, inbox.read()):
            if entry.message:
                found = True
                yield entry.message
    for _ in changes(inbox.path, timeout=timeout):
        store.read()  # fails once the team is deleted
        for message in take_unread(inbox, deadline) if is_own else follower.messages():
            found = True
            yield message
        if found and not follow:
            return
