"""Asking for a permission or a plan's approval, and answering. The first answer wins."""

from dataclasses import dataclass, field
from itertools import islice

from swarm import ops
from swarm.ops import hooks, limits
from swarm.ops.authority import require_person
from swarm.ops.mail import deliver
from swarm.ops.policy import add_rules, apply_team_mode
from swarm.permissions.access import narrowest
from swarm.state.mail import inbox_of
from swarm.state.members import get_member
from swarm.state.requests import (
    OFFERS,
    Offer,
    Request,
    _path,
    find_request,
    open_requests,
    remove_request,
    request_lock,
)
from swarm_mailbox.message import Message, check_text, fit
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import USER, derived_id, new_id
from swarm_teamfiles.schema import AgentMember, Member, Mode, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

_LATELY = 100  # messages
_TAKEN = {
    "accept_edits": "The team is now in mode acceptEdits. `swarm mode default` takes that back.",
    "sandbox": "The sandbox is on: commands and edits run without asking. `swarm sandbox off` takes that back.",
}


def open_request(store: Store, request: Request) -> None:
    """Open it unless it is open. Either way its mail goes out exactly once."""
    with request_lock(store):
        stored = find_request(store, request.id)
        if stored is None:
            stored = request.model_copy(update={"created": timestamp(), "asking": new_id("m")})
            replace_file(_path(store, request.id), stored.model_dump_json())
    _send_request(store, stored)


def _send_request(store: Store, request: Request) -> None:
    reminder = "Reminder: this plan still waits for a plan_approval_response. Prose does not answer it.\n\n"
    is_reminder = request.is_plan and request.reminded
    text = reminder + request.text if is_reminder and request.to != USER else request.text
    id = derived_id("m", request.asking, is_reminder)
    message = Message(id=id, sender=request.sender, to=request.to, type=request.type, text=fit(text))
    message.request_id = request.id
    if deliver(store, message).outcome != "duplicate" and request.to == USER:
        hooks.call_for_attention(store, request.sender, request.type, request.text, request.id)


def escalate_plan(store: Store, id: str, *, remind_first: bool) -> None:
    """A lead has left a plan unanswered: remind it once, then ask the person."""
    with request_lock(store):
        request = find_request(store, id)
        if request is None or not request.is_plan:
            return
        if request.reminded or not remind_first:
            request.to = USER
        request.reminded = True
        replace_file(_path(store, id), request.model_dump_json())
    _send_request(store, request)


def only_request_of(store: Store, name: str) -> Request:
    sender = get_member(store, store.read(), name).name
    found = [request for request in open_requests(store) if request.sender == sender]
    if not found:
        raise SwarmError(f"{sender} has no open request. See `swarm requests`.")
    if len(found) > 1:
        raise SwarmError(f"{sender} has several open requests: {', '.join(one.id for one in found)}. Give the id.")
    return found[0]


def outcome_of(store: Store, id: str, sender: str | None = None) -> str:
    """Such as "denied by user", for a request that was answered lately."""
    for name in [sender] if sender else [agent.name for agent in store.read().agents]:
        for entry in islice(inbox_of(store, name).newest_first(), _LATELY):
            if (message := entry.message) and message.request_id == id and message.approve is not None:
                return f"{'approved' if message.approve else 'denied'} by {message.sender}"
    return ""


def withdraw(store: Store, id: str) -> None:
    with request_lock(store):
        remove_request(store, id)


def withdraw_all(store: Store, sender: str) -> None:
    for request in open_requests(store):
        if request.sender == sender:
            withdraw(store, request.id)


@dataclass(frozen=True)
class Answered:
    request: Request
    approved: bool
    rules: list[str] = field(default_factory=list)
    offer: Offer | None = None  # the one that was taken

    def __str__(self) -> str:
        what = "plan" if self.request.is_plan else "request"
        lines = [f"{'Approved' if self.approved else 'Denied'} {self.request.sender}'s {what} {self.request.id}."]
        lines += [f"The whole team may now use {rule}" for rule in self.rules]
        return "\n".join([*lines, _TAKEN[self.offer]] if self.offer else lines)


def plan_judge(team: TeamFile, author: Member) -> str:
    """Whom a plan is put to."""
    lead = team.lead
    return USER if author.name == lead.name or team.mode_of(lead) == "plan" else lead.name


def answer(
    store: Store,
    by: Member,
    id: str,
    *,
    approve: bool,
    reason: str | None = None,
    always: bool = False,
    offer: Offer | None = None,
) -> Answered:
    check_text(reason)
    with request_lock(store):
        request = find_request(store, id)
        if request is None:
            still_open = ", ".join(other.id for other in open_requests(store)) or "none"
            why = f"it was already {outcome}" if (outcome := outcome_of(store, id)) else "it may have been withdrawn"
            raise SwarmError(f"No request {headline(id, 40)!r} is open: {why}. Open: {still_open}.")
        team = store.read()
        if not request.is_plan or by.name != plan_judge(team, team.member(request.sender)):
            require_person(by, "answer this request")
        if always and not request.rules:
            raise SwarmError(f"No rule can cover request {id}. Approve it without --always.")
        if offer and not (approve and offer in request.offers):
            raise SwarmError(f"Request {id} does not offer to {OFFERS[offer]}.")
        if reason and not request.is_plan and request.host:  # the answer itself goes to no tool call
            text, said = f"About the host {request.host}: {reason}", derived_id("m", request.asking, "reason")
            deliver(store, Message(id=said, sender=by.name, to=request.sender, text=fit(text)))
        # What the answer grants is in place before anyone can hear of it.
        if not request.is_plan and request.pause:
            limits.decide(store, request.pause, go_on=approve)
        elif not request.is_plan and request.host and not (approve and always):
            with store.edit() as team:
                team.agent(request.sender).hosts[request.host] = approve
        elif approve and (request.is_plan or always or offer):
            with store.edit() as team:
                add_rules(team, "allow", request.rules if always else [])
                if request.is_plan:
                    _leave_plan_mode(team, team.agent(request.sender), by)
                elif offer == "sandbox":
                    ops.sandboxes.turn_on(team)
                elif offer and team.mode == "default":
                    apply_team_mode(team, "acceptEdits")
        deliver(store, _response(request, by, approve, reason))
        remove_request(store, id)
    return Answered(request, approve, request.rules if always else [], offer)


def _leave_plan_mode(team: TeamFile, author: AgentMember, by: Member) -> None:
    mode: Mode = "default" if team.mode == "plan" else team.mode
    if by.name != USER:
        mode = narrowest(mode, team.mode_of(by))
    author.mode = None if mode == team.mode else mode


def _response(request: Request, by: Member, approve: bool, reason: str | None) -> Message:
    return Message(
        id=derived_id("m", request.asking, "answer"),
        sender=by.name,
        to=request.sender,
        type="plan_approval_response" if request.is_plan else "permission_response",
        text=("Approved" if approve else "Denied") + (f": {headline(reason, 2000)}" if reason else "."),
        request_id=request.id,
        approve=approve,
        reason=None if request.is_plan else reason,
        feedback=reason if request.is_plan else None,
    )
