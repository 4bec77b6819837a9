"""What a team has spent, kept so that checking the budget costs only what is new."""

from decimal import Decimal
from weakref import WeakKeyDictionary

from swarm_teamfiles.journal import append_line, read_lines
from swarm_teamfiles.store import Store


class _Ledger:
    """Each agent's running total. The file has one line for each change."""

    def __init__(self) -> None:
        self.offset = 0
        self.totals: dict[bytes, Decimal] = {}


_ledgers: WeakKeyDictionary[Store, _Ledger] = WeakKeyDictionary()


def note_spend(store: Store, name: str, total: Decimal) -> None:
    append_line(store.paths.ledger, f"{name} {total} .".encode())


def spent(store: Store) -> Decimal:
    ledger = _ledgers.setdefault(store, _Ledger())
    for line, end in read_lines(store.paths.ledger, ledger.offset):
        if line.endswith(b"\n"):
            ledger.offset = end
        if len(fields := line.split()) == 3 and fields[2] == b".":
            ledger.totals[fields[0]] = Decimal(fields[1].decode())
    return sum(ledger.totals.values(), Decimal(0))
