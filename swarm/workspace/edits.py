"""The record of every edit: a snapshot before it, who made it, and taking it back."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from swarm.workspace import files
from swarm_teamfiles import files as disk
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import append_line, locked, read_file, read_lines, replace_file, sync, sync_folder
from swarm_teamfiles.names import derived_id

_PAGE = 4096


class Edit(BaseModel):
    at: str = Field(default_factory=timestamp)
    agent: str
    on_behalf_of: str | None = None  # the teammate or lead whose subagent it was
    path: str
    before: str | None  # digests; None is no file
    after: str | None
    undoes: str | None = None  # the agent whose earlier edits of this file it takes back

    def is_by(self, name: str) -> bool:
        return name in (self.agent, self.on_behalf_of)


class DamagedSnapshot(SwarmError):
    pass


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(files.encoded(text)).hexdigest()[:32]


def digest_of_file(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _is_torn(current: str | None, before: str | None, after: str | None) -> bool:
    if current is None or before is None or after is None:
        return False
    return is_torn(files.encoded(current), files.encoded(before), files.encoded(after))


def _put(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink()
        sync_folder(path.parent)
    else:
        save(path, files.encoded(text))


class EditLog:
    def __init__(self, folder: Path, lock: Path) -> None:
        """One lock serves every team that could be working on the same files."""
        self._folder, self._lock = folder, lock
        self._log = folder / "edits.jsonl"
        self._unfinished = folder / "unfinished.json"  # the edit that is being written

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with locked(self._lock):
            if self._unfinished.exists():
                self._clear_up(Edit.model_validate_json(read_file(self._unfinished)))
            yield

    def recover(self) -> None:
        """Clear up after a writer that was killed."""
        if self._unfinished.exists():
            with self.exclusively():
                pass

    def _clear_up(self, edit: Edit) -> None:
        """A write that was cut off is taken back, and one that was done is recorded."""
        path = Path(edit.path)
        with suppress(SwarmError, OSError):  # it has since become something else, which stays
            draft_of(path).unlink(missing_ok=True)
            current, before, after = files.load(path), self.content(edit.before), self.content(edit.after)
            if current == after:
                if edit not in self._all():
                    self._record(edit)
            elif current != before and _is_torn(current, before, after):
                _put(path, before)
        self._unfinished.unlink()

    def check(self, path: Path, current: str | None, seen: str | None, *, replaces_all: bool) -> None:
        """Refuse a change that would overwrite what the agent has not seen."""
        if current is None or seen == digest(current) or (seen is None and not (replaces_all and current)):
            return
        last = next((edit for edit in reversed([*self._all()]) if edit.path == str(path)), None)
        who = last.agent if last and last.after == digest(current) else None
        if seen is None:
            raise SwarmError(
                f"{path} exists{f', written by {who}' if who else ''}, and you have not read it. Read it first."
            )
        by = who or "a command or by the person"
        raise SwarmError(f"{path} has been changed by {by} since you read it. Read it again, then make your change.")

    def apply(self, edit: Edit, before: str | None, after: str | None) -> None:
        """It is noted as unfinished before the file changes, so that no edit can be missed or left half done."""
        with disk.without_waiting():
            self._keep(edit, before, after)
            replace_file(self._unfinished, edit.model_dump_json())
        try:
            _put(Path(edit.path), after)
        except OSError:
            self._clear_up(edit)
            raise
        self._record(edit)
        self._unfinished.unlink()

    def note(self, edit: Edit, before: str | None, after: str | None) -> None:
        """For an edit that another program has made."""
        self._keep(edit, before, after)
        self._record(edit)

    def _keep(self, edit: Edit, before: str | None, after: str | None) -> None:
        disk.make_private_folder(self._folder)
        for text, key in ((before, edit.before), (after, edit.after)):
            snapshot = self._folder / str(key)
            if text is not None and not (snapshot.exists() and digest_of_file(snapshot) == key):
                replace_file(snapshot, files.encoded(text))

    def _record(self, edit: Edit) -> None:
        append_line(self._log, edit.model_dump_json().encode())

    def content(self, key: str | None) -> str | None:
        if key is None:
            return None
        with suppress(FileNotFoundError):
            if digest(text := (self._folder / key).read_bytes().decode(errors="surrogateescape")) == key:
                return text
        raise DamagedSnapshot(f"its snapshot {self._folder / key} is damaged or missing")

    def _all(self) -> Iterator[Edit]:
        for line, _ in read_lines(self._log, 0):
            with suppress(ValidationError):  # a torn line
                yield Edit.model_validate_json(line)

    def in_effect(self) -> dict[str, list[Edit]]:
        """By file, the edits that have not been taken back."""
        self.recover()
        by_path: dict[str, list[Edit]] = {}
        for edit in self._all():
            edits = by_path.setdefault(edit.path, [])
            if edit.undoes:
                edits[:] = [earlier for earlier in edits if not earlier.is_by(edit.undoes)]
            else:
                edits.append(edit)
        return by_path

    def undo(self, path: str, edits: list[Edit], name: str, by: str) -> bool:
        """Take back one agent's edits of one file, unless anything else has changed it since the first."""
        with self.exclusively():
            try:
                current = files.load(Path(path))
            except SwarmError:
                return False
            states = [edit.before for edit in edits[1:]] + [digest(current)]
            if states != [edit.after for edit in edits] or str(Path(path).resolve()) != path:
                return False
            if edits[0].before != digest(current):
                undoing = Edit(agent=by, path=path, before=digest(current), after=edits[0].before, undoes=name)
                self.apply(undoing, current, self.content(edits[0].before))
            return True


def draft_of(path: Path) -> Path:
    """The same name each time, so that what a crash leaves can be found."""
    return path.with_name(derived_id(".swarm-draft-", path.name))


def save(path: Path, data: bytes) -> None:
    """Whole or not at all. A copy takes the file's place, unless that would lose its links, owner or attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        fd = os.open(path, os.O_RDWR | os.O_NOFOLLOW)  # which a read-only file refuses, as a rename would not
    except FileNotFoundError:
        return _replace(path, data, None)
    try:
        status = os.fstat(fd)
        if status.st_nlink == 1:
            try:
                return _replace(path, data, status)
            except OSError as error:  # it is another user's, it is a mount, or its folder is closed to us
                if disk.is_full(error):
                    raise
        return _overwrite(fd, data)
    finally:
        os.close(fd)


def _replace(path: Path, data: bytes, old: os.stat_result | None) -> None:
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        _write_at(fd, data, 0)
        if old:
            os.fchown(fd, old.st_uid, old.st_gid)
            shutil.copystat(path, draft)  # the mode, flags and extended attributes
            os.utime(fd)
        os.fsync(fd)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    finally:
        os.close(fd)
    sync_folder(path.parent)


def _overwrite(fd: int, data: bytes) -> None:
    """It grows first, so a full disk loses nothing. A kill leaves it torn, and the edit log then puts it back."""
    size = os.fstat(fd).st_size
    try:
        _write_at(fd, data[size:], size)
    except OSError:
        os.ftruncate(fd, size)
        raise
    _write_at(fd, data[:size], 0)
    os.ftruncate(fd, len(data))
    sync(fd)


def _write_at(fd: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(fd, rest, offset)
        rest, offset = rest[written:], offset + written


def is_torn(current: bytes, old: bytes, new: bytes) -> bool:
    """Whether each page is the old one or the new, as after an overwrite that was cut off."""
    grown, written = old + new[len(old) :], new + old[len(new) :]
    return len(current) >= min(len(old), len(new)) and all(
        grown.startswith(page := current[at : at + _PAGE], at) or written.startswith(page, at)
        for at in range(0, len(current), _PAGE)
    )
