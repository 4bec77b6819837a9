"""The few things that a person who was away wants to hear of: what landed, what was completed, and what went wrong."""

from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import append_line, read_lines_backwards, without_waiting
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, storable

Kind = Literal["landed", "completed", "crashed", "failed"]


class JournalEntry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    at: str
    kind: Kind
    agent: str
    text: str


def record(store: Store, kind: Kind, agent: str, text: str) -> None:
    """It is for display, so what it tells of must not fail or wait for it."""
    entry = JournalEntry(at=timestamp(), kind=kind, agent=agent, text=storable(headline(text, 400)))
    with suppress(SwarmError), without_waiting():
        append_line(store.paths.journal, entry.model_dump_json().encode(), durable=False)


def entries_since(store: Store, since: str) -> list[JournalEntry]:
    found = []
    for line, _ in read_lines_backwards(store.paths.journal):
        with suppress(ValidationError):  # a line that a crash tore
            if (entry := JournalEntry.model_validate_json(line)).at < since:
                break
            found.append(entry)
    return found[::-1]
