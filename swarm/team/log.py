"""All of a team's mail, in time order."""

from collections import defaultdict
from dataclasses import dataclass

from swarm.team.post import inbox_of
from swarm_mailbox.message import Message
from swarm_teamfiles.files import locked
from swarm_teamfiles.journal import append_line, read_lines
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
        for line, end in read_lines(self._path, self._read):
            self._read = end
            if line.rstrip().endswith(b" ."):  # a torn line does not
                name, start, after, _ = line.decode().split()
                self._places.append((name, int(start)))
                self._log.offsets[name] = int(after)
