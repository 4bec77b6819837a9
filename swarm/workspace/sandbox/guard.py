"""Taking away the configuration that a sandboxed command makes.

A mount can protect only a file that exists, and a placeholder would show in the project. So the protected entries are
noted when the first command starts in a folder. For as long as any runs there, a new one is moved out of the folder,
unless it is known to be someone else's.
"""

import json
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.permissions.trust import known_entries
from swarm.workspace.holding import held_folder
from swarm.workspace.sandbox.bubblewrap import activity_of
from swarm.workspace.sandbox.protection import LINK, MOUNTED, ByMounts
from swarm.workspace.sandbox.scan import Findings
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import Lease, is_held, locked, make_private_folder, replace_file
from swarm_teamfiles.names import new_id
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.programs import sandbox_record, sandboxed_folders_around

_AFTER_A_CRASH = 30  # seconds after the last look, in which its commands may still have written
_LONGEST_LEAVE = 120  # seconds, for which a command outside the sandbox excuses what appears
_ADMITTED = "admitted at "
Scan = Callable[[], Findings]


@dataclass(frozen=True)
class SetAside:
    path: str
    kept_in: Path


def _store(folder: Path, known: dict[str, str]) -> None:
    replace_file(sandbox_record(folder, "known"), json.dumps(known), durable=False)


def _locked(folder: Path) -> AbstractContextManager[int]:
    return locked(sandbox_record(folder, "lock"), 600)


def _leases(folder: Path, kind: str) -> list[Path]:
    pattern = sandbox_record(folder, f"{kind}-*")
    return list(pattern.parent.glob(pattern.name))


def _held(folder: Path, kind: str) -> list[Path]:
    """The leases of one kind that are held. The others are removed."""
    found = []
    for lease in _leases(folder, kind):
        if is_held(lease):
            found.append(lease)
        else:
            lease.unlink()
    return found


def admit(path: Path) -> None:
    """Before a write that has passed the permission check, so that it is not taken for a command's."""
    for folder in sandboxed_folders_around(path):
        with _locked(folder):
            if (known := known_entries(folder)) is not None:
                new = [path, *(step for step in path.parents if not os.path.lexists(step))]
                _store(folder, known | dict.fromkeys(map(str, new), f"{_ADMITTED}{time.time()}"))


@contextmanager
def admitting_all(cwd: Path) -> Iterator[None]:
    """Around a command that was allowed to run outside the sandbox. Its lease stays, unheld, for the next sweep."""
    leases = []
    for folder in sandboxed_folders_around(cwd):
        with _locked(folder):
            if known_entries(folder) is not None:
                leases.append(Lease.take(sandbox_record(folder, f"outside-{new_id('')}")))
    try:
        yield
    finally:
        for lease in leases:
            lease.release()


class Guard:
    """One sandbox's share in watching a folder. Sandboxes in other processes may have shares too."""

    def __init__(self, protection: ByMounts) -> None:
        self._protection, self._folder = protection, protection.folder
        self._lease: Lease | None = None
        self._activity = sandbox_record(self._folder, "activity")  # of all their processes, before the last sweep

    @property
    def is_active(self) -> bool:
        return self._lease is not None

    def begin(self, scan: Scan, holder: int) -> tuple[Findings, list[SetAside]]:
        """Before a command starts in the namespaces that a process holds."""
        with _locked(self._folder):
            findings, moved = self._sweep(scan)
            if not _held(self._folder, "watch"):
                self._keep(self._protection.identities(findings) | {findings.rules: ""})
            self._lease = self._lease or Lease.take(sandbox_record(self._folder, f"watch-{holder}"))
        return findings, moved

    def note_start(self) -> None:
        """A command may come and go between two sweeps, and leave no trace in the activity.

        From now on, a command outside is not the likeliest author either.
        """
        with _locked(self._folder):
            for lease in _leases(self._folder, "outside"):
                lease.unlink()
            self._activity.write_text("starting")

    def sweep(self, scan: Scan, *, is_over: bool) -> tuple[Findings, list[SetAside]]:
        """With `is_over`, none of this sandbox's processes are left."""
        with _locked(self._folder):
            swept = self._sweep(scan)
            if is_over and self._lease:
                self._lease.release()
                self._lease = None
            if not _held(self._folder, "watch"):
                sandbox_record(self._folder, "known").unlink(missing_ok=True)
        return swept

    def _sweep(self, scan: Scan) -> tuple[Findings, list[SetAside]]:
        if (known := known_entries(self._folder)) is None:
            return scan(), []
        record, watchers = sandbox_record(self._folder, "known"), _held(self._folder, "watch")
        until = math.inf if watchers else record.stat().st_mtime + _AFTER_A_CRASH
        had_leave = any(time.time() - one.stat().st_mtime < _LONGEST_LEAVE for one in _leases(self._folder, "outside"))
        _held(self._folder, "outside")
        last_activity = self._note_activity(watchers)
        findings = _opened(scan, known)
        now, before, moved = self._protection.identities(findings), dict(known), []
        links = [path for path, identity in known.items() if identity.startswith(LINK) and path not in now]
        if suspects := sorted([path for path in now if known.get(path) != now[path]] + links):
            is_anothers = had_leave or (last_activity is not None and last_activity == _activity_of(watchers))
        for path in suspects:
            with suppress(FileNotFoundError):  # it went with its folder, or its maker has removed it
                is_late = os.path.lexists(path) and os.lstat(path).st_ctime > until
                is_newly_ruled = findings.rules not in known and path not in known and findings.is_by_rule(path)
                if is_anothers or is_late or is_newly_ruled or self._is_accounted_for(path, now.get(path, ""), known):
                    known[path] = now.get(path, "")
                else:
                    moved += self._take_back(path, known)
        known = {path: identity for path, identity in known.items() if not _has_lapsed(path, identity)}
        if (known := known | {findings.rules: ""}) != before:
            self._keep(known)
        record.touch()
        return scan() if moved else findings, moved

    def _keep(self, known: dict[str, str]) -> None:
        _store(self._folder, known)
        self._protection.accept(known)

    def _note_activity(self, watchers: list[Path]) -> str | None:
        """Gives what was noted before the last sweep. If it is still the same, no sandboxed process has run since."""
        if not self._activity.exists():
            return None
        last = self._activity.read_text()
        if last != "starting" or time.time() - self._activity.stat().st_mtime > 0.5:
            self._activity.write_text(_activity_of(watchers) or "none")
        return last

    def _is_accounted_for(self, path: str, identity: str, known: dict[str, str]) -> bool:
        """A command can neither move an entry that it found, nor reach one that was set aside."""
        if known.get(path, "").startswith(_ADMITTED):
            return True
        gone = (other for other, its in known.items() if its == identity and identity.startswith(MOUNTED))
        kept_in, _, was = known.get(f"aside {path}", "").rpartition("\0")
        is_moved_back = bool(kept_in and identity) and not os.path.lexists(kept_in) and was == _size_and_time(path)
        is_moved = any(not os.path.lexists(other) for other in gone)
        return is_moved or is_moved_back or self._protection.is_from_git(path, known.get(path))

    def _take_back(self, path: str, known: dict[str, str]) -> list[SetAside]:
        name = os.path.basename(path)
        kept_in = swarm_home() / "set-aside" / f"{timestamp()[:10]}-{new_id('')}" / name
        with held_folder(Path(path).parent) as parent:
            os.chmod(parent, parent.stat().st_mode | 0o700)
            if is_there := os.path.lexists(entry := parent / name):
                make_private_folder(kept_in.parent)
                if entry.is_dir() and not entry.is_symlink():
                    entry.chmod(entry.stat().st_mode | 0o700)
                shutil.move(entry, kept_in)
                known[f"aside {path}"] = f"{kept_in}\0{_size_and_time(kept_in)}"
            if known.get(path, "").startswith(LINK):
                entry.symlink_to(known[path].removeprefix(LINK))
            elif path in known:
                self._protection.restore(entry, path, known[path])
        return [SetAside(path, kept_in)] if is_there else []


def _has_lapsed(path: str, identity: str) -> bool:
    """What has gone is covered by no mount, so one that comes in its place is new."""
    if identity.startswith(_ADMITTED):
        return time.time() - float(identity.removeprefix(_ADMITTED)) > 5
    return identity.startswith(MOUNTED) and not os.path.lexists(path)


def _opened(scan: Scan, known: dict[str, str]) -> Findings:
    """A command could hide what it has made by closing a folder to its owner."""
    findings, tried = scan(), set(known)
    while closed := [path for path in findings.of_kind("closed") if path not in tried]:
        tried.update(closed)
        for path in closed:
            with suppress(OSError, SwarmError), held_folder(Path(path)) as folder:
                folder.chmod(folder.stat().st_mode | 0o700)
        findings = scan()
    return findings


def _activity_of(watchers: list[Path]) -> str | None:
    each = [activity_of(int(lease.name.rpartition("-")[2])) for lease in sorted(watchers)]
    return str(each) if each and all(each) else None


def _size_and_time(path: str | Path) -> str:
    status = os.lstat(path)
    return f"{status.st_size} {status.st_mtime_ns}"
