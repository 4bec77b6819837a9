"""Run a team of coding agents side by side in tmux."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm.api import Team
    from swarm.ops.changes import Undone
    from swarm.ops.create import LeadSpec, Settings
    from swarm.ops.merge import MergeOptions
    from swarm.ops.spawn import SpawnSpec
    from swarm.ops.status import Status
    from swarm.ops.trust import Grants
    from swarm.state.requests import Request
    from swarm.state.tasks import Task
    from swarm_mailbox.message import Message
    from swarm_teamfiles.errors import SwarmError

__all__ = [
    "Grants",
    "LeadSpec",
    "MergeOptions",
    "Message",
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
    "Undone": "swarm.ops.changes",
    "LeadSpec": "swarm.ops.create",
    "Settings": "swarm.ops.create",
    "MergeOptions": "swarm.ops.merge",
    "SpawnSpec": "swarm.ops.spawn",
    "Status": "swarm.ops.status",
    "Grants": "swarm.ops.trust",
    "Request": "swarm.state.requests",
    "Task": "swarm.state.tasks",
    "Message": "swarm_mailbox.message",
    "SwarmError": "swarm_teamfiles.errors",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
