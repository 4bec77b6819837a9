"""A repository of swarm's own, whose index has a folder's files as they were at the last checkpoint.

The person's index, stash and history are never written. Files are stored byte for byte, with no filter.
"""

import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.permissions.trust import is_repository
from swarm.workspace.git import attempt, common_folder, git, git_path, raw_output
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import swarm_home

MAX_FILE = 10_000_000
MAX_NEW_FILES, MAX_NEW_BYTES = 100_000, 1_000_000_000  # that one checkpoint stores
_NEVER_KEPT = "node_modules/ __pycache__/ .venv/ .tox/ .*_cache/ *.egg-info/ .DS_Store .swarm-draft-*".split()
_SETTINGS = ("core.fsync=none", "core.looseCompression=1", "core.sparseCheckout=false", "core.ignoreStat=false")
_AT_ONCE = 50  # files in memory


class TooMuch(SwarmError):
    pass


@dataclass(frozen=True)
class Entry:
    """A file that may have changed, as the index has it."""

    name: str
    mode: str = ""  # empty if it is new
    blob: str = ""


class Shadow:
    def __init__(self, top: Path, folder: Path) -> None:
        self._top, self._folder = top, folder
        self._env = {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(top)}
        self._options = [word for setting in _SETTINGS for word in ("-c", setting)]

    def _git(self, *arguments: str, stdin: str = "") -> list[str]:
        return git(self._top, *self._options, *arguments, env=self._env, stdin=stdin).split("\0")[:-1]

    def create(self) -> list[Entry]:
        """It starts from the person's index, so tracked files are not stored again. Gives those that must be."""
        shutil.rmtree(self._folder, ignore_errors=True)
        common = common_folder(self._top) if is_repository(self._top) else None
        hashes = git(self._top, "rev-parse", "--show-object-format") if common else "sha1"
        git(
            self._folder.parent,
            "init",
            "--quiet",
            "--bare",
            "--template=",
            f"--object-format={hashes}",
            str(self._folder),
        )
        (info := self._folder / "info").mkdir()
        (info / "attributes").write_text("* -text -eol -filter -ident -working-tree-encoding\n")
        excluded = [
            *_NEVER_KEPT,
            *([f"/{swarm_home().relative_to(self._top)}"] if self._top in swarm_home().parents else []),
        ]
        persons = (common / "info/exclude").read_bytes() if common and (common / "info/exclude").exists() else b""
        (info / "exclude").write_bytes(persons + os.fsencode("\n" + "\n".join(excluded)))
        if not common:
            return []
        (self._folder / "objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
        for index in git_path(self._top, "").glob("*index*"):
            if index.suffix != ".lock":
                shutil.copy2(index, self._folder)
        unfit = self._unfit_entries()
        self._git("update-index", "--no-split-index", "--force-remove", "-z", "--stdin", stdin=_joined(unfit))
        return [Entry(name) for name in unfit]

    def _unfit_entries(self) -> list[str]:
        """Those whose blob may not be the file's own bytes, or that git would not look at."""
        rows = [
            (*about.split(), name) for about, _, name in (row.partition("\t") for row in self._git("ls-files", "-svz"))
        ]
        blobs = "".join(f"{blob}\n" for _, _, blob, _, _ in rows)
        sizes = git(self._top, "cat-file", "--batch-check=%(objectsize)", env=self._env, stdin=blobs).splitlines()
        unfit = set(attempt(self._top, "ls-files", "-z", "--", ":(exclude,attr:!filter)").stdout.split("\0")[:-1])
        for (tag, _, _, stage, name), size in zip(rows, sizes, strict=True):
            actual = _size_of(f"{self._top}/{name}")
            if (tag, stage, size) != ("H", "0", str(actual)) or int(size) > MAX_FILE:
                unfit.add(name)
        return sorted(unfit)

    def changed(self) -> list[Entry]:
        """The files whose size or time is not the index's, and the new ones that git does not ignore."""
        with ThreadPoolExecutor(1) as beside:
            others = beside.submit(self._others)
            fields = self._git("diff-files", "--raw", "-z", "--no-renames")
        rows = zip((row[1:].split() for row in fields[::2]), fields[1::2], strict=True)
        return [Entry(name, row[0], row[2]) for row, name in rows] + [Entry(name) for name in others.result()]

    def _others(self, *within: str) -> list[str]:
        """git names a nested repository as a whole, until the index has a file in it."""
        names = self._git("--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard", "--", *within)
        nested = [name for name in names if name.endswith("/")]
        if not nested:
            return names
        empty = git(self._top, "hash-object", "--stdin", env=self._env)
        marks = "".join(f"100644 {empty}\t{name}.swarm-draft-\0" for name in nested)
        self._git("update-index", "-z", "--index-info", stdin=marks)
        inner = self._others(*nested) if set(nested).isdisjoint(within) else []
        self._git("update-index", "--force-remove", "--", *(f"{name}.swarm-draft-" for name in nested))
        return [name for name in names if not name.endswith("/")] + inner

    def store(self, entries: Sequence[Entry]) -> list[str]:
        """Put the files into the index as they are now. Gives those that are too large."""
        sizes = {entry.name: _size_of(f"{self._top}/{entry.name}") for entry in entries}
        kept = {name: size for name, size in sizes.items() if size is not None and size <= MAX_FILE}
        if len(kept) > MAX_NEW_FILES or sum(kept.values()) > MAX_NEW_BYTES:
            raise TooMuch(
                f"{self._top} has over {MAX_NEW_FILES:,} files, or over 1 GB, that git neither has nor ignores"
            )
        if gone := [entry.name for entry in entries if entry.mode and entry.name not in kept]:
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(gone))
        if kept:
            self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=_joined(kept))
        return [name for name, size in sizes.items() if size is not None and name not in kept]

    def contents(self, entries: Sequence[Entry]) -> Iterator[bytes | None]:
        """What each held at the last checkpoint."""
        for start in range(0, len(entries), _AT_ONCE):
            some = entries[start : start + _AT_ONCE]
            wanted = "".join(f"{entry.blob}\n" for entry in some if entry.mode)
            printed = io.BytesIO(
                raw_output(self._top, "cat-file", "--batch", env=self._env, stdin=wanted) if wanted else b""
            )
            for entry in some:
                size = printed.readline().split()[2:] if entry.mode else None
                if size == []:
                    raise SwarmError(f"git has lost the earlier content of {entry.name}")
                yield printed.read(int(size[0]) + 1)[:-1] if size else None

    def ignored_before(self, entries: Sequence[Entry]) -> set[str]:
        """The files that seem new only because a .gitignore has changed. Taking them back would delete them."""
        if not any(os.path.basename(entry.name) == ".gitignore" for entry in entries):
            return set()
        with tempfile.TemporaryDirectory() as old:
            env = self._env | {"GIT_WORK_TREE": old}
            files = git(old, "ls-files", "-z", "--", ":(glob)**/.gitignore", env=env)
            git(old, "checkout-index", "-z", "--stdin", env=env, stdin=files)
            new = _joined([f"./{entry.name}" for entry in entries if not entry.mode])
            printed = attempt(old, "check-ignore", "--no-index", "-z", "--stdin", env=env, stdin=new).stdout
        return {name.removeprefix("./") for name in printed.split("\0")}


def _joined(names: Sequence[str] | dict[str, int]) -> str:
    return "".join(f"{name}\0" for name in names)


def _size_of(path: str) -> int | None:
    """None for what git cannot store."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)):
            return status.st_size
    return None
