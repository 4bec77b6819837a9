"""An agent's side of the shutdown protocol."""

from collections.abc import Callable
from dataclasses import dataclass

from swarm.team.mail.routing import deliver
from swarm_mailbox.bookmark import Entry
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store

HUNG_UP = "has stopped: its pane or its terminal was closed"


@dataclass(frozen=True)
class Farewell:
    how: str
    by: str = USER
    by_name: bool = False
    requests: tuple[Message, ...] = ()  # those that it answers
    alone: bool = False  # its pane was closed, and the rest of the team goes on
    finished: bool = False  # a temporary member has done its job
    mark: int | None = None  # mail up to here revives nobody; None is all that has come


class Leaving:
    def __init__(self, store: Store, name: str, life: str) -> None:
        self._store, self._name, self._life = store, name, life
        self.pending: list[Message] = []
        self.asked_at = 0
        self.agreed = False  # by the model; it leaves when the round is over
        self.decided: Farewell | None = None
        self.on_decided: Callable[[], None] = lambda: None

    def binds(self, message: Message) -> bool:
        return message.type == "shutdown_request" and message.life == self._life

    def hear(self, entry: Entry) -> None:
        if entry.message and self.binds(entry.message):
            self.pending.append(entry.message)
            self.asked_at = entry.end
            if entry.message.force:
                self.agree()

    def agree(self) -> None:
        requests = tuple({request.sender: request for request in self.pending}.values())
        by = USER if any(request.sender == USER for request in requests) else requests[-1].sender
        how = "was stopped by force" if self.pending[-1].force else "has shut down"
        by_name = not all(request.whole_team for request in self.pending)
        self.decide(Farewell(f"{how}, as {by} asked", by, by_name, requests, mark=self.asked_at))

    def decide(self, farewell: Farewell) -> None:
        if self.decided is None:
            self.decided = farewell
            self.on_decided()

    def answer(self, request_id: str, *, approve: bool, reason: str | None) -> None:
        if all(request.request_id != request_id for request in self.pending):
            still_open = ", ".join(str(request.request_id) for request in self.pending) or "none"
            raise SwarmError(f"No shutdown request {request_id!r} is open for you. Open: {still_open}.")
        if approve:
            self.agreed = True
        else:
            self.refuse(reason or "it gave no reason")

    def refuse(self, reason: str) -> None:
        refused, self.pending, self.decided, self.agreed = self.pending, [], None, False
        if any(request.whole_team for request in refused):
            with self._store.edit() as team:
                team.closed = None if team.closed == "gently" else team.closed
        for request in refused:
            text = f"{self._name} refuses to shut down: {reason}"
            response = Message(sender=self._name, to=request.sender, type="shutdown_response", text=text)
            response.request_id, response.approve, response.reason = request.request_id, False, reason
            deliver(self._store, response)
