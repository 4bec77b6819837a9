"""A worktree's submodules. Each is a clone of the checkout's own, so it needs no network and shares no settings."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from swarm.permissions.trust import is_repository
from swarm.workspace import checkouts
from swarm.workspace.caches import files_but_caches
from swarm.workspace.git import attempt, git, has_commit, listing
from swarm_teamfiles.errors import SwarmError

PLACED = "refs/swarm/placed"  # the commit that swarm last put a clone at


def links(folder: Path, commit: str) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    rows = (row.partition("\t") for row in listing(folder, "ls-tree", "-r", "-d", "-z", commit))
    return {name: about.split()[2] for about, _, name in rows if about.startswith("160000")}


def moved(folder: Path, old: str, new: str) -> dict[str, tuple[str | None, str]]:
    """The submodules that are new or at another commit in the second, with their commits in both."""
    fields = listing(folder, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new, "--")
    rows = {name: row[1:].split() for row, name in zip(fields[::2], fields[1::2], strict=True)}
    return {
        name: (before if old_mode == "160000" else None, after)
        for name, (old_mode, new_mode, before, after, _) in rows.items()
        if new_mode == "160000"
    }


def staged_links(folder: Path) -> dict[str, str]:
    rows = "\0" + git(folder, "ls-files", "--stage", "-z")
    return {name: commit for commit, name in re.findall(r"\x00160000 (\w+) [02]\t([^\x00]*)", rows)}


def is_checked_out(folder: Path) -> bool:
    return is_repository(folder) and not folder.is_symlink()


def repositories(folder: Path, source: Path) -> Iterator[tuple[Path, Path]]:
    """A worktree and every submodule that is checked out in it, each with its counterpart in the checkout."""
    yield folder, source
    for name in staged_links(folder):
        if is_checked_out(folder / name):
            yield from repositories(folder / name, source / name)


def stray_files(folder: Path) -> list[Path]:
    """Those in the folder of a submodule that is not checked out, where git sees nothing."""
    empty = [folder / name for name in staged_links(folder) if not is_checked_out(folder / name)]
    return [file for path in empty if path.is_dir() for file in files_but_caches(path)]


def check_out(folder: Path, source: Path) -> None:
    """Fill in the submodules that the checkout has. Files that are already in their folders stay."""
    for name, commit in staged_links(folder).items():
        clone, original = folder / name, source / name
        if not is_checked_out(original):
            continue
        if clone.is_dir() and not is_checked_out(clone) and has_commit(original, commit):
            with tempfile.TemporaryDirectory(dir=clone) as draft:
                git(clone, "clone", "--quiet", "--no-checkout", "--", str(original), draft)
                fetch(Path(draft), original, commit)
                git(draft, "update-ref", "--no-deref", "HEAD", commit)
                git(draft, "update-ref", PLACED, commit)
                git(draft, "read-tree", commit)
                Path(draft, ".git").rename(clone / ".git")
            attempt(clone, "checkout-index", "--all", "--index", "--quiet")  # it objects to the files that stay
        if is_checked_out(clone):
            check_out(clone, original)


def fetch(folder: Path, source: Path, commit: str, ref: str = "") -> None:
    """Copy a commit between a submodule and its clone."""
    if not ref and has_commit(folder, commit):
        return
    if not (is_checked_out(source) and has_commit(source, commit)):
        raise SwarmError(f"{source} lacks the commit {commit[:12]}. Run `git submodule update --init` in its checkout.")
    quietly = ("--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")
    git(folder, "fetch", *quietly, "--", str(source), f"{commit}:{ref}" if ref else commit)


def follow_index(folder: Path, source: Path) -> None:
    """After a merge or a reset. A clone that stayed behind would look like a change that takes the submodule back."""
    for name, commit in staged_links(folder).items():
        if is_checked_out(clone := folder / name):
            if git(clone, "rev-parse", "HEAD") != commit:
                fetch(clone, source / name, commit)
                checkouts.move(clone, commit, "checkout", "--quiet", "--detach")
                follow_index(clone, source / name)
            git(clone, "update-ref", PLACED, commit)
    check_out(folder, source)


def hand_over(folder: Path, source: Path, old: str, new: str, branch: str) -> list[tuple[Path, str]]:
    """Give the checkout's submodules the commits that `new` points to, on a branch, so that they outlive the clones.

    Gives those that should move once `new` has landed: the ones that the person has not moved themselves.
    """
    moves = []
    for name, (before, commit) in moved(folder, old, new).items():
        clone, original = folder / name, source / name
        if not is_checked_out(clone):
            continue
        if not is_checked_out(original):
            if git(clone, "rev-list", "-1", commit, "--not", "--remotes"):
                raise SwarmError(
                    f"The submodule {clone} has commits of its own, and your checkout has nowhere to keep them. "
                    + (f"Run `git submodule update --init {name}` in {source}." if before else "Push them first.")
                )
            continue
        if not (has_commit(original, commit) and git(original, "for-each-ref", "--count=1", "--contains", commit)):
            fetch(original, clone, commit, f"refs/heads/{branch}-{commit[:8]}")
        head = git(original, "rev-parse", "HEAD")
        fetch(clone, original, head)
        inner = hand_over(clone, original, head, commit, branch)
        if head == before:
            checkouts.check_movable(original, head, commit)
            moves += [(original, commit), *inner]
    return moves


def advance(original: Path, commit: str) -> None:
    """One of the checkout's own. It stays on its branch if that can move forward."""
    is_ahead = attempt(original, "merge-base", "--is-ancestor", "HEAD", commit).returncode == 0
    checkouts.move(original, commit, *(("merge", "--ff-only") if is_ahead else ("checkout", "--detach")), "--quiet")
