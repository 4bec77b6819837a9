"""Work in a worktree that git's status does not show, and that no merge brings in."""

import filecmp
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from swarm.workspace import submodules
from swarm.workspace.checkouts import unwatched
from swarm.workspace.git import attempt, git, git_path, has_commit, listing
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.schema import Worktree

_SET_UP = "swarm-set-up.json"  # in the worktree's git folder: the size and time of each file that the set-up made
_CACHE_NAME = re.compile(
    r"""__pycache__ | node_modules | \.DS_Store | \.coverage(\..*)? | .*\.(py[co]|egg-info|tsbuildinfo)
    | \.(pytest|mypy|ruff|import_linter|grimp)_cache | \.(parcel|sass)-cache | \.(eslint|stylelint)cache
    | \.(hypothesis|tox|nox|eggs|gradle|turbo|next|nuxt|svelte-kit|nyc_output|dart_tool)""",
    re.VERBOSE,
)
_CACHE_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")  # a virtualenv; a folder that says it is a cache, as cargo's target does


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
        found += [folder / name for name in unwatched(folder)] + in_empty_submodules(folder)
    statuses = {str(path.relative_to(tree.path)): path.lstat() for path in found if os.path.lexists(path)}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in statuses.items()}


def note_set_up(tree: Worktree) -> None:
    replace_file(git_path(tree.path, _SET_UP), json.dumps(_unseen_files(tree)))


def files(tree: Worktree, written: Collection[str] = ()) -> list[str]:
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


def commits(tree: Worktree) -> list[str]:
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
