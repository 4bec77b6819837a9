"""All of a team's mail, in time order."""

from dataclasses import dataclass

from swarm.team.mail.post import inbox_of
from swarm_mailbox.bookmark import Bookmark
from swarm_mailbox.message import Message
from swarm_mailbox.reader import Follower
from swarm_teamfiles.store import Store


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
