"""What has happened since the person last looked. No model is called, and no log is read further back than needed."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice, pairwise

from swarm.agent.events import COMPACTING, Remark, Said
from swarm.ops.changes import Change, changes
from swarm.ops.status import Status, status, trouble_of
from swarm.state.board import read_board
from swarm.state.events import EventLog
from swarm.state.journal import JournalEntry, entries_since
from swarm.state.usage import totals_at, usage_by_agent
from swarm_teamfiles.clock import local_time, timestamp
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import read_file, replace_file, size_of
from swarm_teamfiles.store import Store

_LOOK_BACK = 500  # events, for an agent's last word


@dataclass(frozen=True)
class Digest:
    since: str
    until: str
    status: Status
    last_words: dict[str, Said]
    troubles: dict[str, str]  # by agent, why it stands still now
    journal: list[JournalEntry]
    changes: list[Change]  # in the shared folder since then, and all that waits in worktrees
    changes_error: str
    open_items: int
    spent_usd: Decimal  # since then, as the budget counts it

    @property
    def public(self) -> dict[str, object]:
        words = {name: {"text": said.text, "at": said.at} for name, said in self.last_words.items()}
        return self.status.public | {
            "since": self.since,
            "last_words": words,
            "troubles": self.troubles,
            "journal": [entry.model_dump() for entry in self.journal],
            "changes": [{key: value for key, value in one.public.items() if key != "diff"} for one in self.changes],
            "changes_error": self.changes_error or None,
            "open_items": self.open_items,
            "spent_usd": float(self.spent_usd),
        }


def _last_look(store: Store) -> str:
    path = store.paths.last_report
    stored = read_file(path).decode(errors="replace").strip() if size_of(path) else ""
    return stored if local_time(stored) else store.read().created


def note_look(store: Store, until: str) -> None:
    replace_file(store.paths.last_report, until, durable=False)


def _last_word(store: Store, name: str) -> Said | None:
    events = islice(EventLog(store, name).newest_first(), _LOOK_BACK)
    for event, before in pairwise(chain(events, [None])):
        if isinstance(event, Said) and event.text.strip() and before != Remark(COMPACTING):
            return event
    return None


def digest(store: Store, since: str | None = None) -> Digest:
    until, since, now = timestamp(), since or _last_look(store), status(store)
    agents = [member for member in now.members if member.model]
    try:
        changed, error = [change for change in changes(store, since=since) if not change.landed], ""
    except SwarmError as failure:  # a broken worktree must not hide the rest
        changed, error = [], explain(failure)
    earlier = totals_at(store, usage_by_agent(store), [since])[0] if since > now.team.created else {}
    return Digest(
        since=since,
        until=until,
        status=now,
        last_words={agent.name: said for agent in agents if (said := _last_word(store, agent.name))},
        troubles={agent.name: trouble for agent in agents if (trouble := trouble_of(agent))},
        journal=entries_since(store, since),
        changes=changed,
        changes_error=error,
        open_items=sum(item.status != "completed" for item in read_board(store).items),
        spent_usd=max(now.spend.budgeted_usd - sum(earlier.values()), Decimal(0)),
    )
