"""The modes and rules in force, and changing them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from swarm.permissions.access import Policy
from swarm.permissions.modes import is_wider, narrowest
from swarm.permissions.rules import UnknownTool, check_rule, parse_rule
from swarm.team.authority import require_person
from swarm.team.written.checking import read_text
from swarm.team.written.config import load_config
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import folders_up_to_git_root
from swarm_teamfiles.schema import Member, Mode, TeamFile
from swarm_teamfiles.store import Store

TEAM = "the team"


@dataclass(frozen=True)
class SourcedRule:
    effect: Literal["allow", "deny"]
    rule: str
    source: str


def rules_in_force(team: TeamFile, home: Path) -> list[SourcedRule]:
    """Read anew for each call, so an edit takes effect at once. A broken source stops every call."""
    own = [] if team.kind == "demo" else config_rules(home)
    return [*team_rules(team), *own, *project_denials(Path(team.cwd))]


def team_rules(team: TeamFile) -> list[SourcedRule]:
    return _checked(TEAM, team.rules.allow, team.rules.deny)


def config_rules(home: Path) -> list[SourcedRule]:
    config = load_config(home)
    return _checked(str(home / "config.toml"), config.allow, config.deny)


def _checked(source: str, allow: list[str], deny: list[str]) -> list[SourcedRule]:
    allowed = [SourcedRule("allow", check_rule(rule, source), source) for rule in allow]
    return allowed + [SourcedRule("deny", check_rule(rule, source), source) for rule in deny]


def project_denials(cwd: Path) -> Iterator[SourcedRule]:
    """A repository can take permissions away, and never grant one."""
    for folder in folders_up_to_git_root(cwd):
        for path in (folder / ".claude/settings.json", folder / ".claude/settings.local.json"):
            for text in _denials_in(path) if path.is_file() else ():
                try:
                    rule = parse_rule(check_rule(text, str(path)))
                except UnknownTool:
                    continue  # it is about a tool that swarm does not have
                pattern = rule.pattern or ""
                if (
                    folder != cwd
                    and rule.tool not in ("Bash", "SendMessage")
                    and "/" in pattern
                    and not pattern.startswith(("//", "~/"))
                ):
                    text = f"{rule.tool}({os.path.relpath(folder, cwd)}/{pattern.removeprefix('./').lstrip('/')})"
                yield SourcedRule("deny", text.strip(), str(path))


def _denials_in(path: Path) -> list[str]:
    try:
        deny = (json.loads(read_text(path).strip() or "{}").get("permissions") or {}).get("deny") or []
    except ValueError as error:
        raise SwarmError(f"{path} is not valid JSON, so its deny rules cannot be read: {error}.") from None
    except AttributeError:
        deny = None
    if not isinstance(deny, list) or not all(isinstance(rule, str) for rule in deny):
        raise SwarmError(f"{path}: permissions.deny must be a list of rules.")
    return deny


def policy_of(store: Store, name: str) -> Policy:
    team = store.read()
    rules = rules_in_force(team, store.paths.home)
    allow, deny = (tuple(r.rule for r in rules if r.effect == effect) for effect in ("allow", "deny"))
    return Policy(team.mode_of(team.member(name)), allow, deny, team.sandbox)


def add_rules(team: TeamFile, allow: Sequence[str], deny: Sequence[str]) -> None:
    team.rules.allow = list(dict.fromkeys(team.rules.allow + [check_rule(rule, "--allow") for rule in allow]))
    team.rules.deny = list(dict.fromkeys(team.rules.deny + [check_rule(rule, "--deny") for rule in deny]))


def change_rules(store: Store, by: Member, *, allow: list[str], deny: list[str], remove: list[str]) -> None:
    require_person(by, "change the rules")
    with store.edit() as team:
        for text in remove:
            if text not in team.rules.allow + team.rules.deny:
                source = next((r.source for r in rules_in_force(team, store.paths.home) if r.rule == text), None)
                where = f"It comes from {source}; remove it there." if source else "See `swarm rules`."
                raise SwarmError(f"The team has no rule {text!r} of its own. {where}")
        team.rules.allow = [rule for rule in team.rules.allow if rule not in remove]
        team.rules.deny = [rule for rule in team.rules.deny if rule not in remove]
        add_rules(team, allow, deny)


def apply_team_mode(team: TeamFile, mode: Mode) -> None:
    """Everyone follows, but for those who were deliberately held narrower, and still would be."""
    for member in team.members:
        if member.mode and not is_wider(narrowest(team.mode, mode), member.mode):
            member.mode = None
    team.mode = mode


def set_mode(store: Store, by: Member, mode: Mode, name: str | None = None) -> TeamFile:
    require_person(by, "change a mode")
    with store.edit() as team:
        if name is None:
            apply_team_mode(team, mode)
        elif (member := team.member(name)).is_agent:
            member.mode = None if mode == team.mode and not member.is_temporary else mode
        else:
            raise SwarmError(f"{member.name} is not an agent, so it has no mode.")
    return team
