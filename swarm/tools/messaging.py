"""SendMessage."""

import asyncio
from typing import Literal

from pydantic import Field

from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.kinds.seat import Seat
from swarm.permissions.access import Uses, Verdict
from swarm.team import answers, pace, routing, shutdown
from swarm.team.retirees import anyone
from swarm_teamfiles.errors import SwarmError


class Protocol(Arguments):
    type: Literal["shutdown_request", "shutdown_response", "plan_approval_response"]
    request_id: str | None = Field(None, description="For a response: the request_id of the request.")
    approve: bool | None = Field(None, description="For a response.")
    reason: str | None = Field(None, description="Why you ask for a shutdown, or refuse one.")
    feedback: str | None = Field(None, description="What must change in a plan.")


class SendMessage(Arguments):
    """Write to another member. It returns at once, and any reply comes as mail.

    A busy agent sees the message between tool calls, an idle one wakes, and a stopped one restarts. Your plain
    text is never a way to reach a member during your turn. `message` is text, or an object that answers a
    plan or a shutdown request, or asks for a shutdown.
    """

    to: str = Field(
        description="A name, a subagent's task id, or `*` for everyone, which costs each of them a model call."
    )
    message: str | Protocol
    summary: str | None = Field(None, max_length=500, description="A few words for the person who watches.")
    interrupt: bool = Field(False, description="Cancel what the recipient is doing. Only for its lead or parent.")


async def _send(arguments: SendMessage, seat: Seat, call_id: str) -> Action:
    message, store = arguments.message, seat.store

    def send(text: str) -> str:
        id = seat.id_for("m", call_id)
        receipts = routing.send(
            store, seat.member, arguments.to, text, summary=arguments.summary, id=id, interrupt=arguments.interrupt
        )
        if any(anyone(store, store.read(), receipt.to).is_agent for receipt in receipts):
            pace.note_text(store)
        return "\n".join(f"Sent to {r.to}." if r.outcome == "duplicate" else str(r) for r in receipts)

    async def perform(_: Verdict) -> Output:
        # A send may have to wait for a restart.
        text = (
            await asyncio.to_thread(send, message)
            if isinstance(message, str)
            else _protocol(message, arguments.to, seat)
        )
        return Output(text)

    about = arguments.summary or message if isinstance(message, str) else message.type
    return Action(f"SendMessage({arguments.to}: {about})", Uses("SendMessage"), perform)


def _protocol(message: Protocol, to: str, seat: Seat) -> str:
    store = seat.store
    if message.type == "shutdown_request":
        if routing.is_everyone(to):
            raise SwarmError("Ask each member by name. Several calls in one reply will do.")
        if shutdown.request_shutdown(store, seat.member, anyone(store, store.read(), to), reason=message.reason):
            return f"Asked {to} to shut down. Its answer will come as mail."
        return f"{to} is not running."
    if message.request_id is None or message.approve is None:
        raise SwarmError(f"A {message.type} needs request_id and approve.")
    why = message.feedback or message.reason
    if message.type == "shutdown_response":
        seat.leaving.answer(message.request_id, approve=message.approve, reason=why)
        return "You are shutting down." if message.approve else "You have refused, and keep running."
    return str(answers.answer(store, seat.member, message.request_id, approve=message.approve, reason=why))


SEND_MESSAGE = Tool(SendMessage, _send, repeatable=True)
