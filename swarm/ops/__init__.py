"""The operations on a team. pyproject.toml gives the order in which they may import each other.

`Team` reaches these files as attributes. Each is loaded on first use, so a command pays only for what it does.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "approvals",
    "board",
    "changes",
    "create",
    "doctor",
    "mail",
    "merge",
    "outside",
    "panes",
    "policy",
    "restart",
    "shutdown",
    "spawn",
    "status",
    "tasks",
]

if TYPE_CHECKING:
    from swarm.ops import (
        approvals,
        board,
        changes,
        create,
        doctor,
        mail,
        merge,
        outside,
        panes,
        policy,
        restart,
        shutdown,
        spawn,
        status,
        tasks,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
