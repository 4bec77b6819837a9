"""Appending to an inbox and reading from an offset."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from swarm_mailbox.message import Message
from swarm_teamfiles.journal import append_line, read_lines, size_of
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.parsing import problems
from swarm_teamfiles.paths import TeamPaths

_parse = Message.__pydantic_validator__.validate_json


class Entry(NamedTuple):
    """A line: a message, or a problem, or neither if it is blank."""

    end: int
    message: Message | None = None
    problem: str | None = None


class Inbox:
    def __init__(self, team: TeamPaths, name: str) -> None:
        self.name = name
        self.path = team.of(name).inbox
        self.read_mark = team.of(name).read_mark
        self._sent = team.sent

    def append(self, message: Message, *, once: bool = False) -> bool:
        """With `once`, a message whose sender has used its id here before is dropped, giving False."""
        return append_line(self.path, message.line(), partial(self._is_new, message) if once else None)

    def _is_new(self, message: Message, fd: int, offset: int) -> bool:
        # The offset is noted before the write, so it proves nothing until the line there is checked.
        note = self._sent / derived_id("", self.name, message.sender, message.id, length=20)
        if note.is_symlink():
            line, _ = next(read_lines(self.path, int(os.readlink(note))), (b"", 0))
            earlier = self._entry(line, 0).message
            if earlier and (earlier.id, earlier.sender) == (message.id, message.sender):
                return False
            note.unlink()
        note.symlink_to(Path(str(offset)))
        return True

    def size(self) -> int:
        return size_of(self.path)

    def read(self, offset: int = 0) -> Iterator[Entry]:
        for line, end in read_lines(self.path, self._within(offset)):
            entry = self._entry(line, end)
            # A last line with no newline counts if it is whole and no writer could still take it back.
            if line.endswith(b"\n") or (entry.message and not is_held(self.path) and self.size() >= end):
                yield entry

    def messages(self, offset: int = 0) -> Iterator[Message]:
        return (entry.message for entry in self.read(offset) if entry.message)

    def count(self, offset: int) -> int:
        """How many messages lie past an offset. A deep backlog is counted by lines, without parsing."""
        offset = self._within(offset)
        if self.size() - offset < 256 * 1024:
            return sum(1 for _ in self.messages(offset))
        with open(self.path, "rb", buffering=0) as file:
            file.seek(offset)
            return sum(chunk.count(b"\n") for chunk in iter(partial(file.read, 256 * 1024), b""))

    def _within(self, offset: int) -> int:
        """An inbox that someone emptied or rewrote by hand starts again: the offset is then no line's end."""
        size = self.size()
        if offset in (0, size):
            return offset
        if offset > size:
            return 0
        with open(self.path, "rb", buffering=0) as file:
            around = os.pread(file.fileno(), 2, offset - 1)
        return offset if b"\n" in around or around == b"}{" else 0

    def _entry(self, line: bytes, end: int) -> Entry:
        try:
            message: Message = _parse(line.removeprefix(BOM_UTF8))
        except ValidationError as error:
            if not line.removeprefix(BOM_UTF8).strip():
                return Entry(end)
            where = f"byte {end - len(line)} of {self.path}"
            return Entry(end, problem=f"Skipped a malformed line at {where} ({problems(error)}).")
        if not (message.id and message.to):
            message.id = message.id or derived_id("m", self.name, end - len(line))
            message.to = message.to or self.name
        return Entry(end, message)
