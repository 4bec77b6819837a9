"""Making the launcher's memory as shareable as it can be before it forks."""

import asyncio
import gc

from pydantic import BaseModel
from rich.text import Text

from swarm.providers.anthropic import warm_up
from swarm.tools.registry import ROLES
from swarm.tui.render import MarkdownStream, to_ansi
from swarm.tui.screen import warm_up_screen


def prepare_to_fork() -> None:
    """Build now what every member would otherwise build for itself."""
    gc.disable()
    asyncio.run(warm_up())
    asyncio.run(warm_up_screen())
    _build_models(BaseModel)
    for role in ROLES.values():
        for tool in role.tools:
            assert tool.definition
    to_ansi([Text("e"), *MarkdownStream().feed("**a** `b`\n- c\n", last=True)], 80)
    gc.freeze()  # or the first collection in each child would copy every page
    gc.enable()


def _build_models(model: type[BaseModel]) -> None:
    for child in model.__subclasses__():
        if child.__module__.startswith("swarm"):
            child.model_rebuild()
            _build_models(child)
