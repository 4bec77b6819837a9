"""The record of every edit: a snapshot before it, who made it, and taking it back."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from swarm.workspace import files
from swarm.workspace.holding import held_folder
from swarm.workspace.sandbox.guard import admit
from swarm.workspace.writes import draft_of, is_torn, save
from swarm_teamfiles import files as disk
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import append_line, locked, read_file, read_lines, replace_file, sync_folder

_PLAIN, _LINK = "100644", "120000"
_FEW = 20  # snapshots, which are synced one by one


class Edit(BaseModel):
    at: str = Field(default_factory=timestamp)
    agent: str
    on_behalf_of: str | None = None  # the teammate or lead whose subagent it was
    path: str = ""
    before: str | None = None  # digests; None is no file
    after: str | None = None
    undoes: str | None = None  # the agent whose earlier edits of this file it takes back
    redoes: str | None = None  # the agent whose edits it brings back after that
    undo_id: str = ""  # the same for all the files of one `undo`
    modes: tuple[str, str] | None = None  # in octal, before and after. A file tool changes none, and makes no link
    overlap: list[str] = []  # the others who may have made it, since their commands ran at the same time
    precedes: bool = False  # a command made it before a file tool's edit that was recorded first
    unkept: str = ""  # why there are no snapshots
    is_older: bool = (
        False  # the file is new here and older than the command, so it may be the only copy of an ignored one
    )
    folders: dict[str, str] = {}  # the modes of a removed file's folders, where they are not the usual ones

    def is_by(self, name: str) -> bool:
        return name in (self.agent, self.on_behalf_of, *self.overlap)


Noted = tuple[Edit, str | None, str | None]  # with the content before and after


@dataclass(frozen=True)
class Version:
    """A file's content, or a link's target, with its mode in octal."""

    text: str | None = None
    mode: str = ""

    def with_text(self, text: str | None) -> "Version":
        return Version() if text is None else Version(text, self.mode or _PLAIN)


def version_of(path: Path) -> Version:
    if path.parent.resolve() != path.parent or not (path.is_symlink() or path.is_file()):
        return Version()
    if path.is_symlink():
        return Version(os.readlink(path), _LINK)
    return Version(files.load(path), f"{path.stat().st_mode:o}")


class DamagedSnapshot(SwarmError):
    pass


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(files.encoded(text)).hexdigest()[:32]


def _line(edit: Edit) -> bytes:
    """Not pydantic's own JSON, which cannot hold a file name that is not UTF-8."""
    always = {"at", "agent", "on_behalf_of", "path", "before", "after", "undoes"}
    return json.dumps(
        edit.model_dump(include=always) | edit.model_dump(exclude_defaults=True), separators=(",", ":")
    ).encode()


def digest_of_file(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _is_torn(current: str | None, before: str | None, after: str | None) -> bool:
    if current is None or before is None or after is None:
        return False
    return is_torn(files.encoded(current), files.encoded(before), files.encoded(after))


def _put(path: Path, text: str | None, mode: str = "") -> None:
    """With no mode, the file keeps its own."""
    admit(path)
    with held_folder(path.parent, make=True) as folder:
        file = folder / path.name
        for empty, _, _ in os.walk(file, topdown=False) if mode and not file.is_symlink() else ():
            os.rmdir(empty)  # which a command has put in the file's place
        if text is None or mode == _LINK or (mode and file.is_symlink()):
            file.unlink(missing_ok=bool(mode))
        if text is None:
            sync_folder(folder)
        elif mode == _LINK:
            file.symlink_to(text)
        else:
            if mode and file.exists() and not os.access(file, os.W_OK):  # a command has made it read-only
                file.chmod(0o600)
            save(file, files.encoded(text))
            if mode and f"{file.stat().st_mode:o}" != mode:
                file.chmod(int(mode, 8) & 0o7777)


class EditLog:
    def __init__(self, folder: Path, lock: Path) -> None:
        """One lock serves every team that could be working on the same files."""
        self.folder, self._lock = folder, lock
        self._log = folder / "edits.jsonl"
        self._unfinished = folder / "unfinished.json"  # the edit that is being written

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with locked(self._lock):
            if self._unfinished.exists():
                self._clear_up(Edit.model_validate(json.loads(read_file(self._unfinished))))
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
            current, before, after = version_of(path).text, self.content(edit.before), self.content(edit.after)
            if current == after:
                if edit not in self.since(0):
                    self._record(edit)
            elif current != before and _is_torn(current, before, after):
                _put(path, before)
        self._unfinished.unlink()

    def check(self, path: Path, current: str | None, seen: str | None, *, replaces_all: bool) -> None:
        """Refuse a change that would overwrite what the agent has not seen."""
        if current is None or seen == digest(current) or (seen is None and not (replaces_all and current)):
            return
        last = next((edit for edit in reversed([*self.since(0)]) if edit.path == str(path)), None)
        who = last.agent if last and not last.overlap and last.after == digest(current) else None
        if seen is None:
            raise SwarmError(
                f"{path} exists{f', written by {who}' if who else ''}, and you have not read it. Read it first."
            )
        by = who or "a command or by the person"
        if who and last and last.modes and not (last.undoes or last.redoes):
            by = f"a command that {who} ran"
        raise SwarmError(f"{path} has been changed by {by} since you read it. Read it again, then make your change.")

    def apply(self, edit: Edit, before: str | None, after: str | None) -> None:
        """It is noted as unfinished before the file changes, so that no edit can be missed or left half done."""
        with disk.without_waiting():
            self._keep(edit, before, after)
            replace_file(self._unfinished, _line(edit))
        try:
            _put(Path(edit.path), after, edit.modes[1] if edit.modes else "")
        except OSError:
            self._clear_up(edit)
            raise
        self._record(edit)
        self._unfinished.unlink()

    def note(self, edit: Edit, before: str | None, after: str | None) -> None:
        """For an edit that another program has made."""
        self._keep(edit, before, after)
        self._record(edit)

    def note_all(self, edits: Iterable[Noted]) -> None:
        """For what a command has done."""
        noted, written = [], []
        for edit, before, after in edits:
            written += self._keep(edit, before, after, durable=False)
            noted.append(edit)
        if len(written) > _FEW:
            os.sync()
        elif written:
            for path in (*written, self.folder):
                sync_folder(path)  # which syncs a file as well
        if noted:
            append_line(self._log, b"\n".join(map(_line, noted)))

    def _keep(self, edit: Edit, before: str | None, after: str | None, *, durable: bool = True) -> list[Path]:
        """Gives the snapshots that are new."""
        written = []
        disk.make_private_folder(self.folder)
        for text, key in ((before, edit.before), (after, edit.after)):
            snapshot = self.folder / str(key)
            if text is not None and not (snapshot.exists() and digest_of_file(snapshot) == key):
                replace_file(snapshot, files.encoded(text), durable=durable)
                written.append(snapshot)
        return written

    def _record(self, edit: Edit) -> None:
        append_line(self._log, _line(edit))

    def content(self, key: str | None) -> str | None:
        if key is None:
            return None
        with suppress(FileNotFoundError):
            if digest(text := (self.folder / key).read_bytes().decode(errors="surrogateescape")) == key:
                return text
        raise DamagedSnapshot(f"its snapshot {self.folder / key} is damaged or missing")

    def size(self) -> int:
        return disk.size_of(self._log)

    def since(self, offset: int) -> Iterator[Edit]:
        for line, _ in read_lines(self._log, offset):
            with suppress(ValueError):  # a torn line
                yield Edit.model_validate(json.loads(line))

    def in_effect(self) -> dict[str, list[Edit]]:
        """By file, the edits that have not been taken back."""
        return self._replay()[0]

    def last_undo(self, name: str) -> list[Edit]:
        """The edits with which an agent's work was last taken back, and that still stand."""
        undos = sorted((undo for undo in self._replay()[1] if undo.undoes == name), key=lambda undo: undo.at)
        return [undo for undo in undos if undo.undo_id == undos[-1].undo_id]

    def _replay(self) -> tuple[dict[str, list[Edit]], list[Edit]]:
        self.recover()
        by_path: dict[str, list[Edit]] = {}
        undone: dict[tuple[str, str], tuple[Edit, list[Edit]]] = {}
        for edit in self.since(0):
            edits = by_path.setdefault(edit.path, [])
            if edit.undoes:
                undone[edit.path, edit.undo_id] = (edit, [earlier for earlier in edits if earlier.is_by(edit.undoes)])
                edits[:] = [earlier for earlier in edits if not earlier.is_by(edit.undoes)]
            elif edit.redoes:
                edits += undone.pop((edit.path, edit.undo_id), (edit, []))[1]
            else:
                later = (at for at in reversed(range(len(edits))) if edit.precedes and edits[at].before == edit.after)
                edits.insert(next(later, len(edits)), edit)
        return by_path, [undo for undo, _ in undone.values()]

    def take_back(self, edits: list[Edit], record: Edit) -> bool:
        """Put a file back as it was before some edits, unless anything else has changed it since the first.

        `record` says who does so, and why.
        """
        path, modes = Path(record.path), [edit.modes for edit in edits if edit.modes]
        with self.exclusively():
            try:
                current = version_of(path)
            except SwarmError:
                return False
            states = [edit.before for edit in edits[1:]] + [digest(current.text)]
            is_other_kind = (current.mode == _LINK) != (bool(modes) and modes[-1][1] == _LINK)
            if states != [edit.after for edit in edits] or is_other_kind or path.parent.resolve() != path.parent:
                return False
            earlier = Version(None, modes[0][0] if modes else current.mode).with_text(self.content(edits[0].before))
            if earlier != current:
                fields = {
                    "before": digest(current.text),
                    "after": edits[0].before,
                    "modes": (current.mode, earlier.mode),
                }
                missing = {
                    folder: mode
                    for edit in edits
                    for folder, mode in edit.folders.items()
                    if not os.path.exists(folder)
                }
                for folder in sorted(missing) if earlier.text is not None else ():
                    with held_folder(Path(folder), make=True) as made:
                        made.chmod(int(missing[folder], 8) & 0o7777 | 0o700)
                self.apply(record.model_copy(update=fields), current.text, earlier.text)
            return True
