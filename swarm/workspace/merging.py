"""Merging a worktree without ever leaving a conflict in the checkout."""

import re
from pathlib import Path

from swarm.workspace.git import git, identity_for, succeeds
from swarm.workspace.worktree import base_of, require_own_branch, snapshot
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Worktree


class Conflict(SwarmError):
    def __init__(self, files: list[str]) -> None:
        super().__init__(f"These files conflict: {', '.join(files)}.")


def _refuse_nested_repositories(tree: Worktree) -> None:
    """git would bring in a pointer to one and not its files, and deleting the worktree would then lose them."""
    rows = git(tree.path, "diff", "--raw", "--no-renames", base_of(tree), snapshot(tree)).split("\n")
    listed = (
        git(tree.path, "config", "--file", ".gitmodules", "--list") if Path(tree.path, ".gitmodules").exists() else ""
    )
    for path in (row.partition("\t")[2] for row in rows if row.startswith(":000000 160000")):
        if f".path={path}\n" not in f"{listed}\n":
            raise SwarmError(
                f"{tree.path}/{path} is a git repository of its own. Remove its .git, or make it a submodule."
            )


def _is_unresolved(tree: Worktree, name: str, since: int) -> bool:
    """A binary or deleted file has no markers, so what shows a decision is that it was touched."""
    path = Path(tree.path, name)
    if not path.is_file():
        return False
    return bool(re.search(rb"(?m)^<{7} ", path.read_bytes())) or path.stat().st_ctime_ns <= since


def is_resolving(tree: Worktree) -> bool:
    return succeeds(tree.path, "rev-parse", "--verify", "MERGE_HEAD")


def _unmerged(tree: Worktree) -> list[str]:
    return git(tree.path, "diff", "--name-only", "--diff-filter=U", "-z").split("\0")[:-1]


def merge(tree: Worktree, subject: str, trailer: str) -> str | None:
    """Give the new commit, or None if there was nothing to bring in.

    The checkout's commit is first merged into the worktree, so that is where a conflict stays, with its markers,
    for the owner to resolve. The checkout itself only ever moves forward.
    """
    identity = identity_for(tree.checkout)
    require_own_branch(tree)
    _refuse_nested_repositories(tree)
    if is_resolving(tree):
        began = Path(tree.path, git(tree.path, "rev-parse", "--git-path", "MERGE_HEAD")).stat().st_ctime_ns
        staged = git(tree.path, "diff", "HEAD", "--name-only", "-z").split("\0")[:-1]
        since = dict.fromkeys(staged, 0) | dict.fromkeys(_unmerged(tree), began)
        if unresolved := [name for name in since if _is_unresolved(tree, name, since[name])]:
            raise Conflict(unresolved)
    git(tree.path, "add", "--all")
    if is_resolving(tree) or not succeeds(tree.path, "diff", "--cached", "--quiet"):
        git(tree.path, "commit", "--quiet", "-m", subject, "-m", trailer, env=identity)
    target, work = git(tree.checkout, "rev-parse", "HEAD"), git(tree.path, "rev-parse", "HEAD")
    if succeeds(tree.checkout, "merge-base", "--is-ancestor", work, target):
        return None
    if not succeeds(tree.checkout, "merge-base", "--is-ancestor", tree.start, target):
        raise SwarmError(
            f"The work began at {tree.start[:12]}, which your current branch does not have. Switch back, or take "
            f"the commits from {tree.branch} with git."
        )
    try:
        git(tree.path, "merge", "--quiet", "--no-edit", "--ff", target, env=identity)
    except SwarmError as error:
        raise Conflict(files) if (files := _unmerged(tree)) else error from None
    merged = git(tree.path, "rev-parse", "HEAD^{tree}")
    message = ("-m", f"Merge {tree.branch}: {subject}", "-m", trailer)
    commit = git(tree.checkout, "commit-tree", merged, "-p", target, "-p", work, *message, env=identity)
    try:
        git(tree.checkout, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
    except SwarmError as error:
        git(tree.path, "reset", "--quiet", "--keep", work)
        raise SwarmError(f"Nothing was merged, and your checkout is as it was. {error}") from error
    git(tree.path, "reset", "--quiet", "--keep", commit)
    return commit
