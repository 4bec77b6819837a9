"""Models: the names that people type, what each model takes, and prices from genai-prices' offline data."""

import os
import re
from decimal import Decimal

from swarm.providers.base import MAX_OUTPUT_TOKENS, Block, Traits
from swarm.providers.usage import Usage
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


def _usd(model: str, usage: Block) -> Decimal:
    import genai_prices  # here, since its data is large and commands need only the names

    extracted = genai_prices.extract_usage({"model": listed_name(model), "usage": usage}, provider_id="anthropic")
    return extracted.calc_price().total_price


def price(model: str, usage: Block) -> Usage:
    usage = {"input_tokens": 0, "output_tokens": 0} | {k: v for k, v in usage.items() if v is not None}
    tokens = Usage(
        calls=1,
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"],
        cache_read_tokens=usage.get("cache_read_input_tokens", 0),
        cache_write_tokens=usage.get("cache_creation_input_tokens", 0),
    )
    try:
        return tokens.model_copy(update={"usd": _usd(model, usage)})
    except LookupError:
        return tokens.model_copy(update={"unpriced_calls": 1, "unpriced_usd": _usd(DEFAULT_MODEL, usage)})


def listed_window(model: str) -> int | None:
    import genai_prices

    try:
        nothing = genai_prices.Usage(input_tokens=0)
        return genai_prices.calc_price(nothing, listed_name(model), provider_id="anthropic").model.context_window
    except LookupError:
        return None
