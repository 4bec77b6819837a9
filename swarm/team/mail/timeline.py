"""A team's mail, numbered for the page's event stream."""

from swarm.team.mail.log import MailLog
from swarm.team.mail.post import inbox_of
from swarm_mailbox.message import Message
from swarm_teamfiles.files import locked
from swarm_teamfiles.journal import append_line, read_lines
from swarm_teamfiles.store import Store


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
