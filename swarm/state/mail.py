"""A team's inboxes: appending to one, and reading all of them in time order."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from swarm.backends import backend_of
from swarm.state.members import all_agents, stored_state
from swarm_mailbox.inbox import Bookmark, Follower, Inbox, read_bookmark
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.files import append_line, locked, read_lines
from swarm_teamfiles.names import timed_id
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store

# `post` or `deliver`. The launcher uses `post`, since `deliver` may wait for the launcher.
SendFunction = Callable[[Store, Message], object]


@lru_cache(maxsize=1024)
def inbox_of(store: Store, name: str) -> Inbox:
    return Inbox(store.paths, name)


def post(store: Store, message: Message, team: TeamFile | None = None) -> bool:
    """Stamp and append. A message that comes with an id is dropped, giving False, if it was sent before."""
    once = bool(message.id)
    sender = (team or store.read()).find(message.sender)
    now = time.time_ns()
    id = message.id or timed_id("m", now // 1000)
    vars(message).update(id=id, timestamp=timestamp(now), color=sender and sender.color)  # quicker than three setattrs
    return inbox_of(store, message.to).append(message, once=once)


def start_of_unread(store: Store, member: Member) -> Bookmark:
    inbox = inbox_of(store, member.name)
    if member.is_agent and not backend_of(member).reads_own_mail:
        return inbox.locate(stored_state(store, member.name).bookmark)
    return read_bookmark(inbox)


def follow_unread(store: Store, member: Member) -> Follower:
    return Follower(inbox_of(store, member.name), start_of_unread(store, member))


@dataclass(frozen=True)
class Logged:
    message: Message
    inbox: str
    start: int
    end: int


class MailLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._followers: dict[str, Follower] = {}
        self._offsets: dict[str, int] = {}

    def skip_to(self, name: str, offset: int) -> None:
        """Someone else has been shown that inbox so far."""
        if offset != self._offsets.get(name):
            self._offsets[name] = offset
            self._followers.pop(name, None)

    def skip_before(self, moment: str) -> None:
        """Most of what is older, without reading it."""
        for path in self._store.paths.inboxes.glob("*.jsonl"):
            self.skip_to(path.stem, inbox_of(self._store, path.stem).offset_before(moment))

    def read_offsets(self) -> dict[str, int]:
        """How far each inbox has been read."""
        members = [*all_agents(self._store), *self._store.read().members]
        return {member.name: start_of_unread(self._store, member).offset for member in members}

    def fresh(self) -> list[Logged]:
        """What has come since the last call. Each inbox keeps its own order, whatever the timestamps say."""
        found = []
        for name in sorted(path.stem for path in self._store.paths.inboxes.glob("*.jsonl")):
            if name not in self._followers:
                inbox = inbox_of(self._store, name)
                self._followers[name] = Follower(inbox, Bookmark(inbox.line_end_near(self._offsets.get(name, 0))))
            moment = ("", "")
            for end, line, message, *_ in self._followers[name].entries():
                if message:
                    self._offsets[name] = end
                    moment = max(moment, (message.timestamp, message.id))
                    found.append((moment, Logged(message, name, end - len(line), end)))
        return [logged for _, logged in sorted(found, key=lambda pair: pair[0])]


class Timeline:
    """The mail numbered from 1, for good: the order is stored, so a number means the same after a restart."""

    def __init__(self, store: Store) -> None:
        self._store, self._log = store, MailLog(store)
        self._path, self._read = store.paths.root / "timeline.txt", 0
        self._places: list[tuple[str, int]] = []

    def advance(self) -> int:
        """Gives the last number."""
        with locked(self._path.with_suffix(".lock")):
            self._catch_up()
            if fresh := self._log.fresh():
                append_line(self._path, "\n".join(f"{m.inbox} {m.start} {m.end} ." for m in fresh).encode())
                self._catch_up()
        return len(self._places)

    def message(self, number: int) -> Message | None:
        name, start = self._places[number - 1]
        return next(inbox_of(self._store, name).messages(start), None)

    def _catch_up(self) -> None:
        ends = {}
        for line, end in read_lines(self._path, self._read):
            self._read = end
            if line.rstrip().endswith(b" ."):  # a torn line does not
                name, start, after, _ = line.decode().split()
                self._places.append((name, int(start)))
                ends[name] = int(after)
        for name, offset in ends.items():
            self._log.skip_to(name, offset)
