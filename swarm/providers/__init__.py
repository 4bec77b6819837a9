"""The table of providers, with the variables that hold each one's credentials.

Every command imports this, so a provider's own file, and its SDK, are loaded only when a model is called.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from swarm_teamfiles.errors import SwarmError

if TYPE_CHECKING:
    from swarm.providers.base import Provider

Environment = Mapping[str, str]


class ProviderSpec(NamedTuple):
    implementation: str  # "module:Class"
    keys: tuple[str, ...] = ()  # variables, any one of which lets it call a model. With none, it needs no key
    private_prefixes: tuple[str, ...] = ()  # of further variables that an agent's commands must not see
    has_login: Callable[[Environment], bool] = lambda _: False  # credentials that are kept in files


def profile_folder(env: Environment) -> Path:
    return Path(env.get("ANTHROPIC_CONFIG_DIR") or f"{env.get('HOME', '/')}/.config/anthropic")


_ANTHROPIC = ProviderSpec(
    "swarm.providers.anthropic:AnthropicProvider",
    keys=(
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE"),
        *("ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE"),
    ),
    private_prefixes=("ANTHROPIC_", "CLAUDE_CODE_OAUTH_"),  # the base URL or a custom header may hold a gateway's key
    has_login=lambda env: any(profile_folder(env).glob("configs/*.json")),
)

# A model is named PREFIX:ID. A name with none of these prefixes goes whole to the default provider.
PROVIDERS = {
    "anthropic": _ANTHROPIC,
}
DEFAULT_PROVIDER = "anthropic"


class NoCredentials(SwarmError):
    def __init__(self, variable: str) -> None:
        super().__init__(
            f"No model credentials. Export {variable} and try again, or see `swarm demo`, which needs none."
        )


def split_model(model: str) -> tuple[str, str]:
    """The provider's name, and the model's name there."""
    prefix, _, rest = model.partition(":")
    return (prefix, rest) if rest and prefix in PROVIDERS else (DEFAULT_PROVIDER, model)


@cache
def load_provider(name: str, cache_folder: Path) -> "Provider":
    """This process's one instance. Its connections must not cross a fork."""
    provider: Provider = resolve_name(PROVIDERS[name].implementation)(cache_folder)
    return provider


def _has_key(spec: ProviderSpec, env: Environment) -> bool:
    return any(env.get(variable) for variable in spec.keys) or spec.has_login(env)


def has_credentials(env: Environment) -> bool:
    """For any provider."""
    return any(_has_key(spec, env) for spec in PROVIDERS.values())


def require_credentials(env: Environment, model: str) -> None:
    """A quick look, without the SDK. The SDK has the last word when an agent starts."""
    spec = PROVIDERS[split_model(model)[0]]
    if spec.keys and not _has_key(spec, env):
        raise NoCredentials(spec.keys[0])


def without_credentials(env: Environment) -> dict[str, str]:
    private = tuple(prefix for spec in PROVIDERS.values() for prefix in (*spec.keys, *spec.private_prefixes))
    return {name: value for name, value in env.items() if name == "ANTHROPIC_MODEL" or not name.startswith(private)}
