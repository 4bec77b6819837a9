"""The record of every edit: a snapshot before it, who made it, and taking it back."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from swarm.workspace import files
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, make_private_folder, replace_file
from swarm_teamfiles.journal import append_line, read_lines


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


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def _put(path: str, text: str | None) -> None:
    Path(path).unlink() if text is None else files.save(Path(path), text)


class EditLog:
    def __init__(self, folder: Path, lock: Path) -> None:
        """One lock serves every team that could be working on the same files."""
        self._folder, self._lock = folder, lock
        self._log = folder / "edits.jsonl"

    def exclusively(self) -> AbstractContextManager[int]:
        return locked(self._lock)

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
        """The record is on disk before the file changes, so that no edit can be missed."""
        self.note(edit, before, after)
        try:
            _put(edit.path, after)
        except OSError:
            self._record(edit.model_copy(update={"before": edit.after, "after": edit.before}))
            raise

    def note(self, edit: Edit, before: str | None, after: str | None) -> None:
        make_private_folder(self._folder)
        for text, key in ((before, edit.before), (after, edit.after)):
            if text is not None and not (blob := self._folder / str(key)).exists():
                replace_file(blob, text.encode(errors="surrogateescape"), durable=text is before)
        self._record(edit)

    def _record(self, edit: Edit) -> None:
        append_line(self._log, edit.model_dump_json().encode())

    def content(self, key: str | None) -> str | None:
        return None if key is None else (self._folder / key).read_bytes().decode(errors="surrogateescape")

    def _all(self) -> Iterator[Edit]:
        for line, _ in read_lines(self._log, 0):
            with suppress(ValidationError):  # torn, so its edit was never made
                yield Edit.model_validate_json(line)

    def standing(self) -> dict[str, list[Edit]]:
        """By file, the edits that have not been taken back."""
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
                _put(path, self.content(edits[0].before))
                self._record(undoing)  # only afterwards, so that one that failed can be tried again
            return True
