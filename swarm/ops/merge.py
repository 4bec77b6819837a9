"""Giving a member a worktree, and merging its work."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from swarm.config.settings import load_config
from swarm.ops.authority import require_power_over
from swarm.ops.mail import deliver
from swarm.providers import without_credentials
from swarm.state.mail import inbox_of
from swarm.state.members import all_agents, get_member, state_of
from swarm.workspace import submodules, worktree
from swarm.workspace.edits import EditLog
from swarm.workspace.git import checkout_of
from swarm.workspace.merge import Conflict, is_resolving, merge
from swarm.workspace.processes import end_descendants, run_script
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, make_private_folder, with_room
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import Member, Worktree
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, some_of

SETUP_TIMEOUT = 1800


def edit_log(store: Store) -> EditLog:
    return EditLog(store.paths.root / "history", store.paths.home / "edits.lock")


def _git_lock(store: Store) -> AbstractContextManager[int]:
    return locked(store.paths.home / "git.lock", 600)


def create_worktree(store: Store, name: str, folder: Path, setup: str | None) -> tuple[Worktree, Path]:
    """A worktree of the commit that a folder is at, set up, and the same folder within it."""
    checkout = checkout_of(folder)
    make_private_folder(store.paths.worktrees)

    def add() -> Worktree:
        with _git_lock(store):
            return worktree.add_worktree(checkout, store.paths.worktrees / name, f"swarm/{store.name}/{name}")

    tree = with_room(store.paths.worktrees / name, add)
    cwd = Path(tree.path) / folder.relative_to(checkout)
    cwd.mkdir(parents=True, exist_ok=True)
    try:
        submodules.check_out(Path(tree.path), checkout)
        if setup := setup or store.read().worktree_setup or load_config(store.paths.home).worktree_setup:
            _set_up(setup, cwd, tree)
            worktree.note_set_up(tree)
    except BaseException:
        remove(tree)
        raise
    return tree, cwd


def remove(tree: Worktree) -> None:
    end_descendants(_owner_of_set_up(tree))
    worktree.remove_worktree(tree)


def _owner_of_set_up(tree: Worktree) -> str:
    """What a set-up leaves running lasts as long as the worktree."""
    return derived_id("w", tree.path)


def _set_up(command: str, cwd: Path, tree: Worktree) -> None:
    env = without_credentials(os.environ) | {"SWARM_CHECKOUT": tree.checkout}
    status, printed = run_script(command, SETUP_TIMEOUT, "", str(cwd), env, _owner_of_set_up(tree))
    if status != 0:
        how = "did not end within 30 minutes" if status is None else f"exited with status {status}"
        lines = printed.split("\n")
        shown = lines if len(lines) <= 20 else [*lines[:10], "…", *lines[-10:]]
        raise SwarmError("\n".join([f"The worktree's set-up command, `{command}`, {how}.", *shown]).strip())


def owner_of_worktree(store: Store, by: Member, name: str) -> tuple[Member, Worktree]:
    team = store.read()
    member = get_member(store, team, name)
    if not (member.is_agent and member.worktree):
        raise SwarmError(f"{member.name} has no worktree: its edits are made in place.")
    require_power_over(team, by, member, "merge the work of")
    if not Path(member.worktree.path).is_dir():
        raise SwarmError(f"The worktree {member.worktree.path} is gone. Its commits are on {member.worktree.branch}.")
    edit_log(store).recover()  # or what a killed edit left would count as work
    return member, member.worktree


def merge_work(store: Store, by: Member, name: str) -> str | None:
    """Gives the merge commit, or None if there was nothing to merge."""
    member, tree = owner_of_worktree(store, by, name)
    current = state_of(store, member)
    inbox = inbox_of(store, member.name)
    has_mail = current.state == "idle" and inbox.count(inbox.locate(current.bookmark).offset)
    if is_resolving(tree) and (current.state in ("starting", "working", "waiting") or has_mail):
        raise SwarmError(f"{member.name} is still resolving a conflict. Merge when it has reported.")
    subject = headline(member.description or f"Work of {member.name}", 60)
    try:
        with _git_lock(store):
            return merge(tree, subject, f"Swarm-Agent: {member.name} (team {store.name})")
    except Conflict as conflict:
        text = (
            f"Your work could not be merged. {conflict} The other side's changes are now in your worktree, with "
            "conflict markers. Edit those files so that both changes hold, run the tests, and report. Do not commit. "
            "For a binary or deleted file, write the version that should stand, or delete it."
        )
        receipt = deliver(store, Message(sender=by.name, to=member.name, text=text))
        told = f"{member.name} has been told to resolve them; then merge again."
        if receipt.note:
            told = f"Resolve the markers in {tree.path} and merge again. {member.name} cannot now: {receipt.note}."
        raise SwarmError(f"Nothing was merged, and the checkout is as it was. {conflict} {told}") from None


def left_behind(store: Store, tree: Worktree) -> str:
    """What a worktree holds that no merge brings in, in sentences. Empty if nothing."""
    if not (Path(tree.path).is_dir() and Path(tree.checkout).is_dir()):
        return ""
    written = [path for path, edits in edit_log(store).in_effect().items() if edits and path.startswith(tree.path)]
    sentences = []
    if files := worktree.leftover_files(tree, written):
        sentences.append(
            f"{tree.path} has files that git ignores or does not see, so no merge brings them in: {some_of(files)}. "
            "Move out those that you want."
        )
    if commits := worktree.leftover_commits(tree):
        sentences.append(
            f"{tree.path} has commits that are on none of your branches: {some_of(commits)}. "
            "Merge them there, or keep them with `git branch NAME COMMIT` (from a submodule, push that to origin)."
        )
    return " ".join(sentences)


def all_left_behind(store: Store, name: str | None) -> list[str]:
    members = [get_member(store, store.read(), name)] if name else all_agents(store)
    trees = [member.worktree for member in members if member.is_agent and member.worktree]
    return [text for tree in trees if (text := left_behind(store, tree))]


def check_merged(store: Store) -> None:
    trees = {member.name: member.worktree for member in all_agents(store) if member.worktree}
    errors = []
    edit_log(store).recover()
    if unmerged := [name for name, tree in trees.items() if worktree.has_unmerged_work(tree)]:
        errors.append(
            f"The worktree of {', '.join(unmerged)} holds work that is not merged. Bring it in with `swarm merge NAME`."
        )
    errors += all_left_behind(store, None)
    if errors:
        raise SwarmError("\n".join([*errors, "`swarm delete --force` discards all that."]))


def remove_all(store: Store) -> None:
    trees = [member.worktree for member in all_agents(store) if member.worktree]
    for tree in sorted(trees, key=lambda tree: not Path(tree.checkout).is_relative_to(store.paths.worktrees)):
        remove(tree)
    if store.paths.worktrees.is_dir() and not any(store.paths.worktrees.iterdir()):
        store.paths.worktrees.rmdir()
