"""The modes and rules in force, and changing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from wcmatch import glob

from swarm.config.claude_settings import settings_files
from swarm.config.settings import Config, last_good_config, load_config
from swarm.ops import models, trust
from swarm.ops.authority import require_person
from swarm.permissions.access import Policy, is_wider, narrowest
from swarm.permissions.rules import WRITERS, check_rule
from swarm.state.members import find_member
from swarm.state.merges import all_merges
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Member, Mode, Rules, TeamFile
from swarm_teamfiles.store import Store

TEAM = "the team"
Effect = Literal["allow", "ask", "deny"]
EFFECTS: tuple[Effect, ...] = ("allow", "ask", "deny")


@dataclass(frozen=True)
class SourcedRule:
    effect: Effect
    rule: str
    source: str


def rules_in_force(team: TeamFile, home: Path) -> list[SourcedRule]:
    """Read anew for each call, so an edit takes effect at once. A broken source stops every call."""
    own = [] if team.kind == "demo" else config_rules(home)
    return [
        *team_rules(team),
        *own,
        *_key_file_rules(team),
        *claude_rules(Path(team.cwd), with_persons=team.kind != "demo"),
    ]


def team_rules(team: TeamFile) -> list[SourcedRule]:
    return _checked(TEAM, team.rules)


def config_rules(home: Path) -> list[SourcedRule]:
    return _checked(str(home / "config.toml"), load_config(home))


def _checked(source: str, rules: Rules | Config) -> list[SourcedRule]:
    return [
        SourcedRule(effect, check_rule(rule, source), source) for effect in EFFECTS for rule in getattr(rules, effect)
    ]


def claude_rules(cwd: Path, *, with_persons: bool = True) -> list[SourcedRule]:
    files = list(settings_files(cwd, with_persons=with_persons))
    restrictions = [SourcedRule(effect, rule, str(file.path)) for file in files for effect, rule in file.rules]
    trusted = [grants for grants in trust.of_settings(files) if grants.state == "trusted"]
    return restrictions + [SourcedRule("allow", rule, str(grants.path)) for grants in trusted for rule in grants.allow]


def _key_file_rules(team: TeamFile) -> list[SourcedRule]:
    """A file of a provider's credentials may have any name, and may lie in the project."""
    found = models.key_files(team).items()
    return [SourcedRule("deny", f"Read(/{glob.escape(str(path))})", f"the variable {name}") for name, path in found]


def with_rules(policy: Policy, rules: list[SourcedRule]) -> Policy:
    allow, ask, deny = (tuple(found.rule for found in rules if found.effect == effect) for effect in EFFECTS)
    return replace(policy, allow=policy.allow + allow, ask=policy.ask + ask, deny=policy.deny + deny)


def policy_of(store: Store, name: str) -> Policy:
    team = store.read()
    member = team.member(name)
    own, folder = _without_rules(store, team, team.mode_of(member)), team.cwd
    if member.is_agent:
        own = replace(own, deny=tuple(member.deny), limits=tuple(map(tuple, member.limits)))
        own = replace(own, has_edit_tools=any(map(member.has_tool, WRITERS)), hosts=tuple(member.hosts.items()))
        folder = member.project or team.cwd
    if member.role == "lead":
        own = replace(own, conflicts=_conflicts(store, team))
    return with_rules(own, _rules_for(store, team, Path(folder)))


def team_policy(store: Store, folder: Path) -> Policy:
    """For what swarm does in a folder on no one member's account."""
    team = store.read()
    return with_rules(_without_rules(store, team, team.mode), _rules_for(store, team, folder))


def _without_rules(store: Store, team: TeamFile, mode: Mode) -> Policy:
    if not team.sandbox:
        return Policy(mode)
    passed = tuple(last_good_config(store.paths.home).sandbox_env)
    return Policy(mode, sandbox=True, sandbox_env=passed, protected=tuple(filter(None, [team.mcp_config])))


def _rules_for(store: Store, team: TeamFile, folder: Path) -> list[SourcedRule]:
    """Another project's rules hold for whoever works in it. Of the team's own project, only the restrictions do."""
    rules = rules_in_force(team, store.paths.home)
    if folder == Path(team.cwd):
        return rules
    of_project = {str(file.path) for file in settings_files(Path(team.cwd)) if not file.is_persons}
    kept = [rule for rule in rules if rule.effect != "allow" or rule.source not in of_project]
    return kept + claude_rules(folder, with_persons=False)


def _conflicts(store: Store, team: TeamFile) -> tuple[tuple[str, str], ...]:
    found = []
    for merge in all_merges(store):
        author = find_member(store, team, merge.agent)
        if author and author.is_agent and author.worktree:
            found += [(author.worktree.path, name) for name in merge.conflicts]
    return tuple(found)


def add_rules(team: TeamFile, effect: Effect, rules: Sequence[str]) -> None:
    added = [check_rule(rule, f"--{effect}") for rule in rules]
    setattr(team.rules, effect, list(dict.fromkeys(getattr(team.rules, effect) + added)))


def change_rules(store: Store, by: Member, add: dict[Effect, list[str]], remove: list[str]) -> None:
    require_person(by, "change the rules")
    with store.edit() as team:
        for text in remove:
            if text not in team.rules.allow + team.rules.ask + team.rules.deny:
                source = next((r.source for r in rules_in_force(team, store.paths.home) if r.rule == text), None)
                where = f"It comes from {source}; remove it there." if source else "See `swarm rules`."
                raise SwarmError(f"The team has no rule {text!r} of its own. {where}")
        for effect in EFFECTS:
            setattr(team.rules, effect, [rule for rule in getattr(team.rules, effect) if rule not in remove])
            add_rules(team, effect, add.get(effect, ()))


def apply_team_mode(team: TeamFile, mode: Mode) -> None:
    """Everyone follows, but for those who were deliberately given a narrower mode, and still would be."""
    for member in team.agents:
        if member.mode and not is_wider(narrowest(team.mode, mode), member.mode):
            member.mode = None
    team.mode = mode


def set_mode(store: Store, by: Member, mode: Mode, name: str | None = None) -> None:
    require_person(by, "change a mode")
    with store.edit() as team:
        if name is None:
            apply_team_mode(team, mode)
        elif (member := team.member(name)).is_agent:
            member.mode = None if mode == team.mode and not member.is_temporary else mode
        else:
            raise SwarmError(f"{member.name} is not an agent, so it has no mode.")
