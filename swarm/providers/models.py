"""The names of models: what people type for them, and what a name says about what its model takes."""

import os
import re

from swarm.providers.base import MAX_OUTPUT_TOKENS, Traits
from swarm_teamfiles.schema import DEFAULT_MODEL, Effort

_LATEST = {"sonnet": DEFAULT_MODEL, "opus": "claude-opus-5-6", "haiku": "claude-haiku-5-5", "fable": "claude-fable-5-2"}
_SAME_AS = {"default": "sonnet", "opusplan": "opus", "best": "opus"}
_LINE, _VERSION = "(?P<line>sonnet|opus|haiku|fable)", r"(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?"
_SPELLINGS = (re.compile(rf"claude-{_LINE}-{_VERSION}"), re.compile(rf"claude-{_VERSION}-{_LINE}"))


def resolve_model(typed: str) -> str:
    """The id to send. Claude Code's short names work, with its variables for what they stand for."""
    name = re.sub(r"\[1m\]$", "", typed.strip(), flags=re.IGNORECASE)
    line = _SAME_AS.get(name.lower(), name.lower())
    if line in _LATEST:
        return os.environ.get(f"ANTHROPIC_DEFAULT_{line.upper()}_MODEL") or _LATEST[line]
    return name


def _parse(name: str) -> tuple[str, int, int] | None:
    """A gateway or a cloud wraps and respells the name, as in `anthropic/claude-haiku-4.5`."""
    found = next(filter(None, (spelling.search(name.lower()) for spelling in _SPELLINGS)), None)
    return (found["line"], int(found["major"]), int(found["minor"] or 0)) if found else None


def listed_name(name: str) -> str:
    """As the price list spells it."""
    if name.startswith("claude-") and "." not in name:
        return name
    match _parse(name):
        case (line, 3, minor):
            return f"claude-3-{minor}-{line}-latest" if minor else f"claude-3-{line}"
        case (line, major, minor):
            return f"claude-{line}-{major}-{minor}"
    return name


def traits_by_name(name: str) -> Traits | None:
    if (parsed := _parse(name)) is None:
        return None
    line, version = parsed[0], parsed[1:]
    if version > (4, 6):
        return Traits()
    if version == (4, 6):
        return Traits(efforts=("low", "medium", "high", "max"))
    efforts: tuple[Effort, ...] = ("low", "medium", "high") if (line, version) == ("opus", (4, 5)) else ()
    if version < (3, 7):
        return Traits(False, efforts, 8192 if version == (3, 5) else 4096)
    return Traits(False, efforts, 32_000 if line == "opus" and version < (4, 5) else MAX_OUTPUT_TOKENS)
