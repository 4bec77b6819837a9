"""A member's run: how it begins, how it ends, and reconciling the records after a crash."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from swarm.agent.transcript import History
from swarm.ops import approvals, board, hooks
from swarm.ops.merge import edit_log
from swarm.ops.notifications import abandon_tasks, end_task
from swarm.ops.restart import needs_restart, restart_offset
from swarm.providers.registry import NoCredentials, has_credentials
from swarm.state.mail import inbox_of, post
from swarm.state.members import (
    ENDED,
    MemberState,
    archive,
    get_member,
    is_alive,
    state_of,
    store_state,
    stored_state,
    unarchive,
)
from swarm.state.tasks import LETTERS, Ending, Kind, Progress, Task, task_store
from swarm.state.usage import record_total
from swarm.workspace.processes import end_descendants
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import age
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import Lease, locked
from swarm_teamfiles.names import USER, derived_id, new_id
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store

_KEPT_BETWEEN_RUNS = ("offset", "landmarks", "spend", "context_tokens", "restarts", "compactions")
_KINDS: dict[str, Kind] = {
    "subagent": "local_agent",
    "worker": "local_agent",
    "workflow": "local_workflow",
    "dream": "dream",
}


def kind_of(member: Member) -> Kind:
    if member.remote and not member.is_temporary:
        return "remote_agent"
    return _KINDS.get(member.role) or ("in_process_teammate" if member.host else "pane_teammate")


def check_capacity(store: Store, team: TeamFile, name: str) -> None:
    if team.closed:
        raise SwarmError(f"Team {team.name} is shut down. `swarm resume` brings it back.")
    others = [agent for agent in team.agents if agent.name != name]
    if len(others) >= team.max_agents:
        live = sum(state_of(store, agent).state not in ENDED for agent in others)
        if live >= team.max_agents:
            raise SwarmError(
                f"The team has {live} live agents, which is its limit (--max-agents). Let one finish first."
            )


def has_finished(store: Store, member: Member) -> bool:
    """Whether it is a temporary member whose task is over, and who has no new mail."""
    member_state = stored_state(store, member.name)
    task = (
        task_store(store).find(member_state.task or "") if member.is_temporary and member_state.state in ENDED else None
    )
    return bool(
        task and task.is_over and inbox_of(store, member.name).size() <= restart_offset(store, member, member_state)
    )


def begin_run(store: Store, name: str, env: Mapping[str, str]) -> Lease | None:
    """Take the lease for a new life. None if the member already runs, or has nothing to run for."""
    team, paths = store.read(), store.paths.of(name)
    member = get_member(store, team, name)
    with locked(paths.lock):
        if is_alive(store, name) and stored_state(store, name).state not in ENDED:
            return None
        if member.is_agent:
            reconcile(store, member, "")
            if has_finished(store, member):
                return None
            check_capacity(store, team, name)
            if not Path(cwd := team.cwd_of(member)).is_dir():
                raise SwarmError(f"The working folder {cwd} is gone. Put it back, or make a new team.")
            if member.needs_credentials and not has_credentials(env):
                raise NoCredentials
            unarchive(store, member)
        lease = Lease.take(paths.lease)
        try:
            last = stored_state(store, name)
            kept = {key: getattr(last, key) for key in _KEPT_BETWEEN_RUNS}
            fresh = MemberState(run_id=new_id("l"), mark=inbox_of(store, name).size(), **kept)
            store_state(store, name, fresh.but(task=last.task))
            # A shutdown closes the team and then looks for leases, so one of us sees the other.
            if (now := store.read()).closed:
                store_state(store, name, last if last.run_id else fresh.but(state="stopped"))
                check_capacity(store, now, name)
            if member.is_agent and member.role != "lead":
                task = _running_task(store, member, last)
                store_state(
                    store, name, fresh.but(task=task, progress=last.progress if task == last.task else Progress())
                )
        except BaseException:
            lease.release()
            raise
    return lease


def _running_task(store: Store, member: Member, last: MemberState) -> str:
    """The task that is still open for this member, or else a new one."""
    task_files, kind = task_store(store), kind_of(member)
    task = task_files.find(last.task or member.task or "")
    if task is None or task.is_over:
        description = task.description if task else member.name
        task = task_files.add(
            Task(
                id=new_id(LETTERS[kind]),
                type=kind,
                description=description,
                owner=member.parent or USER,
                agent=member.name,
            )
        )
    with task_files.edit(task.id) as running:
        running.start()
    return task.id


def abort_start(store: Store, name: str, cause: str) -> None:
    """A start failed. The mail stays, but only new mail or a resume tries again."""
    with locked(store.paths.of(name).lock):
        if store.read().find(name) and not is_alive(store, name):
            last = stored_state(store, name)
            state = last.state if last.state in ENDED else "stopped"
            mark = inbox_of(store, name).size()
            store_state(store, name, last.but(state=state, error=cause, mark=mark, restart=False, pid=None))
            if last.offset:  # a first start that fails is told to whoever is hiring
                end_own_task(store, last, "failed", cause)


HUNG_UP = "has stopped: its pane or its terminal was closed"


@dataclass(frozen=True)
class ExitReason:
    how: str
    by: str = USER
    by_name: bool = False
    requests: tuple[Message, ...] = ()  # those that it answers
    alone: bool = False  # its pane was closed, and the rest of the team goes on
    finished: bool = False  # a temporary member has done its job
    mark: int | None = None  # mail up to here revives nobody; None is all that has come


def exit_messages(store: Store, member: Member, run_id: str, how: str, request: Message | None = None) -> list[Message]:
    """One message each: the answer for whoever asked, and a notice for a lead who did not.

    A temporary member says nothing: the end of its task does.
    """
    team = store.read()
    left = Message(id=derived_id("m", run_id, "left"), sender=member.name, text=f"{member.name} {how}.")
    messages = []
    if request:
        answer = {"type": "shutdown_response", "to": request.sender, "request_id": request.request_id, "approve": True}
        messages.append(left.model_copy(update=answer))
    overseer = USER if member.role == "lead" else team.lead.name
    if not (request and (request.whole_team or request.sender == overseer)):
        messages.append(left.model_copy(update={"type": "member_left", "to": overseer}))
    return [message for message in messages if team.find(message.to) and not member.is_temporary]


MAX_RESTARTS = 3
RESTART_WINDOW = 600.0


def end_own_task(store: Store, member_state: MemberState, status: Ending, summary: str, result: str = "") -> None:
    if member_state.task and task_store(store).find(member_state.task):
        end_task(store, post, member_state.task, status, summary, result, member_state.progress)


def mark_stopped(store: Store, member: Member, *, by: str, by_name: bool) -> None:
    """For a member that is not running: nothing but a new message, or a resume, starts it again."""
    with locked(store.paths.of(member.name).lock):
        if is_alive(store, member.name):
            return
        reconcile(store, member, "")
        last = stored_state(store, member.name)
        if by_name:
            end_own_task(store, last, "killed", f"stopped by {by}")
            if released := board.release(store, member.name):
                for message in exit_messages(store, member, new_id("l"), f"was stopped by {by}{released}"):
                    post(store, message)
        if last.run_id and (by_name or last.state == "crashed"):
            mark = inbox_of(store, member.name).size() if last.state == "crashed" else last.mark
            stop = {"stopped_by": USER if last.stopped_by == USER else by, "stopped_by_name": by_name, "mark": mark}
            restart = last.restart and member.is_temporary and not by_name
            store_state(store, member.name, last.but(state="stopped", restart=restart, **stop))
        approvals.withdraw_all(store, member.name)


def reconcile(store: Store, member: Member, cause: str) -> None:
    """Under the member's lock. Every step can be repeated, in case we die too."""
    name = member.name
    last = stored_state(store, name)
    if last.state in ENDED or not last.run_id or is_alive(store, name):
        return
    end_descendants(last.run_id)
    edit_log(store).recover()
    abandon_tasks(store, post, name, last.run_id, "crashed")
    state = History(store.paths.of(name).transcript).state
    record_total(store, name, state.spend.budgeted_usd)
    inbox = inbox_of(store, name)
    offset, landmarks = inbox.locate(state.bookmark)
    dead = last.but(pid=None, pane=None, activity="", offset=offset, landmarks=landmarks, spend=state.spend)
    unread = [(entry.end, entry.message) for entry in inbox.read(offset) if entry.message]
    end, forced = next(((end, m) for end, m in unread if m.force and m.run_id == last.run_id), (0, None))
    if forced:
        approvals.withdraw_all(store, name)
        how = "was stopped by force"
        dead = dead.but(state="stopped", mark=end, stopped_by=forced.sender, stopped_by_name=not forced.whole_team)
        dead = dead.but(restart=member.is_temporary and not dead.stopped_by_name)
    else:
        in_hand = state.in_turn or member.is_temporary or _hosts_work(store, name) or bool(board.items_of(store, name))
        in_hand |= any(message.type != "shutdown_request" for _, message in unread)
        dead, how = _crashed(dead, cause or "its process is gone", in_hand)
    if dead.stopped_by_name or (not forced and not dead.restart):
        how += board.release(store, name)
    if not forced and not dead.restart and not member.is_temporary:
        hooks.call_for_attention(store, name, "crashed", f"{name} {how}.")
    if not (member.is_temporary and dead.restart):
        end_own_task(store, dead, "killed" if forced else "failed", f"it {how}", state.answer)
    for message in exit_messages(store, member, last.run_id, how, forced):
        post(store, message)
    store_state(store, name, dead)


def _hosts_work(store: Store, name: str) -> bool:
    guests = [(m, stored_state(store, m.name)) for m in store.read().agents if m.host == name]
    return any(
        member_state.restart or (m.is_temporary and member_state.state not in ENDED) for m, member_state in guests
    )


def _crashed(dead: MemberState, cause: str, in_hand: bool) -> tuple[MemberState, str]:
    recent = tuple(moment for moment in dead.restarts if moment > time.time() - RESTART_WINDOW)
    restart = in_hand and len(recent) < MAX_RESTARTS
    sequel = "It restarts by itself" if restart else "A message restarts it"
    if in_hand and not restart:
        sequel = f"It has restarted {MAX_RESTARTS} times in ten minutes, so it waits for a message"
    restarts = recent + (time.time(),) * restart
    return dead.but(state="crashed", error=cause, restart=restart, restarts=restarts), f"crashed: {cause}. {sequel}"


def reconcile_all(
    store: Store, host: str | None = None, cause_of_death: Callable[[str], str] = lambda _: ""
) -> list[Member]:
    """Clear up after the dead, of the whole team or of one host, and give them."""
    dead = [m for m in store.read().agents if host in (None, m.host) and not is_alive(store, m.name)]
    for member in dead:
        if stored_state(store, member.name).state not in ENDED:
            with locked(store.paths.of(member.name).lock):
                if not is_alive(store, member.name):
                    reconcile(store, member, cause_of_death(member.name))
    return dead


ORPHANED_AFTER = 10.0


class Reconciler:
    """Looks after those whom one process starts: the launcher, or a host."""

    def __init__(self, store: Store, host: str | None) -> None:
        self._store, self._host = store, host
        self._seen: dict[str, tuple[MemberState, int]] = {}

    def sweep(self, cause_of_death: Callable[[str], str] = lambda _: "") -> list[str]:
        """Name those who should start."""
        dead = reconcile_all(self._store, self._host, cause_of_death)
        return [member.name for member in dead if member.host == self._host and self.should_start(member)]

    def should_start(self, member: Member) -> bool:
        """For one that is not running. A temporary member with nothing left to do is retired."""
        store, team = self._store, self._store.read()
        with locked(store.paths.of(member.name).lock):
            member_state = stored_state(store, member.name)
            now = (member_state, inbox_of(store, member.name).size())
            if not member_state.run_id and member_state.state == "starting":
                return not team.closed and age(member.joined) > ORPHANED_AFTER  # whoever hired it was cut off
            if team.closed or member_state.state not in ENDED or self._seen.get(member.name) == now:
                return False
            due = needs_restart(store, team, member, member_state)
            task = task_store(store).find(member_state.task or "")
            if member.is_temporary and not due and task and task.is_over:
                archive(store, member)
            else:
                self._seen[member.name] = now
        return due
