"""Beginning a member's life, and clearing up after one that did not end in good order."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from swarm.model.credentials import NoCredentials, has_credentials
from swarm.tasks.record import LETTERS, Ending, Kind, Progress, Task
from swarm.team import board, hooks, pace, requests
from swarm.team.farewells import leaving_messages
from swarm.team.post import inbox_of, post
from swarm.team.presence import ENDED, Presence, is_alive, presence_of, store_presence, stored_presence
from swarm.team.retirees import anyone, recall, retire
from swarm.team.revival import is_due
from swarm.team.task_ends import abandon_tasks, end_task, shelf_of
from swarm.transcript.history import History
from swarm.workspace.processes import end_descendants
from swarm_teamfiles.clock import age
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked
from swarm_teamfiles.lease import Lease
from swarm_teamfiles.names import USER, new_id
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store

MAX_RESTARTS = 3
RESTART_WINDOW = 600.0
ORPHANED_AFTER = 10.0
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


def check_room(store: Store, team: TeamFile, name: str) -> None:
    if team.closed:
        raise SwarmError(f"Team {team.name} is shut down. `swarm resume` brings it back.")
    others = [agent for agent in team.agents if agent.name != name]
    if len(others) >= team.max_agents:
        live = sum(presence_of(store, agent).state not in ENDED for agent in others)
        if live >= team.max_agents:
            raise SwarmError(
                f"The team has {live} live agents, which is its limit (--max-agents). Let one finish first."
            )


def has_finished(store: Store, member: Member) -> bool:
    """Whether it is a temporary member whose task is over, and who has no new mail."""
    presence = stored_presence(store, member.name)
    task = shelf_of(store).find(presence.task or "") if member.is_temporary and presence.state in ENDED else None
    return bool(task and task.is_over and inbox_of(store, member.name).size() <= max(presence.mark, presence.offset))


def begin(store: Store, name: str, env: Mapping[str, str]) -> Lease | None:
    """Take the lease for a new life. None if the member already runs, or has nothing to run for."""
    team, paths = store.read(), store.paths.of(name)
    member = anyone(store, team, name)
    with locked(paths.lock):
        if is_alive(store, name) and stored_presence(store, name).state not in ENDED:
            return None
        if member.is_agent:
            _settle(store, member, "")
            if has_finished(store, member):
                return None
            check_room(store, team, name)
            if not Path(cwd := team.cwd_of(member)).is_dir():
                raise SwarmError(f"The working folder {cwd} is gone. Put it back, or make a new team.")
            if member.needs_credentials and not has_credentials(env):
                raise NoCredentials
            recall(store, member)
        lease = Lease.take(paths.lease)
        try:
            last = stored_presence(store, name)
            kept = {key: getattr(last, key) for key in ("offset", "spend", "context_tokens", "restarts", "compactions")}
            born = Presence(life=new_id("l"), mark=inbox_of(store, name).size(), **kept)
            store_presence(store, name, born.but(task=last.task))
            # A shutdown closes the team and then looks for leases, so one of us sees the other.
            if (now := store.read()).closed:
                store_presence(store, name, last if last.life else born.but(state="stopped"))
                check_room(store, now, name)
            if member.is_agent and member.role != "lead":
                task = _running_task(store, member, last)
                store_presence(
                    store, name, born.but(task=task, progress=last.progress if task == last.task else Progress())
                )
        except BaseException:
            lease.release()
            raise
    return lease


def _running_task(store: Store, member: Member, last: Presence) -> str:
    """The task that is still open for this member, or else a new one."""
    shelf, kind = shelf_of(store), kind_of(member)
    task = shelf.find(last.task or member.task or "")
    if task is None or task.is_over:
        description = task.description if task else member.name
        task = shelf.add(
            Task(
                id=new_id(LETTERS[kind]),
                type=kind,
                description=description,
                owner=member.parent or USER,
                agent=member.name,
            )
        )
    with shelf.edit(task.id) as running:
        running.start()
    return task.id


def _end_own_task(store: Store, presence: Presence, status: Ending, summary: str, result: str = "") -> None:
    if presence.task and shelf_of(store).find(presence.task):
        end_task(store, post, presence.task, status, summary, result, presence.progress)


def abort(store: Store, name: str, cause: str) -> None:
    """A start failed. The mail stays, but only new mail or a resume tries again."""
    with locked(store.paths.of(name).lock):
        if store.read().find(name) and not is_alive(store, name):
            last = stored_presence(store, name)
            state = last.state if last.state in ENDED else "stopped"
            mark = inbox_of(store, name).size()
            store_presence(store, name, last.but(state=state, error=cause, mark=mark, restart=False, pid=None))
            if last.offset:  # a first start that fails is told to whoever is hiring
                _end_own_task(store, last, "failed", cause)


def mark_stopped(store: Store, member: Member, *, by: str, by_name: bool) -> None:
    """For a member that is not running: nothing but a new message, or a resume, starts it again."""
    with locked(store.paths.of(member.name).lock):
        if is_alive(store, member.name):
            return
        _settle(store, member, "")
        last = stored_presence(store, member.name)
        if by_name:
            _end_own_task(store, last, "killed", f"stopped by {by}")
            if released := board.release(store, member.name):
                for message in leaving_messages(store, member, new_id("l"), f"was stopped by {by}{released}"):
                    post(store, message)
        if last.life and (by_name or last.state == "crashed"):
            mark = inbox_of(store, member.name).size() if last.state == "crashed" else last.mark
            stop = {"stopped_by": USER if last.stopped_by == USER else by, "stopped_by_name": by_name, "mark": mark}
            restart = last.restart and member.is_temporary and not by_name
            store_presence(store, member.name, last.but(state="stopped", restart=restart, **stop))
        requests.withdraw_all(store, member.name)


def _settle(store: Store, member: Member, cause: str) -> None:
    """Under the member's lock. Every step can be repeated, in case we die too."""
    name = member.name
    last = stored_presence(store, name)
    if last.state in ENDED or not last.life or is_alive(store, name):
        return
    end_descendants(last.life)
    abandon_tasks(store, post, name, last.life, "crashed")
    standing = History(store.paths.of(name).transcript).standing
    pace.note_spend(store, name, standing.spend.budgeted_usd)
    dead = last.but(pid=None, pane=None, activity="", offset=standing.offset, spend=standing.spend)
    unread = [(end, message) for end, message, _ in inbox_of(store, name).read(standing.offset) if message]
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
        _end_own_task(store, dead, "killed" if forced else "failed", f"it {how}", standing.answer)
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
                    _settle(store, member, cause_of_death(member.name))
    return dead


class Sweeper:
    """Looks after those whom one process starts: the launcher, or a host."""

    def __init__(self, store: Store, host: str | None) -> None:
        self._store, self._host = store, host
        self._seen: dict[str, tuple[Presence, int]] = {}

    def sweep(self, cause_of_death: Callable[[str], str] = lambda _: "") -> list[str]:
        """Name those who should start."""
        dead = settle_all(self._store, self._host, cause_of_death)
        return [member.name for member in dead if member.host == self._host and self.should_start(member)]

    def should_start(self, member: Member) -> bool:
        """For one that is not running. A temporary member with nothing left to do is retired."""
        store, team = self._store, self._store.read()
        with locked(store.paths.of(member.name).lock):
            presence = stored_presence(store, member.name)
            now = (presence, inbox_of(store, member.name).size())
            if not presence.life and presence.state == "starting":
                return not team.closed and age(member.joined) > ORPHANED_AFTER  # whoever hired it was cut off
            if team.closed or presence.state not in ENDED or self._seen.get(member.name) == now:
                return False
            due = is_due(store, team, member, presence)
            task = shelf_of(store).find(presence.task or "")
            if member.is_temporary and not due and task and task.is_over:
                retire(store, member)
            else:
                self._seen[member.name] = now
        return due
