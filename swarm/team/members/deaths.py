"""Clearing up after a member that did not leave in good order."""

import time
from collections.abc import Callable

from swarm.tasks.record import Ending
from swarm.team import hooks
from swarm.team.consent import ledger, requests
from swarm.team.mail.farewells import leaving_messages
from swarm.team.mail.post import inbox_of, post
from swarm.team.members.presence import ENDED, Presence, is_alive, store_presence, stored_presence
from swarm.team.work import board
from swarm.team.work.task_ends import abandon_tasks, end_task, shelf_of
from swarm.team.work.worktrees import edit_log
from swarm.transcript.history import History
from swarm.workspace.processes import end_descendants
from swarm_teamfiles.files import locked
from swarm_teamfiles.names import USER, new_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

MAX_RESTARTS = 3
RESTART_WINDOW = 600.0


def end_own_task(store: Store, presence: Presence, status: Ending, summary: str, result: str = "") -> None:
    if presence.task and shelf_of(store).find(presence.task):
        end_task(store, post, presence.task, status, summary, result, presence.progress)


def mark_stopped(store: Store, member: Member, *, by: str, by_name: bool) -> None:
    """For a member that is not running: nothing but a new message, or a resume, starts it again."""
    with locked(store.paths.of(member.name).lock):
        if is_alive(store, member.name):
            return
        settle(store, member, "")
        last = stored_presence(store, member.name)
        if by_name:
            end_own_task(store, last, "killed", f"stopped by {by}")
            if released := board.release(store, member.name):
                for message in leaving_messages(store, member, new_id("l"), f"was stopped by {by}{released}"):
                    post(store, message)
        if last.life and (by_name or last.state == "crashed"):
            mark = inbox_of(store, member.name).size() if last.state == "crashed" else last.mark
            stop = {"stopped_by": USER if last.stopped_by == USER else by, "stopped_by_name": by_name, "mark": mark}
            restart = last.restart and member.is_temporary and not by_name
            store_presence(store, member.name, last.but(state="stopped", restart=restart, **stop))
        requests.withdraw_all(store, member.name)


def settle(store: Store, member: Member, cause: str) -> None:
    """Under the member's lock. Every step can be repeated, in case we die too."""
    name = member.name
    last = stored_presence(store, name)
    if last.state in ENDED or not last.life or is_alive(store, name):
        return
    end_descendants(last.life)
    edit_log(store).recover()
    abandon_tasks(store, post, name, last.life, "crashed")
    standing = History(store.paths.of(name).transcript).standing
    ledger.note_spend(store, name, standing.spend.budgeted_usd)
    inbox = inbox_of(store, name)
    offset, landmarks = inbox.locate(standing.bookmark)
    dead = last.but(pid=None, pane=None, activity="", offset=offset, landmarks=landmarks, spend=standing.spend)
    unread = [(entry.end, entry.message) for entry in inbox.read(offset) if entry.message]
    end, forced = next(((end, m) for end, m in unread if m.force and m.life == last.life), (0, None))
    if forced:
        requests.withdraw_all(store, name)
        how = "was stopped by force"
        dead = dead.but(state="stopped", mark=end, stopped_by=forced.sender, stopped_by_name=not forced.whole_team)
        dead = dead.but(restart=member.is_temporary and not dead.stopped_by_name)
    else:
        in_hand = (
            standing.in_turn or member.is_temporary or _hosts_work(store, name) or bool(board.items_of(store, name))
        )
        in_hand |= any(message.type != "shutdown_request" for _, message in unread)
        dead, how = _crashed(dead, cause or "its process is gone", in_hand)
    if dead.stopped_by_name or (not forced and not dead.restart):
        how += board.release(store, name)
    if not forced and not dead.restart and not member.is_temporary:
        hooks.call_for_attention(store, name, "crashed", f"{name} {how}.")
    if not (member.is_temporary and dead.restart):
        end_own_task(store, dead, "killed" if forced else "failed", f"it {how}", standing.answer)
    for message in leaving_messages(store, member, last.life, how, forced):
        post(store, message)
    store_presence(store, name, dead)


def _hosts_work(store: Store, name: str) -> bool:
    guests = [(m, stored_presence(store, m.name)) for m in store.read().agents if m.host == name]
    return any(presence.restart or (m.is_temporary and presence.state not in ENDED) for m, presence in guests)


def _crashed(dead: Presence, cause: str, in_hand: bool) -> tuple[Presence, str]:
    recent = tuple(moment for moment in dead.restarts if moment > time.time() - RESTART_WINDOW)
    restart = in_hand and len(recent) < MAX_RESTARTS
    sequel = "It restarts by itself" if restart else "A message restarts it"
    if in_hand and not restart:
        sequel = f"It has restarted {MAX_RESTARTS} times in ten minutes, so it waits for a message"
    restarts = recent + (time.time(),) * restart
    return dead.but(state="crashed", error=cause, restart=restart, restarts=restarts), f"crashed: {cause}. {sequel}"


def settle_all(
    store: Store, host: str | None = None, cause_of_death: Callable[[str], str] = lambda _: ""
) -> list[Member]:
    """Clear up after the dead, of the whole team or of one host, and give them."""
    dead = [m for m in store.read().agents if host in (None, m.host) and not is_alive(store, m.name)]
    for member in dead:
        if stored_presence(store, member.name).state not in ENDED:
            with locked(store.paths.of(member.name).lock):
                if not is_alive(store, member.name):
                    settle(store, member, cause_of_death(member.name))
    return dead
