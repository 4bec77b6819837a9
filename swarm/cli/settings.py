"""The options that set up a team, declared once for every command that takes them."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated

from typer import Option

from swarm.cli.options import Allow, Ask, Deny, EffortLevel, ModelName, ModeName
from swarm.team.settings import Settings
from swarm_teamfiles.schema import Layout

_OPTIONS = {
    "model": ModelName,
    "effort": EffortLevel,
    "mode": ModeName,
    "allow": Allow,
    "ask": Ask,
    "deny": Deny,
    "sandbox": Annotated[bool, Option("--sandbox", help="Run commands unasked, confined to the working folder.")],
    "budget": Annotated[float | None, Option(metavar="USD", help="Pause and ask when this is spent (25).")],
    "max_agents": Annotated[int | None, Option(metavar="N", help="The most agents alive at once (32).")],
    "mcp_config": Annotated[Path | None, Option(metavar="FILE", help="Give agents the tools of these MCP servers.")],
    "layout": Annotated[Layout | None, Option(help="Teammates beside the console, or a window each.")],
    "dream": Annotated[bool, Option("--dream", help="When the team is idle, review its work and leave notes.")],
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a Settings, with the options that make one."""

    @wraps(command)
    def spread(**given: object) -> None:
        command(Settings(**{name: given.pop(name) for name in _OPTIONS}), **given)  # type: ignore[arg-type]

    kind = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(f.name, kind, default=f.default, annotation=_OPTIONS[f.name]) for f in fields(Settings)]
    parameters = [*inspect.signature(command).parameters.values()][1:] + added
    vars(spread)["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
