"""Run a team of coding agents side by side in tmux."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm.api import Team
    from swarm.ops.approvals import Answered
    from swarm.ops.changes import Change, Undone
    from swarm.ops.create import LeadSpec, Settings
    from swarm.ops.digest import Digest
    from swarm.ops.merge import MergeOptions
    from swarm.ops.spawn import SpawnSpec
    from swarm.ops.status import Status
    from swarm.ops.trust import Grants
    from swarm.state.mail_search import MailQuery
    from swarm.state.merges import QueuedMerge
    from swarm.state.requests import Offer, Request
    from swarm.state.tasks import Task
    from swarm_mailbox.message import Message
    from swarm_teamfiles.errors import SwarmError

__all__ = [
    "Answered",
    "Change",
    "Digest",
    "Grants",
    "LeadSpec",
    "MailQuery",
    "MergeOptions",
    "Message",
    "Offer",
    "QueuedMerge",
    "Request",
    "Settings",
    "SpawnSpec",
    "Status",
    "SwarmError",
    "Task",
    "Team",
    "Undone",
]

# `Team`, and types that its methods take and give. Each is loaded on first use, since every command imports this.
_HOMES = {
    "Team": "swarm.api",
    "Answered": "swarm.ops.approvals",
    "Change": "swarm.ops.changes",
    "Digest": "swarm.ops.digest",
    "QueuedMerge": "swarm.state.merges",
    "Undone": "swarm.ops.changes",
    "LeadSpec": "swarm.ops.create",
    "Settings": "swarm.ops.create",
    "MergeOptions": "swarm.ops.merge",
    "SpawnSpec": "swarm.ops.spawn",
    "Status": "swarm.ops.status",
    "Grants": "swarm.ops.trust",
    "MailQuery": "swarm.state.mail_search",
    "Offer": "swarm.state.requests",
    "Request": "swarm.state.requests",
    "Task": "swarm.state.tasks",
    "Message": "swarm_mailbox.message",
    "SwarmError": "swarm_teamfiles.errors",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
