"""Who changed what, `undo`, which takes one agent's changes back, and `redo`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from swarm.ops.authority import require_person
from swarm.ops.worktrees import edit_log
from swarm.state.members import all_agents, get_member, state_of
from swarm.state.merges import UNDER_WAY, find_merge, forget_merge
from swarm.workspace import diffs, worktree
from swarm.workspace.checkpoints import Checkpoints
from swarm.workspace.edits import DamagedSnapshot, Edit, EditLog
from swarm.workspace.submodules import stray_files
from swarm.workspace.work import changed_files, has_landed, landed_files, read_work
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Member, Worktree
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import storable


@dataclass(frozen=True)
class Change:
    agent: str
    path: str
    diff: str
    worktree: str | None = None
    landed: bool = False  # it was made in a worktree, and the branch has it now
    overlap: tuple[str, ...] = ()  # the others who may have made it

    @property
    def line_counts(self) -> tuple[int, int]:
        """Added and removed."""
        hunks = self.diff.partition("\n@@")[2]
        return hunks.count("\n+"), hunks.count("\n-")

    @property
    def public(self) -> dict[str, object]:
        added, removed = self.line_counts
        return vars(self) | {"added": added, "removed": removed}


@dataclass
class Undone:
    restored: list[str] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    uncertain: dict[str, list[str]] = field(
        default_factory=dict
    )  # files that were left, with who may have changed each
    older: list[str] = field(default_factory=list)  # new files that were left, since each may be a moved, ignored one
    removed: list[str] = field(default_factory=list)  # those of the restored that did not exist before
    kept_in: str | None = None  # the git ref that has a worktree's discarded work

    def raise_failures(self) -> None:
        if self.failed:
            raise SwarmError(f"These could not be restored, and are as they were: {'; '.join(self.failed)}")


def _shown(store: Store, path: str) -> str:
    return storable(path.removeprefix(f"{store.read().cwd}/"))


def _edits_in_place(store: Store) -> Iterator[tuple[str, list[Edit]]]:
    for checkpoints in Checkpoints.all_of(edit_log(store)):
        checkpoints.catch_up()
    for path, edits in edit_log(store).in_effect().items():
        came_and_went = (
            any(edit.unkept for edit in edits)
            and edits[0].modes
            and not edits[0].modes[0]
            and not os.path.lexists(path)
        )
        if not (came_and_went or Path(path).is_relative_to(store.paths.scratch)):
            yield path, edits


def without_checkpoints(store: Store) -> list[str]:
    found = Checkpoints.all_of(edit_log(store))
    return [f"Not all that commands changed was recorded: {gap}." for one in found for gap in one.gaps]


def _local(store: Store, name: str) -> Member:
    member = get_member(store, store.read(), name)
    if member.is_agent and member.remote:
        raise SwarmError(f"{member.name} edits files on {member.remote.host}, which swarm cannot track. Use git there.")
    return member


def _diff_of(log: EditLog, edit: Edit, name: str) -> str:
    if edit.unkept:
        return f"{name} was changed, but {edit.unkept}, so there is no copy."
    if edit.before == edit.after and edit.modes:
        return f"old mode {edit.modes[0]}\nnew mode {edit.modes[1]}"
    try:
        return storable(diffs.diff(log.content(edit.before), log.content(edit.after), name))
    except DamagedSnapshot as error:
        return f"{name} was changed, but {error}."


def _joined(first: Edit, second: Edit) -> Edit:
    modes = (first.modes[0], second.modes[1]) if first.modes and second.modes else first.modes or second.modes
    return first.model_copy(update={"after": second.after, "modes": modes, "unkept": first.unkept or second.unkept})


def changes(store: Store, name: str | None = None, since: str = "") -> list[Change]:
    """`since` leaves out older changes in the shared folder."""
    log = edit_log(store)
    who = _local(store, name).name if name else None
    found = []
    for path, edits in _edits_in_place(store):
        runs: list[Edit] = []  # one agent's edits in a row are one change
        for edit in () if Path(path).is_relative_to(store.paths.worktrees) else (e for e in edits if e.at >= since):
            joins = runs and (runs[-1].agent, runs[-1].overlap, runs[-1].after) == (
                edit.agent,
                edit.overlap,
                edit.before,
            )
            runs.append(_joined(runs.pop(), edit) if joins else edit)
        for run in runs:
            is_change = run.before != run.after or run.unkept or (run.modes and run.modes[0] != run.modes[1])
            if (who is None or run.is_by(who)) and is_change:
                shown = _shown(store, path)
                found.append(Change(run.agent, shown, _diff_of(log, run, shown), overlap=tuple(run.overlap)))
    for member in all_agents(store):
        if (tree := member.worktree) and who in (None, member.name) and Path(tree.path).is_dir():
            found += _in_worktree(member.name, tree)
    return found


def _in_worktree(name: str, tree: Worktree) -> list[Change]:
    work = read_work(tree)
    found = [Change(name, storable(path), diff, tree.path, landed=True) for path, diff in landed_files(tree, work)]
    changed = changed_files(work)
    is_landed = (
        bool(changed) and has_landed(work) and not worktree.has_unmerged_work(tree) and not stray_files(work.folder)
    )
    return found + [Change(name, storable(path), diff, tree.path, is_landed) for path, diff in changed.items()]


def _require_idle(store: Store, member: Member) -> None:
    if (queued := find_merge(store, member.name)) and queued.state in UNDER_WAY:
        raise SwarmError(f"The work of {member.name} is being merged. Wait for that, or interrupt it.")
    if state_of(store, member).state in ("starting", "working"):
        raise SwarmError(f"{member.name} is at work in its worktree. Wait for it, or shut it down first.")


def undo(store: Store, by: Member, name: str, *, force: bool = False) -> Undone:
    """With `force`, also the changes that another may have made."""
    require_person(by, "undo an agent's changes")
    member, undone = _local(store, name), Undone()
    tree = member.worktree if member.is_agent else None
    if tree and Path(tree.path).is_dir() and (changed := changed_files(read_work(tree))):
        _require_idle(store, member)
        undone.kept_in, remaining = worktree.discard_work(tree), changed_files(read_work(tree))
        forget_merge(store, member.name)
        for path in changed:
            (undone.left_alone if path in remaining else undone.restored).append(storable(path))
    files: dict[str, list[Edit]] = {}
    for path, edits in _edits_in_place(store):
        own = [edit for edit in edits if edit.is_by(member.name)]
        if not own or Path(path).is_relative_to(tree.path if tree else store.paths.scratch):
            continue
        suspects = {name: None for edit in own if edit.overlap for name in (edit.agent, *edit.overlap)}
        if unkept := next((edit.unkept for edit in own if edit.unkept), None):
            undone.failed.append(f"{_shown(store, path)}: {unkept}")
        elif suspects and not force:
            undone.uncertain[_shown(store, path)] = list(suspects)
        elif own[0].is_older and not force:
            undone.older.append(_shown(store, path))
            if later := own[1:]:
                files[path] = later
        else:
            files[path] = own
    _take_back(store, files, Edit(agent=by.name, undoes=member.name, undo_id=new_id("")), undone)
    return undone


def redo(store: Store, by: Member, name: str) -> Undone:
    """Take back the latest `undo` of an agent's changes."""
    require_person(by, "redo an agent's changes")
    member, redone = _local(store, name), Undone()
    tree = member.worktree if member.is_agent else None
    if tree and Path(tree.path).is_dir() and worktree.last_discarded(tree):
        _require_idle(store, member)
        worktree.restore_work(tree)
        redone.restored += map(storable, changed_files(read_work(tree)))
    if undos := edit_log(store).last_undo(member.name):
        record = Edit(agent=by.name, redoes=member.name, undo_id=undos[0].undo_id)
        _take_back(store, {undo.path: [undo] for undo in undos}, record, redone)
    return redone


def _take_back(store: Store, files: dict[str, list[Edit]], record: Edit, outcome: Undone) -> None:
    """Files that must go do so first, since a folder of them may stand where a file was."""
    log = edit_log(store)
    for path in sorted(files, key=lambda path: files[path][0].before is not None):
        shown = _shown(store, path)
        try:
            is_restored = log.take_back(files[path], record.model_copy(update={"path": path}))
        except OSError as error:
            outcome.failed.append(f"{shown}: {error.strerror}")
        except SwarmError as error:
            outcome.failed.append(f"{shown}: {error}")
        else:
            (outcome.restored if is_restored else outcome.left_alone).append(shown)
            if is_restored and files[path][0].before is None:
                outcome.removed.append(shown)
            if is_restored and files[path][0].before is None and files[path][0].modes:
                _remove_empty_folders(Path(path).parent, Path(store.read().cwd))
    order = {_shown(store, path): number for number, path in enumerate(files)}
    for listed in (outcome.restored, outcome.left_alone):
        listed.sort(key=lambda shown: order.get(shown, -1))


def _remove_empty_folders(folder: Path, top: Path) -> None:
    with suppress(OSError):
        while top in folder.parents:
            folder.rmdir()
            folder = folder.parent
