"""Tasks on disk, which is the only place where they are kept.

A task stays in `open/` until its end has been told, so recovery after a crash looks only there.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from swarm.tasks.record import Task
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import append_bytes, locked, make_private_folder, open_private, read_file, replace_file
from swarm_teamfiles.space import with_room
from swarm_teamfiles.text import headline


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.open_folder = folder / "open"

    def open_file(self, id: str) -> Path:
        return self.open_folder / f"{id}.json"

    def output_file(self, id: str) -> Path:
        return self.folder / f"{id}.out"

    def add(self, task: Task, *, durable: bool = True) -> Task:
        make_private_folder(self.open_folder)
        with open(open_private(self.output_file(task.id)), "rb"):
            replace_file(self.open_file(task.id), task.model_dump_json(), durable=durable)
        return task

    def find(self, id: str) -> Task | None:
        if re.fullmatch(r"[a-z][a-z0-9]{8}", id):
            for path in (self.open_file(id), self.folder / f"{id}.json"):
                with suppress(FileNotFoundError, ValidationError):
                    return Task.model_validate_json(read_file(path))
        return None

    def get(self, id: str) -> Task:
        if task := self.find(id):
            return task
        raise SwarmError(f"There is no task {headline(id, 40)!r}. `swarm tasks list` shows them.")

    @contextmanager
    def edit(self, id: str) -> Iterator[Task]:
        self.get(id)
        with locked(self.folder / "tasks.lock"):
            task = self.get(id)
            before = task.model_copy()
            yield task
            if task != before:
                path = self.open_file(id) if self.open_file(id).exists() else self.folder / f"{id}.json"
                replace_file(path, task.model_dump_json(), durable=task.background)

    def close(self, id: str) -> None:
        with locked(self.folder / "tasks.lock"), suppress(FileNotFoundError):
            with_room(self.folder, lambda: self.open_file(id).rename(self.folder / f"{id}.json"))

    def discard(self, id: str) -> None:
        for path in (self.open_file(id), self.output_file(id)):
            path.unlink(missing_ok=True)

    def open_tasks(self) -> list[Task]:
        return self._tasks([*self.open_folder.glob("*.json")])

    def all_tasks(self) -> list[Task]:
        return self._tasks([*self.open_folder.glob("*.json"), *self.folder.glob("*.json")])

    def _tasks(self, paths: list[Path]) -> list[Task]:
        return sorted(filter(None, map(self.find, {path.stem for path in paths})), key=lambda task: task.created)

    def append_output(self, id: str, text: str) -> None:
        append_bytes(self.output_file(id), text.encode(errors="replace"))

    def read_output(self, id: str, offset: int, limit: int) -> tuple[str, int]:
        """Up to `limit` bytes as text, and the offset to go on from, which never splits a character."""
        with open(self.output_file(id), "rb") as file:
            file.seek(offset)
            data = file.read(limit)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return decoder.decode(data), offset + len(data) - len(decoder.getstate()[0])
