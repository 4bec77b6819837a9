"""Asking members to leave, forcing them, and deleting a team."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from swarm.launcher.client import require_this_machine, tell_if_running
from swarm.launcher.sockets import Ask
from swarm.team.authority import require_person, require_power_over
from swarm.team.mail.post import inbox_of, post
from swarm.team.mail.routing import deliver
from swarm.team.members import deaths, killing
from swarm.team.members.presence import is_alive, stored_presence
from swarm.team.members.retirees import anyone
from swarm.team.work import worktrees
from swarm.transcript.history import History
from swarm.workspace.processes import end_descendants
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import LockedOut, locked, short_lock_waits
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.names import new_id
from swarm_teamfiles.reserve import keep_reserve, spend_reserve
from swarm_teamfiles.schema import Member
from swarm_teamfiles.space import DiskFull, is_full
from swarm_teamfiles.store import Store

FORCE_GRACE = 3.0
LAUNCHER_GRACE, FORCED_LAUNCHER_GRACE = 10.0, 2.0


@dataclass
class Shutdown:
    stopped: list[str] = field(default_factory=list)
    killed: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    working: list[str] = field(default_factory=list)
    answer: str = ""  # the lead's last
    unrecorded: str = ""  # why the team's files do not say that they have ended


def request_shutdown(
    store: Store,
    by: Member,
    target: Member,
    *,
    reason: str | None = None,
    whole_team: bool = False,
    force: bool = False,
) -> Message | None:
    """Ask a member to leave. None if it is not running."""
    if not target.is_agent:
        raise SwarmError(f"{target.name} is not an agent, so there is nothing to shut down.")
    require_power_over(store.read(), by, target, "stop")
    # Under its lock a life is either not begun or fully recorded.
    with locked(store.paths.of(target.name).lock):
        life = stored_presence(store, target.name).life if is_alive(store, target.name) else None
    if life is None:
        deaths.mark_stopped(store, target, by=by.name, by_name=not whole_team)
        return None
    request = _request(by, target, life, reason, whole_team, force)
    deliver(store, request)
    return request


def _request(by: Member, target: Member, life: str, reason: str | None, whole_team: bool, force: bool) -> Message:
    return Message(
        sender=by.name,
        to=target.name,
        type="shutdown_request",
        text=reason or ("The team is shutting down." if whole_team else "Please shut down."),
        request_id=new_id("r"),
        reason=reason,
        life=life,
        whole_team=whole_team or None,
        force=force or None,
    )


def shut_down(
    store: Store,
    by: Member,
    names: list[str],
    *,
    timeout: float = 30,
    force: bool = False,
    on_wait: Callable[[list[str]], None] = lambda _: None,
) -> Shutdown:
    """Shut down the named members, or with none the team, all in one grace period."""
    if not names:
        require_person(by, "shut the team down")
    for target in _targets(store, names):
        require_power_over(store.read(), by, target, "stop")
    were_running = {target.name for target in _targets(store, names) if is_alive(store, target.name)}
    try:
        with short_lock_waits(FORCE_GRACE if force else math.inf):
            return _ask_to_leave(store, by, names, timeout, force, on_wait)
    except (DiskFull, LockedOut, OSError) as error:
        if isinstance(error, OSError) and not is_full(error):
            raise
        if not force:
            raise SwarmError(f"{explain(error)} `swarm shutdown --force` works even so.") from error
    return _kill_unasked(store, by, _targets(store, names), were_running, whole_team=not names)


def _targets(store: Store, names: list[str]) -> list[Member]:
    team = store.read()
    return list({name: anyone(store, team, name) for name in names}.values()) or team.agents


def _ask_to_leave(
    store: Store, by: Member, names: list[str], timeout: float, force: bool, on_wait: Callable[[list[str]], None]
) -> Shutdown:
    whole_team = not names
    if whole_team:
        with store.edit() as team:
            team.closed = "by_force" if force else "gently"
    team, targets = store.read(), _targets(store, names)
    answers = inbox_of(store, by.name)
    offset = answers.size()
    asked = {t.name: r for t in targets if (r := request_shutdown(store, by, t, whole_team=whole_team))}
    outcome = Shutdown()

    def lingering() -> list[str]:
        return [name for name, request in asked.items() if _lives(store, name, request.life)]

    def all_have_answered() -> bool:
        nonlocal offset
        for end, _, message, *_ in answers.read(offset):
            offset = end
            request = asked.get(message.sender) if message else None
            if message and request and message.request_id == request.request_id and not message.approve:
                outcome.refused[message.sender] = message.reason or "it gave no reason"
        on_wait(silent := [name for name in lingering() if name not in outcome.refused])
        return not silent

    poll(all_have_answered, timeout)
    if force:
        outcome.killed, outcome.refused = lingering(), {}
        _force(store, by, [target for target in targets if target.name in outcome.killed], whole_team)
    left = lingering()
    outcome.killed = [name for name in outcome.killed if name not in left]
    outcome.working = [name for name in left if name not in outcome.refused]
    outcome.stopped = [name for name in asked if name not in left + outcome.killed]
    gone = [target for target in targets if target.name not in left]
    _clear_up(store, by, gone, whole_team, not left, FORCED_LAUNCHER_GRACE if force else LAUNCHER_GRACE)
    if force and left:
        require_this_machine(store.paths)
    if team.lead in targets:
        outcome.answer = History(store.paths.of(team.lead.name).transcript).standing.answer
    return outcome


def _lives(store: Store, name: str, life: str | None) -> bool:
    return is_alive(store, name) and stored_presence(store, name).life == life


def _force(store: Store, by: Member, targets: list[Member], whole_team: bool) -> None:
    """The runtime obeys a forced request at once. One that is too stuck to do so is killed."""
    forced = [r for t in targets if (r := request_shutdown(store, by, t, whole_team=whole_team, force=True))]

    def all_gone() -> bool:
        return not any(_lives(store, request.to, request.life) for request in forced)

    killing.wake_hosts(store, [target for target in targets if not whole_team])
    if not poll(all_gone, FORCE_GRACE):
        stuck = {request.to for request in forced if _lives(store, request.to, request.life)}
        killing.kill_members(store, [target for target in targets if target.name in stuck])
        poll(all_gone, FORCE_GRACE)


def _kill_unasked(
    store: Store, by: Member, targets: list[Member], were_running: set[str], *, whole_team: bool
) -> Shutdown:
    """Force, when the disk is full or a stuck process holds a lock. The killing comes first, and the record after."""
    lives = {target.name: stored_presence(store, target.name).life for target in targets}
    running = [target for target in targets if target.name in were_running or is_alive(store, target.name)]
    requests = [_request(by, target, lives[target.name], None, whole_team, force=True) for target in running]
    for request in requests:
        request.id = new_id("m")  # so that it can be posted twice
    if whole_team:
        killing.kill_team(store)
    spend_reserve(store.paths.home)
    if not whole_team:
        with suppress(SwarmError), short_lock_waits(1):  # first, or the launcher would take it for a crash
            for request in requests:
                post(store, request)
        killing.kill_members(store, running)
        poll(lambda: not any(_lives(store, request.to, request.life) for request in requests), FORCE_GRACE)
    left = [request.to for request in requests if _lives(store, request.to, request.life)]
    outcome = Shutdown(killed=[target.name for target in running if target.name not in left], working=left)
    gone = [target for target in targets if target.name not in left]
    for life in filter(None, (lives[target.name] for target in gone)):
        end_descendants(life)
    try:
        with short_lock_waits(1):
            if whole_team:
                with store.edit() as team:
                    team.closed = "by_force"
            for request in requests:
                post(store, request)
            for target in gone:
                deaths.mark_stopped(store, target, by=by.name, by_name=not whole_team)
    except (SwarmError, OSError) as error:
        outcome.unrecorded = explain(error)
    keep_reserve(store.paths.home)
    return outcome


def force_out(store: Store, by: Member, target: Member) -> None:
    _force(store, by, [target], whole_team=False)
    _clear_up(store, by, [target], whole_team=False, everyone=False, grace=FORCED_LAUNCHER_GRACE)


def _clear_up(store: Store, by: Member, gone: list[Member], whole_team: bool, everyone: bool, grace: float) -> None:
    """Return only when processes and panes are gone too. A launcher that does not see to that in time is killed."""

    def is_over() -> bool:
        return not is_held(store.paths.launcher_lease) or not store.read().closed

    swept = tell_if_running(store.paths, Ask("sweep"), wait=grace)
    if whole_team and everyone:
        poll(is_over, grace if swept else 0)
        if store.read().closed:
            killing.kill_team(store)
            poll(is_over, grace)  # on another machine it ends by itself
    for member in gone:
        deaths.mark_stopped(store, member, by=by.name, by_name=not whole_team)


def _close_if_done(store: Store) -> None:
    """Under the team's lock, so that nobody starts between the checks and the closing."""
    has_passed = False
    try:
        with store.edit() as team:
            if living := [agent.name for agent in team.agents if is_alive(store, agent.name)]:
                raise SwarmError(
                    f"Team {team.name} still has live agents: {', '.join(living)}. Run `swarm shutdown` first."
                )
            worktrees.check_merged(store)
            team.closed, has_passed = "by_force", True
    except DiskFull:
        if not has_passed:
            raise


def delete(store: Store, by: Member, *, force: bool = False) -> None:
    """With `force`, live agents are killed and unmerged work is discarded. It needs no room on the disk."""
    require_person(by, "delete a team")
    if not force:
        _close_if_done(store)
    shut_down(store, by, [], timeout=0, force=True)
    worktrees.remove_all(store)
    store.remove()
    keep_reserve(store.paths.home)
