"""Finding mail, a page at a time from the newest. It reads no further back than the page reaches."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from swarm.state.mail import inbox_of
from swarm_mailbox.message import Message
from swarm_teamfiles.store import Store


@dataclass(frozen=True)
class MailQuery:
    text: str = ""
    member: str = ""  # from or to
    type: str = ""
    until: str = ""  # a timestamp
    before: dict[str, int] | None = None  # from `MailPage.older`

    def matches(self, message: Message, inbox: str) -> bool:
        if self.member not in ("", message.sender, inbox) or self.type not in ("", message.type):
            return False
        if self.until and message.timestamp > self.until:
            return False
        return self.text.lower() in f"{message.text}\n{message.summary or ''}".lower()


@dataclass
class Found:
    """A broadcast is one, with all its recipients."""

    key: str
    message: Message
    recipients: list[str]

    def is_copied_in(self, other: Message) -> bool:
        own = self.message
        is_same = (own.sender, own.text, own.summary) == (other.sender, other.text, other.summary)
        return bool(own.broadcast and other.broadcast and is_same and other.to not in self.recipients)


@dataclass
class MailPage:
    found: list[Found] = field(default_factory=list)
    older: dict[str, int] | None = None  # where each inbox is to be read back from, if there is more


def _matches(store: Store, name: str, query: MailQuery) -> Iterator[tuple[tuple[str, str], str, int, Message]]:
    """Each with the moment to sort it by. A line that was written by hand has none, and gets its successor's."""
    moment = ("~", "")
    start = None if query.before is None else query.before.get(name, 0)
    for entry in inbox_of(store, name).newest_first(start, query.text or query.type):
        if (message := entry.message) and query.matches(message, name):
            moment = min(moment, (message.timestamp, message.id)) if message.timestamp else moment
            yield moment, name, entry.end, message


def search_mail(store: Store, query: MailQuery, count: int) -> MailPage:
    names = [path.stem for path in store.paths.inboxes.glob("*.jsonl")]
    page, readers = MailPage(), {name: _matches(store, name, query) for name in names}
    heads: dict[str, int] = {}  # by inbox, the end of the newest match that is not on the page

    def noting(name: str) -> Iterator[tuple[tuple[str, str], str, int, Message]]:
        for match in readers[name]:
            heads[name] = match[2]
            yield match
        heads.pop(name, None)

    for _, name, end, message in heapq.merge(*map(noting, names), key=lambda match: match[0], reverse=True):
        if copy := next((found for found in reversed(page.found) if found.is_copied_in(message)), None):
            copy.recipients.append(message.to)
        elif len(page.found) == count:
            page.older = heads
            break
        else:
            page.found.append(Found(f"{name}-{end}", message, [message.to]))
    return page
