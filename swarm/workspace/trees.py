"""Merging and editing git trees without touching a checkout or its index."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from swarm.workspace.git import SWARM_IDENTITY, attempt, git, listing
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import storable

_NOT_SYNCED = ("-c", "core.fsync=none")


def tree_of(folder: Path, commit: str) -> str:
    return git(folder, "rev-parse", f"{commit}^{{tree}}")


def helper_commit(folder: Path, tree: str, *parents: str, durable: bool = False) -> str:
    """One that only tells git's merge where its base is."""
    listed = [word for parent in parents for word in ("-p", parent)]
    command = ("commit-tree", "--no-gpg-sign", tree, *listed, "-m", "The branch to land on")
    return git(folder, *(() if durable else _NOT_SYNCED), *command, env=SWARM_IDENTITY)


def merge_trees(folder: Path, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The merge of two trees that both come from a commit, and the files in it that conflict."""
    sides = [helper_commit(folder, tree, base) for tree in (ours, theirs)]
    done = attempt(
        folder,
        "-c",
        "merge.conflictStyle=diff3",
        "merge-tree",
        "--write-tree",
        "--name-only",
        "--no-messages",
        "-z",
        *sides,
    )
    if not done.stdout:
        cause = "it needs git 2.38 or newer" if "usage:" in done.stderr else " ".join(done.stderr.split())
        raise SwarmError(storable(f"git could not compare the work with the branch: {cause}."))
    tree, *conflicts = done.stdout.split("\0")[:-1]
    return tree, conflicts


def differing(folder: Path, old: str, new: str, within: Sequence[str] = ()) -> list[str]:
    command = ("--literal-pathspecs", "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
    return listing(folder, *command, "--name-only", old, new, "--", *within)


class FileChange(NamedTuple):
    path: str
    added: int | None  # lines; None for a binary file
    removed: int | None


def diffstat(folder: Path, old: str, new: str) -> list[FileChange]:
    rows = listing(folder, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", "--numstat", old, new)
    return [
        FileChange(storable(path), None, None) if added == "-" else FileChange(storable(path), int(added), int(removed))
        for added, removed, path in (row.split("\t", 2) for row in rows)
    ]


def show_diffstat(files: list[FileChange], most: int = 30) -> str:
    counts = ["binary" if file.added is None else f"+{file.added} -{file.removed}" for file in files[:most]]
    width = max(map(len, counts), default=0)
    lines = [f"  {count:{width}}  {file.path}" for count, file in zip(counts, files, strict=False)]
    if len(files) > most:
        lines.append(f"  and {len(files) - most:,} more files")
    return "\n".join(lines)


def with_files_from(folder: Path, tree: str, source: str, names: Collection[str]) -> str:
    """A tree in which these files are as they are in another, or absent if they are absent there."""
    if not names:
        return tree
    with tempfile.TemporaryDirectory() as draft:
        env = {"GIT_INDEX_FILE": f"{draft}/index"}
        git(folder, "read-tree", tree, env=env)
        reset = ("--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", source)
        git(folder, *reset, stdin="\0".join(names), env=env)
        return git(folder, "write-tree", env=env)
