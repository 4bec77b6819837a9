"""The board's file: its items, and the rules that they keep."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ValidationError

from swarm_teamfiles.errors import SwarmError, problems
from swarm_teamfiles.files import locked, make_private_folder, read_file, replace_file
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

ItemStatus = Literal["pending", "in_progress", "completed"]


class Item(BaseModel):
    id: str
    subject: str
    description: str = ""
    status: ItemStatus = "pending"
    owner: str | None = None
    after: tuple[str, ...] = ()
    author: str
    offered_to: tuple[str, ...] = ()
    announced_to: str | None = None  # the owner who knows that it is ready
    announcements: int = 0
    objections: int = 0
    report_due_from: str | None = None  # the teammate who has completed it, until that turn ends


class Board(BaseModel):
    """Items are never removed, so an id is a position and is never used twice."""

    items: list[Item] = []

    def item(self, id: str) -> Item:
        number = id.strip().removeprefix("#")
        if not (number.isascii() and number.isdigit() and len(number) < 10 and 0 < int(number) <= len(self.items)):
            known = f"Its items are 1 to {len(self.items)}." if self.items else "It is empty."
            raise SwarmError(f"There is no item {headline(id, 40)!r} on the board. {known}")
        return self.items[int(number) - 1]

    def blockers(self, item: Item) -> list[str]:
        return [id for id in item.after if self.items[int(id) - 1].status != "completed"]

    def block(self, item: Item, ids: list[str]) -> None:
        added = [self.item(id).id for id in ids]
        reached, pending = set(), list(added)
        while pending:
            if (id := pending.pop()) == item.id:
                raise SwarmError(f"That would make a cycle: item {item.id} would wait for itself.")
            if id not in reached:
                reached.add(id)
                pending += self.items[int(id) - 1].after
        item.after = tuple(dict.fromkeys([*item.after, *added]))

    def public(self, item: Item) -> dict[str, object]:
        shown = {"id": item.id, "subject": item.subject, "status": item.status, "owner": item.owner}
        return shown | {"blocked_by": self.blockers(item), "after": item.after, "description": item.description}

    def line(self, item: Item) -> str:
        facts: list[str] = [item.status]
        if item.owner:
            facts.append(f"owner {item.owner}")
        if blockers := self.blockers(item):
            facts.append(f"blocked by {', '.join(blockers)}")
        return f"#{item.id} {item.subject} ({'; '.join(facts)})"


def _read_bytes(store: Store) -> bytes:
    try:
        return read_file(store.paths.board / "board.json")
    except FileNotFoundError:
        return b"{}"


def _parse(data: bytes) -> Board:
    try:
        return Board.model_validate_json(data)
    except ValidationError as error:
        raise SwarmError(f"The team's board/board.json is corrupt ({problems(error)}). Fix or remove it.") from None


_shared = lru_cache(maxsize=1)(_parse)


def read_board(store: Store) -> Board:
    """The result is shared: change the board only through `edit_board`."""
    return _shared(_read_bytes(store))


def board_lock(store: Store) -> AbstractContextManager[int]:
    return locked(store.paths.root / "board.lock")


@contextmanager
def edit_board(store: Store) -> Iterator[Board]:
    with board_lock(store):
        board = _parse(before := _read_bytes(store))
        yield board
        if (after := board.model_dump_json(exclude_defaults=True)).encode() != before.rstrip():
            make_private_folder(store.paths.board)
            replace_file(store.paths.board / "board.json", after)
