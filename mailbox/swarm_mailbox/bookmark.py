"""A reader's place in an inbox, which can be found again after the file was edited or lost its end."""

from collections import deque
from hashlib import blake2b
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from swarm_mailbox.message import Message

RECENT_LINES = 16
_CHECKED_BYTES = 200


def key_of(data: bytes) -> str:
    return blake2b(data, digest_size=6).hexdigest()


class Entry(NamedTuple):
    """A line: a message, or a problem, or neither if it is blank."""

    end: int
    line: bytes
    message: Message | None = None
    problem: str | None = None
    has_id: bool = False  # swarm wrote it, so it is known by its id whatever becomes of its text


class Landmarks(BaseModel):
    """What lay just before an offset. A line with no id is known by its text and its distance from the last id."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    checked_bytes: int = 0
    checksum: str = ""
    recent: tuple[str, ...] = ()  # the keys of the last lines
    last_id: str = ""  # the key of the last line that had an id
    lines_since: int = 0
    # For when none of those is found:
    last_two: str = ""  # a key of the last two lines' text, wherever they stand
    first: str = ""  # the key of the inbox's first line
    sent: str = ""  # when the last line with an id was sent


_NONE = Landmarks.model_construct()


class Bookmark(NamedTuple):
    offset: int = 0
    landmarks: Landmarks | None = None


class Cursor:
    """A bookmark that moves."""

    def __init__(self, start: Bookmark) -> None:
        known = start.landmarks or _NONE
        self.offset = start.offset
        self.recent = deque(known.recent, RECENT_LINES)
        self.first = known.first
        self._last_id, self._lines_since, self._sent = known.last_id, known.lines_since, known.sent
        self._start, self._last_line = start, b""
        self._last_text, self._last_two = known.last_two.partition(" ")[2], known.last_two

    def advance(self, entry: Entry) -> None:
        is_first, self.offset, self._last_line = self.offset == 0, entry.end, entry.line
        if entry.message and entry.has_id:
            self._last_id, self._lines_since = key_of(entry.message.id.encode()), 0
            self._sent, self._last_text, self._last_two = entry.message.timestamp, "", ""
            self.recent.append(self._last_id)
        elif entry.message or entry.problem:
            self._lines_since += 1
            text = key_of(entry.line.strip())
            self._last_text, self._last_two = text, f"{self._last_text} {text}"
            self.recent.append(key_of(f"{self._last_id} {self._lines_since} {text}".encode()))
        if is_first and self.recent:
            self.first = self.recent[-1]

    def is_past(self, landmarks: Landmarks, entry: Entry) -> bool:
        """Whether the entry just passed had been read, judging by when it was sent. The inbox must be the same one."""
        return bool(entry.has_id and self.first == landmarks.first and self._sent < landmarks.sent)

    def ends_like(self, landmarks: Landmarks) -> bool:
        return self._last_two == landmarks.last_two and len(self._last_two.split()) == 2

    @property
    def bookmark(self) -> Bookmark:
        if self.offset != self._start.offset:
            tail = self._last_line[-_CHECKED_BYTES:]
            landmarks = Landmarks(
                checked_bytes=len(tail),
                checksum=key_of(tail),
                recent=tuple(self.recent),
                last_id=self._last_id,
                lines_since=self._lines_since,
                last_two=self._last_two,
                first=self.first,
                sent=self._sent,
            )
            self._start = Bookmark(self.offset, landmarks)
        return self._start
