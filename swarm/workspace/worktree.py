"""Making a worktree, seeing its work and discarding that."""

import re
import shutil
import tempfile
from pathlib import Path

from swarm.workspace.git import attempt, git, identity_for, succeeds
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Worktree


def add_worktree(checkout: Path, path: Path, branch: str) -> Worktree:
    if succeeds(checkout, "rev-parse", "--verify", f"refs/heads/{branch}"):
        branch = f"{branch}-{new_id('')}"
    git(checkout, "worktree", "add", "--quiet", "-b", branch, str(path), "HEAD")
    return Worktree(path=str(path), branch=branch, checkout=str(checkout), start=git(path, "rev-parse", "HEAD"))


def remove_worktree(tree: Worktree) -> None:
    if Path(tree.checkout).is_dir():
        attempt(tree.checkout, "worktree", "remove", "--force", "--force", tree.path)
        attempt(tree.checkout, "branch", "-D", tree.branch)
    shutil.rmtree(tree.path, ignore_errors=True)


def snapshot(tree: Worktree) -> str:
    """The git tree of all that is in the worktree, committed or not. Its own index is left alone."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        shutil.copy2(Path(tree.path, git(tree.path, "rev-parse", "--git-path", "index")), env["GIT_INDEX_FILE"])
        attempt(tree.path, "add", "--all", "--ignore-errors", env=env)  # an empty nested repository is one
        return git(tree.path, "write-tree", env=env)


def base_of(tree: Worktree) -> str:
    """Where its unmerged work begins: never before its start, even if the checkout has changed branch."""
    shared = attempt(tree.path, "merge-base", "HEAD", git(tree.checkout, "rev-parse", "HEAD")).stdout.strip()
    return shared if shared and succeeds(tree.path, "merge-base", "--is-ancestor", tree.start, shared) else tree.start


def require_own_branch(tree: Worktree) -> None:
    if git(tree.path, "branch", "--show-current") != tree.branch:
        raise SwarmError(f"The worktree {tree.path} is not on its branch. Run `git switch {tree.branch}` there first.")


def ignored(tree: Worktree, paths: list[str]) -> list[str]:
    return attempt(tree.path, "check-ignore", "--", *paths).stdout.splitlines() if paths else []


def changed_files(tree: Worktree) -> dict[str, str]:
    """Each file that differs from what the checkout has of this work, with its diff."""
    span = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", base_of(tree), snapshot(tree))
    names = git(tree.path, *span, "--name-only", "-z").split("\0")[:-1]
    patches = re.split(r"^(?=diff --git )", git(tree.path, *span), flags=re.MULTILINE)[1:]
    if len(patches) != len(names):  # a file that became a link has two
        patches = [git(tree.path, "--literal-pathspecs", *span, "--", name) for name in names]
    return {name: patch.rstrip("\n") for name, patch in zip(names, patches, strict=True)}


def has_unmerged_work(tree: Worktree) -> bool:
    there = Path(tree.path).is_dir()
    if not Path(tree.checkout).is_dir():
        return there
    tips = [tree.branch] * succeeds(tree.checkout, "rev-parse", "--verify", tree.branch)
    if there:
        if git(tree.path, "status", "--porcelain", "--untracked-files=normal"):
            return True
        tips.append(git(tree.path, "rev-parse", "HEAD"))
    return not all(succeeds(tree.checkout, "merge-base", "--is-ancestor", tip, "HEAD") for tip in tips)


def discard_work(tree: Worktree) -> str:
    """Put the worktree back to where its work began. Gives a ref that keeps what was there."""
    require_own_branch(tree)
    base, kept = base_of(tree), f"refs/swarm/undone/{new_id('')}"
    identity = identity_for(tree.path)
    commit = git(tree.path, "commit-tree", snapshot(tree), "-p", "HEAD", "-m", "Undone work", env=identity)
    git(tree.path, "update-ref", kept, commit)
    git(tree.path, "add", "--all")
    git(tree.path, "reset", "--quiet", "--hard", base)
    return kept
