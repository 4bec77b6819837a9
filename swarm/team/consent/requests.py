"""Open requests: one file each, removed under a lock by the first answer or by a withdrawal."""

import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from swarm.team import hooks
from swarm.team.consent.pace import HoldKind
from swarm.team.mail.routing import deliver
from swarm_mailbox.message import Message, fit
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.files import locked, read_file, replace_file, sync_folder
from swarm_teamfiles.names import USER, derived_id, new_id
from swarm_teamfiles.store import Store


class Request(BaseModel):
    id: str
    type: Literal["permission_request", "plan_approval_request"]
    sender: str
    to: str = USER
    text: str
    created: str = ""
    asking: str = ""  # tells one asking of a request from the next, after a withdrawal
    rules: list[str] = []  # what `approve --always` would add
    hold: HoldKind | None = None
    reminded: bool = False

    @property
    def is_plan(self) -> bool:
        return self.type == "plan_approval_request"

    @property
    def public(self) -> dict[str, object]:
        shown = self.model_dump(include={"id", "type", "to", "text", "created", "rules"})
        return {"id": self.id, "type": self.type, "from": self.sender} | shown


def request_lock(store: Store) -> AbstractContextManager[int]:
    return locked(store.paths.root / "requests.lock")


def _path(store: Store, id: str) -> Path:
    return store.paths.requests / f"{id}.json"


def find_request(store: Store, id: str) -> Request | None:
    try:
        return Request.model_validate_json(read_file(_path(store, id))) if re.fullmatch(r"\w{1,40}", id) else None
    except (FileNotFoundError, ValidationError):
        return None  # whoever waits on a damaged one writes it again


def open_requests(store: Store) -> list[Request]:
    found = (find_request(store, path.stem) for path in store.paths.requests.glob("r*.json"))
    return sorted(filter(None, found), key=lambda request: (request.created, request.id))


def put(store: Store, request: Request) -> None:
    """Open it unless it is open. Either way its mail goes out exactly once."""
    with request_lock(store):
        standing = find_request(store, request.id)
        if standing is None:
            standing = request.model_copy(update={"created": timestamp(), "asking": new_id("m")})
            replace_file(_path(store, request.id), standing.model_dump_json())
    _mail(store, standing)


def _mail(store: Store, request: Request) -> None:
    reminder = "Reminder: this plan still waits for a plan_approval_response. Prose does not answer it.\n\n"
    text = reminder * (request.reminded and request.to != USER) + request.text
    id = derived_id("m", request.asking, request.reminded)
    message = Message(
        id=id, sender=request.sender, to=request.to, type=request.type, text=fit(text), request_id=request.id
    )
    if deliver(store, message).outcome != "duplicate" and request.to == USER:
        hooks.call_for_attention(store, request.sender, request.type, request.text, request.id)


def press(store: Store, id: str, *, remind_first: bool) -> None:
    """A lead has left a plan unanswered: remind it once, then ask the person."""
    with request_lock(store):
        request = find_request(store, id)
        if request is None:
            return
        if request.reminded or not remind_first:
            request.to = USER
        request.reminded = True
        replace_file(_path(store, id), request.model_dump_json())
    _mail(store, request)


def remove(store: Store, id: str) -> None:
    """With the lock held."""
    with suppress(FileNotFoundError):
        _path(store, id).unlink()
        sync_folder(store.paths.requests)  # or a power cut could put the question again


def withdraw(store: Store, id: str) -> None:
    with request_lock(store):
        remove(store, id)


def withdraw_all(store: Store, sender: str) -> None:
    for request in open_requests(store):
        if request.sender == sender:
            withdraw(store, request.id)
