"""What a team has spent, and the counters that its limits are checked against."""

import mmap
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Literal
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.providers.usage import Usage
from swarm.state.members import stored_state
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.files import append_line, locked, read_file, read_lines, replace_file, size_of
from swarm_teamfiles.store import Store


class _Ledger:
    """Each agent's running total. The file has two lines for each change: `@TIME`, and `NAME TOTAL .`"""

    def __init__(self) -> None:
        self.offset = 0
        self.totals: dict[bytes, Decimal] = {}


_ledgers: WeakKeyDictionary[Store, _Ledger] = WeakKeyDictionary()


def record_total(store: Store, name: str, total: Decimal) -> None:
    append_line(store.paths.ledger, f"@{timestamp()}\n{name} {total} .".encode())


def totals_at(store: Store, names: Iterable[str], moments: list[str]) -> list[dict[str, Decimal]]:
    """What each had spent by each moment, in order. The file is searched, since it has a change for each call."""
    totals, found = dict.fromkeys(names, Decimal(0)), []
    if not size_of(store.paths.ledger):
        return [totals for _ in moments]
    with open(store.paths.ledger, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def time_at(offset: int) -> bytes:
            mark = data.rfind(b"@", 0, offset + 1)
            return data[mark + 1 : data.find(b"\n", mark)] if mark >= 0 else b""

        start = 0
        for moment in moments:
            end = bisect_left(range(len(data)), moment.encode(), lo=start, key=time_at)
            totals = {name: _last_total(data, name, start, end, total) for name, total in totals.items()}
            found.append(totals)
            start = end
    return found


def _last_total(data: mmap.mmap, name: str, start: int, end: int, otherwise: Decimal) -> Decimal:
    while (end := data.rfind(f"{name} ".encode(), start, end)) >= 0:
        data.seek(data.rfind(b"\n", 0, end) + 1)
        if (change := _change_in(data.readline())) and change[0] == name.encode():
            return change[1]
    return otherwise


def _change_in(line: bytes) -> tuple[bytes, Decimal] | None:
    fields = line.split()
    return (fields[0], Decimal(fields[1].decode())) if len(fields) == 3 and fields[2] == b"." else None


def team_total(store: Store) -> Decimal:
    ledger = _ledgers.setdefault(store, _Ledger())
    for line, end in read_lines(store.paths.ledger, ledger.offset):
        if line.endswith(b"\n"):
            ledger.offset = end
        if change := _change_in(line):
            ledger.totals[change[0]] = change[1]
    return sum(ledger.totals.values(), Decimal(0))


PauseKind = Literal["budget", "talk", "loop"]


class Counters(BaseModel):
    """What has happened since the person last wrote."""

    model_config = ConfigDict(defer_build=True)

    texts: int = 0
    since: float = Field(default_factory=time.time)
    looping: str = ""
    declined: list[PauseKind] = []


def read_counters(store: Store) -> Counters:
    try:
        return Counters.model_validate_json(read_file(store.paths.counters))
    except (FileNotFoundError, ValidationError):
        return Counters()


@contextmanager
def edit_counters(store: Store) -> Iterator[Counters]:
    with locked(store.paths.root / "pace.lock"):
        counters = read_counters(store)
        yield counters
        replace_file(store.paths.counters, counters.model_dump_json(), durable=False)


def usage_by_agent(store: Store) -> dict[str, Usage]:
    """Everyone who has ever called the model, the team's members first."""
    names = [agent.name for agent in store.read().agents] + sorted(p.stem for p in store.paths.members.glob("*.json"))
    spends = {name: stored_state(store, name).spend for name in names}
    return {name: spend for name, spend in spends.items() if spend.calls or spend.unpriced_calls}
