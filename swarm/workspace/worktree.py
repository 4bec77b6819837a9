"""A worktree: making it, finding all the work in it (also what `git status` hides), and discarding that."""

import filecmp
import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from swarm.workspace import checkouts, diffs, files, submodules
from swarm.workspace.git import attempt, git, git_path, has_commit, identity_for, is_ancestor, listing, succeeds
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import DiskFull, replace_file
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import storable

_LARGEST_DIFFED = "16m"  # git takes a larger file for a binary one
_SET_UP = "swarm-set-up.json"  # in the worktree's git folder: the size and time of each file that the set-up made
_CACHE_NAME = re.compile(
    r"""__pycache__ | node_modules | \.DS_Store | \.coverage(\..*)? | .*\.(py[co]|egg-info|tsbuildinfo)
    | \.(pytest|mypy|ruff|import_linter|grimp)_cache | \.(parcel|sass)-cache | \.(eslint|stylelint)cache
    | \.(hypothesis|tox|nox|eggs|gradle|turbo|next|nuxt|svelte-kit|nyc_output|dart_tool)""",
    re.VERBOSE,
)
_CACHE_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")  # a virtualenv; a folder that says it is a cache, as cargo's target does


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
    prefixes = ("--submodule=short", f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    span = ("-c", f"core.bigFileThreshold={_LARGEST_DIFFED}", "diff", *plainly, *prefixes, base, now)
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
    for path in in_empty_submodules(folder):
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


def _files_in(path: Path) -> Iterator[Path]:
    """But for known caches."""
    if _CACHE_NAME.fullmatch(path.name) or any(os.path.exists(path / mark) for mark in _CACHE_MARKS):
        return
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _files_in(child)


def in_empty_submodules(folder: Path) -> list[Path]:
    """git sees nothing in the folder of a submodule that is not checked out."""
    empty = [folder / name for name in submodules.staged_links(folder) if not submodules.is_checked_out(folder / name)]
    return [file for path in empty if path.is_dir() for file in _files_in(path)]


def _unseen_files(tree: Worktree, written: Collection[str] = ()) -> dict[str, list[int]]:
    found: list[Path] = []
    for folder, _ in submodules.repositories(Path(tree.path), Path(tree.checkout)):
        for name in listing(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"):
            found += _files_in(folder / name)
            found += [Path(path) for path in written if f"{path}/".startswith(f"{folder / name}/")]
        found += [folder / name for name in checkouts.unwatched(folder)] + in_empty_submodules(folder)
    statuses = {str(path.relative_to(tree.path)): path.lstat() for path in found if os.path.lexists(path)}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in statuses.items()}


def note_set_up(tree: Worktree) -> None:
    replace_file(git_path(tree.path, _SET_UP), json.dumps(_unseen_files(tree)))


def leftover_files(tree: Worktree, written: Collection[str] = ()) -> list[str]:
    """Those that are neither a cache, nor as the set-up left them, nor in the checkout too.

    `written` are the paths that an agent wrote with a file tool, which count even in a cache.
    """
    note = git_path(tree.path, _SET_UP)
    set_up = json.loads(note.read_bytes()) if note.exists() else {}

    def is_in_checkout(name: str) -> bool:
        ours, theirs = Path(tree.path, name), Path(tree.checkout, name)
        return ours.is_file() and theirs.is_file() and not theirs.is_symlink() and filecmp.cmp(ours, theirs, False)

    unseen = _unseen_files(tree, written)
    return sorted(name for name, stamp in unseen.items() if set_up.get(name) != stamp and not is_in_checkout(name))


def _left_detached(folder: Path) -> list[str]:
    """The commits that a detached HEAD was switched away from, if no ref has them or their changes."""
    branches = git(folder, "for-each-ref", "--format=%(refname:strip=2)", "refs/heads").split()
    entries = attempt(folder, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD").stdout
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
    return [
        commit
        for commit in left
        if has_commit(folder, commit)
        and not git(folder, "for-each-ref", "--count=1", "--contains", commit)
        and "+" in git(folder, "cherry", "HEAD", commit)
    ]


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
