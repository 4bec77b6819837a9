"""SendMessage, ListPeers and ExitPlanMode."""

import asyncio
from functools import partial
from typing import Literal

from pydantic import Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.ops import approvals, limits, mail, outside, shutdown
from swarm.permissions.access import Uses, Verdict
from swarm.runtime.context import ToolContext
from swarm.runtime.gate import NobodyToAsk
from swarm.state.members import find_member, get_member
from swarm.state.requests import PlanRequest
from swarm.workspace.base import Action, Output
from swarm_mailbox.message import check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import is_everyone
from swarm_teamfiles.schema import Member, Mode
from swarm_teamfiles.store import Store


class ProtocolMessage(Arguments):
    type: Literal["shutdown_request", "shutdown_response", "plan_approval_response"]
    request_id: str | None = Field(None, description="For a response: the request_id of the request.")
    approve: bool | None = Field(None, description="For a response.")
    reason: str | None = Field(None, description="Why you ask for a shutdown, or refuse one.")
    feedback: str | None = Field(None, description="What must change in a plan.")

    def as_response(self) -> tuple[str, bool, str | None]:
        if self.request_id is None or self.approve is None:
            raise SwarmError(f"A {self.type} needs request_id and approve.")
        return self.request_id, self.approve, self.feedback or self.reason


class SendMessage(Arguments):
    """Write to another member. It returns at once, and any reply comes as mail.

    A busy agent sees the message between tool calls, an idle one wakes, and a stopped one restarts. Your plain
    text is never a way to reach a member during your turn. `message` is text, or an object that answers a
    plan or a shutdown request, or asks for a shutdown.
    """

    to: str = Field(
        description="A name, a subagent's task id, or `*` for all other agents, which costs each a model call. "
        "Outside the team, with the person's consent: `uds:PATH` or `bridge:HOST/TEAM/NAME`."
    )
    message: str | ProtocolMessage
    summary: str | None = Field(None, max_length=500, description="A few words for the person who watches.")
    interrupt: bool = Field(False, description="Cancel what the recipient is doing. Only for its lead or parent.")

    def do(self, store: Store, by: Member, *, id: str | None = None, consented: bool = False) -> str:
        """All but a shutdown_response, which is for the sender's own runtime."""
        message = self.message
        if isinstance(message, str):
            send = partial(outside.send, consented=consented) if mail.is_outside(self.to) else mail.send
            receipts = send(store, by, self.to, message, summary=self.summary, id=id, interrupt=self.interrupt)
            recipients = (find_member(store, store.read(), receipt.to) for receipt in receipts)
            if any(recipient is None or recipient.is_agent for recipient in recipients):
                limits.note_text(store)
            said = "\n".join(f"Sent to {r.to}." if r.outcome == "duplicate" else str(r) for r in receipts)
            return said or "There is no other agent in the team, so nothing was sent."
        if mail.is_outside(self.to):
            raise SwarmError("Only plain text can be sent outside the team.")
        if message.type == "plan_approval_response":
            request_id, approve, feedback = message.as_response()
            return str(approvals.answer(store, by, request_id, approve=approve, reason=feedback))
        if is_everyone(self.to):
            raise SwarmError("Ask each member by name. Several calls in one reply will do.")
        if shutdown.request_shutdown(store, by, get_member(store, store.read(), self.to), reason=message.reason):
            return f"Asked {self.to} to shut down. Its answer will come as mail."
        return f"{self.to} is not running."


class ListPeers(Arguments):
    """List the person's other live teams on this machine, each with the address that reaches its lead."""


async def _send(arguments: SendMessage, context: ToolContext, call_id: str) -> Action:
    message = arguments.message
    leaves = mail.is_outside(arguments.to) and isinstance(message, str)
    destination = outside.destination(context.store, arguments.to) if leaves else None

    async def perform(_: Verdict) -> Output:
        if isinstance(message, ProtocolMessage) and message.type == "shutdown_response":
            request_id, approve, reason = message.as_response()
            context.shutdown.answer(request_id, approve=approve, reason=reason)
            return Output("You are shutting down." if approve else "You have refused, and keep running.")
        # A message that was not confirmed keeps its id, so that the model's retry arrives once.
        key = (arguments.to, str(message))
        id = context.unconfirmed.setdefault(key, context.id_for("m", call_id))
        text = await asyncio.to_thread(arguments.do, context.store, context.member, id=id, consented=leaves)
        del context.unconfirmed[key]
        return Output(text)

    about = arguments.summary or message if isinstance(message, str) else message.type
    title = f"SendMessage({destination})" if destination else f"SendMessage({arguments.to}: {about})"
    access = Uses("SendMessage", subject=destination or "", leaves_team=leaves)
    return Action(title, access, perform, lambda: f"{arguments.summary or ''}\n{message}".strip())


async def _list_peers(_: ListPeers, context: ToolContext, _id: str) -> Action:
    async def perform(_: Verdict) -> Output:
        found = [f"{peer.team}, in {peer.cwd}: {peer.address}" for peer in outside.list_peers(context.store)]
        return Output("\n".join(found) or "No other team is live.")

    return Action("ListPeers", Uses("ListPeers"), perform)


class ExitPlanMode(Arguments):
    """In plan mode only: submit your plan and wait for the answer.

    If it is approved you can start at once. If not, you get feedback: revise the plan and submit it again.
    """

    plan: str = Field(min_length=1, description="Markdown: which files change and how, and how you will check it.")


async def _submit_plan(arguments: ExitPlanMode, context: ToolContext, call_id: str) -> Action:
    check_text(arguments.plan)
    return Action("ExitPlanMode", Uses("ExitPlanMode"), lambda _: submit_plan(context, arguments.plan, call_id))


async def submit_plan(context: ToolContext, plan: str, call_id: str) -> Output:
    def mode() -> Mode:
        return context.store.read().mode_of(context.member)

    async def is_moot() -> bool:
        return mode() != "plan"

    judge = approvals.plan_judge(context.store.read(), context.member)
    request = PlanRequest(id=context.id_for("r", call_id, plan), sender=context.name, to=judge, text=plan)
    try:
        response = await context.ask(request, "approval of its plan", is_moot)
    except NobodyToAsk:
        return Output("Nobody is there to approve a plan. End your turn with the plan as your answer.", is_error=True)
    if response is None:
        return Output(f"You are in mode {mode()}, not in plan mode, so no approval is needed. Go ahead.")
    feedback = f" Feedback: {response.feedback}" if response.feedback else ""
    if response.approve:
        return Output(f"{response.sender} approved the plan. Your mode is now {mode()}. Go ahead.{feedback}")
    return Output(f"{response.sender} rejected the plan. Revise it and submit it again.{feedback}", is_error=True)


SEND_MESSAGE = Tool(SendMessage, _send, repeatable=True)

LIST_PEERS = Tool(ListPeers, _list_peers)


EXIT_PLAN_MODE = Tool(ExitPlanMode, _submit_plan, repeatable=True)
