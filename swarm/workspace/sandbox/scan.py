"""Finding what is protected in a folder. Only the folders that have changed since the last look are read again."""

import os
import re
import stat
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from swarm.permissions.access import Target
from swarm.permissions.paths import HOLDS_CONFIGURATION, PACKAGE_FOLDERS, PathJudge, is_configuration_entry, is_secret
from swarm.permissions.rules import composed, parse_rule
from swarm_teamfiles.names import derived_id

# denied: a rule hides it. secret: its name does. frozen: it may be read. link: it must keep its target.
# closed: a folder that cannot be looked into, and so cannot be vouched for.
Kind = Literal["denied", "secret", "frozen", "link", "socket", "closed"]

_OF_A_VIRTUALENV = re.compile(r"pyvenv\.cfg|activate(\.fish)?")
_SECRETS_THAT_RUN = (".envrc", ".npmrc")
_MAX_SCANNERS = 100
_UNSETTLED = 20_000_000  # nanoseconds in which a folder may change again without a new time


@dataclass
class Findings:
    entries: dict[str, Kind] = field(default_factory=dict)
    is_by_rule: Callable[[str], object] = lambda _: False
    rules: str = ""  # tells one set of rules from another, since what a new rule protects is not a new file

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [path for path, kind in self.entries.items() if kind in kinds]

    @property
    def unwritable(self) -> list[str]:
        """Those that no command may make."""
        return [path for path, kind in self.entries.items() if kind in ("frozen", "link") or runs_later(path)]


def runs_later(secret: str) -> bool:
    return os.path.basename(secret).lower() in _SECRETS_THAT_RUN


def closed_by_rules(paths: PathJudge) -> PathJudge:
    """A command cannot stop to ask about a file, so what an ask rule covers is closed to it too."""
    policy = paths.policy
    by_path = tuple(rule for rule in policy.ask if parse_rule(rule).pattern)
    return PathJudge(replace(policy, deny=policy.deny + by_path, ask=()), paths.roots)


@dataclass(frozen=True)
class _Folder:
    stamp: tuple[int, int] | None  # its inode and last change. None if it must be read again anyway
    entries: dict[str, Kind]
    subfolders: list[str]


class Scanner:
    def __init__(self, top: Path, paths: PathJudge) -> None:
        self._top, self._paths = str(top), paths
        expressions = [expression.pattern for expression in paths.denied_by.values()]
        self._may_be_denied = re.compile("|".join(expressions) or "(?!)").match
        self._rules = derived_id("rules ", expressions)
        self._lock = threading.Lock()
        self._stamps: dict[bytes, tuple[int, int] | None] = {b".": None}
        self._subfolders: dict[str, list[str]] = {}
        self._found: dict[str, dict[str, Kind]] = {}  # by folder

    def scan(self) -> Findings:
        with self._lock:
            for path in self._changed_folders():
                self._update(path)
            return Findings(
                {path: kind for entries in self._found.values() for path, kind in entries.items()},
                self._may_be_denied,
                self._rules,
            )

    def _changed_folders(self) -> list[str]:
        """This is nearly all the work in a large project. Relative names spare the kernel a part of it."""
        changed, top, lstat = [], os.open(self._top, os.O_PATH), os.lstat
        try:
            for name, known in self._stamps.items():
                try:
                    status = lstat(name, dir_fd=top)
                    if (status.st_ino, status.st_ctime_ns) != known:
                        changed.append(name)
                except OSError:
                    changed.append(name)
        finally:
            os.close(top)
        return [os.path.normpath(f"{self._top}/{os.fsdecode(name)}") for name in changed]

    def _name_of(self, path: str) -> bytes:
        return os.fsencode(path[len(self._top) + 1 :] or ".")

    def _update(self, changed: str) -> None:
        """Read a folder again, and the folders that are new in it."""
        pending = [changed] if self._name_of(changed) in self._stamps else []
        while pending:
            path = pending.pop()
            try:
                folder = self._read(path)
            except (FileNotFoundError, NotADirectoryError):
                folder = _Folder(None, {}, [])
            except OSError:
                folder = _Folder(None, {path: "closed"}, [])
            before = set(self._subfolders.get(path, ()))
            for gone in before.difference(folder.subfolders):
                self._forget(gone)
            pending += [subfolder for subfolder in folder.subfolders if subfolder not in before]
            self._stamps[self._name_of(path)], self._subfolders[path] = folder.stamp, folder.subfolders
            self._found.pop(path, None)
            if folder.entries:
                self._found[path] = folder.entries

    def _forget(self, gone: str) -> None:
        pending = [gone]
        while pending:
            path = pending.pop()
            self._stamps.pop(self._name_of(path), None)
            self._found.pop(path, None)
            pending += self._subfolders.pop(path, ())

    def _read(self, path: str) -> _Folder:
        if not stat.S_ISDIR((status := os.lstat(path)).st_mode):
            raise NotADirectoryError
        if not os.access(path, os.X_OK):
            raise PermissionError
        margin = _UNSETTLED if status.st_ctime_ns % 1_000_000 else 2_000_000_000  # some file systems count in seconds
        is_settled = time.time_ns() - status.st_ctime_ns > margin
        with os.scandir(path) as listing:
            children = list(listing)
        names, in_package = {child.name for child in children}, not set(PACKAGE_FOLDERS).isdisjoint(self._steps(path))
        folder_name, entries, subfolders = os.path.basename(path), {}, []
        is_bare_repository = "HEAD" in names and ("commondir" in names or {"objects", "refs"} <= names)
        for child in children:
            kind = self._by_rule(child) if self._may_be_denied(composed(child.path)) else None
            if kind != "denied" and not in_package:
                kind = self._by_name(child, folder_name, is_bare_repository) or kind
            if kind:
                entries[child.path] = "link" if child.is_symlink() else kind
            if child.is_dir(follow_symlinks=False) and kind in (None, "frozen") and self._is_searched(child):
                subfolders.append(child.path)
        return _Folder((status.st_ino, status.st_ctime_ns) if is_settled else None, entries, subfolders)

    def _steps(self, path: str) -> list[str]:
        return path.removeprefix(self._top).split("/")

    def _is_searched(self, folder: os.DirEntry[str]) -> bool:
        if folder.name == ".git" or folder.path == str(self._paths.roots.swarm_home):
            return False
        return folder.name not in PACKAGE_FOLDERS or bool(self._paths.denied_by)

    def _by_rule(self, entry: os.DirEntry[str]) -> Kind | None:
        path = Path(entry.path)
        if self._paths.denial("Read", Target(path, path), by_path_only=True):
            return "denied"
        parent = Target(path.parent, path.parent)
        return None if self._paths.denial("Edit", parent, by_path_only=True) else "frozen"

    def _by_name(self, entry: os.DirEntry[str], folder_name: str, in_bare_repository: bool) -> Kind | None:
        if entry.is_symlink() and entry.name.lower() in (*HOLDS_CONFIGURATION, *_SECRETS_THAT_RUN):
            return "link"
        if not entry.is_symlink() and is_secret(entry.path):
            return "secret" if self._paths.is_guarded(entry.path) else "frozen" if runs_later(entry.path) else None
        if is_configuration_entry(folder_name, entry.name) and not _OF_A_VIRTUALENV.fullmatch(entry.name):
            return "frozen"
        if in_bare_repository and entry.name == "HEAD":
            return "frozen"
        return None if entry.is_file() or entry.is_dir() or entry.is_symlink() else "socket"


_scanners: dict[object, Scanner] = {}


def scan(top: Path, paths: PathJudge) -> Findings:
    """`paths` is from `closed_by_rules`. The agents of one process share what has been read."""
    key = (top, paths.roots.cwd, *paths.denied_by.items(), *(rule for rule in paths.allow if rule.names("Read")))
    if (scanner := _scanners.get(key)) is None:
        if len(_scanners) >= _MAX_SCANNERS:
            _scanners.clear()
        scanner = _scanners[key] = Scanner(top, paths)
    return scanner.scan()
