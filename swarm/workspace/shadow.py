"""A repository of swarm's own, whose index has a folder's files as they were at the last checkpoint.

The person's index, stash and history are never written. Files are stored byte for byte, with no filter.
"""

import io
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from swarm.permissions.trust import is_repository
from swarm.workspace.git import attempt, common_folder, git, git_path, raw_output
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.paths import swarm_home

MAX_FILE = 10_000_000
MAX_NEW_FILES, MAX_NEW_BYTES = 100_000, 1_000_000_000  # that one checkpoint stores
_NEVER_KEPT = "node_modules/ __pycache__/ .venv/ .tox/ .*_cache/ *.egg-info/ .DS_Store .swarm-draft-*".split()
_SETTINGS = ("core.fsync=none", "core.looseCompression=1", "core.sparseCheckout=false", "core.ignoreStat=false")
_AT_ONCE = 50  # files in memory


@dataclass(frozen=True)
class Entry:
    """A file that may have changed, as the index has it."""

    name: str
    mode: str = ""  # git's. Empty if it is new
    blob: str = ""


@dataclass
class Stored:
    """What a checkpoint has done with the entries."""

    too_large: list[str] = field(default_factory=list)
    too_many: set[str] = field(default_factory=set)  # the new ones, if together they are over the limit
    modes: dict[str, str] = field(default_factory=dict)  # of the entries and their folders before, if git's do not say


class Shadow:
    def __init__(self, top: Path, folder: Path) -> None:
        self._top, self._folder = top, folder
        self._env = {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(top)}
        self._options = [word for setting in _SETTINGS for word in ("-c", setting)]
        self._modes = folder / "modes.json"  # of the files and folders whose permissions are not the usual ones
        self._forced = folder / "forced.json"  # the files that are tracked although ignored

    def _git(self, *arguments: str, stdin: str = "") -> list[str]:
        return git(self._top, *self._options, *arguments, env=self._env, stdin=stdin).split("\0")[:-1]

    def create(self) -> None:
        """It starts from the person's index, so tracked files are not stored again."""
        shutil.rmtree(self._folder, ignore_errors=True)
        common = common_folder(self._top) if is_repository(self._top) else None
        hashes = git(self._top, "rev-parse", "--show-object-format") if common else "sha1"
        plainly = ("--quiet", "--bare", "--template=", f"--object-format={hashes}")
        git(self._folder.parent, "init", *plainly, str(self._folder))
        (info := self._folder / "info").mkdir()
        (info / "attributes").write_text("* -text -eol -filter -ident -working-tree-encoding\n")
        excluded = list(_NEVER_KEPT)
        if self._top in swarm_home().parents:
            excluded.append(f"/{swarm_home().relative_to(self._top)}")
        persons = (common / "info/exclude").read_bytes() if common and (common / "info/exclude").exists() else b""
        (info / "exclude").write_bytes(persons + os.fsencode("\n" + "\n".join(excluded)))
        if common:
            self._borrow_objects(common / "objects")
            for index in (*git_path(self._top, "").glob("index"), *git_path(self._top, "").glob("sharedindex.*")):
                shutil.copy2(index, self._folder)
            unfit = _joined(self._unfit_entries())
            self._git("update-index", "--no-split-index", "--force-remove", "-z", "--stdin", stdin=unfit)

    def _borrow_objects(self, objects: Path) -> None:
        """Hard links take no room, and outlive `git gc` and `rm -rf .git`. On another disk there can be none."""
        (self._folder / "objects/info/alternates").write_bytes(os.fsencode(objects))
        with suppress(OSError):
            for file in (*objects.glob("pack/pack-*.pack"), *objects.glob("pack/pack-*.idx"), *objects.glob("??/*")):
                (link := self._folder / "objects" / file.parent.name / file.name).parent.mkdir(exist_ok=True)
                os.link(file, link)

    def _unfit_entries(self) -> list[str]:
        """Those whose blob may not be the file's own bytes, or that git would not look at."""
        listed = (row.partition("\t") for row in self._git("ls-files", "-svz"))
        rows = [(*about.split(), name) for about, _, name in listed]
        blobs = "".join(f"{blob}\n" for _, _, blob, _, _ in rows)
        sizes = git(self._top, "cat-file", "--batch-check=%(objectsize)", env=self._env, stdin=blobs).splitlines()
        unfit = set(attempt(self._top, "ls-files", "-z", "--", ":(exclude,attr:!filter)").stdout.split("\0")[:-1])
        statuses = self._statuses(name for *_, name in rows)
        for (tag, _, _, stage, name), size in zip(rows, sizes, strict=True):
            actual = statuses[name].st_size if name in statuses else None
            if (tag, stage, size) != ("H", "0", str(actual)) or int(size) > MAX_FILE:
                unfit.add(name)
        self._note_modes(statuses, ())
        return sorted(unfit)

    def changed(self) -> list[Entry]:
        """The files whose size or time is not the index's, and the new ones that git does not ignore."""
        with ThreadPoolExecutor(1) as beside:
            others = beside.submit(self._others)
            fields = self._git("diff-files", "--raw", "-z", "--no-renames")
        rows = zip((row[1:].split() for row in fields[::2]), fields[1::2], strict=True)
        new = dict.fromkeys([*others.result(), *self._forced_others()])
        return [Entry(name, row[0], row[2]) for row, name in rows] + [Entry(name) for name in new]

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

    def _forced_others(self) -> list[str]:
        """Those that the person tracks although they are ignored, and that our index lacks."""
        if not (is_repository(self._top) and (index := git_path(self._top, "index")).exists()):
            return []
        forced = before = _load(self._forced)
        if forced.get("index") != (stamp := str(index.stat().st_ctime_ns)):
            ignored = ("--cached", "--ignored", "--exclude-standard", *(f"--exclude={name}" for name in _NEVER_KEPT))
            forced = {"index": stamp, "names": attempt(self._top, "ls-files", "-z", *ignored).stdout}
        names = set(forced["names"].split("\0")[:-1])
        if "missing" not in forced:
            missing = names - set(self._git("ls-files", "-z")) if names else names
            forced = forced | {"missing": _joined(missing)}
        if forced != before:
            replace_file(self._forced, json.dumps(forced), durable=False)
        return list(self._statuses(forced["missing"].split("\0")[:-1]))

    def store(self, entries: Sequence[Entry]) -> Stored:
        """Put the files into the index as they are now."""
        if not entries:
            return Stored()
        statuses = self._statuses(entry.name for entry in entries)
        stored = Stored([name for name, status in statuses.items() if status.st_size > MAX_FILE])
        kept = {name: status for name, status in statuses.items() if status.st_size <= MAX_FILE}
        new = {entry.name for entry in entries if not entry.mode and entry.name in kept}
        if len(new) > MAX_NEW_FILES or sum(kept[name].st_size for name in new) > MAX_NEW_BYTES:
            stored.too_many, kept = new, {name: status for name, status in kept.items() if name not in new}
        if gone := [entry.name for entry in entries if entry.mode and entry.name not in kept]:
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(gone))
        if kept:
            self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=_joined(kept))
        if (gone or new) and not {*gone, *new}.isdisjoint((forced := _load(self._forced)).get("names", "").split("\0")):
            del forced["missing"]
            replace_file(self._forced, json.dumps(forced), durable=False)
        stored.modes = self._note_modes(kept, gone)
        return stored

    def _statuses(self, names: Iterable[str]) -> dict[str, os.stat_result]:
        """Of those that git can store."""
        found, is_real = {}, cache(lambda folder: os.path.realpath(folder) == folder)
        for name in names:
            with suppress(OSError):
                status = os.lstat(path := os.path.join(self._top, name))
                is_readable = stat.S_ISLNK(status.st_mode) or (
                    stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)
                )
                if is_readable and is_real(os.path.dirname(path)):
                    found[name] = status
        return found

    def usual_mode(self, gits: str) -> str:
        """With the permissions that a new file gets here."""
        allowed = (self._folder / "info").stat().st_mode & 0o777
        return {"100644": f"100{allowed & 0o666:03o}", "100755": f"100{allowed:03o}", "40000": f"40{allowed:03o}"}.get(
            gits, gits
        )

    def _note_modes(self, statuses: dict[str, os.stat_result], gone: Iterable[str]) -> dict[str, str]:
        """Gives them as they were."""
        before, usual = _load(self._modes), {self.usual_mode(mode) for mode in ("100644", "100755", "40000")}
        folders = {
            str(step)
            for folder in set(map(os.path.dirname, statuses))
            for step in (Path(folder), *Path(folder).parents)
        }
        now = {name: status.st_mode for name, status in statuses.items() if not stat.S_ISLNK(status.st_mode)}
        now |= {name: os.lstat(self._top / name).st_mode for name in folders - {"."}}
        replaced = {*statuses, *folders, *gone}
        after = {name: mode for name, mode in before.items() if name not in replaced}
        after |= {name: f"{mode:o}" for name, mode in now.items() if f"{mode:o}" not in usual}
        if after != before:
            replace_file(self._modes, json.dumps(after), durable=False)
        return before

    def contents(self, entries: Sequence[Entry]) -> Iterator[bytes | None]:
        """What each held at the last checkpoint. None if it is new, or if git has lost that."""
        for start in range(0, len(entries), _AT_ONCE):
            some = entries[start : start + _AT_ONCE]
            wanted = "".join(f"{entry.blob}\n" for entry in some if entry.mode)
            printed = io.BytesIO(
                raw_output(self._top, "cat-file", "--batch", env=self._env, stdin=wanted) if wanted else b""
            )
            for entry in some:
                size = printed.readline().split()[2:] if entry.mode else None
                yield printed.read(int(size[0]) + 1)[:-1] if size else None

    def ignored_before(self, entries: Sequence[Entry]) -> set[str]:
        """The files that seem new only because a .gitignore has changed."""
        if not any(os.path.basename(entry.name) == ".gitignore" for entry in entries):
            return set()
        with tempfile.TemporaryDirectory() as old:
            env = self._env | {"GIT_WORK_TREE": old}
            files = git(old, "ls-files", "-z", "--", ":(glob)**/.gitignore", env=env)
            attempt(old, "checkout-index", "-z", "--stdin", env=env, stdin=files)
            new = _joined(f"./{entry.name}" for entry in entries if not entry.mode)
            printed = attempt(old, "check-ignore", "--no-index", "-z", "--stdin", env=env, stdin=new).stdout
        return {name.removeprefix("./") for name in printed.split("\0")}


def _joined(names: Iterable[str]) -> str:
    return "".join(f"{name}\0" for name in names)


def _load(file: Path) -> dict[str, str]:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}
