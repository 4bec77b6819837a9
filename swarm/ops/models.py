"""Which model and provider each agent calls, changing them, and keeping their credentials from its commands."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from swarm.backends import backend_of, check_provider
from swarm.config.key_names import key_names
from swarm.config.settings import last_good_config
from swarm.launcher import client
from swarm.launcher.client import PendingRequest, SocketRequest, Unreachable
from swarm.launcher.daemon import own_environment
from swarm.ops.authority import require_person
from swarm.providers import (
    PROVIDERS,
    Endpoint,
    Providers,
    ProviderSpec,
    credentials_of,
    for_endpoint,
    load_provider,
    require_credentials,
    require_installed,
    split_model,
    with_variables_of,
    without_credentials,
)
from swarm.providers.models import resolve_model
from swarm.state.members import is_alive
from swarm_teamfiles.errors import SwarmError, UsageError
from swarm_teamfiles.files import is_held
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.schema import DEFAULT_MODEL, AgentMember, Effort, Member, TeamFile
from swarm_teamfiles.store import Store

INHERIT = "inherit"


def known_providers() -> Providers:
    """A table in config.toml may take the place of a provider that is built in."""
    found = dict(PROVIDERS)
    for name, table in last_good_config(swarm_home()).providers.items():
        prices = None if table.input_price is None else (table.input_price, table.output_price or 0)
        found[name] = for_endpoint(
            table.api, Endpoint(name, table.base_url, table.key_env, table.context_window, prices)
        )
    return found


def resolve(typed: str, beside: str | None = None) -> str:
    if not typed.strip().partition(":")[-1 if ":" in typed else 0] or not typed.isprintable():
        raise UsageError(f"{typed!r} is not a model. Give a name such as sonnet, or PROVIDER:ID.")
    return resolve_model(typed, known_providers(), beside)


def default_model(typed: str | None = None) -> str:
    """For a new team."""
    return resolve(typed or os.environ.get("ANTHROPIC_MODEL") or last_good_config(swarm_home()).model or "sonnet")


def for_child(team: TeamFile, typed: str | None, parents: str | None, *, is_chosen: bool) -> str | None:
    """A new member's model. None follows the team.

    Unless the person chose it or its provider is spelt out, it never moves to a provider that the team does not use:
    `haiku` in an agent definition means the parent's model on a team that has no Claude.
    """
    if not typed or typed.strip().lower() == INHERIT:
        return parents
    model = resolve(typed, parents or team.model)
    is_spelt_out = typed.strip().startswith(f"{provider_name(model)}:")
    return model if is_chosen or is_spelt_out or provider_name(model) in names_in_use(team) else parents


def provider_name(model: str) -> str:
    return split_model(model, known_providers())[0]


def locate(team: TeamFile, model: str) -> tuple[ProviderSpec, str]:
    """A stored model's provider, and its name there."""
    providers, prefix = known_providers(), model.partition(":")[0]
    if prefix in team.providers and prefix not in providers:  # it must not go to the default provider instead
        raise SwarmError(f"config.toml no longer has [providers.{prefix}]. Put it back, or see `swarm model`.")
    provider, name = split_model(resolve_model(model, providers, DEFAULT_MODEL), providers)
    return providers[provider], name


def note_use(team: TeamFile, model: str) -> None:
    team.providers = list(dict.fromkeys([*names_in_use(team), provider_name(model)]))


def names_in_use(team: TeamFile) -> list[str]:
    return team.providers or [provider_name(team.model)]


def providers_in_use(team: TeamFile) -> list[ProviderSpec]:
    providers = known_providers()
    return [providers[name] for name in names_in_use(team) if name in providers]


def check_credentials(team: TeamFile, member: AgentMember, env: Mapping[str, str], model: str | None = None) -> None:
    model = model or member.model or team.model
    check_provider(member, provider_name(model))
    if backend_of(member).calls_provider:
        require_credentials(locate(team, model)[0], env)


def for_commands(store: Store, env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The environment without the models' credentials. Those of a provider that is not in use are the project's own."""
    return without_credentials(env, [*credentials_of(providers_in_use(store.read())), *key_names(store.paths.home)])


def key_files(team: TeamFile) -> dict[str, Path]:
    """By the variable that names each."""
    variables = [variable for spec in providers_in_use(team) for variable in spec.key_files]
    return {name: Path(os.environ[name]).absolute() for name in variables if os.environ.get(name)}


def merged_environment(team: TeamFile, held: dict[str, str], request: SocketRequest) -> dict[str, str]:
    """What agents start with from now on: the person's latest that has a key, with the keys that only the other has."""
    specs = providers_in_use(team)

    def has_key(env: Mapping[str, str]) -> bool:
        return any(spec.readiness(env) for spec in specs)

    if has_key(request.env):
        is_better = request.from_person or not has_key(held)
    else:
        is_better = not held or (request.op == "start" and not has_key(held))
    first, second = (request.env, held) if is_better else (held, request.env)
    for spec in specs:
        if spec.readiness(second) > spec.readiness(first):
            first = with_variables_of(spec, first, second)
    return first


def load_with_credentials(store: Store, model: str, persons: Mapping[str, str]) -> None:
    """In a running agent's process. The key and the address in the person's shell replace its own, if they work."""
    spec, before = locate(store.read(), model)[0], dict(os.environ)
    if spec.variables_in(persons) and spec.readiness(persons) >= max(spec.readiness(before), 1):
        _become(with_variables_of(spec, before, persons))
    try:
        load_provider(spec, store.paths.members)
    except SwarmError:
        _become(before)
        raise


def _become(env: Mapping[str, str]) -> None:
    if env != os.environ:
        for name in os.environ.keys() - env.keys():
            del os.environ[name]
        os.environ.update(env)
        load_provider.cache_clear()


@dataclass(frozen=True)
class Switched:
    model: str
    effort: Effort | None
    kept: dict[str, str]  # the agents who stay on another model
    name: str | None = None  # of the agent, if it was not the whole team

    def __str__(self) -> str:
        effort = f", at effort {self.effort}" if self.effort else ""
        kept = "".join(f" {name} stays on {model}." for name, model in self.kept.items())
        return f"{self.name or 'The team'} now uses {self.model}{effort}.{kept}"


def set_model(store: Store, by: Member, typed: str, name: str | None = None, effort: Effort | None = None) -> Switched:
    """It takes effect with each agent's next call. One that was given a model of its own keeps it."""
    require_person(by, "change a model")
    team = store.read()
    target = team.agent(name) if name else None
    follows_team = typed.strip().lower() == INHERIT
    model = team.model if follows_team else resolve(typed, (target and target.model) or team.model)
    fixed = [agent for agent in team.agents if backend_of(agent).model_is_fixed and is_alive(store, agent.name)]
    if target in fixed:
        raise SwarmError(f"The model of {name} is set when it starts. Shut it down first, or use /model in its pane.")
    affected = [target] if target else [agent for agent in team.agents if not (agent.model or agent in fixed)]
    _prepare(store, model, affected)
    with store.edit() as team:
        if name:
            member = team.agent(name)
            member.model, member.effort = None if follows_team else model, effort or member.effort
            return Switched(model, member.effort or team.effort, {}, member.name)
        for agent in (agent for agent in team.agents if any(agent.name == other.name for other in fixed)):
            agent.model, agent.effort = agent.model or team.model, agent.effort or team.effort
        team.model, team.effort = model, effort or team.effort
    kept = {agent.name: agent.model for agent in team.agents if agent.is_listed and agent.model}
    return Switched(model, team.effort, {who: own for who, own in kept.items() if own != model})


def _prepare(store: Store, model: str, affected: list[AgentMember]) -> None:
    """Fail unless those agents can call the model. Running ones are given the person's key."""
    team = store.read()
    before, spec = names_in_use(team), locate(team, model)[0]
    require_installed(spec)
    for agent in affected:
        check_provider(agent, provider_name(model))
    callers = [agent for agent in affected if backend_of(agent).calls_provider]
    hosts = sorted({agent.host or agent.name for agent in callers if is_alive(store, agent.name)})
    if not hosts and (callers or not affected) and provider_name(model) not in before:
        require_credentials(spec, os.environ)
    with store.edit() as team:  # first, so that no command sees the key
        note_use(team, model)
    request = SocketRequest("refresh", model, own_environment(), from_person=True)
    for number, host in enumerate(hosts):
        try:
            client.await_socket(store.paths, host)
            PendingRequest(store.paths, request, host).last()
        except Unreachable:  # it has just stopped
            continue
        except SwarmError as error:
            if number == 0:
                with store.edit() as team:
                    team.providers = before
            raise SwarmError(f"The model was not changed, since {host} could not call it. {error}") from None
    if is_held(store.paths.launcher_lease):
        client.tell_if_running(store.paths, request, wait=5)
