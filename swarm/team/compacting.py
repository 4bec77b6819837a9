"""Compaction on demand."""

from swarm.team.authority import require_power_over
from swarm.team.mail.post import inbox_of
from swarm.team.mail.routing import deliver
from swarm.team.members.presence import ENDED, presence_of
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def compact(store: Store, by: Member, name: str) -> str:
    """An idle agent does it now, and this waits for that. Gives what to tell the person."""
    team = store.read()
    member = team.member(name)
    if not member.needs_credentials:
        raise SwarmError(f"{member.name} has no conversation that swarm keeps.")
    require_power_over(team, by, member, "compact")
    before = presence_of(store, member)
    deliver(store, Message(sender=by.name, to=member.name, type="compact_request", text="Compact your conversation."))
    if before.state != "idle":
        return f"{member.name} will compact {'when it next runs' if before.state in ENDED else 'after this round'}."
    asked_at = inbox_of(store, member.name).size()

    def is_settled() -> bool:
        now = presence_of(store, member)
        return now.compactions > before.compactions or now.offset >= asked_at or now.state in (*ENDED, "waiting")

    poll(is_settled, 600)
    if (now := presence_of(store, member)).compactions > before.compactions:
        return f"{member.name} has compacted its conversation."
    raise SwarmError(f"{member.name} has not compacted: {now.error or now.activity or f'it is {now.state}'}")
