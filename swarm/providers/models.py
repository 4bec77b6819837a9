"""Models: the names that people type, and what each of Claude's takes."""

import os
import re

from swarm.providers import DEFAULT_PROVIDER, PROVIDERS, Environment, Providers, is_switched_on, split_model
from swarm.providers.base import MAX_OUTPUT_TOKENS, Traits
from swarm_teamfiles.schema import DEFAULT_MODEL, Effort

_LATEST = {"sonnet": DEFAULT_MODEL, "opus": "claude-opus-5-6", "haiku": "claude-haiku-5-5", "fable": "claude-fable-5-2"}
_SAME_AS = {"default": "sonnet", "opusplan": "opus", "best": "opus"}
_LINE, _VERSION = "(?P<line>sonnet|opus|haiku|fable)", r"(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?"
_SPELLINGS = (re.compile(rf"claude-{_LINE}-{_VERSION}"), re.compile(rf"claude-{_VERSION}-{_LINE}"))


def resolve_model(typed: str, providers: Providers, beside: str | None = None) -> str:
    """The name to store, which has its provider's prefix unless that is the default one.

    Claude Code's short names work, with its variables for what they stand for. A name with no prefix goes to the
    provider of the model `beside`, if that can serve it, and otherwise to the one that the environment chooses.
    """
    provider, name = split_model(re.sub(r"\[1m\]$", "", typed.strip(), flags=re.IGNORECASE), providers, "")
    line = _SAME_AS.get(name.lower(), name.lower())
    if not provider:
        is_claude = line in _LATEST or name.startswith("claude-")
        stays = beside is not None and (not is_claude or _serves_claude(beside, providers))
        provider = split_model(str(beside), providers)[0] if stays else _chosen_provider(os.environ)
    if line in _LATEST and _speaks_messages(provider, providers):
        name = os.environ.get(f"ANTHROPIC_DEFAULT_{line.upper()}_MODEL") or _LATEST[line]
        name = re.sub(r"\[1m\]$", "", name, flags=re.IGNORECASE)
    if provider == "bedrock" and name.startswith("claude-"):
        name = _on_bedrock(name, os.environ)
    return name if provider == DEFAULT_PROVIDER else f"{provider}:{name}"


def _chosen_provider(env: Environment) -> str:
    chosen = (name for name, spec in PROVIDERS.items() if is_switched_on(env, spec.switch))
    return next(chosen, "bedrock" if is_switched_on(env, "CLAUDE_CODE_USE_MANTLE") else DEFAULT_PROVIDER)


def _speaks_messages(provider: str, providers: Providers) -> bool:
    spec = providers[provider]
    return bool(spec.switch) or spec.implementation == PROVIDERS[DEFAULT_PROVIDER].implementation


def _serves_claude(model: str, providers: Providers) -> bool:
    provider = split_model(model, providers)[0]
    return _speaks_messages(provider, providers) and (provider in PROVIDERS or _parse(model) is not None)


def uses_mantle(env: Environment) -> bool:
    """Bedrock's newer endpoint, which speaks the Messages API as it is."""
    has_only_its_address = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL" in env and "ANTHROPIC_BEDROCK_BASE_URL" not in env
    return has_only_its_address or is_switched_on(env, "CLAUDE_CODE_USE_MANTLE")


def _on_bedrock(name: str, env: Environment) -> str:
    """An inference profile. Where the region has one for its own geography, requests stay there."""
    if uses_mantle(env):
        return f"anthropic.{name}"
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or ""
    geography = re.match(r"(us-gov|us|eu)-", region)
    return f"{geography[1] if geography else 'global'}.anthropic.{name}"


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
