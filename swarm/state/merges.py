"""The merge queue: a file for each agent whose work waits to land, or has been sent back.

Whoever asked for a merge holds its lease until it is over, so one that was killed holds nobody up.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import Lease, is_held, locked, make_private_folder, read_file, replace_file
from swarm_teamfiles.store import Store

MergeState = Literal["queued", "merging", "checking", "conflict", "failed", "interrupted"]
UNDER_WAY = ("queued", "merging", "checking")


class QueuedMerge(BaseModel):
    model_config = ConfigDict(defer_build=True)

    agent: str
    by: str
    branch: str
    position: int = 0
    state: MergeState = "queued"
    since: str = ""
    detail: str = ""
    conflicts: list[str] = []
    log: str = ""  # the file with its check's output
    approved: dict[str, str] = {}  # by file, a digest of the change that may land without asking again

    @property
    def public(self) -> dict[str, object]:
        return self.model_dump(exclude={"position", "approved", "log"})


class Reported(BaseModel):
    """What an agent said of its uncommitted work, in the last turn that changed it."""

    model_config = ConfigDict(defer_build=True)

    files: str = ""  # the git tree then
    message: str = ""


def _path(store: Store, name: str, ending: str = "json") -> Path:
    return store.paths.merges / f"{name}.{ending}"


def find_merge(store: Store, name: str) -> QueuedMerge | None:
    is_under_way = is_held(_path(store, name, "lease"))
    try:
        merge = QueuedMerge.model_validate_json(read_file(_path(store, name)))
    except (FileNotFoundError, ValidationError):  # a power cut may empty it, and then the merge is asked for again
        return None
    if merge.state in UNDER_WAY and not is_under_way and not is_held(_path(store, name, "lease")):
        merge.state, merge.detail = "interrupted", "merge it again"
    return merge


def all_merges(store: Store) -> list[QueuedMerge]:
    """Those that are under way come first, in their order."""
    found = filter(None, (find_merge(store, path.stem) for path in store.paths.merges.glob("*.json")))
    return sorted(found, key=lambda merge: (merge.state not in UNDER_WAY, merge.position))


def ahead_of(store: Store, merge: QueuedMerge) -> list[str]:
    return [other.agent for other in all_merges(store) if other.state in UNDER_WAY and other.position < merge.position]


def set_state(store: Store, merge: QueuedMerge, state: MergeState, detail: str = "") -> None:
    merge.state, merge.detail, merge.since = state, detail, timestamp()
    replace_file(_path(store, merge.agent), merge.model_dump_json(), durable=False)


@contextmanager
def in_queue(store: Store, merge: QueuedMerge) -> Iterator[None]:
    """Put it at the end. What was approved for the same branch stays so."""
    make_private_folder(store.paths.merges)
    with locked(store.paths.merges / ".lock"):
        if is_held(_path(store, merge.agent, "lease")):
            raise SwarmError(f"The work of {merge.agent} is already in the merge queue. See `swarm status`.")
        if earlier := find_merge(store, merge.agent):
            merge.conflicts = earlier.conflicts
            merge.approved = earlier.approved if earlier.branch == merge.branch else {}
        merge.position = max([time.time_ns(), *(other.position + 1 for other in all_merges(store))])
        set_state(store, merge, "queued")
        lease = Lease.take(_path(store, merge.agent, "lease"))
    try:
        yield
    finally:
        lease.release()


def forget_merge(store: Store, name: str) -> None:
    """The work has landed, or was discarded."""
    _path(store, name).unlink(missing_ok=True)
    store_report(store, name, Reported())


def find_report(store: Store, name: str) -> Reported | None:
    try:
        return Reported.model_validate_json(read_file(_path(store, name, "report")))
    except (FileNotFoundError, ValidationError):
        return None


def store_report(store: Store, name: str, report: Reported) -> None:
    make_private_folder(store.paths.merges)
    replace_file(_path(store, name, "report"), report.model_dump_json(), durable=False)
