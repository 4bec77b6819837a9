"""The table of providers, with the variables that hold each one's credentials.

Every command imports this, so a provider's own file, and its SDK, are loaded only when a model is called.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from swarm_teamfiles.errors import SwarmError

if TYPE_CHECKING:
    from swarm.providers.base import Provider

Environment = Mapping[str, str]


class Endpoint(NamedTuple):
    """A server that the person has described in config.toml."""

    name: str
    base_url: str
    key_env: str | None = None
    window: int | None = None
    prices: tuple[float, float] | None = None  # dollars for a million tokens in, and out


class ProviderSpec(NamedTuple):
    """Variables may be given as patterns, as in `AWS_CONTAINER_*`."""

    implementation: str  # "module:Class"
    keys: tuple[str, ...] = ()  # variables, any one of which lets it call a model. With none, it needs no key
    secrets: tuple[str, ...] = ()  # further variables that an agent's commands must not see
    settings: tuple[str, ...] = ()  # variables that are no secret, and go wherever its key goes
    key_files: tuple[str, ...] = ()  # variables that name a file of credentials
    has_login: Callable[[Environment], bool] = lambda _: False  # whether it may do without a key
    switch: str = ""  # the variable by which Claude Code chooses it
    extra: str = ""  # what must be installed for it
    module: str = ""  # which shows whether that is
    endpoint: Endpoint | None = None

    def load(self) -> "type[Provider]":
        loaded: type[Provider] = resolve_name(self.implementation)
        return loaded

    def has_key(self, env: Environment) -> bool:
        return any(env.get(variable) for variable in self.keys)

    def variables_in(self, env: Environment) -> dict[str, str]:
        is_own = _matcher((*self.keys, *self.secrets, *self.settings, *self.key_files))
        return {name: value for name, value in env.items() if is_own(name)}

    def readiness(self, env: Environment) -> int:
        """2 if an environment can call it, 1 if that has only settings and the machine may have a role, or else 0."""
        if self.has_key(env) or (self.has_login(env) and not self.switch):
            return 2
        return int(self.has_login(env) and bool(self.variables_in(env)))


Providers = Mapping[str, ProviderSpec]


def profile_folder(env: Environment) -> Path:
    return Path(env.get("ANTHROPIC_CONFIG_DIR") or f"{env.get('HOME', '/')}/.config/anthropic")


def is_switched_on(env: Environment, variable: str) -> bool:
    return env.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


_ANTHROPIC = ProviderSpec(
    "swarm.providers.anthropic:AnthropicProvider",
    keys=(
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE"),
        *("ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE"),
    ),
    secrets=("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_FEDERATION_*"),
    settings=("ANTHROPIC_ORGANIZATION_ID", "ANTHROPIC_SERVICE_ACCOUNT_ID", "ANTHROPIC_WORKSPACE_ID"),
    key_files=("ANTHROPIC_IDENTITY_TOKEN_FILE",),
    has_login=lambda env: any(profile_folder(env).glob("configs/*.json")),
)
_BEDROCK = ProviderSpec(
    "swarm.providers.clouds:BedrockProvider",
    keys=("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID"),
    secrets=("AWS_SECRET_*", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CONTAINER_*", "ANTHROPIC_BEDROCK_*"),
    settings=(
        "AWS_PROFILE",
        "AWS_*REGION",
        "AWS_ROLE_*",
        "AWS_CONFIG_FILE",
        "CLAUDE_CODE_USE_MANTLE",
        "CLAUDE_CODE_SKIP_BEDROCK_*",
    ),
    key_files=("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    has_login=lambda _: True,  # the machine may have a role, which only the SDK can find out
    switch="CLAUDE_CODE_USE_BEDROCK",
    extra="bedrock",
    module="boto3",
)
_VERTEX = ProviderSpec(
    "swarm.providers.clouds:VertexProvider",
    keys=("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_ACCESS_TOKEN"),
    secrets=("ANTHROPIC_VERTEX_*", "GOOGLE_OAUTH_ACCESS_TOKEN"),
    settings=("CLOUD_ML_REGION", "CLAUDE_CODE_SKIP_VERTEX_AUTH"),
    key_files=("GOOGLE_APPLICATION_CREDENTIALS",),
    has_login=lambda _: True,
    switch="CLAUDE_CODE_USE_VERTEX",
    extra="vertex",
    module="google.auth",
)
_FOUNDRY = ProviderSpec(
    "swarm.providers.clouds:FoundryProvider",
    keys=("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
    secrets=("ANTHROPIC_FOUNDRY_*",),
    settings=("CLAUDE_CODE_SKIP_FOUNDRY_AUTH",),
    has_login=lambda env: is_switched_on(env, "CLAUDE_CODE_SKIP_FOUNDRY_AUTH"),
    switch="CLAUDE_CODE_USE_FOUNDRY",
)
_OPENAI = ProviderSpec(
    "swarm.providers.openai_responses:ResponsesProvider",
    keys=("OPENAI_API_KEY",),
    secrets=("OPENAI_*",),
    has_login=lambda env: bool(env.get("OPENAI_BASE_URL")),  # a server of one's own may want no key
)

# A model is named PREFIX:ID. A name with none of these prefixes goes whole to the default provider.
PROVIDERS = {
    "anthropic": _ANTHROPIC,
    "bedrock": _BEDROCK,
    "vertex": _VERTEX,
    "foundry": _FOUNDRY,
    "openai": _OPENAI,
    "openai-chat": _OPENAI._replace(implementation="swarm.providers.openai_chat:ChatProvider"),
}
DEFAULT_PROVIDER = "anthropic"
# These serve only to call a model, so no command gets them. A base URL or a header may hold a gateway's key.
_ALWAYS_PRIVATE = ("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_*", "AWS_BEARER_TOKEN_BEDROCK")


class NoCredentials(SwarmError):
    def __init__(self, variable: str) -> None:
        super().__init__(
            f"No model credentials. Export {variable} and try again, or see `swarm demo`, which needs none."
        )


def for_endpoint(api: str, endpoint: Endpoint) -> ProviderSpec:
    keys = (endpoint.key_env,) if endpoint.key_env else ()
    return ProviderSpec(PROVIDERS[api].implementation, keys, endpoint=endpoint)


def split_model(model: str, providers: Providers, default: str = DEFAULT_PROVIDER) -> tuple[str, str]:
    """The provider's name, and the model's name there."""
    prefix, _, rest = model.partition(":")
    return (prefix, rest) if rest and prefix in providers else (default, model)


@cache
def load_provider(spec: ProviderSpec, cache_folder: Path) -> "Provider":
    """This process's one instance. Its connections must not cross a fork."""
    return spec.load()(cache_folder, spec.endpoint)


def require_installed(spec: ProviderSpec) -> None:
    from importlib.util import find_spec

    if spec.module and not (find_spec(spec.module.partition(".")[0]) and find_spec(spec.module)):
        raise SwarmError(
            f"The provider {spec.extra} needs an extra. Run `pipx inject tmux-swarm 'anthropic[{spec.extra}]'`, or "
            f"`pip install '.[{spec.extra}]'` in swarm's clone."
        )


def require_credentials(spec: ProviderSpec, env: Environment) -> None:
    """A quick look, without the SDK. The SDK has the last word when an agent starts."""
    require_installed(spec)
    if spec.keys and not (spec.has_key(env) or spec.has_login(env)):
        raise NoCredentials(spec.keys[0])


def credentials_of(specs: Iterable[ProviderSpec]) -> list[str]:
    return [variable for spec in specs for variable in (*spec.keys, *spec.secrets, *spec.key_files)]


@cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns) or "(?!)").fullmatch


def without_credentials(env: Environment, also: Iterable[str] = ()) -> dict[str, str]:
    is_private = _matcher((*_ALWAYS_PRIVATE, *also))
    return {name: value for name, value in env.items() if name == "ANTHROPIC_MODEL" or not is_private(name)}


def with_variables_of(spec: ProviderSpec, env: Environment, source: Environment) -> dict[str, str]:
    """A provider's variables move together, so that a key is never sent to the address that came with another."""
    replaced = spec.variables_in(env)
    return {name: value for name, value in env.items() if name not in replaced} | spec.variables_in(source)
