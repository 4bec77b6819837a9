"""How a team is doing, and waiting until nothing more will happen in it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from swarm.agent.transcript import History
from swarm.ops.limits import must_leave_mail
from swarm.ops.restart import needs_restart
from swarm.providers.usage import Usage
from swarm.state.board import read_board
from swarm.state.mail import inbox_of, start_of_unread
from swarm.state.members import ENDED, INTERRUPTED, MemberState, StateName, is_alive, state_of, stored_state
from swarm.state.merges import QueuedMerge, all_merges
from swarm.state.requests import REQUEST_TYPES, Request, open_requests
from swarm.state.tasks import TaskStore
from swarm.state.usage import usage_by_agent
from swarm_mailbox.watch import changes
from swarm_teamfiles.errors import SwarmError, TimedOut
from swarm_teamfiles.files import is_held
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import AgentMember, Member, Mode, TeamFile
from swarm_teamfiles.store import Store, all_teams, is_live


@dataclass(frozen=True)
class MemberStatus:
    name: str
    role: str
    color: str
    state: StateName
    activity: str
    pid: int | None
    pane: str | None
    unread: int
    mode: Mode | None
    model: str | None
    context_tokens: int
    spend: Usage
    error: str
    item: str | None
    cwd: str | None

    @property
    def public(self) -> dict[str, object]:
        shown = {key: value for key, value in vars(self).items() if key != "spend"}
        return shown | self.spend.public


@dataclass(frozen=True)
class Status:
    team: TeamFile
    members: list[MemberStatus]
    requests: list[Request]
    spend: Usage
    disk_full: str  # what is said while someone waits for room
    merges: list[QueuedMerge]

    @property
    def public(self) -> dict[str, object]:
        return {
            "team": self.team.name,
            "cwd": self.team.cwd,
            "mode": self.team.mode,
            "model": self.team.model,
            "sandbox": self.team.sandbox,
            "closed": bool(self.team.closed),
            "disk_full": bool(self.disk_full),
            "cost_usd": self.spend.cost_usd,
            "budget_usd": self.team.granted_usd,
            "members": [member.public for member in self.members],
            "requests": [request.public for request in self.requests],
            "merges": [merge.public for merge in self.merges],
        }


def pause_text(path: str) -> str:
    return f"Paused: the disk is full, or has too little room for {path}. Free some space, and the work goes on."


def disk_pause(store: Store) -> str:
    """What to tell the person, if someone is waiting for room."""
    if not is_held(store.paths.pause_lease):
        return ""
    return pause_text(store.paths.pause_lease.read_text(errors="replace") or str(store.paths.root))


def member_status(
    store: Store, team: TeamFile, member: Member, in_progress: dict[str | None, str] | None = None
) -> MemberStatus:
    in_progress = in_progress or {}
    current = state_of(store, member) if member.is_agent else MemberState(state="stopped" if team.closed else "idle")
    listed_apart = REQUEST_TYPES if member.name == USER else ()
    return MemberStatus(
        name=member.name,
        role=member.role,
        color=member.color,
        state=current.state,
        activity=current.activity,
        pid=current.pid,
        pane=current.pane,
        unread=inbox_of(store, member.name).count(start_of_unread(store, member).offset, listed_apart),
        mode=team.mode_of(member) if member.is_agent else None,
        model=(member.model or team.model) if member.is_agent else None,
        context_tokens=current.context_tokens,
        spend=current.spend,
        error=current.error,
        item=in_progress.get(member.name),
        cwd=team.cwd_of(member) if member.is_agent else None,
    )


def status(store: Store) -> Status:
    team = store.read()
    in_progress = {item.owner: item.id for item in read_board(store).items if item.status == "in_progress"}
    members = [member_status(store, team, member, in_progress) for member in team.members]
    spend = sum(usage_by_agent(store).values(), Usage())
    return Status(team, members, open_requests(store), spend, disk_pause(store), all_merges(store))


@dataclass(frozen=True)
class Overview:
    name: str
    live: bool = False
    agents: int = 0
    kind: str = ""
    cwd: str = ""
    created: str = ""
    error: str | None = None  # why its files cannot be read
    waiting: int = 0  # requests to the person
    errors: int = 0  # agents that have crashed, or whose last turn failed
    spend: Usage = field(default_factory=Usage)

    @property
    def public(self) -> dict[str, object]:
        shown = {key: value for key, value in vars(self).items() if key != "spend"}
        return {"team": self.name, **shown, "cost_usd": self.spend.cost_usd}


def trouble_of(current: MemberState | MemberStatus) -> str:
    """Why an agent has stopped short, unless the person stopped it."""
    if current.state == "crashed":
        return current.error or "It has crashed."
    return current.error if current.error != INTERRUPTED else ""


def overview() -> list[Overview]:
    found = []
    for store in all_teams():
        try:
            team = store.read()
            agents = sum(is_alive(store, agent.name) for agent in team.agents)
            waiting = sum(request.to == USER for request in open_requests(store))
            errors = sum(bool(trouble_of(state_of(store, agent))) for agent in team.agents)
            spend = sum(usage_by_agent(store).values(), Usage())
            plain = Overview(store.name, is_live(store), agents, team.kind, team.cwd, team.created)
            found.append(replace(plain, waiting=waiting, errors=errors, spend=spend))
        except SwarmError as error:
            found.append(Overview(store.name, error=str(error)))
    return found


def _snapshot(store: Store) -> list[tuple[AgentMember, MemberState, int]]:
    return [(m, state_of(store, m), inbox_of(store, m.name).size()) for m in store.read().agents if m.role != "dream"]


def busy_members(store: Store, *, commands: bool = True) -> list[str]:
    """Those who work, wait or have mail to take, and running commands. With none, nothing more happens by itself."""
    while True:
        team, first = store.read(), _snapshot(store)
        supervised = is_held(store.paths.launcher_lease) or any(is_alive(store, m.name) for m, _, _ in first)
        busy = [member.name for member, current, _ in first if _is_busy(store, team, member, current, supervised)]
        if is_held(store.paths.pause_lease):
            busy.append("room on the full disk")
        if commands and not busy:
            run_ids = {current.run_id for _, current, _ in first if current.state not in ENDED}
            tasks = TaskStore(store.paths.tasks).open_tasks()
            busy = [task.id for task in tasks if task.type == "local_bash" and task.run_id in run_ids]
        # Members are read one after another, so work could hop from a later one to an earlier one.
        if busy or _snapshot(store) == first:
            return busy


def _is_busy(store: Store, team: TeamFile, member: AgentMember, current: MemberState, supervised: bool) -> bool:
    if current.state == "idle":
        inbox = inbox_of(store, member.name)
        has_mail = next(inbox.messages(inbox.locate(current.bookmark).offset), None) is not None
        return has_mail and not must_leave_mail(store, member)
    if current.state not in ENDED or is_alive(store, member.name):  # or it is still leaving
        return True
    unsettled = stored_state(store, member.name).state not in ENDED and bool(current.run_id)
    startable = not member.host or is_alive(store, member.host)
    return supervised and (unsettled or (startable and needs_restart(store, team, member, current)))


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
    current = state_of(store, member)
    if current.state not in ENDED or current.stopped_by or not current.run_id or member.role == "dream":
        return False
    state, inbox = History(store.paths.of(member.name).transcript).state, inbox_of(store, member.name)
    unread = inbox.messages(inbox.locate(state.bookmark).offset)
    return current.restart or state.in_turn or any(m.type == "message" and not m.broadcast for m in unread)


def wait_until_done(store: Store, timeout: float, on_busy: Callable[[list[str]], None] = lambda _: None) -> None:
    """Quiet is no success if an agent has crashed with unfinished work."""
    wait_until_quiet(store, timeout, on_busy)
    if crashed := [agent.name for agent in store.read().agents if _left_work_undone(store, agent)]:
        raise SwarmError(
            f"Nothing is running, but {', '.join(crashed)} crashed with unfinished work. `swarm status` says why, and "
            "`swarm resume` goes on with it."
        )
