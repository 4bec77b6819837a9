"""Beginning a member's life, and clearing up after one that did not end in good order."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from swarm.model.credentials import NoCredentials, has_credentials
from swarm.team import pace, requests
from swarm.team.post import inbox_of, post
from swarm.team.presence import ENDED, Presence, is_alive, presence_of, store_presence, stored_presence
from swarm.team.revival import is_due
from swarm.transcript.history import History
from swarm.workspace.processes import end_descendants
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked
from swarm_teamfiles.lease import Lease
from swarm_teamfiles.names import USER, derived_id, new_id
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store

MAX_RESTARTS = 3
RESTART_WINDOW = 600.0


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


def begin(store: Store, name: str, env: Mapping[str, str]) -> Lease | None:
    """Take the lease for a new life. None if the member already runs."""
    team, paths = store.read(), store.paths.of(name)
    member = team.member(name)
    with locked(paths.lock):
        if is_alive(store, name) and stored_presence(store, name).state not in ENDED:
            return None
        if member.is_agent:
            _settle(store, member, "")
            check_room(store, team, name)
            if not Path(team.cwd).is_dir():
                raise SwarmError(f"The working folder {team.cwd} is gone. Put it back, or make a new team.")
            if not has_credentials(env):
                raise NoCredentials
        lease = Lease.take(paths.lease)
        try:
            last = stored_presence(store, name)
            kept = {key: getattr(last, key) for key in ("offset", "spend", "context_tokens", "restarts", "compactions")}
            life = new_id("t" if member.host else "p")
            store_presence(store, name, Presence(life=life, mark=inbox_of(store, name).size(), **kept))
            # A shutdown closes the team and then looks for leases, so one of us sees the other.
            if (now := store.read()).closed:
                store_presence(store, name, last if last.life else Presence(life=life, state="stopped"))
                check_room(store, now, name)
        except BaseException:
            lease.release()
            raise
    return lease


def abort(store: Store, name: str, cause: str) -> None:
    """A start failed. The mail stays, but only new mail or a resume tries again."""
    with locked(store.paths.of(name).lock):
        if store.read().find(name) and not is_alive(store, name):
            last = stored_presence(store, name)
            state = last.state if last.state in ENDED else "stopped"
            mark = inbox_of(store, name).size()
            store_presence(store, name, last.but(state=state, error=cause, mark=mark, restart=False, pid=None))


def mark_stopped(store: Store, member: Member, *, by: str, by_name: bool) -> None:
    """For a member that is not running: nothing but a new message, or a resume, starts it again."""
    with locked(store.paths.of(member.name).lock):
        if not is_alive(store, member.name):
            _settle(store, member, "")
            last = stored_presence(store, member.name)
            if last.life and (by_name or last.state == "crashed" or last.restart):
                mark = inbox_of(store, member.name).size() if last.state == "crashed" else last.mark
                stop = {"stopped_by": USER if last.stopped_by == USER else by, "stopped_by_name": by_name}
                store_presence(store, member.name, last.but(state="stopped", restart=False, mark=mark, **stop))
            requests.withdraw_all(store, member.name)


def announce_leaving(
    store: Store, member: Member, life: str, how: str, request: Message | None = None
) -> list[Message]:
    """A member's leaving is one message: the answer for whoever asked, and a notice for a lead who did not."""
    team = store.read()
    fields = {"id": derived_id("m", life, "left"), "from": member.name, "text": f"{member.name} {how}."}
    messages = []
    if request:
        answer = {"type": "shutdown_response", "to": request.sender, "request_id": request.request_id, "approve": True}
        messages.append(Message.model_validate(fields | answer))
    overseer = USER if member.role == "lead" else team.lead.name
    if not (request and (request.whole_team or request.sender == overseer)):
        messages.append(Message.model_validate(fields | {"type": "member_left", "to": overseer}))
    return [message for message in messages if team.find(message.to)]


def _settle(store: Store, member: Member, cause: str) -> None:
    """Under the member's lock. Every step can be repeated, in case we die too."""
    name = member.name
    last = stored_presence(store, name)
    if last.state in ENDED or not last.life or is_alive(store, name):
        return
    end_descendants(last.life)
    team, inbox = store.read(), inbox_of(store, name)
    standing = History(store.paths.of(name).transcript).standing
    pace.note_spend(store, name, standing.spend.budgeted_usd)
    dead = last.but(pid=None, pane=None, activity="", offset=standing.offset, spend=standing.spend)
    unread = [(end, message) for end, message, _ in inbox.read(standing.offset) if message]
    forced = next(((end, m) for end, m in unread if m.force and m.life == last.life), None)
    if forced:
        end, request = forced
        requests.withdraw_all(store, name)
        dead = dead.but(state="stopped", mark=end, stopped_by=request.sender, stopped_by_name=not request.whole_team)
        messages = announce_leaving(store, member, last.life, "was stopped by force", request)
    else:
        recent = tuple(moment for moment in last.restarts if moment > time.time() - RESTART_WINDOW)
        in_hand = standing.in_turn or any(message.type != "shutdown_request" for _, message in unread)
        restart = in_hand and len(recent) < MAX_RESTARTS
        cause = cause or "its process is gone"
        dead = dead.but(state="crashed", error=cause, restart=restart, restarts=recent + (time.time(),) * restart)
        sequel = "It restarts by itself" if restart else "A message restarts it"
        if in_hand and not restart:
            sequel = f"It has restarted {MAX_RESTARTS} times in ten minutes, so it waits for a message"
        messages = announce_leaving(store, member, last.life, f"crashed: {cause}. {sequel}")
    for message in messages:
        post(store, team, message)
    store_presence(store, name, dead)


class Sweeper:
    """Finds the dead among those that one process starts: the launcher's, or a host's."""

    def __init__(self, store: Store, host: str | None) -> None:
        self._store, self._host = store, host
        self._seen: dict[str, tuple[Presence, int]] = {}

    def sweep(self, cause_of_death: Callable[[str], str] = lambda _: "") -> list[str]:
        """Name those who should start."""
        store, team = self._store, self._store.read()
        dead = [m for m in team.agents if self._host in (None, m.host) and not is_alive(store, m.name)]
        for member in dead:
            if stored_presence(store, member.name).state not in ENDED:
                with locked(store.paths.of(member.name).lock):
                    if not is_alive(store, member.name):
                        _settle(store, member, cause_of_death(member.name))
        return [member.name for member in dead if member.host == self._host and self._newly_due(team, member)]

    def _newly_due(self, team: TeamFile, member: Member) -> bool:
        now = (stored_presence(self._store, member.name), inbox_of(self._store, member.name).size())
        if team.closed or self._seen.get(member.name) == now:
            return False
        self._seen[member.name] = now
        return is_due(self._store, team, member, now[0])
