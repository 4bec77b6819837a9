"""What is said when a member leaves."""

from swarm_mailbox.message import Message
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def leaving_messages(
    store: Store, member: Member, life: str, how: str, request: Message | None = None
) -> list[Message]:
    """One message each: the answer for whoever asked, and a notice for a lead who did not.

    A temporary member says nothing: the end of its task does.
    """
    team = store.read()
    left = Message(id=derived_id("m", life, "left"), sender=member.name, text=f"{member.name} {how}.")
    messages = []
    if request:
        answer = {"type": "shutdown_response", "to": request.sender, "request_id": request.request_id, "approve": True}
        messages.append(left.model_copy(update=answer))
    overseer = USER if member.role == "lead" else team.lead.name
    if not (request and (request.whole_team or request.sender == overseer)):
        messages.append(left.model_copy(update={"type": "member_left", "to": overseer}))
    return [message for message in messages if team.find(message.to) and not member.is_temporary]
