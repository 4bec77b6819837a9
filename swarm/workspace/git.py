"""Worktrees: making one, seeing its work, and merging that without ever leaving a conflict in the checkout."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Worktree

# An agent can write what hooks would run, and these commands pass no gate of their own.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "rerere.enabled=false")


class Conflict(SwarmError):
    def __init__(self, files: list[str]) -> None:
        super().__init__(f"These files conflict: {', '.join(files)}.")
        self.files = files


def _run(cwd: str | Path, *arguments: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    own = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    return subprocess.run(
        command,
        cwd=cwd,
        env=own | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def git(cwd: str | Path, *arguments: str, env: dict[str, str] | None = None) -> str:
    done = _run(cwd, *arguments, env=env)
    if done.returncode:
        raise SwarmError(f"git {arguments[0]} failed: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout.removesuffix("\n")


def _succeeds(cwd: str | Path, *arguments: str) -> bool:
    return _run(cwd, *arguments).returncode == 0


def checkout_of(folder: Path) -> Path:
    if not _succeeds(folder, "rev-parse", "--verify", "HEAD"):
        raise SwarmError(f"A worktree needs a git repository with a commit, and {folder} is not in one.")
    return Path(git(folder, "rev-parse", "--show-toplevel"))


def common_folder(folder: Path) -> Path | None:
    done = _run(folder, "rev-parse", "--git-common-dir")
    return None if done.returncode else (folder / done.stdout.removesuffix("\n")).resolve()


def add_worktree(checkout: Path, path: Path, branch: str) -> Worktree:
    if _succeeds(checkout, "rev-parse", "--verify", f"refs/heads/{branch}"):
        branch = f"{branch}-{new_id('')}"
    git(checkout, "worktree", "add", "--quiet", "-b", branch, str(path), "HEAD")
    return Worktree(path=str(path), branch=branch, checkout=str(checkout), start=git(path, "rev-parse", "HEAD"))


def remove_worktree(tree: Worktree) -> None:
    if Path(tree.checkout).is_dir():
        _run(tree.checkout, "worktree", "remove", "--force", "--force", tree.path)
        _run(tree.checkout, "branch", "-D", tree.branch)
    shutil.rmtree(tree.path, ignore_errors=True)


def _identity(cwd: str) -> dict[str, str]:
    if _succeeds(cwd, "var", "GIT_COMMITTER_IDENT") and _succeeds(cwd, "var", "GIT_AUTHOR_IDENT"):
        return {}
    parts = {"NAME": "swarm", "EMAIL": "swarm@localhost"}
    return {f"GIT_{who}_{part}": value for who in ("AUTHOR", "COMMITTER") for part, value in parts.items()}


def _snapshot(tree: Worktree) -> str:
    """The git tree of all that is in the worktree, committed or not. Its own index is left alone."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        shutil.copy2(Path(tree.path, git(tree.path, "rev-parse", "--git-path", "index")), env["GIT_INDEX_FILE"])
        _run(tree.path, "add", "--all", "--ignore-errors", env=env)  # an empty nested repository is one
        return git(tree.path, "write-tree", env=env)


def _base(tree: Worktree) -> str:
    """Where its unmerged work begins: never before its start, even if the checkout has changed branch."""
    shared = _run(tree.path, "merge-base", "HEAD", git(tree.checkout, "rev-parse", "HEAD")).stdout.strip()
    return shared if shared and _succeeds(tree.path, "merge-base", "--is-ancestor", tree.start, shared) else tree.start


def _require_own_branch(tree: Worktree) -> None:
    if git(tree.path, "branch", "--show-current") != tree.branch:
        raise SwarmError(f"The worktree {tree.path} is not on its branch. Run `git switch {tree.branch}` there first.")


def _refuse_nested_repositories(tree: Worktree) -> None:
    """git would bring in a pointer to one and not its files, and deleting the worktree would then lose them."""
    rows = git(tree.path, "diff", "--raw", "--no-renames", _base(tree), _snapshot(tree)).split("\n")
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


def ignored(tree: Worktree, paths: list[str]) -> list[str]:
    return _run(tree.path, "check-ignore", "--", *paths).stdout.splitlines() if paths else []


def changed_files(tree: Worktree) -> dict[str, str]:
    """Each file that differs from what the checkout has of this work, with its diff."""
    span = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", _base(tree), _snapshot(tree))
    names = git(tree.path, *span, "--name-only", "-z").split("\0")[:-1]
    patches = re.split(r"^(?=diff --git )", git(tree.path, *span), flags=re.MULTILINE)[1:]
    if len(patches) != len(names):  # a file that became a link has two
        patches = [git(tree.path, "--literal-pathspecs", *span, "--", name) for name in names]
    return {name: patch.rstrip("\n") for name, patch in zip(names, patches, strict=True)}


def has_unmerged_work(tree: Worktree) -> bool:
    there = Path(tree.path).is_dir()
    if not Path(tree.checkout).is_dir():
        return there
    tips = [tree.branch] * _succeeds(tree.checkout, "rev-parse", "--verify", tree.branch)
    if there:
        if git(tree.path, "status", "--porcelain", "--untracked-files=normal"):
            return True
        tips.append(git(tree.path, "rev-parse", "HEAD"))
    return not all(_succeeds(tree.checkout, "merge-base", "--is-ancestor", tip, "HEAD") for tip in tips)


def is_resolving(tree: Worktree) -> bool:
    return _succeeds(tree.path, "rev-parse", "--verify", "MERGE_HEAD")


def _unmerged(tree: Worktree) -> list[str]:
    return git(tree.path, "diff", "--name-only", "--diff-filter=U", "-z").split("\0")[:-1]


def merge(tree: Worktree, subject: str, trailer: str) -> str | None:
    """Give the new commit, or None if there was nothing to bring in.

    The checkout's commit is first merged into the worktree, so that is where a conflict stays, with its markers,
    for the owner to resolve. The checkout itself only ever moves forward.
    """
    identity = _identity(tree.checkout)
    _require_own_branch(tree)
    _refuse_nested_repositories(tree)
    if is_resolving(tree):
        began = Path(tree.path, git(tree.path, "rev-parse", "--git-path", "MERGE_HEAD")).stat().st_ctime_ns
        staged = git(tree.path, "diff", "HEAD", "--name-only", "-z").split("\0")[:-1]
        since = dict.fromkeys(staged, 0) | dict.fromkeys(_unmerged(tree), began)
        if unresolved := [name for name in since if _is_unresolved(tree, name, since[name])]:
            raise Conflict(unresolved)
    git(tree.path, "add", "--all")
    if is_resolving(tree) or not _succeeds(tree.path, "diff", "--cached", "--quiet"):
        git(tree.path, "commit", "--quiet", "-m", subject, "-m", trailer, env=identity)
    target, work = git(tree.checkout, "rev-parse", "HEAD"), git(tree.path, "rev-parse", "HEAD")
    if _succeeds(tree.checkout, "merge-base", "--is-ancestor", work, target):
        return None
    if not _succeeds(tree.checkout, "merge-base", "--is-ancestor", tree.start, target):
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


def discard_work(tree: Worktree) -> str:
    """Put the worktree back to where its work began. Gives a ref that keeps what was there."""
    _require_own_branch(tree)
    base, kept = _base(tree), f"refs/swarm/undone/{new_id('')}"
    commit = git(tree.path, "commit-tree", _snapshot(tree), "-p", "HEAD", "-m", "Undone work", env=_identity(tree.path))
    git(tree.path, "update-ref", kept, commit)
    git(tree.path, "add", "--all")
    git(tree.path, "reset", "--quiet", "--hard", base)
    return kept
