"""A team's records on disk. Nothing here makes a decision.

`Team` reaches these files as attributes. Each is loaded on first use, so a command pays only for what it does.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["board", "events", "mail", "members", "requests", "tasks", "usage"]

if TYPE_CHECKING:
    from swarm.state import board, events, mail, members, requests, tasks, usage
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
