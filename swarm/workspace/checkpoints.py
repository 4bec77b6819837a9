"""Recording what commands change, as edits that `undo` can take back.

A checkpoint is taken when a command starts and when it ends. What has changed since the last one belongs to the
commands that were running in between. If those are of several agents, the edit names them all.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from swarm.permissions.trust import repository_top
from swarm.workspace.edits import Edit, EditLog, Version, digest, version_of
from swarm.workspace.shadow import Entry, Shadow, TooMuch
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import Lease, is_held, locked, make_private_folder, replace_file
from swarm_teamfiles.names import USER, derived_id, new_id

BRIEF = 120  # seconds. What changes during a longer command may as well be the person's doing


@dataclass(frozen=True)
class _Command:
    agent: str
    on_behalf_of: str | None
    began: float


@dataclass
class _State:
    top: str
    offset: int = 0  # in the edit log
    too_large: dict[str, list[int]] = field(default_factory=dict)  # with the size and time of each
    is_ready: bool = False
    off: str = ""  # why no more checkpoints are taken


class Checkpoints:
    """Of the repository that holds a folder, or of the folder itself if there is none."""

    def __init__(self, log: EditLog, folder: Path) -> None:
        self._log, self._top = log, repository_top(folder) or folder
        if self._top == Path.home().resolve():  # a repository of dotfiles
            self._top = folder
        self._folder = log.folder / "checkpoints" / derived_id("", str(self._top))
        self._shadow, self._record = Shadow(self._top, self._folder / "git"), self._folder / "state.json"

    @classmethod
    def all_of(cls, log: EditLog) -> list["Checkpoints"]:
        records = log.folder.glob("checkpoints/*/state.json")
        return [
            cls(log, Path(state.top)) for record in records if (state := _read(record)) and Path(state.top).is_dir()
        ]

    @property
    def off(self) -> str:
        return state.off if (state := _read(self._record)) else ""

    @contextmanager
    def around(self, agent: str, on_behalf_of: str | None, *, has_begun: bool = False) -> Iterator[list[str]]:
        """Around a command. Gives a list that gets a note if `undo` will not cover it.

        With `has_begun`, it began at some time since the last checkpoint.
        """
        notes: list[str] = []
        running = self._folder / f"{new_id('')}.command"
        with self._locked():
            if not has_begun:
                self._try(notes)
            lease = Lease.take(running)
            command = _Command(agent, on_behalf_of, 0 if has_begun else time.time())
            os.write(lease.fd, json.dumps(asdict(command)).encode())
        try:
            yield notes
        finally:
            lease.release()
            with suppress(SwarmError, OSError), self._locked():  # the team is being deleted
                if running.exists():  # or another checkpoint has just been taken, and has counted it
                    self._try(notes)

    def catch_up(self) -> None:
        """With the commands that are still running, or whose agent was killed."""
        if any(self._folder.glob("*.command")):
            with self._locked():
                self._try([])

    @contextmanager
    def leaving_out(self) -> Iterator[None]:
        """Around a change that is swarm's own, and must not be taken for a running command's."""
        if not any(self._folder.glob("*.command")):
            yield
            return
        with self._locked():
            self._try([])
            yield
            self._try([], is_recorded=False)

    def _locked(self) -> AbstractContextManager[int]:
        make_private_folder(self._folder)
        return locked(self._folder / "lock", 600)

    def _try(self, notes: list[str], *, is_recorded: bool = True) -> None:
        """A command runs even if this fails. The next checkpoint then starts afresh."""
        state = _read(self._record) or _State(str(self._top))
        before, files = asdict(state), {file: is_held(file) for file in self._folder.glob("*.command")}
        commands = [_Command(**json.loads(text)) for file in files if (text := file.read_bytes()).endswith(b"}")]
        try:
            if not state.off:
                self._take(state, commands if is_recorded else [])
        except (SwarmError, OSError) as error:
            state.is_ready, state.off = False, str(error) if isinstance(error, TooMuch) else ""
            notes[:] = [f"swarm took no checkpoint, so `swarm undo` does not cover this command: {explain(error)}."]
        if asdict(state) != before:
            replace_file(self._record, json.dumps(asdict(state)), durable=False)
        for file in (file for file, is_running in files.items() if not is_running):
            file.unlink()

    def _take(self, state: _State, commands: list[_Command]) -> None:
        if not state.is_ready:
            first = self._shadow.create()
            self._shadow.store(first)
        (self._folder / "git/index.lock").unlink(missing_ok=True)  # nobody else runs git there, so it is from a kill
        offset, entries = self._log.size(), self._shadow.changed()
        ignored = self._shadow.ignored_before(entries) if commands and state.is_ready else set()
        too_large = {name: _stamp(self._top / name) for name in self._shadow.store(entries)}
        if commands and state.is_ready:
            author, large = _author(commands), too_large.keys() | state.too_large.keys()
            known = [entry for entry in entries if entry.name not in ignored and entry.name not in large]
            lost = [name for name in large - ignored if too_large.get(name) != state.too_large.get(name)]
            unkept = [author.model_copy(update={"path": str(self._top / name), "too_large": True}) for name in lost]
            self._log.note_all(self._edits(author, known, state.offset), unkept)
        state.offset, state.too_large, state.is_ready = offset, too_large, True

    def _edits(self, author: Edit, entries: list[Entry], offset: int) -> Iterator[tuple[Edit, str | None, str | None]]:
        """The file tools have recorded their own edits, so only what lies before and after those is a command's."""
        recorded: dict[str, list[Edit]] = {}
        self._log.recover()  # which waits for an edit that is being written
        for edit in self._log.since(offset) if entries else ():
            if not edit.modes or edit.undoes or edit.redoes:
                recorded.setdefault(edit.path, []).append(edit)
        for entry, content in zip(entries, self._shadow.contents(entries), strict=True):
            path = self._top / entry.name
            before = Version(None if content is None else content.decode(errors="surrogateescape"), entry.mode)
            spans = [(before, after := version_of(path), False)]
            tools = recorded.get(str(path), [])
            if tools and tools[0].before != digest(before.text) == tools[0].after:  # the last checkpoint had seen it
                tools = tools[1:]
            if tools:
                first, last = self._log.content(tools[0].before), self._log.content(tools[-1].after)
                spans = [(before, before.with_text(first), True), (after.with_text(last), after, False)]
            for old, new, precedes in spans:
                if old != new:
                    fields = {"before": digest(old.text), "after": digest(new.text), "modes": (old.mode, new.mode)}
                    yield (
                        author.model_copy(update={"path": str(path), "precedes": precedes, **fields}),
                        old.text,
                        new.text,
                    )


def _author(commands: list[_Command]) -> Edit:
    """An edit with only who made it filled in."""
    agents = sorted({command.agent for command in commands})
    principals = sorted({command.on_behalf_of or command.agent for command in commands})
    others = [USER] if all(time.time() - command.began > BRIEF for command in commands) else []
    if len(agents) == 1:
        return Edit(agent=agents[0], on_behalf_of=commands[0].on_behalf_of, overlap=others)
    return Edit(agent=principals[0], overlap=principals[1:] + others)


def _read(record: Path) -> _State | None:
    with suppress(FileNotFoundError, ValueError):
        return _State(**json.loads(record.read_bytes()))
    return None


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]
