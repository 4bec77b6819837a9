"""What the runtime says on an agent's behalf."""

from swarm.kinds.leaving import Farewell
from swarm.kinds.seat import Seat
from swarm.team import requests
from swarm.team.lives import announce_leaving
from swarm.team.routing import deliver
from swarm_mailbox.message import Message, fit
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import headline


def report_turn(seat: Seat, text: str, error: str | None) -> None:
    store, lead = seat.store, seat.store.read().lead.name
    if error:
        text = f"{seat.name}'s turn did not finish. {error} The next message starts it again."
    elif not text and seat.history.standing.acted:
        text = f"{seat.name} finished its turn without a closing message."
    recipients = {USER} if seat.name == lead else {lead, USER} if error else {lead}
    for to in recipients if text else ():
        fields = {"id": seat.id_for("m", "idle"), "from": seat.name, "to": to, "type": "idle_notification"}
        deliver(store, Message.model_validate(fields | {"text": fit(text), "reason": error and headline(error, 500)}))
    if seat.name == lead:
        seat.feed.refresh()
        unseen = {message.request_id for message in seat.feed.messages}
        _press_plans(seat, unseen, remind_first=not error)


def _press_plans(seat: Seat, skipped: set[str | None], *, remind_first: bool) -> None:
    for request in requests.open_requests(seat.store):
        if request.to == seat.name and request.id not in skipped:
            requests.press(seat.store, request.id, remind_first=remind_first)


def report_leaving(seat: Seat, farewell: Farewell) -> None:
    life = seat.display.presence.life
    for request in farewell.requests or (None,):
        for message in announce_leaving(seat.store, seat.member, life, farewell.how, request):
            deliver(seat.store, message)
    if not seat.store.read().closed:
        _press_plans(seat, set(), remind_first=False)
