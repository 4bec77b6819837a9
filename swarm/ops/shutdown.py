"""Asking members to leave, forcing them, and deleting a team."""

import math
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from swarm import ops
from swarm.agent.transcript import History
from swarm.launcher.client import SocketRequest, address, peer_address, require_this_machine, tell_if_running
from swarm.launcher.daemon import ENTRY
from swarm.ops import lifecycle, worktrees
from swarm.ops.authority import require_person, require_power_over
from swarm.ops.mail import deliver
from swarm.ops.panes import close_panes
from swarm.state.mail import inbox_of, post
from swarm.state.members import get_member, is_alive, stored_state
from swarm.state.merges import UNDER_WAY, all_merges
from swarm.workspace.processes import await_end, end_descendants, send_to_all
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import DiskFull, LockedOut, is_full, is_held, locked, short_lock_waits
from swarm_teamfiles.names import USER, new_id
from swarm_teamfiles.schema import AgentMember, Member
from swarm_teamfiles.store import Store, keep_reserve, spend_reserve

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
    target = _as_agent(target)
    require_power_over(store.read(), by, target, "stop")
    # Under its lock a run is either not begun or fully recorded.
    with locked(store.paths.of(target.name).lock):
        run_id = stored_state(store, target.name).run_id if is_alive(store, target.name) else None
    if run_id is None:
        lifecycle.mark_stopped(store, target, by=by.name, by_name=not whole_team)
        return None
    request = _request(by, target, run_id, reason, whole_team, force)
    deliver(store, request)
    return request


def _request(by: Member, target: Member, run_id: str, reason: str | None, whole_team: bool, force: bool) -> Message:
    return Message(
        sender=by.name,
        to=target.name,
        type="shutdown_request",
        text=reason or ("The team is shutting down." if whole_team else "Please shut down."),
        request_id=new_id("r"),
        reason=reason,
        run_id=run_id,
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


def _targets(store: Store, names: list[str]) -> list[AgentMember]:
    team = store.read()
    return [_as_agent(get_member(store, team, name)) for name in dict.fromkeys(names)] or team.agents


def _as_agent(member: Member) -> AgentMember:
    if not member.is_agent:
        raise SwarmError(f"{member.name} is not an agent, so there is nothing to shut down.")
    return member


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
        return [name for name, request in asked.items() if _is_running(store, name, request.run_id)]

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
        outcome.answer = History(store.paths.of(team.lead.name).transcript).state.answer
    return outcome


def _is_running(store: Store, name: str, run_id: str | None) -> bool:
    return is_alive(store, name) and stored_state(store, name).run_id == run_id


def _force(store: Store, by: Member, targets: list[AgentMember], whole_team: bool) -> None:
    """The runtime obeys a forced request at once. One that is too stuck to do so is killed."""
    forced = [r for t in targets if (r := request_shutdown(store, by, t, whole_team=whole_team, force=True))]

    def all_gone() -> bool:
        return not any(_is_running(store, request.to, request.run_id) for request in forced)

    wake_hosts(store, [target for target in targets if not whole_team])
    if not poll(all_gone, FORCE_GRACE):
        stuck = {request.to for request in forced if _is_running(store, request.to, request.run_id)}
        kill_members(store, [target for target in targets if target.name in stuck])
        poll(all_gone, FORCE_GRACE)


def _kill_unasked(
    store: Store, by: Member, targets: list[AgentMember], were_running: set[str], *, whole_team: bool
) -> Shutdown:
    """Force, when the disk is full or a stuck process holds a lock. The killing comes first, and the record after."""
    run_ids = {target.name: stored_state(store, target.name).run_id for target in targets}
    running = [target for target in targets if target.name in were_running or is_alive(store, target.name)]
    requests = [_request(by, target, run_ids[target.name], None, whole_team, force=True) for target in running]
    for request in requests:
        request.id = new_id("m")  # so that it can be posted twice
    if whole_team:
        kill_team(store)
    spend_reserve(store.paths.home)
    if not whole_team:
        with suppress(SwarmError), short_lock_waits(1):  # first, or the launcher would take it for a crash
            for request in requests:
                post(store, request)
        kill_members(store, running)
        poll(lambda: not any(_is_running(store, request.to, request.run_id) for request in requests), FORCE_GRACE)
    left = [request.to for request in requests if _is_running(store, request.to, request.run_id)]
    outcome = Shutdown(killed=[target.name for target in running if target.name not in left], working=left)
    gone = [target for target in targets if target.name not in left]
    for run_id in filter(None, (run_ids[target.name] for target in gone)):
        end_descendants(run_id)
    try:
        with short_lock_waits(1):
            if whole_team:
                with store.edit() as team:
                    team.closed = "by_force"
            for request in requests:
                post(store, request)
            for target in gone:
                lifecycle.mark_stopped(store, target, by=by.name, by_name=not whole_team)
    except (SwarmError, OSError) as error:
        outcome.unrecorded = explain(error)
    keep_reserve(store.paths.home)
    return outcome


def force_out(store: Store, by: Member, target: Member) -> None:
    target = _as_agent(target)
    _force(store, by, [target], whole_team=False)
    _clear_up(store, by, [target], whole_team=False, everyone=False, grace=FORCED_LAUNCHER_GRACE)


def _clear_up(
    store: Store, by: Member, gone: list[AgentMember], whole_team: bool, everyone: bool, grace: float
) -> None:
    """Return only when processes and panes are gone too. A launcher that does not see to that in time is killed."""

    def is_over() -> bool:
        return not is_held(store.paths.launcher_lease) or not store.read().closed

    swept = tell_if_running(store.paths, SocketRequest("sweep"), wait=grace)
    if whole_team and everyone:
        poll(is_over, grace if swept else 0)
        if store.read().closed:
            kill_team(store)
            poll(is_over, grace)  # on another machine it ends by itself
    for member in gone:
        lifecycle.mark_stopped(store, member, by=by.name, by_name=not whole_team)


def _close_if_done(store: Store, keep_branches: bool) -> list[str]:
    """Under the team's lock, so that nobody starts between the checks and the closing. Gives the branches to keep."""
    has_passed, kept = False, []
    try:
        with store.edit() as team:
            if living := [agent.name for agent in team.agents if is_alive(store, agent.name)]:
                raise SwarmError(
                    f"Team {team.name} still has live agents: {', '.join(living)}. Run `swarm shutdown` first."
                )
            if merging := [queued.agent for queued in all_merges(store) if queued.state in UNDER_WAY]:
                raise SwarmError(f"The work of {', '.join(merging)} is being merged. Wait for that, or interrupt it.")
            kept = ops.merge.keep_branches(store) if keep_branches else []
            worktrees.check_nothing_is_lost(store, kept)
            team.closed, has_passed = "by_force", True
    except DiskFull:
        if not has_passed:
            raise
    return kept


def delete(store: Store, by: Member, *, force: bool = False, keep_branches: bool = False) -> list[str]:
    """With `force`, live agents are killed and unmerged work is discarded. It needs no room on the disk.

    Gives the branches on which unmerged work was kept.
    """
    require_person(by, "delete a team")
    kept = [] if force else _close_if_done(store, keep_branches)
    shut_down(store, by, [], timeout=0, force=True)
    if force and keep_branches:
        kept = ops.merge.keep_branches(store)
    worktrees.remove_all(store, kept)
    store.remove()
    keep_reserve(store.paths.home)
    return kept


def _holders(store: Store, leases: list[Path]) -> list[psutil.Process]:
    """A process of swarm's is known by the lease that it has open, so no reused pid is ever taken for it."""
    held = {str(lease) for lease in leases if is_held(lease)}
    recorded = {stored_state(store, agent.name).pid for agent in store.read().agents}
    found = []
    for process in psutil.process_iter() if held else ():
        with suppress(psutil.Error, OSError):
            is_swarms = process.pid != os.getpid() and (process.pid in recorded or ENTRY in process.cmdline())
            # One that has it open only to read is just looking whether it is held.
            if is_swarms and any(f.path in held and getattr(f, "mode", "") != "r" for f in process.open_files()):
                found.append(process)
    return found


def _kill(store: Store, leases: list[Path]) -> bool:
    """Again and again, since the launcher and the agents restart each other. Says whether there were any."""
    for attempt in range(10):
        if not (found := _holders(store, leases)):
            return attempt > 0
        send_to_all(found + [client for process in found for client in _tmux_clients(process)], signal.SIGKILL)
        await_end(found)
    return True


def _tmux_clients(process: psutil.Process) -> list[psutil.Process]:
    """One that waits for a suspended server would wait for ever."""
    with suppress(psutil.Error):
        return [child for child in process.children() if child.name().startswith("tmux")]
    return []


def kill_members(store: Store, members: list[AgentMember]) -> None:
    """Those who have a process of their own."""
    _kill(store, [store.paths.of(member.name).lease for member in members if not member.host])


def wake_hosts(store: Store, members: list[AgentMember]) -> None:
    """One that runs in a suspended process cannot be killed apart from it."""
    send_to_all(_holders(store, [store.paths.of(m.name).lease for m in members if m.host]), signal.SIGCONT)


def kill_team(store: Store) -> None:
    """The launcher, the console and any agent. Their panes and sockets go too."""
    paths, names = store.paths, [USER, *(agent.name for agent in store.read().agents)]
    if _kill(store, [paths.launcher_lease, *(paths.of(name).lease for name in names)]):
        close_panes(store)
        peer_address(paths.root).unlink(missing_ok=True)
    for host in [None, *names]:
        address(paths.root, host).unlink(missing_ok=True)
