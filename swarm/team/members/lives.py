"""Beginning a member's life."""

from collections.abc import Mapping
from pathlib import Path

from swarm.model.credentials import NoCredentials, has_credentials
from swarm.tasks.record import LETTERS, Kind, Progress, Task
from swarm.team.mail.post import inbox_of
from swarm.team.members.deaths import end_own_task, settle
from swarm.team.members.presence import ENDED, Presence, is_alive, presence_of, store_presence, stored_presence
from swarm.team.members.retirees import anyone, recall
from swarm.team.members.revival import revival_offset
from swarm.team.work.task_ends import shelf_of
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked
from swarm_teamfiles.lease import Lease
from swarm_teamfiles.names import USER, new_id
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store

_KEPT_BETWEEN_LIVES = ("offset", "landmarks", "spend", "context_tokens", "restarts", "compactions")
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
    return bool(
        task and task.is_over and inbox_of(store, member.name).size() <= revival_offset(store, member, presence)
    )


def begin(store: Store, name: str, env: Mapping[str, str]) -> Lease | None:
    """Take the lease for a new life. None if the member already runs, or has nothing to run for."""
    team, paths = store.read(), store.paths.of(name)
    member = anyone(store, team, name)
    with locked(paths.lock):
        if is_alive(store, name) and stored_presence(store, name).state not in ENDED:
            return None
        if member.is_agent:
            settle(store, member, "")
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
            kept = {key: getattr(last, key) for key in _KEPT_BETWEEN_LIVES}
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


def abort(store: Store, name: str, cause: str) -> None:
    """A start failed. The mail stays, but only new mail or a resume tries again."""
    with locked(store.paths.of(name).lock):
        if store.read().find(name) and not is_alive(store, name):
            last = stored_presence(store, name)
            state = last.state if last.state in ENDED else "stopped"
            mark = inbox_of(store, name).size()
            store_presence(store, name, last.but(state=state, error=cause, mark=mark, restart=False, pid=None))
            if last.offset:  # a first start that fails is told to whoever is hiring
                end_own_task(store, last, "failed", cause)
