"""A worktree: making and removing it, finding what would be lost with it, and discarding its work."""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from swarm.workspace import checkouts, submodules
from swarm.workspace.caches import files_but_caches
from swarm.workspace.git import (
    KEPT_FROM_SANDBOX,
    attempt,
    current_branch,
    git,
    git_path,
    has_commit,
    identity_for,
    is_ancestor,
    is_clean,
    is_rebasing,
    listing,
)
from swarm.workspace.trees import merge_trees, tree_of
from swarm.workspace.work import (
    SET_UP,
    add_all,
    changed_files,
    editing_notes,
    has_landed,
    read_notes,
    read_work,
    snapshot,
    submodule_starts,
)
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import DiskFull, replace_file
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import some_of


def add_worktree(tree: Worktree) -> None:
    """At its start, on its branch, or on a detached head if it has none."""
    checkout, path = tree.checkout, Path(tree.path)
    head = ("--no-track", "-b", tree.branch) if tree.branch else ("--detach",)
    try:
        git(checkout, "worktree", "add", "--quiet", *head, tree.path, tree.start)
    except SwarmError:
        attempt(checkout, "branch", "-D", tree.branch)
        sizes = [row.split()[3] for row in listing(checkout, "ls-tree", "-r", "-l", "-z", tree.start)]
        if (needed := sum(int(size) + 4096 for size in sizes if size != "-")) > shutil.disk_usage(path.parent).free:
            raise DiskFull(f"The disk of {path} is too full: a worktree takes {needed / 1e6:.1f} MB.") from None
        raise


def remove_worktree(tree: Worktree, *, keep_branch: bool = False) -> None:
    shutil.rmtree(tree.path, ignore_errors=True)  # first, so that git has room for its own writes
    if Path(tree.checkout).is_dir():
        attempt(tree.checkout, "worktree", "remove", "--force", "--force", tree.path)
        if tree.branch and not keep_branch:
            attempt(tree.checkout, "branch", "-D", tree.branch)


def require_own_branch(tree: Worktree) -> None:
    """Commits on a detached head that continue the branch are put on it."""
    current, ref = current_branch(tree.path), f"refs/heads/{tree.branch}"
    if current == tree.branch:
        return
    if is_rebasing(tree.path):
        raise SwarmError(f"A rebase is under way in {tree.path}. Finish it, or run `git rebase --abort` there.")
    if not current and is_ancestor(tree.path, ref, "HEAD"):
        git(tree.path, "update-ref", ref, "HEAD")
        git(tree.path, "symbolic-ref", "HEAD", ref)
        return
    advice = f"git switch {tree.branch}"
    if not is_ancestor(tree.path, "HEAD", ref):
        advice += f" && git merge {git(tree.path, 'rev-parse', '--short', 'HEAD')}"
    raise SwarmError(f"The worktree {tree.path} is not on its branch. Run `{advice}` there first.")


def has_unmerged_work(tree: Worktree) -> bool:
    folder, checkout, ref = Path(tree.path), Path(tree.checkout), f"refs/heads/{tree.branch}"
    if not checkout.is_dir():
        return folder.is_dir()
    if folder.is_dir() and (_has_work_in_submodules(folder, checkout) or not has_landed(read_work(tree))):
        return True
    is_elsewhere = not folder.is_dir() or current_branch(folder) != tree.branch
    return is_elsewhere and has_commit(checkout, ref) and not has_landed(read_work(tree, committed=ref))


def _has_work_in_submodules(folder: Path, checkout: Path) -> bool:
    """That which the worktree's own files do not show."""
    status = ("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
    links = list(submodules.staged_links(folder))
    if links and git(folder, "--literal-pathspecs", *status, "--", *links):
        return True
    return any(not is_clean(clone) for clone, _ in submodules.repositories(folder, checkout) if clone != folder)


def discard_work(tree: Worktree) -> str:
    """Put the worktree back to where its work began. Gives a ref that keeps what was there, in each submodule too."""
    require_own_branch(tree)
    folder, source, kept = Path(tree.path), Path(tree.checkout), f"refs/swarm/undone/{new_id('')}"
    submodules.check_out(folder, source)
    _discard(folder, source, read_work(tree).base, kept, is_clone=False)
    with editing_notes(tree) as notes:
        notes.undone.append(kept)
    return kept


def last_discarded(tree: Worktree) -> str | None:
    return next((kept for kept in reversed(read_notes(tree).undone) if has_commit(tree.path, kept)), None)


def restore_work(tree: Worktree) -> None:
    """Bring back what was last discarded. If the worktree has moved on since, it comes back uncommitted."""
    require_own_branch(tree)
    top, kept, work = Path(tree.path), str(last_discarded(tree)), read_work(tree)
    if changed_files(work) or work.commits or not is_ancestor(top, "HEAD", kept):
        base = git(top, "merge-base", "HEAD", kept)
        merged, conflicts = merge_trees(top, base, snapshot(top), tree_of(top, kept))
        if conflicts:
            raise SwarmError(f"The discarded work, {kept}, conflicts with what {top} has now, in {some_of(conflicts)}.")
        git(top, *add_all(top))
        git(top, "read-tree", "-m", "-u", merged)
        git(top, "reset", "--quiet")
    else:
        for folder, _ in list(submodules.repositories(top, Path(tree.checkout))):
            if has_commit(folder, kept):
                checkouts.move(folder, kept, "reset", "--quiet", "--keep")
                git(folder, "reset", "--quiet", f"{kept}^")
    with editing_notes(tree) as notes:
        notes.undone.remove(kept)


def _discard(folder: Path, source: Path, base: str, kept: str, *, is_clone: bool) -> None:
    # The reset also overwrites what git has stopped watching, and what it was told to ignore since the base.
    dropped = listing(folder, "diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", base, snapshot(folder))
    now = snapshot(folder, checkouts.in_the_way(folder, dropped) + checkouts.unwatched(folder))
    if not is_clone or now != git(folder, "rev-parse", f"{base}^{{tree}}") or not is_ancestor(folder, "HEAD", base):
        commit = git(folder, "commit-tree", now, "-p", "HEAD", "-m", "Undone work", env=identity_for(folder))
        git(folder, "update-ref", kept, commit)
        if is_clone and submodules.is_checked_out(source):
            submodules.fetch(source, folder, commit, kept)
    git(folder, *add_all(folder))
    for name, start in submodule_starts(folder, base, now).items():
        _discard(folder / name, source / name, start, kept, is_clone=True)
    git(folder, "reset", "--quiet", "--hard", base)


def _ignored(folder: Path) -> list[str]:
    """Of a folder that ignores its own content, as a virtualenv does, git lists that content too. This does not."""
    names: list[str] = []
    for name in sorted(listing(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")):
        if not (names and names[-1].endswith("/") and name.startswith(names[-1])):
            names.append(name)
    return names


def _unseen_files(tree: Worktree, written: Collection[str] = ()) -> dict[str, list[int]]:
    found: list[Path] = []
    for folder, _ in submodules.repositories(Path(tree.path), Path(tree.checkout)):
        for name in _ignored(folder):
            found += files_but_caches(folder / name)
            found += [Path(path) for path in written if f"{path}/".startswith(f"{folder / name}/")]
        found += [folder / name for name in checkouts.unwatched(folder)] + submodules.stray_files(folder)
    found += [file for name in tree.included for file in files_but_caches(Path(tree.path, name))]  # even if committed
    statuses = {str(path.relative_to(tree.path)): path.lstat() for path in found if os.path.lexists(path)}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in statuses.items()}


def note_set_up(tree: Worktree) -> None:
    replace_file(git_path(tree.path, SET_UP), json.dumps(_unseen_files(tree)))


def leftover_files(tree: Worktree, written: Collection[str] = ()) -> list[str]:
    """Those that are neither a cache, nor as the set-up left them, nor in the checkout too.

    `written` are the paths that an agent wrote with a file tool, which count even in a cache.
    """
    note = git_path(tree.path, SET_UP)
    set_up = json.loads(note.read_bytes()) if note.exists() else {}

    def is_in_checkout(name: str) -> bool:
        ours, theirs = Path(tree.path, name), Path(tree.checkout, name)
        return ours.is_file() and theirs.is_file() and not theirs.is_symlink() and filecmp.cmp(ours, theirs, False)

    unseen = _unseen_files(tree, written)
    return sorted(name for name, stamp in unseen.items() if set_up.get(name) != stamp and not is_in_checkout(name))


def _left_detached(folder: Path) -> list[str]:
    """The commits that a detached HEAD was switched away from, if no ref has them or their changes.

    So too the stashes and the side branches of its sandbox.
    """
    branches = git(folder, "for-each-ref", "--format=%(refname:strip=2)", "refs/heads").split()
    entries = attempt(folder, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--").stdout
    left: dict[str, None] = {}
    head, is_detached = "", False
    for now, _, move in (entry.partition(" ") for entry in reversed(entries.splitlines())):
        if switch := re.fullmatch(r"checkout: moving from (\S+) to (.*)", move):
            if switch[1] == head:
                left[head] = None
            is_detached = switch[2] not in branches
        elif is_detached and re.match(r"(rebase|pull).*: checkout ", move):
            left[head], is_detached = None, False
        head = now
    left |= dict.fromkeys(git(folder, "for-each-ref", "--format=%(objectname)", KEPT_FROM_SANDBOX).split())
    return [
        commit
        for commit in left
        if has_commit(folder, commit)
        and all(ref.startswith(KEPT_FROM_SANDBOX) for ref in _refs_with(folder, commit))
        and ("+" in git(folder, "cherry", "HEAD", commit) or has_commit(folder, f"{commit}^2"))
    ]


def _refs_with(folder: Path, commit: str) -> list[str]:
    return git(folder, "for-each-ref", "--format=%(refname)", "--contains", commit).split()


def leftover_commits(tree: Worktree) -> list[str]:
    """Those that would go with the worktree, described. A submodule's refs are the clone's own, so they go too."""
    found = []
    for folder, source in submodules.repositories(Path(tree.path), Path(tree.checkout)):
        tips = _left_detached(folder)
        if folder != Path(tree.path):
            # With no counterpart it was cloned from its origin, whose tags need not be on any branch.
            kinds = ["heads", "stash", "swarm/undone", *(["tags"] if submodules.is_checked_out(source) else [])]
            refs = git(folder, "for-each-ref", "--format=%(objectname)", *(f"refs/{kind}" for kind in kinds))
            tips = [
                tip
                for tip in dict.fromkeys([*tips, git(folder, "rev-parse", "HEAD"), *refs.split()])
                if not (submodules.is_checked_out(source) and has_commit(source, tip))
                and git(folder, "rev-list", "-1", tip, "--not", "--remotes")
            ]
        where = "" if folder == Path(tree.path) else f" in {folder.relative_to(tree.path)}"
        found += [git(folder, "log", "-1", "--no-show-signature", "--format=%h (%s)", tip) + where for tip in tips]
    return found
