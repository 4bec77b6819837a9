"""What each member is doing or how it ended, and the archive of subagents that have finished.

Whether a member is alive is never stored: that is its lease.
"""

from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.backends import backend_of
from swarm.providers.usage import Usage
from swarm.state.tasks import Progress, TaskStore
from swarm_mailbox.inbox import Bookmark, Landmarks
from swarm_teamfiles.clock import age
from swarm_teamfiles.files import is_held, read_file, replace_file
from swarm_teamfiles.names import fold, is_name
from swarm_teamfiles.schema import AgentMember, Member, TeamFile
from swarm_teamfiles.store import Store

StateName = Literal["starting", "working", "idle", "waiting", "stopped", "crashed"]
ENDED = ("stopped", "crashed")
INTERRUPTED = "The person interrupted it."  # an error that is no news to them
SPAWN_TIMEOUT = 90.0


class MemberState(BaseModel):
    """Written by the holder of the member's lease, or under the member's lock while nobody holds it."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)

    run_id: str = Field(default="", validation_alias="life", serialization_alias="life")
    task: str | None = None
    progress: Progress = Progress.model_construct()
    state: StateName = "starting"
    activity: str = ""
    pid: int | None = None
    pane: str | None = None
    # Copied from the transcript, so that nobody else has to read that.
    offset: int = 0
    landmarks: Landmarks | None = None
    spend: Usage = Usage.model_construct()
    context_tokens: int = 0
    compactions: int = 0
    error: str = ""  # why the last turn or start failed, or why it crashed
    # Calls that were denied because nobody was there to ask.
    auto_denied: int = Field(default=0, validation_alias="unasked", serialization_alias="unasked")
    mark: int = 0  # only mail past this offset restarts it
    stopped_by: str | None = None
    stopped_by_name: bool = False
    restart: bool = False  # it should start again without waiting for mail
    restarts: tuple[float, ...] = ()

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.offset, self.landmarks)

    def but(self, **changes: object) -> "MemberState":
        return self.model_copy(update=changes)


@lru_cache(maxsize=1024)
def _parse(data: bytes) -> MemberState:
    try:
        return MemberState.model_validate_json(data)
    except ValidationError:
        return MemberState(run_id="lost", state="working")  # a power cut emptied the file


def stored_state(store: Store, name: str) -> MemberState:
    try:
        return _parse(read_file(store.paths.of(name).state))
    except FileNotFoundError:
        return _parse(b"{}")


def store_state(store: Store, name: str, current: MemberState) -> None:
    replace_file(store.paths.of(name).state, current.model_dump_json(), durable=current.state in ENDED)


def is_alive(store: Store, name: str) -> bool:
    return is_held(store.paths.of(name).lease)


def state_of(store: Store, member: Member) -> MemberState:
    """An agent's true state: one that claims to be at work without its lease has crashed."""
    while True:
        current = stored_state(store, member.name)
        if current.state in ENDED or is_alive(store, member.name):
            return current
        if not current.run_id and age(member.joined) < SPAWN_TIMEOUT:
            return current
        if stored_state(store, member.name) == current:  # it did not stop in good order meanwhile
            return current.but(state="crashed", pid=None, pane=None, activity="")


def _archive_path(store: Store, name: str) -> Path:
    return store.paths.members / f"{fold(name).replace('/', '_')}.retired"


def find_member(store: Store, team: TeamFile, name: str) -> Member | None:
    """A member, present or archived, by name or by the id of one of its tasks."""
    if member := team.find(name):
        return member
    if is_name(name) and _archive_path(store, name).exists():
        return AgentMember.model_validate_json(read_file(_archive_path(store, name)))
    task = TaskStore(store.paths.tasks).find(name)
    return find_member(store, team, task.agent) if task and task.agent not in (None, name) and task.agent else None


def get_member(store: Store, team: TeamFile, name: str) -> Member:
    return find_member(store, team, name) or team.member(name)


def archive(store: Store, member: Member) -> None:
    """With the member's lock held, as for `unarchive`."""
    replace_file(_archive_path(store, member.name), member.model_dump_json())
    with store.edit() as team:
        team.members = [other for other in team.members if other.name != member.name]


def unarchive(store: Store, member: Member) -> None:
    if not store.read().find(member.name):
        with store.edit() as team:
            team.add(member)


def all_agents(store: Store) -> list[AgentMember]:
    """The archived ones too."""
    archived = [AgentMember.model_validate_json(read_file(path)) for path in store.paths.members.glob("*.retired")]
    return list({agent.name: agent for agent in [*archived, *store.read().agents]}.values())


def console_of(team: TeamFile) -> Member:
    """Whose pane shows the person their requests: the lead's, unless the lead draws its own screen."""
    lead = team.lead
    return team.person if lead.is_agent and backend_of(lead).own_screen else lead
