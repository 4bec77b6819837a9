"""Asking members to leave, forcing them, and deleting a team."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from swarm.launcher.client import ensure_launcher, tell_if_running
from swarm.launcher.sockets import Ask, address
from swarm.team.authority import require_person, require_power_over
from swarm.team.mail.post import inbox_of
from swarm.team.mail.routing import deliver
from swarm.team.members import deaths
from swarm.team.members.presence import is_alive, stored_presence
from swarm.team.members.retirees import anyone
from swarm.team.work import worktrees
from swarm.transcript.history import History
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.names import USER, new_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

FORCE_GRACE = 3.0


@dataclass
class Shutdown:
    stopped: list[str] = field(default_factory=list)
    killed: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    working: list[str] = field(default_factory=list)
    answer: str = ""  # the lead's last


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
    request = Message(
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
    deliver(store, request)
    return request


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
    whole_team = not names
    if whole_team:
        require_person(by, "shut the team down")
        with store.edit() as team:
            team.closed = "by_force" if force else "gently"
    team = store.read()
    targets = list({name: anyone(store, team, name) for name in names}.values()) or team.agents
    for target in targets:
        require_power_over(team, by, target, "stop")
    answers = inbox_of(store, by.name)
    offset = answers.size()
    asked = {t.name: r for t in targets if (r := request_shutdown(store, by, t, whole_team=whole_team))}
    outcome = Shutdown()

    def lingering() -> list[str]:
        return [name for name, request in asked.items() if _lives(store, name, request.life)]

    def all_have_answered() -> bool:
        nonlocal offset
        for end, message, _ in answers.read(offset):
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
    outcome.working = [name for name in left if name not in outcome.refused]
    outcome.stopped = [name for name in asked if name not in left + outcome.killed]
    _clear_up(store, by, [target for target in targets if target.name not in left], whole_team, not left)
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

    if poll(all_gone, FORCE_GRACE):
        return
    hosted = {target.name for target in targets if target.host}
    for request in forced:
        presence = stored_presence(store, request.to)
        if presence.pid and _lives(store, request.to, request.life) and request.to not in hosted:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(presence.pid)
                if abs(process.create_time() - presence.pid_started) < 2:  # the pid is still that process's
                    process.kill()
    poll(all_gone, FORCE_GRACE)


def force_out(store: Store, by: Member, target: Member) -> None:
    _force(store, by, [target], whole_team=False)
    _clear_up(store, by, [target], whole_team=False, everyone=False)


def _clear_up(store: Store, by: Member, gone: list[Member], whole_team: bool, everyone: bool) -> None:
    """Return only when processes and panes are gone too."""
    swept = tell_if_running(store.paths, Ask("sweep"), wait=True)
    for member in gone:
        deaths.mark_stopped(store, member, by=by.name, by_name=not whole_team)
    if whole_team and everyone:
        if not swept and is_alive(store, USER):  # a console that has outlived its launcher
            ensure_launcher(store.paths)
        poll(lambda: not is_held(store.paths.launcher_lease) or not store.read().closed, 30)
        for host in [None, *(member.name for member in gone)] if store.read().closed else ():
            address(store.paths.root, host).unlink(missing_ok=True)


def delete(store: Store, by: Member, *, force: bool = False) -> None:
    """With `force`, live agents are killed and unmerged work is discarded."""
    require_person(by, "delete a team")
    with store.edit() as team:
        if not force:
            if living := [agent.name for agent in team.agents if is_alive(store, agent.name)]:
                raise SwarmError(
                    f"Team {team.name} still has live agents: {', '.join(living)}. Run `swarm shutdown` first."
                )
            worktrees.check_merged(store)
        team.closed = "by_force"
    shut_down(store, by, [], timeout=0, force=True)
    worktrees.remove_all(store)
    store.remove()
