"""What keeps a team from running away: its budget, talk without progress, and loops."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.model.spend import dollars
from swarm.team.consent.ledger import spent
from swarm_teamfiles.files import locked, read_file, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.store import Store

MAX_TEXTS = 100
MAX_REPEATS = 20
HoldKind = Literal["budget", "talk", "loop"]


class Pace(BaseModel):
    """What has happened since the person last wrote."""

    model_config = ConfigDict(defer_build=True)

    texts: int = 0
    since: float = Field(default_factory=time.time)
    looping: str = ""
    declined: list[HoldKind] = []


@dataclass(frozen=True)
class Hold:
    """A reason for the whole team to pause, on one request."""

    kind: HoldKind
    request_id: str
    cause: str
    offer: str
    declined: bool


def _read(store: Store) -> Pace:
    try:
        return Pace.model_validate_json(read_file(store.paths.pace))
    except (FileNotFoundError, ValidationError):
        return Pace()


@contextmanager
def _edit(store: Store) -> Iterator[Pace]:
    with locked(store.paths.root / "pace.lock"):
        pace = _read(store)
        yield pace
        replace_file(store.paths.pace, pace.model_dump_json(), durable=False)


def person_spoke(store: Store) -> None:
    if os.access(store.paths.pace, os.F_OK):
        with locked(store.paths.root / "pace.lock"):
            store.paths.pace.unlink(missing_ok=True)


def note_progress(store: Store) -> None:
    if _read(store).texts:
        with _edit(store) as pace:
            pace.texts, pace.since = 0, time.time()


def note_text(store: Store) -> None:
    with _edit(store) as pace:
        pace.texts += 1
        # Commands change files too. Looking is slow, so it is done only at the limit.
        if pace.texts == MAX_TEXTS and _changed_since(store, pace.since):
            pace.texts, pace.since = 0, time.time()


def _changed_since(store: Store, moment: float) -> bool:
    for folder, folders, files in os.walk(store.read().cwd):
        folders[:] = [name for name in folders if name != ".git" and f"{folder}/{name}" != str(store.paths.home)]
        paths = (f"{folder}/{name}" for name in files)
        if any(os.path.exists(path) and moment < os.path.getmtime(path) <= time.time() for path in paths):
            return True
    return False


def note_loop(store: Store, name: str) -> None:
    with _edit(store) as pace:
        pace.looping = name


def current_hold(store: Store) -> Hold | None:
    team, pace, total = store.read(), _read(store), spent(store)

    def hold(kind: HoldKind, occasion: object, cause: str, offer: str = "Go on?") -> Hold:
        return Hold(kind, derived_id("r", team.id, kind, occasion), cause, offer, kind in pace.declined)

    limit = Decimal(str(team.budget_usd)) * team.budget_grants
    if total >= limit:
        cause = f"The team has spent {dollars(total)}, and its budget is {dollars(limit)}."
        return hold("budget", limit, cause, f"Allow another {dollars(team.budget_usd)}?")
    if pace.looping:
        return hold("loop", pace.since, f"{pace.looping} has repeated one call with one result {MAX_REPEATS} times.")
    if pace.texts >= MAX_TEXTS:
        return hold("talk", pace.since, f"The agents have sent {MAX_TEXTS} messages with no change to any file.")
    return None


def decide(store: Store, kind: HoldKind, *, go_on: bool) -> None:
    if go_on and kind == "budget":
        with store.edit() as team:
            enough = int(spent(store) / Decimal(str(team.budget_usd))) + 1
            team.budget_grants = max(team.budget_grants + 1, enough)
        return
    with _edit(store) as pace:
        if go_on:
            pace.texts, pace.since, pace.looping = 0, time.time(), ""
        else:
            pace.declined.append(kind)
