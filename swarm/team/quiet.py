"""Whether anything more will happen in a team by itself, and waiting until nothing will."""

import time
from collections.abc import Callable

from swarm.tasks.shelf import Shelf
from swarm.team.mail.post import inbox_of
from swarm.team.members.presence import ENDED, Presence, is_alive, presence_of, stored_presence
from swarm.team.members.revival import is_due
from swarm.transcript.history import History
from swarm_mailbox.watch import changes
from swarm_teamfiles.errors import SwarmError, TimedOut
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store


def _snapshot(store: Store) -> list[tuple[Member, Presence, int]]:
    return [
        (m, presence_of(store, m), inbox_of(store, m.name).size()) for m in store.read().agents if m.role != "dream"
    ]


def busy_members(store: Store, *, commands: bool = True) -> list[str]:
    """Those who work, wait or have mail to take, and running commands. With none, nothing more happens by itself."""
    while True:
        team, first = store.read(), _snapshot(store)
        supervised = is_held(store.paths.launcher_lease) or any(is_alive(store, m.name) for m, _, _ in first)
        busy = [member.name for member, presence, _ in first if _is_busy(store, team, member, presence, supervised)]
        if is_held(store.paths.pause_lease):
            busy.append("room on the full disk")
        if commands and not busy:
            lives = {presence.life for _, presence, _ in first if presence.state not in ENDED}
            busy = [t.id for t in Shelf(store.paths.tasks).open_tasks() if t.type == "local_bash" and t.life in lives]
        # Members are read one after another, so work could hop from a later one to an earlier one.
        if busy or _snapshot(store) == first:
            return busy


def _is_busy(store: Store, team: TeamFile, member: Member, presence: Presence, supervised: bool) -> bool:
    if presence.state == "idle":
        inbox = inbox_of(store, member.name)
        return next(inbox.messages(inbox.locate(presence.bookmark).offset), None) is not None
    if presence.state not in ENDED or is_alive(store, member.name):  # or it is still leaving
        return True
    unsettled = stored_presence(store, member.name).state not in ENDED and bool(presence.life)
    startable = not member.host or is_alive(store, member.host)
    return supervised and (unsettled or (startable and is_due(store, team, member, presence)))


def wait_until_quiet(
    store: Store, timeout: float, on_busy: Callable[[list[str]], None] = lambda _: None, *, commands: bool = True
) -> None:
    busy: list[str] = []
    for _ in changes(store.paths.members, timeout=timeout, rescan=0.25):
        started = time.monotonic()
        if not (busy := busy_members(store, commands=commands)):
            return
        on_busy(busy)
        time.sleep(10 * (time.monotonic() - started))  # a large team changes without pause
    raise TimedOut(f"Still busy after {timeout:g} s: {', '.join(busy)}. See `swarm status`.")


def _left_work_undone(store: Store, member: Member) -> bool:
    """Whether it ended without anyone stopping it, in a turn or with mail that it had not begun on."""
    presence = presence_of(store, member)
    if presence.state not in ENDED or presence.stopped_by or not presence.life or member.role == "dream":
        return False
    standing, inbox = History(store.paths.of(member.name).transcript).standing, inbox_of(store, member.name)
    unread = inbox.messages(inbox.locate(standing.bookmark).offset)
    return presence.restart or standing.in_turn or any(m.type == "message" and not m.broadcast for m in unread)


def wait_until_done(store: Store, timeout: float, on_busy: Callable[[list[str]], None] = lambda _: None) -> None:
    """Quiet is no success if an agent has crashed with work in hand."""
    wait_until_quiet(store, timeout, on_busy)
    if crashed := [agent.name for agent in store.read().agents if _left_work_undone(store, agent)]:
        raise SwarmError(
            f"Nothing is running, but {', '.join(crashed)} crashed with work in hand. `swarm status` says why, and "
            "`swarm resume` goes on with it."
        )
