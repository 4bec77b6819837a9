"""How configuration is protected: by mounts in a shared folder, and by checking it afterwards in an agent's worktree.

A mount on a tracked file would stop `git stash` or `git rebase` half-way.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from swarm.permissions.trust import repository_top
from swarm.workspace.git import attempt, raw_output
from swarm.workspace.holding import held_file
from swarm.workspace.sandbox.committed import Stamp, stamp_of
from swarm.workspace.sandbox.scan import Findings
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import Worktree

# How the identity of an entry begins. A mounted one has its inode, and any other file a digest of its content.
LINK, MOUNTED = "link to ", "mounted "
_LARGEST_KEPT = 10_000_000
_MARKER = re.compile(rb"={7}|[<>|]{7} .{0,200}")


def _identity(path: str) -> str:
    with suppress(OSError):
        status = os.lstat(path)
        return LINK + os.readlink(path) if stat.S_ISLNK(status.st_mode) else f"{MOUNTED}{status.st_ino}"
    return ""


class ByMounts:
    def __init__(self, folder: Path, *, is_shared: bool) -> None:
        self.folder, self.is_shared = folder, is_shared

    def is_mounted(self, path: str, findings: Findings) -> bool:
        return True

    def identities(self, findings: Findings) -> dict[str, str]:
        """Each protected entry, with a text that changes when it is replaced."""
        return {path: _identity(path) for path in findings.unwritable + findings.of_kind("closed")}

    def is_from_git(self, path: str, known: str | None) -> bool:
        """Whether a new or changed entry is only the person's own work."""
        if known and known.startswith(MOUNTED) and not os.path.islink(path):
            return True  # only someone outside can replace it, as an editor does when it saves
        if path.endswith("/.git") or not self.is_shared or not (top := repository_top(self.folder)):
            return False
        options = ("--no-optional-locks", "--literal-pathspecs")
        is_tracked = bool(attempt(top, *options, "ls-files", "--", path).stdout)
        is_clean = not attempt(top, *options, "status", "--porcelain", "--ignored", "-uall", "--", path).stdout
        return is_clean and (is_tracked or not os.path.lexists(path))

    def accept(self, known: dict[str, str]) -> None:
        """These identities are in order."""

    def restore(self, entry: Path, path: str, known: str) -> None:
        """Put back what was at a path, if that can be done. `entry` leads there safely."""


class _Read(NamedTuple):
    stamp: Stamp
    digest: str
    content: bytes


class ByChecking(ByMounts):
    def __init__(self, tree: Worktree, accepted: Path) -> None:
        """`accepted` is a folder for each version that was found in order, in any of the team's worktrees."""
        super().__init__(Path(tree.path), is_shared=False)
        self._tree, self._environments = tree, [f"{tree.path}/{name}" for name in tree.environments]
        self._accepted = accepted
        self._read: dict[str, _Read] = {}

    def is_mounted(self, path: str, findings: Findings) -> bool:
        return (
            path.endswith(("/.git", "/HEAD"))
            or findings.entries.get(path) == "closed"
            or bool(findings.is_by_rule(path))
        )

    def identities(self, findings: Findings) -> dict[str, str]:
        found = {}
        for entry, identity in super().identities(findings).items():
            if self.is_mounted(entry, findings):
                found[entry] = identity
            elif not any(entry.startswith(f"{environment}/") for environment in self._environments):
                found |= {file: self._content_of(file) for file in _files(entry, self._environments)}
        return found

    def accept(self, known: dict[str, str]) -> None:
        for path, read in self._read.items():
            if known.get(path) == read.digest and not (copy := self._copy_of(path, read.digest)).exists():
                make_private_folder(self._accepted)
                replace_file(copy, read.content)
                with suppress(OSError):
                    copy.chmod(os.lstat(path).st_mode & 0o777 | 0o600)

    def _copy_of(self, path: str, digest: str) -> Path:
        return self._accepted / derived_id("", os.path.relpath(path, self.folder), digest, length=24)

    def _content_of(self, path: str) -> str:
        last = self._read.pop(path, None)
        with suppress(OSError, SwarmError):
            status, stamp = os.lstat(path), stamp_of(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_KEPT:
                if not last or last.stamp != stamp or status.st_ctime > time.time() - 2:
                    with held_file(Path(path)) as file:
                        content = file.read_bytes()
                    last = _Read(stamp, hashlib.sha256(content).hexdigest(), content)
                self._read[path] = last
                return last.digest
        return _identity(path) if os.path.islink(path) else str(stamp_of(path))

    def is_from_git(self, path: str, known: str | None) -> bool:
        """Any version that one of the person's commits has at that path, or that was in order before."""
        if (known or "").startswith(MOUNTED):
            return not os.path.islink(path)
        if not os.path.lexists(path) or self._copy_of(path, self._content_of(path)).exists():
            return True
        if not (os.path.islink(path) or path in self._read):
            return False
        name, checkout = os.path.relpath(path, self.folder), self._tree.checkout
        persons = ("--exclude=swarm/*", "--branches", "--tags", "--remotes", "HEAD", self._tree.start)
        log = ("log", "--full-history", "--root", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=")
        versions = attempt(checkout, "--literal-pathspecs", *log, "--no-show-signature", *persons, "--", name).stdout
        content = os.fsencode(os.readlink(path)) if os.path.islink(path) else self._read[path].content
        forms = {content, content.replace(b"\r\n", b"\n")}
        blobs = {attempt(checkout, "hash-object", "--stdin", stdin=form).stdout.strip() for form in forms}
        return not blobs.isdisjoint(versions.split()) or self._is_merged(path, content, known or "")

    def _is_merged(self, path: str, content: bytes, known: str) -> bool:
        """Where an approved edit meets a change on the branch, git writes a new version of lines from both."""
        name, earlier = os.path.relpath(path, self.folder), self._copy_of(path, known)
        base, theirs = (
            raw_output(self._tree.checkout, "cat-file", "blob", f"{at}:{name}") for at in (self._tree.start, "HEAD")
        )
        if base == theirs or not earlier.exists() or earlier.read_bytes() in (base, theirs) or os.path.islink(path):
            return False
        lines = {line for version in (base, theirs, earlier.read_bytes()) for line in version.splitlines()}
        return all(line in lines or _MARKER.fullmatch(line) for line in content.splitlines())

    def restore(self, entry: Path, path: str, known: str) -> None:
        if (earlier := self._copy_of(path, known)).exists():
            with open(os.open(entry, os.O_WRONLY | os.O_CREAT | os.O_EXCL, earlier.stat().st_mode), "wb") as file:
                file.write(earlier.read_bytes())


def _files(entry: str, environments: list[str]) -> Iterator[str]:
    """With the links to folders. direnv keeps a virtualenv among its configuration."""
    if os.path.islink(entry) or not os.path.isdir(entry):
        yield entry
        return
    for parent, folders, files in os.walk(entry):
        folders[:] = [name for name in folders if name != ".git" and f"{parent}/{name}" not in environments]
        yield from (
            f"{parent}/{name}" for name in files + folders if name in files or os.path.islink(f"{parent}/{name}")
        )
