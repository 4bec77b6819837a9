"""All of a team's mail, in time order."""

from collections import defaultdict
from dataclasses import dataclass

from swarm.team.mail.post import inbox_of
from swarm_mailbox.message import Message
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
        self.offsets: dict[str, int] = defaultdict(int)

    def fresh(self) -> list[Logged]:
        """What has come since the last call. Each inbox keeps its own order, whatever the timestamps say."""
        found = []
        for name in sorted(path.stem for path in self._store.paths.inboxes.glob("*.jsonl")):
            moment = ("", "")
            for end, message, _ in inbox_of(self._store, name).read(self.offsets[name]):
                start, self.offsets[name] = self.offsets[name], end
                if message:
                    moment = max(moment, (message.timestamp, message.id))
                    found.append((moment, Logged(message, name, start if start < end else 0, end)))
        return [logged for _, logged in sorted(found, key=lambda pair: pair[0])]
