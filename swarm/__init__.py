"""Run a team of coding agents side by side in tmux."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm.api import Team
    from swarm_mailbox.message import Message
    from swarm_teamfiles.errors import SwarmError

__all__ = ["Message", "SwarmError", "Team"]
# Loaded on first use, because every command imports this package.
_HOMES = {"Team": "swarm.api", "Message": "swarm_mailbox.message", "SwarmError": "swarm_teamfiles.errors"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
