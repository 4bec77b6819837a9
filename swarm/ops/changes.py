"""Who changed what, and `undo`, which takes one agent's changes back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from swarm.ops.authority import require_person
from swarm.ops.worktrees import edit_log
from swarm.state.members import all_agents, get_member, state_of
from swarm.state.merges import UNDER_WAY, find_merge, forget_merge
from swarm.workspace import diffs, worktree
from swarm.workspace.edits import DamagedSnapshot, Edit, EditLog
from swarm.workspace.submodules import stray_files
from swarm.workspace.work import changed_files, has_landed, landed_files, read_work
from swarm_teamfiles.errors import SwarmError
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

    @property
    def public(self) -> dict[str, object]:
        lines = self.diff.partition("\n@@")[2].split("\n")
        signs = [line[:1] for line in lines]
        return vars(self) | {"added": signs.count("+"), "removed": signs.count("-")}


@dataclass
class Undone:
    restored: list[str] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    kept_in: str | None = None  # the git ref that has a worktree's discarded work


def _shown(store: Store, path: str) -> str:
    return path.removeprefix(f"{store.read().cwd}/")


def _edits_in_place(store: Store) -> Iterator[tuple[str, list[Edit]]]:
    for path, edits in edit_log(store).in_effect().items():
        if not Path(path).is_relative_to(store.paths.scratch):
            yield path, edits


def _local(store: Store, name: str) -> Member:
    member = get_member(store, store.read(), name)
    if member.is_agent and member.remote:
        raise SwarmError(f"{member.name} edits files on {member.remote.host}, which swarm cannot track. Use git there.")
    return member


def _diff_of(log: EditLog, edit: Edit, name: str) -> str:
    try:
        return storable(diffs.diff(log.content(edit.before), log.content(edit.after), name))
    except DamagedSnapshot as error:
        return f"{name} was changed, but {error}."


def changes(store: Store, name: str | None = None) -> list[Change]:
    log = edit_log(store)
    who = _local(store, name).name if name else None
    found = []
    for path, edits in _edits_in_place(store):
        runs: list[Edit] = []  # one agent's edits in a row are one change
        for edit in () if Path(path).is_relative_to(store.paths.worktrees) else edits:
            joins = runs and (runs[-1].agent, runs[-1].after) == (edit.agent, edit.before)
            runs.append(runs.pop().model_copy(update={"after": edit.after}) if joins else edit)
        for run in runs:
            if (who is None or run.is_by(who)) and run.before != run.after:
                found.append(Change(run.agent, _shown(store, path), _diff_of(log, run, _shown(store, path))))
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


def undo(store: Store, by: Member, name: str) -> Undone:
    require_person(by, "undo an agent's changes")
    member, log, undone = _local(store, name), edit_log(store), Undone()
    tree = member.worktree if member.is_agent else None
    if tree and Path(tree.path).is_dir() and (changed := changed_files(read_work(tree))):
        if (queued := find_merge(store, member.name)) and queued.state in UNDER_WAY:
            raise SwarmError(f"The work of {member.name} is being merged. Wait for that, or interrupt it.")
        if state_of(store, member).state in ("starting", "working"):
            raise SwarmError(f"{member.name} is at work in its worktree. Wait for it, or shut it down first.")
        undone.kept_in, remaining = worktree.discard_work(tree), changed_files(read_work(tree))
        forget_merge(store, member.name)
        for path in changed:
            (undone.left_alone if path in remaining else undone.restored).append(storable(path))
    for path, edits in _edits_in_place(store):
        own = [edit for edit in edits if edit.is_by(member.name)]
        if own and not (tree and Path(path).is_relative_to(tree.path)):
            try:
                restored = log.undo(path, own, member.name, by.name)
                (undone.restored if restored else undone.left_alone).append(_shown(store, path))
            except OSError as error:
                undone.failed.append(f"{_shown(store, path)}: {error.strerror}")
            except SwarmError as error:
                undone.failed.append(f"{_shown(store, path)}: {error}")
    return undone
