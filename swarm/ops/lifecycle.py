"""A member's run: how it begins, how it ends, and reconciling the records after a crash."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm import ops
from swarm.agent.transcript import AgentState, History
from swarm.ops import approvals, board, hooks
from swarm.ops.models import check_credentials
from swarm.ops.notifications import abandon_tasks, end_task
from swarm.ops.restart import needs_restart, restart_offset
from swarm.ops.worktrees import edit_log, worktree_of
from swarm.state import journal, members
from swarm.state.mail import SendFunction, inbox_of, post
from swarm.state.members import ENDED, MemberState, is_alive, state_of, store_state, stored_state
from swarm.state.tasks import LETTERS, Ending, Kind, Progress, Task, task_store
from swarm.state.usage import record_total
from swarm.workspace.processes import end_descendants
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import age
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import Lease, locked
from swarm_teamfiles.names import USER, derived_id, new_id
from swarm_teamfiles.programs import sandboxed_folders
from swarm_teamfiles.schema import AgentMember, TeamFile
from swarm_teamfiles.store import Store

MAX_RESTARTS = 3
RESTART_WINDOW = 600.0
ORPHANED_AFTER = 10.0
_KEPT_BETWEEN_RUNS = ("offset", "landmarks", "spend", "context_tokens", "restarts", "compactions")
_KINDS: dict[str, Kind] = {"workflow": "local_workflow", "dream": "dream"}


@dataclass(frozen=True)
class ExitReason:
    """Why a run ends."""

    how: str  # finishes the sentence "NAME ..."
    by: str = USER
    by_name: bool = False  # this member was stopped, not the whole team, so a resume leaves it stopped
    requests: tuple[Message, ...] = ()  # the shutdown requests that it answers
    mark: int | None = None  # mail up to this offset does not restart it. None is all that has come
    finished: bool = False  # a temporary member has done its job
    hung_up: bool = False  # its terminal has gone
    alone: bool = False  # and the rest of the team goes on
    crash: str = ""  # the cause
    restarts: bool = False  # after that crash

    def is_final_for(self, member: AgentMember) -> bool:
        """Whether its work is over, and does not go on after a restart or a resume."""
        if self.crash:
            return not self.restarts
        if self.finished or self.by_name or member.role == "dream":
            return True
        return member.is_temporary and self.alone and not member.host


def hung_up(*, alone: bool = False) -> ExitReason:
    return ExitReason("has stopped: its pane or its terminal was closed", hung_up=True, alone=alone)


def kind_of(member: AgentMember) -> Kind:
    if member.is_temporary:
        return _KINDS.get(member.role, "local_agent")
    return "remote_agent" if member.remote else "in_process_teammate" if member.host else "pane_teammate"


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


def has_finished(store: Store, member: AgentMember) -> bool:
    """Whether it is a temporary member whose task is over, and who has no new mail."""
    last = stored_state(store, member.name)
    task = task_store(store).find(last.task or "") if member.is_temporary and last.state in ENDED else None
    return bool(task and task.is_over and inbox_of(store, member.name).size() <= restart_offset(store, member, last))


def begin_run(store: Store, name: str, env: Mapping[str, str]) -> Lease | None:
    """Take the lease for a new run. None if the member already runs, or has nothing to run for."""
    team, paths = store.read(), store.paths.of(name)
    member = members.get_member(store, team, name)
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
            check_credentials(team, member, env)
            members.unarchive(store, member)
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
                progress = last.progress if task == last.task else Progress()
                store_state(store, name, fresh.but(task=task, progress=progress))
        except BaseException:
            lease.release()
            raise
    return lease


def _running_task(store: Store, member: AgentMember, last: MemberState) -> str:
    """The task that is still open for this member, or else a new one."""
    files = task_store(store)
    task = files.find(last.task or member.task or "")
    if task is None or task.is_over:
        task = files.add(new_task(member, new_id(LETTERS[kind_of(member)]), task.description if task else member.name))
    with files.edit(task.id) as running:
        running.start()
    return task.id


def new_task(member: AgentMember, id: str, description: str) -> Task:
    return Task(id=id, type=kind_of(member), description=description, owner=member.parent or USER, agent=member.name)


def abort_start(store: Store, name: str, cause: str) -> None:
    """A start failed. The mail stays, but only new mail or a resume tries again."""
    with locked(store.paths.of(name).lock):
        if store.read().find(name) and not is_alive(store, name):
            last = stored_state(store, name)
            state = last.state if last.state in ENDED else "stopped"
            mark = inbox_of(store, name).size()
            store_state(store, name, last.but(state=state, error=cause, mark=mark, restart=False, pid=None))
            if last.offset:  # a first start that fails is told to whoever is spawning it
                _end_own_task(store, post, last, "failed", cause)


def end_run(
    store: Store, member: AgentMember, last: MemberState, reason: ExitReason, agent: AgentState, send: SendFunction
) -> None:
    """Every run ends here, after its processes and tasks. Each step can be repeated, in case we die too."""
    name, is_final = member.name, reason.is_final_for(member)
    if not reason.crash:  # after a crash its questions stand, for the run that follows
        approvals.withdraw_all(store, name)
    how = reason.how
    if reason.by_name or reason.alone or (reason.crash and is_final):
        how += board.release(store, name)
    if reason.crash:
        journal.record(store, "crashed", name, f"{reason.crash}{', and was restarted' if reason.restarts else ''}")
    if reason.crash and is_final and not member.is_temporary:
        hooks.call_for_attention(store, name, "crashed", f"{name} {how}.")
    if is_final or not member.is_temporary:
        status = _task_status(member, reason, agent)
        summary = agent.error if reason.finished and agent.error else f"it {how}"
        _end_own_task(store, send, last, status, summary, agent.answer)
    mark = inbox_of(store, name).size() if reason.mark is None else reason.mark
    for request in reason.requests or (None,):
        for message in _exit_messages(store, member, last.run_id, how, request):
            send(store, message)
    if not reason.restarts:
        board.note_report(store, name)
    ended = last.but(activity="", pid=None, pane=None)
    if reason.crash:
        ended = ended.but(state="crashed", error=reason.crash, restart=reason.restarts)
    else:
        waits_for_resume = reason.hung_up and not member.host
        restart = member.is_temporary and not (is_final or waits_for_resume)
        ended = ended.but(state="stopped", mark=mark, restart=restart)
        ended = ended.but(stopped_by=reason.by, stopped_by_name=reason.by_name)
    store_state(store, name, ended)


def _task_status(member: AgentMember, reason: ExitReason, agent: AgentState) -> Ending:
    if reason.crash or (reason.finished and agent.error):
        return "failed"
    if not reason.finished and (member.is_temporary or any(request.force for request in reason.requests)):
        return "killed"
    return "completed"


def _exit_messages(
    store: Store, member: AgentMember, run_id: str, how: str, request: Message | None = None
) -> list[Message]:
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


def _end_own_task(
    store: Store, send: SendFunction, last: MemberState, status: Ending, summary: str, result: str = ""
) -> None:
    if last.task and task_store(store).find(last.task):
        end_task(store, send, last.task, status, summary, result, last.progress)


def mark_stopped(store: Store, member: AgentMember, *, by: str, by_name: bool) -> None:
    """For a member that is not running: nothing but a new message, or a resume, starts it again."""
    with locked(store.paths.of(member.name).lock):
        if is_alive(store, member.name):
            return
        reconcile(store, member, "")
        last = stored_state(store, member.name)
        if by_name:
            _end_own_task(store, post, last, "killed", f"stopped by {by}")
            if released := board.release(store, member.name):
                for message in _exit_messages(store, member, new_id("l"), f"was stopped by {by}{released}"):
                    post(store, message)
        if by_name or last.state == "crashed":
            mark = inbox_of(store, member.name).size() if last.state == "crashed" else last.mark
            stop = {"stopped_by": USER if last.stopped_by == USER else by, "stopped_by_name": by_name, "mark": mark}
            restart = last.restart and member.is_temporary and not by_name
            store_state(store, member.name, last.but(state="stopped", restart=restart, **stop))
        approvals.withdraw_all(store, member.name)


def reconcile(store: Store, member: AgentMember, cause: str) -> None:
    """End a run whose process died without doing so. Call it with the member's lock held."""
    name = member.name
    last = stored_state(store, name)
    if last.state in ENDED or not last.run_id or is_alive(store, name):
        return
    end_descendants(last.run_id)
    edit_log(store).recover()
    with suppress(SwarmError, OSError):  # a file of rules is broken, or the folder is gone; the next command does it
        if sandboxed_folders():
            ops.sandboxes.like_members(store, member, worktree_of(store, member)).recover()
    abandon_tasks(store, post, name, last.run_id, "crashed")  # their notifications are work to restart for
    agent = History(store.paths.of(name).transcript).state
    record_total(store, name, agent.spend.budgeted_usd)
    inbox = inbox_of(store, name)
    offset, landmarks = inbox.locate(agent.bookmark)
    last = last.but(offset=offset, landmarks=landmarks, spend=agent.spend)
    unread = [(entry.end, entry.message) for entry in inbox.read(offset) if entry.message]
    for end, request in unread:
        if request.force and request.run_id == last.run_id:
            reason = ExitReason("was stopped by force", request.sender, not request.whole_team, (request,), mark=end)
            return end_run(store, member, last, reason, agent, post)

    has_work = agent.in_turn or member.is_temporary or _hosts_work(store, name) or bool(board.items_of(store, name))
    has_work |= any(message.type != "shutdown_request" for _, message in unread)
    recent = [moment for moment in last.restarts if moment > time.time() - RESTART_WINDOW]
    restarts = has_work and len(recent) < MAX_RESTARTS
    if restarts:
        recent.append(time.time())
        sequel = "It restarts by itself"
    elif has_work:
        sequel = f"It has restarted {MAX_RESTARTS} times in ten minutes, so it waits for a message"
    else:
        sequel = "A message restarts it"
    cause = cause or "its process is gone"
    reason = ExitReason(f"crashed: {cause}. {sequel}", crash=cause, restarts=restarts)
    return end_run(store, member, last.but(restarts=tuple(recent)), reason, agent, post)


def _hosts_work(store: Store, name: str) -> bool:
    guests = [(m, stored_state(store, m.name)) for m in store.read().agents if m.host == name]
    return any(current.restart or (m.is_temporary and current.state not in ENDED) for m, current in guests)


def reconcile_all(
    store: Store, host: str | None = None, exit_cause: Callable[[str], str] = lambda _: ""
) -> list[AgentMember]:
    """Reconcile the members that are not running, of the whole team or of one host, and give them."""
    dead = [m for m in store.read().agents if host in (None, m.host) and not is_alive(store, m.name)]
    for member in dead:
        if stored_state(store, member.name).state not in ENDED:
            with locked(store.paths.of(member.name).lock):
                if not is_alive(store, member.name):
                    reconcile(store, member, exit_cause(member.name))
    return dead


class Reconciler:
    """Looks after those whom one process starts: the launcher, or a host."""

    def __init__(self, store: Store, host: str | None) -> None:
        self._store, self._host = store, host
        self._seen: dict[str, tuple[MemberState, int]] = {}

    def sweep(self, exit_cause: Callable[[str], str] = lambda _: "") -> list[str]:
        """Name those who should start."""
        dead = reconcile_all(self._store, self._host, exit_cause)
        return [member.name for member in dead if member.host == self._host and self.should_start(member)]

    def should_start(self, member: AgentMember) -> bool:
        """For one that is not running. A temporary member with nothing left to do is archived."""
        store, team = self._store, self._store.read()
        with locked(store.paths.of(member.name).lock):
            current = stored_state(store, member.name)
            now = (current, inbox_of(store, member.name).size())
            if not current.run_id and current.state == "starting":
                return not team.closed and age(member.joined) > ORPHANED_AFTER  # whoever spawned it was cut off
            if team.closed or current.state not in ENDED or self._seen.get(member.name) == now:
                return False
            due = needs_restart(store, team, member, current)
            task = task_store(store).find(current.task or "")
            if member.is_temporary and not due and task and task.is_over:
                members.archive(store, member)
            else:
                self._seen[member.name] = now
        return due
