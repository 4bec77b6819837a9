"""What keeps a team from running away: its budget, talk without progress, and loops."""

import os
import time
from dataclasses import dataclass
from decimal import Decimal

from swarm.backends import backend_of
from swarm.providers.usage import dollars
from swarm.state.usage import PauseKind, edit_counters, read_counters, team_total
from swarm_teamfiles.files import locked
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import AgentMember
from swarm_teamfiles.store import Store

MAX_TEXTS = 100
MAX_REPEATS = 20
DREAM_BUDGET = Decimal("0.50")


@dataclass(frozen=True)
class Pause:
    """A reason for the whole team to pause, on one request."""

    kind: PauseKind
    request_id: str
    cause: str
    offer: str
    declined: bool


def person_spoke(store: Store) -> None:
    if os.access(store.paths.counters, os.F_OK):
        with locked(store.paths.root / "pace.lock"):
            store.paths.counters.unlink(missing_ok=True)


def note_progress(store: Store) -> None:
    if read_counters(store).texts:
        with edit_counters(store) as counters:
            counters.texts, counters.since = 0, time.time()


def note_text(store: Store) -> None:
    with edit_counters(store) as counters:
        counters.texts += 1
        # Commands change files too. Looking is slow, so it is done only at the limit.
        if counters.texts == MAX_TEXTS and _changed_since(store, counters.since):
            counters.texts, counters.since = 0, time.time()


def _changed_since(store: Store, moment: float) -> bool:
    for folder, folders, files in os.walk(store.read().cwd):
        folders[:] = [name for name in folders if name != ".git" and f"{folder}/{name}" != str(store.paths.home)]
        paths = (f"{folder}/{name}" for name in files)
        if any(os.path.exists(path) and moment < os.path.getmtime(path) <= time.time() for path in paths):
            return True
    return False


def note_loop(store: Store, name: str) -> None:
    with edit_counters(store) as counters:
        counters.looping = name


def current_pause(store: Store) -> Pause | None:
    team, counters, total = store.read(), read_counters(store), team_total(store)

    def pause(kind: PauseKind, occasion: object, cause: str, offer: str = "Go on?") -> Pause:
        return Pause(kind, derived_id("r", team.id, kind, occasion), cause, offer, kind in counters.declined)

    limit = Decimal(str(team.budget_usd)) * team.budget_grants
    if total >= limit:
        cause = f"The team has spent {dollars(total)}, and its budget is {dollars(limit)}."
        return pause("budget", limit, cause, f"Allow another {dollars(team.budget_usd)}?")
    if counters.looping:
        cause = f"{counters.looping} has repeated one call with one result {MAX_REPEATS} times."
        return pause("loop", counters.since, cause)
    if counters.texts >= MAX_TEXTS:
        return pause("talk", counters.since, f"The agents have sent {MAX_TEXTS} messages with no change to any file.")
    return None


def must_leave_mail(store: Store, member: AgentMember) -> bool:
    """While a pause is declined, other agents take their mail and fail. One that reads its own is just not woken."""
    return backend_of(member).reads_own_mail and bool((pause := current_pause(store)) and pause.declined)


def decide(store: Store, kind: PauseKind, *, go_on: bool) -> None:
    if go_on and kind == "budget":
        with store.edit() as team:
            enough = int(team_total(store) / Decimal(str(team.budget_usd))) + 1
            team.budget_grants = max(team.budget_grants + 1, enough)
        return
    with edit_counters(store) as counters:
        if go_on:
            counters.texts, counters.since, counters.looping = 0, time.time(), ""
        else:
            counters.declined.append(kind)
