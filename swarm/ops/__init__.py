"""The operations on a team. pyproject.toml gives the order in which they may import each other.

`Team` reaches these files as attributes. Each is loaded on first use, so a command pays only for what it does.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if not TYPE_CHECKING:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
