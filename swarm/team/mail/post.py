"""Putting a message in an inbox. `routing.deliver` adds waking the recipient."""

import time
from collections.abc import Callable
from functools import lru_cache

from swarm_mailbox.inbox import Inbox
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.names import timed_id
from swarm_teamfiles.schema import TeamFile
from swarm_teamfiles.store import Store

# `post` or `deliver`. Whoever sweeps for members to start posts, since it must not wait on itself.
Courier = Callable[[Store, Message], object]


@lru_cache(maxsize=1024)
def inbox_of(store: Store, name: str) -> Inbox:
    return Inbox(store.paths, name)


def post(store: Store, message: Message, team: TeamFile | None = None) -> bool:
    """Stamp and append. A message that comes with an id is dropped, giving False, if it was sent before."""
    once = bool(message.id)
    sender = (team or store.read()).find(message.sender)
    now = time.time_ns()
    stamps = {
        "id": message.id or timed_id("m", now // 1000),
        "timestamp": timestamp(now),
        "color": sender and sender.color,
    }
    vars(message).update(stamps)
    return inbox_of(store, message.to).append(message, once=once)
