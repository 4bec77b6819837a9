"""What a member is doing, or how it ended. Whether it is alive is never stored: that is its lease."""

from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from swarm.model.spend import Spend
from swarm.tasks.record import Progress
from swarm_mailbox.bookmark import Bookmark, Landmarks
from swarm_teamfiles.clock import age
from swarm_teamfiles.files import read_file, replace_file
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

State = Literal["starting", "working", "idle", "waiting", "stopped", "crashed"]
ENDED = ("stopped", "crashed")
HIRING_TAKES = 90.0


class Presence(BaseModel):
    """Written by the holder of the member's lease, or under the member's lock while nobody holds it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    life: str = ""
    task: str | None = None
    progress: Progress = Progress.model_construct()
    state: State = "starting"
    activity: str = ""
    pid: int | None = None
    pane: str | None = None
    # Copied from the transcript, so that nobody else has to read that.
    offset: int = 0
    landmarks: Landmarks | None = None
    spend: Spend = Spend.model_construct()
    context_tokens: int = 0
    compactions: int = 0
    error: str = ""  # why the last turn or start failed, or why it crashed
    unasked: int = 0  # calls denied because nobody was there to ask
    mark: int = 0  # only mail past this offset revives it
    stopped_by: str | None = None
    stopped_by_name: bool = False
    restart: bool = False  # it should start again without waiting for mail
    restarts: tuple[float, ...] = ()

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.offset, self.landmarks)

    def but(self, **changes: object) -> "Presence":
        return self.model_copy(update=changes)


@lru_cache(maxsize=1024)
def _parse(data: bytes) -> Presence:
    try:
        return Presence.model_validate_json(data)
    except ValidationError:
        return Presence(life="lost", state="working")  # a power cut emptied the file


def stored_presence(store: Store, name: str) -> Presence:
    try:
        return _parse(read_file(store.paths.of(name).presence))
    except FileNotFoundError:
        return _parse(b"{}")


def store_presence(store: Store, name: str, presence: Presence) -> None:
    replace_file(store.paths.of(name).presence, presence.model_dump_json(), durable=presence.state in ENDED)


def is_alive(store: Store, name: str) -> bool:
    return is_held(store.paths.of(name).lease)


def presence_of(store: Store, member: Member) -> Presence:
    """An agent's true presence: one that claims to be at work without its lease has crashed."""
    while True:
        presence = stored_presence(store, member.name)
        if presence.state in ENDED or is_alive(store, member.name):
            return presence
        if not presence.life and age(member.joined) < HIRING_TAKES:
            return presence
        if stored_presence(store, member.name) == presence:  # it did not stop in good order meanwhile
            return presence.but(state="crashed", pid=None, pane=None, activity="")
