"""Blocking until there is mail, or until the team is quiet."""

import time
from collections.abc import Callable, Iterator
from itertools import takewhile

from swarm.team.authority import in_agents_command
from swarm.team.post import inbox_of
from swarm.team.status import busy_members, unread_offset
from swarm_mailbox.message import Message
from swarm_mailbox.reader import take_unread
from swarm_mailbox.watch import changes
from swarm_teamfiles.errors import TimedOut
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


def wait_until_quiet(
    store: Store, timeout: float, on_busy: Callable[[list[str]], None] = lambda _: None, *, commands: bool = True
) -> None:
    busy: list[str] = []
    for _ in changes(store.paths.members, timeout=timeout, rescan=0.25):
        started = time.monotonic()
        if not (busy := busy_members(store, commands=commands)):
            return
        on_busy(busy)
        time.sleep(10 * (time.monotonic() - started))  # a large team changes without pause
    raise TimedOut(f"Still busy after {timeout:g} s: {', '.join(busy)}. See `swarm status`.")
