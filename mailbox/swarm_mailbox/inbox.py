"""Appending to an inbox, and reading from a bookmark that survives edits to the file.

People and scripts keep their place in a read mark. An agent keeps its place in its transcript.
"""

import logging
import os
import threading
import time
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import blake2b
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from swarm_mailbox.message import Message
from swarm_teamfiles import files
from swarm_teamfiles.errors import SwarmError, problems
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.paths import TeamPaths

RECENT_LINES = 16
_CHECKED_BYTES = 200
_OUT_OF_ORDER = 100  # lines, at most: a message is stamped before its writer has the lock
_SAVING_TAKES = 0.1  # an editor empties a file before it writes it again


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


class Inbox:
    def __init__(self, team: TeamPaths, name: str) -> None:
        self.name = name
        self.path = team.of(name).inbox
        self.read_mark = team.of(name).read_mark
        self.bookmark_file = team.of(name).bookmark
        self._sent = team.sent

    def append(self, message: Message, *, once: bool = False) -> bool:
        """With `once`, a message whose sender has used its id here before is dropped, giving False."""
        return files.append_line(self.path, message.line(), partial(self._is_new, message) if once else None)

    def _is_new(self, message: Message, fd: int, offset: int) -> bool:
        # The offset is noted before the write, so it proves nothing until the line there is checked.
        note = self._sent / derived_id("", self.name, message.sender, message.id, length=20)
        if note.is_symlink():
            for start in (int(os.readlink(note)), 0):  # an edit by hand may have moved the line
                if any((m.id, m.sender) == (message.id, message.sender) for m in self._whole_messages(start)):
                    return False
            note.unlink()
        note.symlink_to(Path(str(offset)))
        files.sync_folder(self._sent)
        return True

    def _whole_messages(self, offset: int) -> Iterator[Message]:
        """For the holder of the lock, who need not fear a line that is still being written."""
        return filter(None, (self._entry(line, end).message for line, end in files.read_lines(self.path, offset)))

    def sync(self) -> None:
        """Before mail is marked as read: `echo >>` does not sync its line."""
        with suppress(FileNotFoundError), open(self.path, "rb", buffering=0) as file:
            files.sync(file.fileno())

    def size(self) -> int:
        return files.size_of(self.path)

    def read(self, offset: int = 0) -> Iterator[Entry]:
        for line, end in files.read_lines(self.path, self.line_end_near(offset)):
            entry = self._entry(line, end)
            # A last line with no newline counts if it is whole and no writer could still take it back.
            if line.endswith(b"\n") or (entry.message and not files.is_held(self.path) and self.size() >= end):
                yield entry

    def messages(self, offset: int = 0) -> Iterator[Message]:
        return (entry.message for entry in self.read(offset) if entry.message)

    def count(self, offset: int, without: tuple[str, ...] = ()) -> int:
        """The messages past an offset, but for some types. A deep backlog is counted by lines, without parsing."""
        offset = self.line_end_near(offset)
        if self.size() - offset < 256 * 1024:
            return sum(message.type not in without for message in self.messages(offset))
        count, marks = 0, [f'"type":"{type}"'.encode() for type in without]
        with open(self.path, "rb") as file:
            file.seek(offset)
            while chunk := file.read(256 * 1024) + file.readline():
                count += chunk.count(b"\n") - sum(map(chunk.count, marks))
        return count

    def newest_first(self, offset: int | None = None, containing: str = "") -> Iterator[Entry]:
        """The messages before an offset. With `containing`, lines that surely lack it, in any case, are not parsed."""
        is_spelt_plainly = containing.isascii() and containing.isprintable() and not set(containing) & set("\"\\/<>&'")
        wanted = containing.lower().encode() if is_spelt_plainly else b""
        for line, end in files.read_lines_backwards(self.path, offset):
            if wanted in line.lower() and (entry := self._entry(line, end)).message:
                yield entry

    def offset_before(self, moment: str) -> int:
        """A place before all that was sent since then. Lines are not quite in order, so this errs on the early side."""
        older = 0
        for end, _, message, *_ in self.newest_first():
            older = older + 1 if message and "" < message.timestamp < moment else 0
            if older == _OUT_OF_ORDER:
                return end
        return 0

    def holds(self, bookmark: Bookmark) -> bool:
        """Whether the file still has at that place what it had."""
        offset, landmarks = bookmark
        if offset == 0:
            return True
        if landmarks and landmarks.checked_bytes:
            tail = self._bytes_at(offset - landmarks.checked_bytes, landmarks.checked_bytes)
            return key_of(tail) == landmarks.checksum
        return self.line_end_near(offset) == offset

    def locate(self, bookmark: Bookmark) -> Bookmark:
        """The bookmark if it holds. Otherwise the place after the last line that it remembers, or the start."""
        if self.holds(bookmark):
            return bookmark
        with suppress(FileNotFoundError):
            if abs(time.time() - self.path.stat().st_mtime) < _SAVING_TAKES:
                time.sleep(_SAVING_TAKES)
        return self._search(bookmark.landmarks) if bookmark.landmarks else Bookmark()

    def _search(self, landmarks: Landmarks) -> Bookmark:
        remembered = {*landmarks.recent, landmarks.last_id}
        found, moved, cursor = Bookmark(), None, Cursor(Bookmark())
        for entry in self.read():
            cursor.advance(entry)
            if cursor.recent and cursor.recent[-1] in remembered:
                remembered.remove(cursor.recent[-1])  # a later line with the same key is another message
                found, moved = cursor.bookmark, None
                if cursor.recent[-1] in landmarks.recent[-1:]:
                    break
            elif len(remembered) == len({*landmarks.recent, landmarks.last_id}) and cursor.is_past(landmarks, entry):
                found = cursor.bookmark
            elif moved is None and cursor.ends_like(landmarks):
                moved = cursor.bookmark
        return moved or found

    def _bytes_at(self, offset: int, count: int) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:
                return os.pread(file.fileno(), count, offset)
        except FileNotFoundError:
            return b""

    def line_end_near(self, offset: int) -> int:
        """A bare offset is a little off once an earlier line has been edited."""
        size = self.size()
        if offset == 0 or offset >= size:
            return min(offset, size)
        around = self._bytes_at(offset - 1, 2)
        if b"\n" in around or around == b"}{":
            return offset
        line, end = next(((line, end) for line, end in files.read_lines(self.path, 0) if end > offset), (b"", size))
        return min(end - len(line), end, key=lambda edge: abs(edge - offset))

    def _entry(self, line: bytes, end: int) -> Entry:
        try:
            message = Message.model_validate_json(line.removeprefix(BOM_UTF8))
        except ValidationError as error:
            if not line.removeprefix(BOM_UTF8).strip():
                return Entry(end, line)
            where = f"byte {end - len(line)} of {self.path}"
            return Entry(end, line, problem=f"Skipped a malformed line at {where} ({problems(error)}).")
        has_id = bool(message.id and message.timestamp)
        if not (message.id and message.to):
            message.id = message.id or derived_id("m", self.name, end - len(line))
            message.to = message.to or self.name
        return Entry(end, line, message, None, has_id)


log = logging.getLogger("swarm")
_reading: set[tuple[int, int, Path]] = set()


def _stored_bookmark(inbox: Inbox) -> Bookmark:
    try:
        offset, _, landmarks = files.read_file(inbox.bookmark_file).partition(b" ")
        return Bookmark(int(offset), Landmarks.model_validate_json(landmarks))
    except (FileNotFoundError, ValueError):
        return Bookmark()


def _marked_offset(inbox: Inbox) -> int:
    try:
        return int(files.read_file(inbox.read_mark))
    except (FileNotFoundError, ValueError):
        return 0  # to show mail twice is better than to lose it


def read_bookmark(inbox: Inbox) -> Bookmark:
    """The mark moves with each message, and the bookmark is synced once a reading is over."""
    stored, marked = _stored_bookmark(inbox), _marked_offset(inbox)
    if marked <= stored.offset or not inbox.holds(stored) or marked > inbox.size():
        return inbox.locate(stored)
    cursor = Cursor(stored)
    for entry in takewhile(lambda entry: entry.end <= marked, inbox.read(stored.offset)):
        cursor.advance(entry)
    return cursor.bookmark


@contextmanager
def _mark(path: Path, timeout: float) -> Iterator[int]:
    """Readers take turns, so that each message goes to one. A thread does not wait for itself."""
    reader = (os.getpid(), threading.get_ident(), path)
    if reader in _reading:
        with open(files.open_private(path), "rb") as file:
            yield file.fileno()
        return
    with files.locked(path, timeout) as fd:
        _reading.add(reader)
        try:
            yield fd
        finally:
            _reading.discard(reader)


def take_unread(inbox: Inbox, deadline: float = 0) -> Iterator[Message]:
    """Yield what is there now. A message is marked read when the caller comes back for the next."""
    with _mark(inbox.read_mark, max(files.LOCK_TIMEOUT, deadline - time.monotonic())) as fd:
        last, cursor = inbox.size(), Cursor(read_bookmark(inbox))
        if cursor.offset < last:
            inbox.sync()
        try:
            for entry in inbox.read(cursor.offset):
                if entry.end > last:
                    return
                if entry.message:
                    yield entry.message
                elif entry.problem:
                    log.warning(entry.problem)
                _set_mark(inbox, fd, entry.end)
                cursor.advance(entry)
        finally:
            with suppress(SwarmError, OSError):  # the mark alone will do, on a full disk or in a deleted team
                _store_bookmark(inbox, fd, cursor.bookmark)


def _set_mark(inbox: Inbox, fd: int, offset: int) -> None:
    files.with_room(inbox.read_mark, partial(os.pwrite, fd, b"%20d\n" % offset, 0))


def _store_bookmark(inbox: Inbox, fd: int, bookmark: Bookmark) -> None:
    stored = _stored_bookmark(inbox)
    if bookmark.offset > stored.offset or not inbox.holds(stored):
        if not inbox.holds(stored):
            _set_mark(inbox, fd, bookmark.offset)  # it counted the bytes of the file as it was
        files.replace_file(
            inbox.bookmark_file, f"{bookmark.offset} {(bookmark.landmarks or Landmarks()).model_dump_json()}"
        )


class Follower:
    """Shows an inbox as it grows, and marks nothing."""

    def __init__(self, inbox: Inbox, start: Bookmark) -> None:
        self._inbox, self._cursor = inbox, Cursor(start)

    def entries(self) -> Iterator[Entry]:
        """What has come since the last call."""
        self._cursor = Cursor(self._inbox.locate(self._cursor.bookmark))
        for entry in self._inbox.read(self._cursor.offset):
            self._cursor.advance(entry)
            yield entry

    def messages(self) -> Iterator[Message]:
        return (entry.message for entry in self.entries() if entry.message)
