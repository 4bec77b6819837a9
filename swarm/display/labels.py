"""The colours and short labels that panes and commands share."""

from swarm_mailbox.message import Message
from swarm_teamfiles.schema import COLORS

STATE_COLORS = {"working": "green", "waiting": "yellow", "crashed": "red", "starting": "blue"}
MERGE_COLORS = {"merging": "green", "checking": "green", "conflict": "red", "failed": "red", "interrupted": "yellow"}
DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}  # by the first character of a line
_KINDS = {
    "idle_notification": "reports",
    "task_notification": "task ended",
    "member_left": "left",
    "shutdown_request": "asks for a shutdown",
    "shutdown_response": "on shutting down",
    "plan_approval_request": "submits a plan",
    "plan_approval_response": "on the plan",
    "permission_request": "asks permission",
    "permission_response": "on permission",
    "board_item": "item",
    "notice": "notice",
    "compact_request": "asks for a compaction",
    "interrupt_request": "interrupts",
}


def known_color(color: str | None) -> str | None:
    """Anyone can write a colour into an inbox."""
    return color if color in COLORS else None


def sender_of(message: Message) -> str:
    """An address is too long to read, so an outsider goes by the name that it gave."""
    return f"outside:{message.origin}" if message.origin else message.sender


def kind_of(message: Message) -> str:
    kind = _KINDS.get(message.type, "to all" if message.broadcast else "")
    return f"{kind} {message.request_id}" if message.request_id and message.type.endswith("_request") else kind


def count(tokens: int) -> str:
    return f"{tokens / 1e6:.1f}M" if tokens >= 1e6 else f"{tokens / 1e3:.0f}k" if tokens >= 1000 else str(tokens)
