"""Answering a request. The first answer wins."""

from dataclasses import dataclass, field

from swarm.permissions.modes import narrowest
from swarm.team.authority import require_person
from swarm.team.consent import pace
from swarm.team.consent.policy import add_rules
from swarm.team.consent.requests import Request, find_request, open_requests, remove, request_lock
from swarm.team.mail.routing import deliver
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.schema import Member, Mode, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline


@dataclass(frozen=True)
class Answered:
    request: Request
    approved: bool
    rules: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        what = "plan" if self.request.is_plan else "request"
        lines = [f"{'Approved' if self.approved else 'Denied'} {self.request.sender}'s {what} {self.request.id}."]
        return "\n".join(lines + [f"The whole team may now use {rule}" for rule in self.rules])


def plan_judge(team: TeamFile, author: Member) -> str:
    """Whom a plan is put to."""
    lead = team.lead
    return USER if author.name == lead.name or team.mode_of(lead) == "plan" else lead.name


def answer(
    store: Store, by: Member, id: str, *, approve: bool, reason: str | None = None, always: bool = False
) -> Answered:
    check_text(reason)
    with request_lock(store):
        request = find_request(store, id)
        if request is None:
            still_open = ", ".join(other.id for other in open_requests(store)) or "none"
            raise SwarmError(f"No request {headline(id, 40)!r} is open; it may have been answered. Open: {still_open}.")
        team = store.read()
        if not request.is_plan or by.name != plan_judge(team, team.member(request.sender)):
            require_person(by, "answer this request")
        if always and not request.rules:
            raise SwarmError(f"No rule can cover request {id}. Approve it without --always.")
        # What the answer grants is in place before anyone can hear of it.
        if request.hold:
            pace.decide(store, request.hold, go_on=approve)
        elif approve and (request.is_plan or always):
            with store.edit() as team:
                add_rules(team, "allow", request.rules)
                if request.is_plan:
                    _leave_plan_mode(team, team.member(request.sender), by)
        deliver(store, _response(request, by, approve, reason))
        remove(store, id)
    return Answered(request, approve, request.rules if always else [])


def _leave_plan_mode(team: TeamFile, author: Member, by: Member) -> None:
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
