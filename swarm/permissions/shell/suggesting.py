"""The narrowest useful rule for a command that the person wants to allow from now on."""

import re

from swarm.permissions.rules import escape_command
from swarm.permissions.shell.syntax import Part

# Only these are widened to other arguments. For the rest, other arguments could do something else entirely.
_ROUTINE = re.compile(
    r"""( (uv\ run\ |poetry\ run\ |python3?\ -m\ )? (pytest|unittest|mypy|pyright|ruff\ (check|format))
        | (npm|pnpm|yarn|bun)\ (test|run\ [\w:-]+)
        | (cargo|go|dotnet)\ (test|build|check|vet|clippy|fmt)
        | git\ (add|commit)
        | (npx\ )? (tsc|eslint|jest|vitest) ) (?=\ |$)""",
    re.VERBOSE,
)


def exact_rule(command: str) -> str:
    return f"Bash({escape_command(command.strip())})"


def is_routine(part: Part) -> bool:
    return bool(_ROUTINE.match(part.text))


def rules_for(part: Part) -> list[str]:
    """The most useful first."""
    routine = _ROUTINE.match(part.text)
    return [f"Bash({routine[0]} *)", exact_rule(part.text)] if routine else [exact_rule(part.text)]
