"""Making a worktree, seeing its work and discarding that."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from swarm.workspace import checkouts, diffs, files, leftovers, submodules
from swarm.workspace.git import attempt, git, git_path, has_commit, identity_for, is_ancestor, listing, succeeds
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.space import DiskFull
from swarm_teamfiles.text import storable

_LARGEST_DIFFED = "16m"  # git takes a larger file for a binary one


def add_worktree(checkout: Path, path: Path, branch: str) -> Worktree:
    if succeeds(checkout, "rev-parse", "--verify", f"refs/heads/{branch}"):
        branch = f"{branch}-{new_id('')}"
    try:
        git(checkout, "worktree", "add", "--quiet", "-b", branch, str(path), "HEAD")
    except SwarmError:
        attempt(checkout, "branch", "-D", branch)
        sizes = [row.split()[3] for row in listing(checkout, "ls-tree", "-r", "-l", "-z", "HEAD")]
        if (needed := sum(int(size) + 4096 for size in sizes if size != "-")) > shutil.disk_usage(path.parent).free:
            raise DiskFull(f"The disk of {path} is too full: a worktree takes {needed / 1e6:.1f} MB.") from None
        raise
    return Worktree(path=str(path), branch=branch, checkout=str(checkout), start=git(path, "rev-parse", "HEAD"))


def remove_worktree(tree: Worktree) -> None:
    shutil.rmtree(tree.path, ignore_errors=True)  # first, so that git has room for its own writes
    if Path(tree.checkout).is_dir():
        attempt(tree.checkout, "worktree", "remove", "--force", "--force", tree.path)
        attempt(tree.checkout, "branch", "-D", tree.branch)


def snapshot(folder: Path, also: Sequence[str] = ()) -> str:
    """The git tree of all that is in a folder, committed or not, and of files that git would pass over.

    The folder's own index is left alone.
    """
    index = git_path(folder, "index")
    with tempfile.TemporaryDirectory() as draft:
        env = {"GIT_INDEX_FILE": f"{draft}/index"}
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        added = attempt(folder, "add", "--all", "--ignore-errors", env=env)
        if added.returncode:
            missed = git(folder, "ls-files", "-z", "--others", "--exclude-standard", env=env).split("\0")[:-1]
            is_stale = attempt(folder, "diff-files", "--quiet", "--ignore-submodules", env=env).returncode
            if is_stale or not all(name.endswith("/") for name in missed):  # which is a repository with no commit
                raise SwarmError(storable(f"git cannot store the work in {folder}: {' '.join(added.stderr.split())}"))
        for action in ("--force-remove", "--add") if also else ():
            git(folder, "update-index", action, "-z", "--stdin", stdin="\0".join(also) + "\0", env=env)
        return git(folder, "write-tree", env=env)


def base_of(tree: Worktree) -> str:
    """Where its unmerged work begins: never before its start, even if the checkout has changed branch."""
    shared = attempt(tree.path, "merge-base", "HEAD", git(tree.checkout, "rev-parse", "HEAD")).stdout.strip()
    return shared if shared and is_ancestor(tree.path, tree.start, shared) else tree.start


def require_own_branch(tree: Worktree) -> None:
    """Commits on a detached head that continue the branch are put on it."""
    current, ref = git(tree.path, "branch", "--show-current"), f"refs/heads/{tree.branch}"
    if current == tree.branch:
        return
    if any(git_path(tree.path, name).exists() for name in ("rebase-merge", "rebase-apply")):
        raise SwarmError(f"A rebase is under way in {tree.path}. Finish it, or run `git rebase --abort` there.")
    if not current and is_ancestor(tree.path, ref, "HEAD"):
        git(tree.path, "update-ref", ref, "HEAD")
        git(tree.path, "symbolic-ref", "HEAD", ref)
        return
    advice = f"git switch {tree.branch}"
    if not is_ancestor(tree.path, "HEAD", ref):
        advice += f" && git merge {git(tree.path, 'rev-parse', '--short', 'HEAD')}"
    raise SwarmError(f"The worktree {tree.path} is not on its branch. Run `{advice}` there first.")


def changed_files(tree: Worktree) -> dict[str, str]:
    """Each file that differs from what the checkout has of this work, with its diff."""
    changed = _changed_since(Path(tree.path), base_of(tree), "")
    return {name: storable(patch.replace("\r\n", "\n").rstrip("\n")) for name, patch in changed.items()}


def _changed_since(folder: Path, base: str, prefix: str) -> dict[str, str]:
    now = snapshot(folder)
    plainly = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--ignore-submodules=none")
    span = (
        "-c",
        f"core.bigFileThreshold={_LARGEST_DIFFED}",
        "diff",
        *plainly,
        "--submodule=short",
        f"--src-prefix=a/{prefix}",
        f"--dst-prefix=b/{prefix}",
        base,
        now,
    )
    names = listing(folder, *span, "--name-only", "-z")
    patches = re.split(r"^(?=diff --git )", git(folder, *span), flags=re.MULTILINE)[1:]
    if len(patches) != len(names):  # a file that became a link has two
        patches = [git(folder, "--literal-pathspecs", *span, "--", name) for name in names]
    changed = {prefix + name: patch for name, patch in zip(names, patches, strict=True)}
    for name, start in _submodule_starts(folder, base, now).items():
        inner = _changed_since(folder / name, start, f"{prefix}{name}/")
        if inner and start != "HEAD":
            changed.pop(prefix + name, None)  # its files say more than its new commit does
        changed |= inner
    for path in leftovers.in_empty_submodules(folder):
        name = prefix + str(path.relative_to(folder))
        changed[name] = diffs.diff(None, files.load(path), name) if path.is_file() and files.is_editable(path) else ""
    return changed


def _submodule_starts(folder: Path, base: str, now: str) -> dict[str, str]:
    """For each submodule that is checked out, the commit at which the work in it begins."""
    before = submodules.links(folder, base)
    return {
        name: before[name] if name in before and has_commit(folder / name, before[name]) else "HEAD"
        for name in submodules.links(folder, now)
        if submodules.is_checked_out(folder / name)
    }


def has_unmerged_work(tree: Worktree) -> bool:
    there = Path(tree.path).is_dir()
    if not Path(tree.checkout).is_dir():
        return there
    tips = [tree.branch] * succeeds(tree.checkout, "rev-parse", "--verify", tree.branch)
    if there:
        for folder, _ in submodules.repositories(Path(tree.path), Path(tree.checkout)):
            if git(folder, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"):
                return True
        tips.append(git(tree.path, "rev-parse", "HEAD"))
    return not all(is_ancestor(tree.checkout, tip, "HEAD") for tip in tips)


def discard_work(tree: Worktree) -> str:
    """Put the worktree back to where its work began. Gives a ref that keeps what was there, in each submodule too."""
    require_own_branch(tree)
    folder, source, kept = Path(tree.path), Path(tree.checkout), f"refs/swarm/undone/{new_id('')}"
    submodules.check_out(folder, source)
    _discard(folder, source, base_of(tree), kept, is_clone=False)
    return kept


def _discard(folder: Path, source: Path, base: str, kept: str, *, is_clone: bool) -> None:
    # The reset also overwrites what git has stopped watching, and what it was told to ignore since the base.
    dropped = listing(folder, "diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", base, snapshot(folder))
    now = snapshot(folder, checkouts.in_the_way(folder, dropped) + checkouts.unwatched(folder))
    if not is_clone or now != git(folder, "rev-parse", f"{base}^{{tree}}") or not is_ancestor(folder, "HEAD", base):
        commit = git(folder, "commit-tree", now, "-p", "HEAD", "-m", "Undone work", env=identity_for(folder))
        git(folder, "update-ref", kept, commit)
        if is_clone and submodules.is_checked_out(source):
            submodules.fetch(source, folder, commit, kept)
    git(folder, "add", "--all")
    for name, start in _submodule_starts(folder, base, now).items():
        _discard(folder / name, source / name, start, kept, is_clone=True)
    git(folder, "reset", "--quiet", "--hard", base)
