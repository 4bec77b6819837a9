"""Moving a checkout to another commit, whole or not at all. git itself stops half-way when a write fails."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.workspace.git import attempt, git, git_path, listing, raw_output
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.text import some_of

UNFINISHED = "swarm-unfinished"  # in git's own folder, while files are being written
_NO_FILE = ("000000", "160000")  # the modes of a path that is absent, and of a submodule
_FEW = 100  # files. Naming them spares git a look at all the others
_SPARE_BYTES = 256 * 1024  # for the index and the refs


@dataclass(frozen=True)
class _Change:
    name: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str


def _changes(folder: Path, new: str) -> list[_Change]:
    fields = listing(folder, "diff-tree", "-r", "-z", "--no-renames", "HEAD", new, "--")
    return [_Change(name, *row[1:].split()[:4]) for row, name in zip(fields[::2], fields[1::2], strict=True)]


def _touched(folder: Path, base: str, new: str) -> list[_Change]:
    """What bringing in the commits from `base` to `new` would write, each as it differs from HEAD."""
    names = set(listing(folder, "diff-tree", "-r", "-z", "--no-renames", "--name-only", base, new, "--"))
    return [change for change in _changes(folder, new) if change.name in names]


def unwatched(folder: Path) -> list[str]:
    """Tracked files that git was told not to look at, with `update-index`."""
    names = re.findall(r"\x00[a-zS] ([^\x00]*)", "\0" + git(folder, "ls-files", "-v", "-z"))
    return [name for name in names if (folder / name).is_file()]


def in_the_way(folder: Path, names: list[str]) -> list[str]:
    """The files that must go before files of these names can be made: in their place, above it or below it."""
    found: list[Path] = []
    for name in names:
        steps = [folder / step for step in (*reversed(Path(name).parents[:-1]), Path(name))]
        if obstacle := next((path for path in steps if path.is_symlink() or path.is_file()), None):
            found.append(obstacle)
        elif steps[-1].is_dir():
            found += [path for path in steps[-1].rglob("*") if path.is_symlink() or path.is_file()]
    return sorted({str(path.relative_to(folder)) for path in found})


def _inode(path: Path) -> tuple[int, int] | None:
    """With the time of its last change, so that a file that was written anew differs."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def check_movable(folder: Path, base: str, new: str) -> None:
    _check(folder, _touched(folder, base, new))


def _check(folder: Path, changes: list[_Change]) -> None:
    """Whatever will be written is then known to hold nothing that git lacks."""
    names = {change.name: change for change in changes}
    command = ("--literal-pathspecs", "status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
    status = listing(folder, *command, "--", *(names if len(names) < _FEW else ()))
    hidden = [name for name in unwatched(folder) if name in names]
    edited = {row[3:] for row in status} & names.keys()
    edited |= {name for name in hidden if git(folder, "hash-object", "--", name) != names[name].old_blob}
    if edited:
        raise SwarmError(f"Uncommitted changes in {folder} would be overwritten: {some_of(sorted(edited))}.")
    leaving = {_inode(folder / c.name) for c in changes if c.new_mode == "000000"}  # by inode, since case may not count
    arriving = [c.name for c in changes if c.old_mode == "000000" and c.new_mode != "160000"]
    if untracked := [name for name in in_the_way(folder, arriving) if _inode(folder / name) not in leaving]:
        raise SwarmError(f"Files in {folder} that git does not track would be overwritten: {some_of(untracked)}.")
    blobs = "".join(f"{change.new_blob}\n" for change in changes if change.new_mode not in _NO_FILE)
    sizes = git(folder, "cat-file", "--batch-check=%(objectsize)", stdin=blobs).split()
    needed, free = sum(int(size) for size in sizes if size.isdigit()) + _SPARE_BYTES, shutil.disk_usage(folder).free
    if needed > free:
        raise SwarmError(
            f"The disk of {folder} is too full: this takes {needed / 1e6:.1f} MB of space, and {free / 1e6:.1f} MB is "
            "free. Free some, and try again."
        )


@contextmanager
def all_or_nothing(folder: Path, base: str, new: str) -> Iterator[None]:
    """Around a git command that brings in the commits from `base` to `new`. If it fails, its writes are taken back."""
    changes, note = _touched(folder, base, new), git_path(folder, UNFINISHED)
    _check(folder, changes)
    before = {change.name: _inode(folder / change.name) for change in changes}
    replace_file(note, f"{git(folder, 'rev-parse', 'HEAD')} {base} {new}")
    try:
        yield
    except SwarmError:
        _take_back(folder, [change for change in changes if _inode(folder / change.name) != before[change.name]])
        note.unlink()
        raise
    note.unlink()


def move(folder: Path, commit: str, *command: str) -> None:
    """Run a git command that puts the checkout at a commit. Ctrl-C does not reach it."""
    with all_or_nothing(folder, "HEAD", commit):
        git(folder, *command, commit, detached=True)


def recover(folder: Path) -> None:
    """Take back a move that a kill or a power cut stopped. A file that someone has edited since is left alone."""
    note = git_path(folder, UNFINISHED)
    if not note.exists():
        return
    if (lock := git_path(folder, "index.lock")).exists():
        raise SwarmError(f"An earlier merge was cut off, and left {lock}. If no git is running, remove that file.")
    head, base, new = note.read_text().split()
    if head == git(folder, "rev-parse", "HEAD") and not git_path(folder, "MERGE_HEAD").exists():
        _take_back(folder, [change for change in _touched(folder, base, new) if _was_begun(folder, change)])
    note.unlink()


def _was_begun(folder: Path, change: _Change) -> bool:
    """Whether the file is gone, or holds the start of its new content."""
    path = folder / change.name
    if not os.path.lexists(path):
        return True
    if change.new_mode in _NO_FILE or not (path.is_symlink() or path.is_file()):
        return False
    content = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
    return raw_output(folder, "cat-file", "--filters", f"--path={change.name}", change.new_blob).startswith(content)


def _take_back(folder: Path, changes: list[_Change]) -> None:
    for change in changes:  # first, since that makes room
        if change.old_mode == "000000":
            with suppress(OSError):
                (folder / change.name).unlink()
            with suppress(OSError):
                os.removedirs((folder / change.name).parent)
    entries = "".join(f"{change.old_mode} {change.old_blob}\t{change.name}\0" for change in changes)
    attempt(folder, "update-index", "-z", "--index-info", stdin=entries)  # if it cannot be written, it has not changed
    attempt(folder, "update-index", "-q", "--refresh")
    differing = set(listing(folder, "diff-files", "-z", "--name-only"))
    names = "".join(f"{c.name}\0" for c in changes if c.old_mode not in _NO_FILE and c.name in differing)
    git(folder, "checkout-index", "--force", "-z", "--stdin", stdin=names)
