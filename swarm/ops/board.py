"""The operations on the board, and handing ready items to those who can take them."""

import os
from collections.abc import Mapping, Sequence

from swarm.backends import backend_of
from swarm.ops import hooks, limits
from swarm.state import journal
from swarm.state.board import Board, Item, ItemStatus, board_lock, edit_board, read_board
from swarm.state.mail import inbox_of, post
from swarm.state.members import state_of
from swarm_mailbox.message import Message, check_text, fit
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.schema import MAX_SUBJECT, Member
from swarm_teamfiles.store import Store

SENDER = "board"  # of its mail, so that no item is taken for the person speaking


def _subject(text: str) -> str:
    subject = " ".join(text.split())
    if not 0 < len(subject) <= MAX_SUBJECT:
        raise SwarmError(f"A subject takes 1 to {MAX_SUBJECT} characters. Put the rest in the description.")
    return subject


def add(
    store: Store,
    by: Member,
    subject: str,
    description: str = "",
    *,
    after: Sequence[str] = (),
    owner: str | None = None,
) -> Item:
    check_text(subject, description)
    with edit_board(store) as board:
        item = Item(id=str(len(board.items) + 1), subject=_subject(subject), description=description, author=by.name)
        board.block(item, list(after))
        board.items.append(item)
        item.owner = store.read().member(owner).name if owner else None
        _offer_items(store, board, by.name)
    return item


def update(
    store: Store,
    by: Member,
    id: str,
    *,
    status: ItemStatus | None = None,
    owner: str | None = None,
    subject: str | None = None,
    description: str | None = None,
    after: Sequence[str] = (),
    env: Mapping[str, str] = os.environ,
) -> Item:
    """Setting `in_progress`, or oneself as the owner, is a claim. An empty owner gives the item up."""
    check_text(subject, description)
    team = store.read()
    in_charge = by.name in (USER, team.lead.name)
    new_owner = team.member(owner).name if owner else None

    def change(board: Board) -> Item:
        item = board.item(id)
        claims = status == "in_progress" and new_owner in (None, by.name)
        if item.owner not in (None, by.name) and (claims or not in_charge):
            raise SwarmError(f"Item {item.id} is {item.owner}'s. Take another, or ask {item.owner} or the lead.")
        if item.status == "completed" and (claims or (new_owner and status != "pending")):
            raise SwarmError(f"Item {item.id} is completed. Set it to pending to open it again.")
        board.block(item, list(after))
        if (blockers := board.blockers(item)) and (status in ("in_progress", "completed") or new_owner == by.name):
            raise SwarmError(f"Item {item.id} is blocked by {', '.join(blockers)}, which must be completed first.")
        if owner is not None or (status in ("in_progress", "completed") and not item.owner):
            item.owner = new_owner if owner is not None else by.name
        item.status = status or ("pending" if owner == "" and item.status == "in_progress" else item.status)
        item.subject = _subject(subject) if subject is not None else item.subject
        item.description = item.description if description is None else description
        if blockers or item.owner is None:
            item.announced_to = None
        if owner == "" and by.name not in item.offered_to:
            item.offered_to += (by.name,)
        return item

    has_hook = status == "completed" and hooks.configured(store, "item_completed")
    if has_hook and read_board(store).item(id).status != "completed":
        _pass_hook(store, by, change(read_board(store).model_copy(deep=True)), env)
    with edit_board(store) as board:
        was_completed = board.item(id).status == "completed"
        item = change(board)
        if status == "completed" and _is_in_turn(store, by):
            item.report_due_from = by.name
        _offer_items(store, board, by.name)
    if status == "completed":
        limits.note_progress(store)
    if status == "completed" and not was_completed:
        journal.record(store, "completed", item.owner or by.name, f"#{item.id} {item.subject}")
    return item


def _is_in_turn(store: Store, member: Member) -> bool:
    """Whether it is a teammate that will soon report to the lead."""
    if not (member.is_agent and member.role == "teammate" and backend_of(member).takes_turns):
        return False
    return state_of(store, member).state in ("working", "waiting")


def note_report(store: Store, name: str) -> None:
    """A teammate has reported or left, so the lead may now hear of the items that waited for its work."""
    if any(item.report_due_from == name for item in read_board(store).items):
        with edit_board(store) as board:
            for item in board.items:
                if item.report_due_from == name:
                    item.report_due_from = None
            _offer_items(store, board, name)


def _pass_hook(store: Store, by: Member, item: Item, env: Mapping[str, str]) -> None:
    """The hook may take minutes, so it runs outside the board's lock."""
    facts: dict[str, object] = {"item": read_board(store).public(item)}
    if (said := hooks.objection(store, "item_completed", by, facts, env)) is None:
        return
    if item.objections < hooks.MAX_OBJECTIONS:
        with edit_board(store) as board:
            board.item(item.id).objections += 1
        raise SwarmError(f"Item {item.id} stays open. The item_completed hook says:\n{said}")
    text = f"Item {item.id} was completed although the item_completed hook still objects:\n{said}"
    post(store, Message(sender=by.name, to=store.read().lead.name, type="notice", text=text))


def release(store: Store, name: str) -> str:
    """Put the unfinished items of one who has left for good back on the board. Gives a sentence for the lead."""
    if not items_of(store, name):
        return ""
    with edit_board(store) as board:
        held = [item for item in board.items if item.owner == name and item.status != "completed"]
        for item in held:
            item.owner, item.status, item.announced_to = None, "pending", None
            item.offered_to = (name,)
        _offer_items(store, board, name)
    return ". Its items are back on the board: " + ", ".join(f"#{item.id} {item.subject}" for item in held[:50])


def items_of(store: Store, name: str) -> list[Item]:
    return [item for item in read_board(store).items if item.owner == name and item.status != "completed"]


def waits_for_items(store: Store, name: str) -> bool:
    """Whether it has items, and has had none that it could begin."""
    board = read_board(store)
    own = [item for item in board.items if item.owner == name]
    return bool(own) and all(map(board.blockers, own))


def offer_to_idle(store: Store, name: str) -> None:
    """A teammate has run out of work."""
    with board_lock(store):  # whoever is adding an item may have seen it as busy
        board = read_board(store)
    if any(item.status == "pending" and not item.owner and not board.blockers(item) for item in board.items):
        with edit_board(store) as board:
            _offer_items(store, board, None, idle=name)


def _offer_items(store: Store, board: Board, by: str | None, idle: str | None = None) -> None:
    """Mail goes out before the board is saved, under ids that make a repeat harmless."""
    team = store.read()
    ready = [item for item in board.items if item.status != "completed" and not board.blockers(item)]

    def tell(item: Item, to: str, news: str, how: str = "") -> None:
        lines = [f"Board item #{item.id} {news}: {item.subject}", item.description, f"(Added by {item.author}.)", how]
        text = fit("\n".join(filter(None, lines)))
        item.announcements += 1
        id = derived_id("m", team.id, item.id, item.subject, to, item.announcements)
        post(store, Message(id=id, sender=SENDER, to=to, type="board_item", text=text), team)

    for item in ready:
        awaits_report = item.owner == team.lead.name and any(board.item(id).report_due_from for id in item.after)
        if item.owner and item.announced_to != item.owner and not awaits_report:
            item.announced_to = item.owner
            if item.owner != by or (item.after and item.status == "pending"):
                tell(item, item.owner, "is yours, and ready to start")
    if team.closed or all(item.owner for item in ready):
        return
    states = {agent.name: state_of(store, agent) for agent in team.agents if agent.role == "teammate"}
    quiet = [name for name, now in states.items() if now.state == "idle" or name == idle]
    free = [name for name in quiet if inbox_of(store, name).size() <= states[name].offset]
    # One who has been offered an item is thinking it over until it is idle again, or has taken another.
    holders = {item.owner for item in ready if item.status == "in_progress"}
    running = {name for name, now in states.items() if now.state in ("idle", "working", "waiting")}
    deciding = running - set(free) - holders
    free.sort(key=lambda name: name in holders)
    for item in ready:
        if not free:
            break
        if item.owner or (item.offered_to and item.offered_to[-1] in deciding - {by}):
            continue
        if taker := next((name for name in free if name not in item.offered_to), None):
            free.remove(taker)
            item.offered_to += (taker,)
            how = "To take it, set it to in_progress with TaskUpdate. To pass, end your turn with no text."
            tell(item, taker, "is ready and has no owner", how)
