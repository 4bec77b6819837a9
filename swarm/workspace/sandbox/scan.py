"""Finding what is protected in a folder. Only the folders that have changed since the last look are read again."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from swarm.permissions.access import Target
from swarm.permissions.paths import HOLDS_CONFIGURATION, PathJudge, is_configuration_entry, is_secret
from swarm.permissions.rules import composed, parse_rule

# denied: a rule hides it. secret: its name does. frozen: it may be read. link: it must keep its target.
Kind = Literal["denied", "secret", "frozen", "link", "socket"]

# Installed packages are code, as the project's own is, and package managers must be free to replace them.
_PACKAGES = ("node_modules", "site-packages", "dist-packages")
_OF_A_VIRTUALENV = re.compile(r"pyvenv\.cfg|activate(\.fish)?")
_SECRETS_THAT_RUN = (".envrc", ".npmrc")
_MAX_SCANNERS = 100
_UNSETTLED = 20_000_000  # nanoseconds in which a folder may change again without a new time


@dataclass
class Findings:
    entries: dict[str, Kind] = field(default_factory=dict)
    is_by_rule: Callable[[str], object] = lambda _: False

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
    stamp: tuple[int, int] | None
    entries: dict[str, Kind]
    subfolders: list[str]


class Scanner:
    def __init__(self, top: Path, paths: PathJudge) -> None:
        self._top, self._paths = str(top), paths
        expressions = [expression.pattern for expression in paths.denied_by.values()]
        self._may_be_denied = re.compile("|".join(expressions) or "(?!)").match
        self._folders: dict[str, _Folder] = {}

    def scan(self) -> Findings:
        found, known, folders, pending = Findings({}, self._may_be_denied), self._folders, {}, [self._top]
        while pending:
            path = pending.pop()
            try:
                status = os.lstat(path)
                folder = known.get(path)
                if folder is None or folder.stamp != (status.st_ino, status.st_ctime_ns):
                    folder = self._read(path, status)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # what cannot be looked into cannot be vouched for, and its owner could open it again
                found.entries[path] = "secret"
                continue
            folders[path] = folder
            if folder.entries:
                found.entries |= folder.entries
            pending += folder.subfolders
        self._folders = folders
        return found

    def _read(self, path: str, status: os.stat_result) -> _Folder:
        margin = _UNSETTLED if status.st_ctime_ns % 1_000_000 else 2_000_000_000  # some file systems count in seconds
        is_settled = time.time_ns() - status.st_ctime_ns > margin
        with os.scandir(path) as listing:
            children = list(listing)
        names, in_package = {child.name for child in children}, not set(_PACKAGES).isdisjoint(self._steps(path))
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
        return folder.name not in _PACKAGES or bool(self._paths.denied_by)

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
