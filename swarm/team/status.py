"""How a team is doing."""

from dataclasses import dataclass

from swarm.model.spend import Spend
from swarm.team.consent.requests import Request, open_requests
from swarm.team.mail.post import inbox_of
from swarm.team.members.presence import Presence, State, is_alive, presence_of, stored_presence
from swarm.team.work.items import read_board
from swarm_mailbox.bookmark import Bookmark
from swarm_mailbox.reader import read_bookmark
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.lookup import is_live
from swarm_teamfiles.schema import Member, Mode, TeamFile
from swarm_teamfiles.store import Store, all_teams


@dataclass(frozen=True)
class MemberStatus:
    name: str
    role: str
    color: str
    state: State
    activity: str
    pid: int | None
    pane: str | None
    unread: int
    mode: Mode | None
    model: str | None
    context_tokens: int
    spend: Spend
    error: str
    item: str | None
    cwd: str | None

    @property
    def public(self) -> dict[str, object]:
        shown = {key: value for key, value in vars(self).items() if key != "spend"}
        return shown | spend_fields(self.spend)


@dataclass(frozen=True)
class Status:
    team: TeamFile
    members: list[MemberStatus]
    requests: list[Request]
    spend: Spend
    disk_full: str  # what is said while someone waits for room

    @property
    def public(self) -> dict[str, object]:
        return {
            "team": self.team.name,
            "cwd": self.team.cwd,
            "mode": self.team.mode,
            "closed": bool(self.team.closed),
            "disk_full": bool(self.disk_full),
            "cost_usd": self.spend.cost_usd,
            "budget_usd": self.team.granted_usd,
            "members": [member.public for member in self.members],
            "requests": [request.public for request in self.requests],
        }


def pause_text(path: str) -> str:
    return f"Paused: the disk is full, or has too little room for {path}. Free some space, and the work goes on."


def disk_pause(store: Store) -> str:
    """What to tell the person, if someone is waiting for room."""
    if not is_held(store.paths.pause_lease):
        return ""
    return pause_text(store.paths.pause_lease.read_text(errors="replace") or str(store.paths.root))


def spend_fields(spend: Spend) -> dict[str, object]:
    tokens = spend.model_dump(exclude={"usd", "unpriced_usd"})
    return {"cost_usd": spend.cost_usd, **tokens, "cache_hit_rate": spend.cache_hit_rate}


def start_of_unread(store: Store, member: Member) -> Bookmark:
    inbox = inbox_of(store, member.name)
    if member.is_agent and not member.is_external:
        return inbox.locate(stored_presence(store, member.name).bookmark)
    return read_bookmark(inbox)


def member_status(
    store: Store, team: TeamFile, member: Member, held: dict[str | None, str] | None = None
) -> MemberStatus:
    held = held or {}
    agent = member.is_agent
    presence = presence_of(store, member) if agent else Presence(state="stopped" if team.closed else "idle")
    return MemberStatus(
        name=member.name,
        role=member.role,
        color=member.color,
        state=presence.state,
        activity=presence.activity,
        pid=presence.pid,
        pane=presence.pane,
        unread=inbox_of(store, member.name).count(start_of_unread(store, member).offset),
        mode=team.mode_of(member) if agent else None,
        model=(member.model or team.model) if agent else None,
        context_tokens=presence.context_tokens,
        spend=presence.spend,
        error=presence.error,
        item=held.get(member.name),
        cwd=team.cwd_of(member) if agent else None,
    )


def spend_by_agent(store: Store) -> dict[str, Spend]:
    """Everyone who has ever called the model, the team's members first."""
    names = [agent.name for agent in store.read().agents] + sorted(p.stem for p in store.paths.members.glob("*.json"))
    spends = {name: stored_presence(store, name).spend for name in names}
    return {name: spend for name, spend in spends.items() if spend.calls or spend.unpriced_calls}


def status(store: Store) -> Status:
    team = store.read()
    held = {item.owner: item.id for item in read_board(store).items if item.status == "in_progress"}
    members = [member_status(store, team, member, held) for member in team.members]
    spend = sum(spend_by_agent(store).values(), Spend())
    return Status(team, members, open_requests(store), spend, disk_pause(store))


@dataclass(frozen=True)
class Overview:
    name: str
    live: bool = False
    agents: int = 0
    kind: str = ""
    cwd: str = ""
    created: str = ""
    error: str | None = None


def overview() -> list[Overview]:
    found = []
    for store in all_teams():
        try:
            team = store.read()
            agents = sum(is_alive(store, agent.name) for agent in team.agents)
            found.append(Overview(store.name, is_live(store), agents, team.kind, team.cwd, team.created))
        except SwarmError as error:
            found.append(Overview(store.name, error=str(error)))
    return found
