"""Which parts of an environment let one call the model."""

from collections.abc import Mapping
from pathlib import Path

from swarm_teamfiles.errors import SwarmError

_SOURCES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
)


class NoCredentials(SwarmError):
    def __init__(self) -> None:
        super().__init__(
            "No model credentials. Export ANTHROPIC_API_KEY and try again, or see `swarm demo`, which needs none."
        )


def profile_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("ANTHROPIC_CONFIG_DIR") or f"{env.get('HOME', '/')}/.config/anthropic")


def has_credentials(env: Mapping[str, str]) -> bool:
    """A quick look, without the SDK. The SDK has the last word when an agent starts."""
    return any(env.get(name) for name in _SOURCES) or any(profile_folder(env).glob("configs/*.json"))


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    # The base URL and the custom headers go too: either may hold a gateway's key.
    return {
        name: value
        for name, value in env.items()
        if name == "ANTHROPIC_MODEL" or not name.startswith(("ANTHROPIC_", "CLAUDE_CODE_OAUTH_"))
    }
