"""How configuration is protected: by mounts in a shared folder, and by checking it afterwards in an agent's worktree.

A mount on a tracked file would stop `git stash` or `git rebase` half-way.
"""

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from swarm.permissions.trust import repository_top
from swarm.workspace.git import attempt, git_path
from swarm.workspace.holding import held_file
from swarm.workspace.sandbox.committed import stamp_of
from swarm.workspace.sandbox.scan import Findings
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Worktree

# How the identity of an entry begins. A mounted one has its inode, and any other file a digest of its content.
LINK, MOUNTED = "link to ", "mounted "
_LARGEST_KEPT = 10_000_000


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


# By path and identity, each content that was found in order. The agents of one process share a worktree.
_accepted: dict[tuple[str, str], tuple[bytes, int]] = {}


class ByChecking(ByMounts):
    def __init__(self, tree: Worktree) -> None:
        super().__init__(Path(tree.path), is_shared=False)
        self._tree, self._environments = tree, [f"{tree.path}/{name}" for name in tree.environments]
        self._read: dict[str, tuple[tuple[int, int], str, bytes, int]] = {}  # with its stamp, identity and mode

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
        for path, (_, identity, content, mode) in self._read.items():
            if known.get(path) == identity:
                _accepted[path, identity] = (content, mode)

    def _content_of(self, path: str) -> str:
        with suppress(OSError, SwarmError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_KEPT:
                stamp = (status.st_ino, status.st_ctime_ns)
                if path not in self._read or self._read[path][0] != stamp or status.st_ctime > time.time() - 2:
                    with held_file(Path(path)) as file:
                        content = file.read_bytes()
                    self._read[path] = (stamp, hashlib.sha256(content).hexdigest(), content, status.st_mode)
                return self._read[path][1]
        return _identity(path) if os.path.islink(path) else str(stamp_of(path))

    def is_from_git(self, path: str, known: str | None) -> bool:
        """Any version that one of the person's commits has at that path, or that was here in order before."""
        if not os.path.lexists(path) or (path, self._content_of(path)) in _accepted:
            return True
        if (known or "").startswith(MOUNTED) or not (os.path.islink(path) or os.path.isfile(path)):
            return (known or "").startswith(MOUNTED) and not os.path.islink(path)
        name, checkout = os.path.relpath(path, self.folder), self._tree.checkout
        persons = ("--exclude=swarm/*", "--branches", "--tags", "--remotes", "HEAD", self._tree.start)
        log = ("log", "--full-history", "--root", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=")
        versions = attempt(
            checkout, "--literal-pathspecs", *log, "--no-show-signature", *persons, "--", name
        ).stdout.split()
        content = os.fsencode(os.readlink(path)) if os.path.islink(path) else self._read.get(path, (0, 0, b""))[2]
        if self._blobs(content).intersection(versions):
            return True
        # Where an approved edit meets a change on the branch, git writes a new version. Merge asks about that.
        earlier = _accepted.get((path, known or ""))
        is_edited = earlier is not None and not self._blobs(earlier[0]).intersection(versions)
        is_merging = is_edited or git_path(self.folder, "MERGE_HEAD").exists()
        return is_merging and bool(attempt(checkout, "diff-tree", "-r", self._tree.start, "HEAD", "--", name).stdout)

    def _blobs(self, content: bytes) -> set[str]:
        forms = {content, content.replace(b"\r\n", b"\n")}
        return {attempt(self._tree.checkout, "hash-object", "--stdin", stdin=form).stdout.strip() for form in forms}

    def restore(self, entry: Path, path: str, known: str) -> None:
        if earlier := _accepted.get((path, known)):
            with open(os.open(entry, os.O_WRONLY | os.O_CREAT | os.O_EXCL, earlier[1] & 0o777), "wb") as file:
                file.write(earlier[0])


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
