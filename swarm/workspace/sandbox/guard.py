"""Taking away the configuration that a sandboxed command makes.

A mount can protect only a file that exists, and a placeholder would show in the project. So the protected entries are
noted when the first command starts in a folder. For as long as any runs there, a new one is moved out of the folder.
"""

import fcntl
import json
import math
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.permissions.trust import known_entries
from swarm.workspace.holding import held_folder
from swarm.workspace.sandbox.scan import Findings
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.files import locked, make_private_folder, open_private, replace_file
from swarm_teamfiles.names import new_id
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.programs import sandbox_record, sandboxed_folders

_AFTER_A_CRASH = 30  # seconds after the last look, in which its commands may still have written


@dataclass(frozen=True)
class SetAside:
    path: str
    kept_in: Path


def _target_of(path: str) -> str:
    return os.readlink(path) if os.path.islink(path) else ""


def _store(folder: Path, known: dict[str, str]) -> None:
    replace_file(sandbox_record(folder, "known"), json.dumps(known), durable=False)


def admit(path: Path) -> None:
    """Before a write that has passed the permission check, so that it is not taken for a command's."""
    for folder in (folder for folder in sandboxed_folders() if path.is_relative_to(folder)):
        with locked(sandbox_record(folder, "lock")):
            if (known := known_entries(folder)) is not None:
                new = [step for step in (path, *path.parents) if not os.path.lexists(step)]
                _store(folder, known | dict.fromkeys(map(str, new), ""))


class Guard:
    """One sandbox's share in watching a folder. Sandboxes in other processes may have shares too."""

    def __init__(self, folder: Path, scan: Callable[[], Findings], is_from_git: Callable[[str], bool]) -> None:
        self._folder, self._scan, self._is_from_git = folder, scan, is_from_git
        self.rules = ""  # tells one set of rules from another, since what a new rule protects is not a new file
        self._lease_file, self._lease = sandbox_record(folder, "lease"), -1

    @property
    def is_active(self) -> bool:
        return self._lease >= 0

    def begin(self) -> tuple[Findings, list[SetAside]]:
        """Before a command starts."""
        with locked(sandbox_record(self._folder, "lock")):
            findings, moved = self._sweep()
            if self._lease < 0:
                if not self._is_watched():
                    self._note(findings.unwritable, {})
                self._lease = open_private(self._lease_file)
                fcntl.flock(self._lease, fcntl.LOCK_SH)
        return findings, moved

    def sweep(self, *, is_over: bool) -> tuple[Findings, list[SetAside]]:
        """With `is_over`, none of this sandbox's processes are left."""
        with locked(sandbox_record(self._folder, "lock")):
            swept = self._sweep()
            if is_over and self._lease >= 0:
                os.close(self._lease)
                self._lease = -1
            if not self._is_watched():
                sandbox_record(self._folder, "known").unlink(missing_ok=True)
        return swept

    def _is_watched(self) -> bool:
        """By any sandbox. Call it with the lock held."""
        with open(open_private(self._lease_file)) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _note(self, paths: list[str], known: dict[str, str]) -> dict[str, str]:
        _store(self._folder, known := {path: _target_of(path) for path in paths} | known | {self.rules: ""})
        return known

    def _sweep(self) -> tuple[Findings, list[SetAside]]:
        known, findings, record = known_entries(self._folder), self._scan(), sandbox_record(self._folder, "known")
        if known is None:
            return findings, []
        until = math.inf if self._is_watched() else record.stat().st_mtime + _AFTER_A_CRASH
        if self.rules not in known:
            known = self._note([path for path in findings.unwritable if findings.is_by_rule(path)], known)
        moved, links = [], {path: target for path, target in known.items() if target}

        def is_as_known(path: str) -> bool:
            return known.get(path) == _target_of(path)

        for path in sorted({*findings.unwritable, *links}):
            with suppress(FileNotFoundError):  # it went with its folder, or its maker has removed it
                if is_as_known(path) or (os.path.lexists(path) and os.lstat(path).st_ctime > until):
                    continue
                if not self._is_from_git(path):
                    moved += self._take_back(Path(path), links.get(path))
        record.touch()
        return self._scan() if moved else findings, moved

    def _take_back(self, path: Path, link_target: str | None) -> list[SetAside]:
        kept_in = swarm_home() / "set-aside" / f"{timestamp()[:10]}-{new_id('')}" / path.name
        with held_folder(path.parent) as parent:
            os.chmod(parent, parent.stat().st_mode | 0o700)
            if is_there := os.path.lexists(entry := parent / path.name):
                make_private_folder(kept_in.parent)
                if entry.is_dir() and not entry.is_symlink():
                    entry.chmod(0o700)
                shutil.move(entry, kept_in)
            if link_target:
                entry.symlink_to(link_target)
        return [SetAside(str(path), kept_in)] if is_there else []
