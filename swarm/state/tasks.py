"""Tasks (commands, subagents and other running work), and the finished steps of workflows.

A task stays in `open/` until its owner has been told of its end, so recovery after a crash looks only there.
"""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm_teamfiles import files
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, read_file, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

Status = Literal["pending", "running", "completed", "failed", "killed"]
Ending = Literal["completed", "failed", "killed"]
Kind = Literal[
    "local_bash",
    "local_agent",
    "in_process_teammate",
    "pane_teammate",
    "local_workflow",
    "monitor_mcp",
    "dream",
    "remote_agent",
]
LETTERS: dict[Kind, str] = {
    "local_bash": "b",
    "local_agent": "a",
    "in_process_teammate": "t",
    "pane_teammate": "p",
    "local_workflow": "w",
    "monitor_mcp": "m",
    "dream": "d",
    "remote_agent": "r",
}


class Progress(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    tool_count: int = 0
    input_tokens: int = 0  # of the latest call: the size of the context
    output_tokens: int = 0  # summed
    activities: tuple[str, ...] = ()  # the last five


class Task(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)

    id: str
    type: Kind
    status: Status = "pending"
    description: str
    owner: str  # who started it, and hears of its end
    agent: str | None = None  # the member that it is a run of
    # Otherwise, the run of the member whose process it is in.
    run_id: str | None = Field(default=None, validation_alias="life", serialization_alias="life")
    tool_use_id: str | None = None
    created: str = Field(default_factory=timestamp)
    started: str | None = None
    ended: str | None = None
    background: bool = True
    awaited: bool = False  # the owner is reading it, so its end needs no notification
    seen: bool = False  # the owner has read its end
    read_offset: int = 0
    stop_requested: bool = False
    summary: str = ""
    result: str = ""
    progress: Progress | None = None

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")

    def start(self) -> None:
        if self.status == "pending":
            self.status, self.started = "running", timestamp()

    def end(self, status: Ending, summary: str, result: str = "") -> None:
        """An end is final: a second one changes nothing."""
        if not self.is_over:
            self.status, self.ended, self.summary, self.result = status, timestamp(), summary, result


class TaskStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.open_folder = folder / "open"

    def open_file(self, id: str) -> Path:
        return self.open_folder / f"{id}.json"

    def output_file(self, id: str) -> Path:
        return self.folder / f"{id}.out"

    def add(self, task: Task, *, durable: bool = True) -> Task:
        files.make_private_folder(self.open_folder)
        with open(files.open_private(self.output_file(task.id)), "rb"):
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
            files.with_room(self.folder, lambda: self.open_file(id).rename(self.folder / f"{id}.json"))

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
        files.append_bytes(self.output_file(id), text.encode(errors="replace"))

    def read_output(self, id: str, offset: int, limit: int) -> tuple[str, int]:
        """Up to `limit` bytes as text, and the offset to go on from, which never splits a character."""
        with open(self.output_file(id), "rb") as file:
            file.seek(offset)
            data = file.read(limit)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return decoder.decode(data), offset + len(data) - len(decoder.getstate()[0])


def task_store(store: Store) -> TaskStore:
    return TaskStore(store.paths.tasks)


class Checkpoint:
    """Finished steps, each under a digest of itself and its inputs, so that a changed step runs again."""

    def __init__(self, home: Path, file: Path, cwd: Path) -> None:
        self._path = home / "workflows" / f"{derived_id('', str(file), str(cwd), length=16)}.json"
        try:
            self.results: dict[str, str] = json.loads(self._path.read_bytes())["results"]
        except (FileNotFoundError, ValueError, KeyError):
            self.results = {}

    def note(self, digest: str, result: str) -> None:
        self.results[digest] = result
        files.make_private_folder(self._path.parent)
        replace_file(self._path, json.dumps({"results": self.results}))

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
