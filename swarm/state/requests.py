"""Open requests: one file each, removed under a lock by the first answer or by a withdrawal."""

import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from swarm.state.usage import PauseKind
from swarm_mailbox.message import Message
from swarm_teamfiles.files import locked, read_file, sync_folder
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

Offer = Literal["accept_edits", "sandbox"]
OFFERS: dict[Offer, str] = {"accept_edits": "accept all edits in the working folder", "sandbox": "turn the sandbox on"}
REQUEST_TYPES = ("permission_request", "plan_approval_request")


class _Request(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)

    id: str
    sender: str
    to: str = USER
    text: str
    title: str = ""  # one line, for a list
    created: str = ""
    asking: str = ""  # tells one asking of a request from the next, after a withdrawal
    rules: list[str] = []  # what `approve --always` would add
    offers: list[Offer] = []  # the wider steps that would settle it, and others like it

    @property
    def public(self) -> dict[str, object]:
        shown = self.model_dump(include={"id", "type", "to", "text", "created", "rules", "offers"})
        return {"id": self.id, "type": shown["type"], "from": self.sender} | shown

    @property
    def subject(self) -> str:
        first = headline(self.text.lstrip("# \n").partition("\n")[0], 200)
        return f"Plan: {first}" if isinstance(self, PlanRequest) else self.title or first

    @property
    def offered(self) -> dict[Offer, str]:
        """Each with what it does."""
        return {offer: OFFERS[offer] for offer in self.offers}


class PermissionRequest(_Request):
    """For a tool call, or with `pause` for the whole team to go on."""

    is_plan: ClassVar[Literal[False]] = False
    type: Literal["permission_request"] = "permission_request"
    pause: PauseKind | None = Field(default=None, validation_alias="hold", serialization_alias="hold")
    host: str | None = None  # that a sandboxed command waits to reach


class PlanRequest(_Request):
    is_plan: ClassVar[Literal[True]] = True
    type: Literal["plan_approval_request"] = "plan_approval_request"
    reminded: bool = False  # the lead has ended a turn without answering it


Request = PermissionRequest | PlanRequest
_Tagged = Annotated[Request, Field(discriminator="type")]
_REQUEST: TypeAdapter[Request] = TypeAdapter(_Tagged, config=ConfigDict(defer_build=True))


def request_lock(store: Store) -> AbstractContextManager[int]:
    return locked(store.paths.root / "requests.lock")


def _path(store: Store, id: str) -> Path:
    return store.paths.requests / f"{id}.json"


def find_request(store: Store, id: str) -> Request | None:
    try:
        return _REQUEST.validate_json(read_file(_path(store, id))) if re.fullmatch(r"\w{1,40}", id) else None
    except (FileNotFoundError, ValidationError):
        return None  # whoever waits on a damaged one writes it again


def open_requests(store: Store) -> list[Request]:
    found = (find_request(store, path.stem) for path in store.paths.requests.glob("r*.json"))
    return sorted(filter(None, found), key=lambda request: (request.created, request.id))


def is_settled(store: Store, message: Message) -> bool:
    """Whether it is a request to the person that has been answered or withdrawn, and so is no news to them."""
    is_request = message.to == USER and message.type in REQUEST_TYPES
    return is_request and find_request(store, message.request_id or "") is None


def remove_request(store: Store, id: str) -> None:
    """With the lock held."""
    with suppress(FileNotFoundError):
        _path(store, id).unlink()
        sync_folder(store.paths.requests)  # or a power cut could put the question again
