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
from itertools import chain
from pathlib import Path

from swarm.permissions.trust import repository_top
from swarm.workspace.edits import Edit, EditLog, Noted, Version, digest, version_of
from swarm.workspace.git import succeeds
from swarm.workspace.shadow import Entry, Shadow
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import Lease, is_held, locked, make_private_folder, replace_file
from swarm_teamfiles.names import USER, derived_id, new_id

BRIEF = 10  # seconds. What changes during a longer command may as well be the person's doing
_RETRY_AFTER = 600  # seconds, for a folder that was over the limit
_CLOCK_LAG = 0.05  # a file's time comes from a coarser clock than ours
_TOO_MANY = "has over 100,000 files, or over 1 GB, that git neither has nor ignores"


@dataclass(frozen=True)
class _Command:
    agent: str
    on_behalf_of: str | None
    began: float
    folder: str


@dataclass
class _State:
    top: str
    offset: int = 0  # in the edit log
    too_large: dict[str, list[int]] = field(default_factory=dict)  # with the size and time of each
    is_ready: bool = False
    off_until: float = 0
    gaps: list[str] = field(default_factory=list)  # why some commands were not recorded


class Checkpoints:
    """Of the repository that holds a folder, or of the folder itself if there is none."""

    def __init__(self, log: EditLog, folder: Path) -> None:
        self._log, self._cwd, self._top = log, folder, repository_top(folder) or folder
        is_of_dotfiles = self._top == Path.home().resolve()
        if self._top != folder and (
            is_of_dotfiles or succeeds(self._top, "check-ignore", "--quiet", "--", str(folder))
        ):
            self._top = folder
        self._folder = log.folder / "checkpoints" / derived_id("", str(self._top))
        self._shadow, self._record = Shadow(self._top, self._folder / "git"), self._folder / "state.json"

    @classmethod
    def all_of(cls, log: EditLog) -> list["Checkpoints"]:
        states = filter(None, map(_read, log.folder.glob("checkpoints/*/state.json")))
        return [cls(log, Path(state.top)) for state in states if Path(state.top).is_dir()]

    @property
    def gaps(self) -> list[str]:
        return state.gaps if (state := _read(self._record)) else []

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
            command = _Command(agent, on_behalf_of, 0 if has_begun else time.time(), str(self._cwd))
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
            if time.time() > state.off_until:
                self._take(state, commands if is_recorded else [])
        except (SwarmError, OSError) as error:
            state.is_ready = False
            state.gaps.append(explain(error).rstrip("."))
        if len(state.gaps) > len(before["gaps"]):
            notes[:] = [f"`swarm undo` does not cover all of this command: {state.gaps[-1]}."]
        state.gaps = list(dict.fromkeys(state.gaps))[-10:]
        if asdict(state) != before:
            replace_file(self._record, json.dumps(asdict(state)), durable=False)
        for file in (file for file, is_running in files.items() if not is_running):
            file.unlink()

    def _take(self, state: _State, commands: list[_Command]) -> None:
        if not state.is_ready:
            self._shadow.create()
            commands = []
        (self._folder / "git/index.lock").unlink(missing_ok=True)  # nobody else runs git there, so it is from a kill
        offset, entries = self._log.size(), self._shadow.changed()
        ignored = self._shadow.ignored_before(entries) if commands else set()
        stored = self._shadow.store(entries)
        too_large = {name: _stamp(self._top / name) for name in stored.too_large}
        if stored.too_many:
            state.gaps.append(f"{self._top} {_TOO_MANY}")
            state.off_until = 0 if state.is_ready else time.time() + _RETRY_AFTER
        if commands:
            large = too_large.keys() | state.too_large.keys()
            known = [
                entry
                for entry in entries
                if not any(entry.name in names for names in (ignored, large, stored.too_many))
            ]
            existed = state.too_large.keys() | {entry.name for entry in entries if entry.mode}
            changed = [name for name in large - ignored if too_large.get(name) != state.too_large.get(name)]
            unkept = (_unkept(self._author(commands, name), "it is over 10 MB", name in existed) for name in changed)
            self._log.note_all(chain(unkept, self._edits(commands, known, stored.modes, state.offset)))
        state.offset, state.too_large, state.is_ready = offset, too_large, not state.off_until > time.time()

    def _edits(
        self, commands: list[_Command], entries: list[Entry], modes: dict[str, str], offset: int
    ) -> Iterator[Noted]:
        """The file tools have recorded their own edits, so only what lies before and after those is a command's."""
        recorded: dict[str, list[Edit]] = {}
        self._log.recover()  # which waits for an edit that is being written
        for edit in self._log.since(offset) if entries else ():
            if not edit.modes or edit.undoes or edit.redoes:
                recorded.setdefault(edit.path, []).append(edit)
        began, removed = max(command.began for command in commands), set()
        for entry, content in zip(entries, self._shadow.contents(entries), strict=True):  # the new ones come last
            path, author = self._top / entry.name, self._author(commands, entry.name)
            if content is None and entry.mode:
                yield _unkept(author, "git has lost its earlier content", existed=True)
                continue
            mode = modes.get(entry.name) or self._shadow.usual_mode(entry.mode)
            before = Version() if content is None else Version(content.decode(errors="surrogateescape"), mode)
            after, tools = version_of(path), recorded.get(str(path), [])
            if after.text is None:
                folders = (str(folder) for folder in Path(entry.name).parents)
                author.folders = {str(self._top / name): modes[name] for name in folders if name in modes}
            if after.text != before.text:
                removed.add(digest(before.text))
            if content is None and after.text is not None and not tools and digest(after.text) not in removed:
                author.is_older = path.lstat().st_mtime < began - _CLOCK_LAG
            for old, new, precedes in self._spans(before, after, tools):
                fields = {"before": digest(old.text), "after": digest(new.text), "modes": (old.mode, new.mode)}
                yield author.model_copy(update={"precedes": precedes, **fields}), old.text, new.text

    def _spans(self, before: Version, after: Version, tools: list[Edit]) -> list[tuple[Version, Version, bool]]:
        """Each with whether it came before the file tools' edits."""
        spans = [(before, after, False)]
        if tools and tools[0].before != digest(before.text) == tools[0].after:  # the last checkpoint had seen it
            tools = tools[1:]
        if tools:
            first, last = self._log.content(tools[0].before), self._log.content(tools[-1].after)
            spans = [(before, before.with_text(first), True), (after.with_text(last), after, False)]
        return [span for span in spans if span[0] != span[1]]

    def _author(self, commands: list[_Command], name: str) -> Edit:
        """An edit of a file, with only who made it filled in. Outside their folders, another team may be at work."""
        path = self._top / name
        agents = sorted({command.agent for command in commands})
        principals = sorted({command.on_behalf_of or command.agent for command in commands})
        is_clear = any(time.time() - one.began < BRIEF and path.is_relative_to(one.folder) for one in commands)
        others = [] if is_clear else [USER]
        if len(agents) == 1:
            return Edit(agent=agents[0], on_behalf_of=commands[0].on_behalf_of, overlap=others, path=str(path))
        return Edit(agent=principals[0], overlap=principals[1:] + others, path=str(path))


def _unkept(author: Edit, why: str, existed: bool) -> Noted:
    return author.model_copy(update={"unkept": why, "modes": ("100644" if existed else "", "")}), None, None


def _read(record: Path) -> _State | None:
    with suppress(FileNotFoundError, ValueError):
        return _State(**json.loads(record.read_bytes()))
    return None


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]
