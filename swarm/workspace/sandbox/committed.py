"""What a repository already holds of the files that are protected. git would show that, whatever hides the file."""

import json
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from swarm.permissions.paths import PathJudge
from swarm.permissions.rules import composed
from swarm.workspace.git import attempt, git_path, raw_output
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.programs import sandbox_record

Stamp = tuple[int, int] | None


def stamp_of(path: str | Path) -> Stamp:
    """It changes with the file, and no program can set it."""
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_ctime_ns
    return None


def tracked_secrets(top: Path, secrets: list[str], stand_ins: Path) -> dict[str, Path | None]:
    """Those that are tracked. Each has None if it is as git has it, and otherwise a copy of git's version."""
    stamps = tuple((os.path.relpath(path, top), stamp_of(path)) for path in secrets if os.path.isfile(path))
    found: dict[str, Path | None] = {}
    for name, mode, blob in _tracked(top, stamps, stamp_of(git_path(top, "index"))) if stamps else ():
        found[str(top / name)] = copy = stand_ins / f"{blob}.{mode}" if blob else None
        if copy and not copy.exists():
            make_private_folder(stand_ins)
            replace_file(copy, raw_output(top, "cat-file", "blob", blob), durable=False)
            copy.chmod(int(mode[-3:], 8))
    return found


@lru_cache(maxsize=64)
def _tracked(top: Path, stamps: tuple[tuple[str, Stamp], ...], _index: Stamp) -> list[tuple[str, str, str]]:
    """Names, modes, and the blobs of those that differ. Bytes are compared, since a filter may decrypt a file."""
    printed = attempt(top, "--literal-pathspecs", "ls-files", "--stage", "-z", "--", *dict(stamps)).stdout
    rows = [(name, *about.split()[:2]) for about, _, name in (row.partition("\t") for row in printed.split("\0")[:-1])]
    if not rows:
        return []
    hashes = attempt(top, "hash-object", "--no-filters", "--", *(name for name, *_ in rows)).stdout.split()
    now = dict(zip((name for name, *_ in rows), hashes, strict=False))
    return [(name, mode, "" if now.get(name) == blob else blob) for name, mode, blob in rows]


def denied_file_in(top: Path, checkout: Path, paths: PathJudge) -> str:
    """A file that a rule hides and that is staged, or was ever committed. Empty if there is none.

    What has been searched is noted, so that only new commits are searched again.
    """
    expressions = [expression for rule, expression in paths.denied_by.items() if rule.names("Read")]
    starts = [rule.fixed_start(top) for rule in paths.denied_by if rule.names("Read")]
    if not any(a.is_relative_to(b) or b.is_relative_to(a) for a in starts for b in (top, checkout)):
        return ""

    def first_denied(printed: str) -> str:
        for name in set(composed(printed).split("\0")):
            for folder in {top, checkout}:
                if any(expression.match(f"{folder}/{name.lstrip()}") for expression in expressions):
                    return name.lstrip()
        return ""

    record = sandbox_record(checkout, derived_id("searched-", [(rule.text, rule.tool) for rule in paths.denied_by]))
    before: dict[str, Any] = {"tips": [], "found": "", "indexes": {}}
    if record.exists():
        before = json.loads(record.read_bytes())
    now = before | {"tips": sorted(set(attempt(top, "rev-parse", "--all", "--revs-only", "HEAD").stdout.split()))}
    if now["tips"] != before["tips"] and not now["found"]:
        log = (
            "log",
            "--reflog",
            "--no-show-signature",
            "--format=",
            "--name-only",
            "--no-renames",
            "-z",
            "--root",
            "-c",
        )
        revisions = [*now["tips"], *(f"^{tip}" for tip in before["tips"])]
        done = attempt(top, *log, "--ignore-missing", "--stdin", stdin="\n".join(revisions) + "\n")
        now["found"] = "a file in a history that git cannot list" if done.returncode else first_denied(done.stdout)
    index = str(stamp_of(git_path(top, "index")))
    if before["indexes"].get(str(top)) != index and not now["found"]:
        now["found"] = first_denied(attempt(top, "ls-files", "-z").stdout)
        now["indexes"] = before["indexes"] | {str(top): index}
    if now != before:
        make_private_folder(record.parent)
        replace_file(record, json.dumps(now), durable=False)
    return str(now["found"])
