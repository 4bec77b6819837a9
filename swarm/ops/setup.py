"""Saying what swarm makes of a Claude Code set-up: each file, and everything in it that is not applied."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from swarm.config.agents import definition_files
from swarm.config.claude_settings import settings_files
from swarm.config.front_matter import plain_key
from swarm.config.instructions import NAMES, InstructionFile, Instructions
from swarm.config.mcp_servers import read_mcp_file
from swarm.config.projects import Project
from swarm.config.skills import RESTRICTING, Skill, all_skills
from swarm.ops import trust
from swarm.ops.policy import claude_rules, config_rules, team_policy, with_rules
from swarm.permissions.access import Policy, Roots
from swarm.workspace.git import attempt
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import plural, some_of

_FOR_OTHER_TOOLS = (
    *("GEMINI.md", "AGENTS.override.md", ".cursorrules", ".cursor/rules", ".windsurfrules", ".clinerules"),
    *(".github/copilot-instructions.md", ".github/instructions", ".claude/output-styles", ".claude-plugin"),
)
_OTHER_MCP_FILES = (".vscode/mcp.json", ".cursor/mcp.json", ".claude/mcp.json", ".claude/.mcp.json", "mcp.json")
_STATES = {"trusted": "trusted", "changed": "changed since `swarm trust`", "untrusted": "waiting for `swarm trust`"}


@dataclass
class SetupFile:
    name: str
    use: str  # what becomes of it
    loaded: Counter[str] = field(default_factory=Counter)  # by kind, how many things in it are in force
    waiting: Counter[str] = field(default_factory=Counter)  # and how many wait for trust
    unapplied: list[str] = field(default_factory=list)
    restrictions: list[str] = field(default_factory=list)  # those of the unapplied that must be said at the start


def project_of_team(store: Store, folder: str | None = None) -> Project:
    team, cwd = store.read(), Path(folder or store.read().cwd)
    return Project(Roots(cwd, store.paths.home, store.paths.scratch), team_policy(store, cwd), team.kind != "demo")


def project_at(cwd: Path) -> Project:
    home = swarm_home()
    return Project(Roots(cwd, home, home / "scratch"), with_rules(Policy(), config_rules(home) + claude_rules(cwd)))


def survey(project: Project) -> list[SetupFile]:
    """What an agent gets at its start."""
    files = [*map(_of_instructions, Instructions(project).at_start), *_skills(project), *_definitions(project)]
    return [*files, *_settings(project), *_mcp_files(project)]


def full_survey(project: Project) -> list[SetupFile]:
    """Also what is further down in the project, and what swarm does not read at all."""
    return [*survey(project), *_nested(project), *_unread(project)]


def summary(files: list[SetupFile]) -> str:
    """One line, or nothing if there is no set-up."""
    names = [file.name for file in files if file.loaded["instructions"]]
    loaded, waiting = (
        sum((file.loaded for file in files), Counter[str]()),
        sum((file.waiting for file in files), Counter[str]()),
    )
    del loaded["instructions"]
    sentences = []
    if names or loaded:
        sentences.append(f"Loaded {', '.join(filter(None, [some_of(names, 4), _counted(loaded)]))}.")
    if waiting:
        sentences.append(f"Waiting for `swarm trust`: {_counted(waiting)}.")
    if count := sum(len(file.unapplied) for file in files):
        sentences.append(f"Not applied: {plural(count, 'thing')}, which `swarm doctor` lists.")
    return " ".join(sentences)


def unapplied_restrictions(files: list[SetupFile]) -> list[str]:
    return [
        f"swarm does not apply this from {one.name}: {', '.join(one.restrictions)}."
        for one in files
        if one.restrictions
    ]


def skills_of(store: Store, folder: str | None) -> list[Skill]:
    return all_skills(project_of_team(store, folder))


def _counted(counts: Counter[str]) -> str:
    return ", ".join(plural(count, kind) for kind, count in counts.items() if count)


def _of_instructions(file: InstructionFile, when: str = "") -> SetupFile:
    when = f"for {', '.join(file.patterns)}" if file.patterns else when
    use = ", ".join(filter(None, ["instructions" if file.text else "", when, file.status]))
    kind = "rule file" if "rules" in file.path.parts else "import" if file.status else "instructions"
    return SetupFile(file.name, use, Counter({kind: bool(file.text)}), unapplied=file.problems)


def _skills(project: Project) -> Iterator[SetupFile]:
    for skill in all_skills(project):
        name, kind = project.show(skill.path), "command" if skill.is_command else "skill"
        if skill.error:
            yield SetupFile(name, "", unapplied=[f"it is not loaded: {skill.error}"])
        else:
            restrictions = [key for key in skill.unapplied if plain_key(key) in RESTRICTING]
            yield SetupFile(
                name, f"the {kind} /{skill.name}", Counter([kind]), Counter(), skill.unapplied, restrictions
            )


def _definitions(project: Project) -> Iterator[SetupFile]:
    for path, definition in definition_files(project.roots.cwd):
        if definition.error:
            yield SetupFile(project.show(path), "", unapplied=[definition.error.rstrip(".")])
        else:
            use, unapplied = f"the agent {definition.name}", definition.unapplied + definition.ignored
            yield SetupFile(project.show(path), use, Counter(["agent definition"]), unapplied=unapplied)


def _with_grants(found: SetupFile, grants: trust.Grants | None) -> SetupFile:
    uses = [_counted(found.loaded)]
    if grants:
        counts = Counter(
            {"allow rule": len(grants.allow), "hook": len(grants.hooks), "MCP server": len(grants.servers)}
        )
        (found.loaded if grants.state == "trusted" else found.waiting).update(+counts)
        uses.append(f"{_counted(counts)} ({_STATES[grants.state]})")
    found.use = "; ".join(filter(None, uses))
    return found


def _settings(project: Project) -> Iterator[SetupFile]:
    files = list(settings_files(project.roots.cwd, with_persons=project.with_persons))
    granted = {grants.path: grants for grants in trust.of_settings(files)}
    for file in files:
        grants = granted.get(file.path)
        found = SetupFile(project.show(file.path), "", Counter(f"{effect} rule" for effect, _ in file.rules))
        found.unapplied, found.restrictions = file.unapplied + file.ignored, list(file.unapplied)
        if file.hooks and not (grants and grants.hooks):
            found.unapplied.append("its hooks, because of disableAllHooks")
        elif grants and grants.state != "trusted" and any(hook.event == "PreToolUse" for hook in file.hooks):
            found.restrictions.append("its PreToolUse hooks, until `swarm trust`")
        yield _with_grants(found, grants)


def _mcp_files(project: Project) -> Iterator[SetupFile]:
    granted = {grants.path: grants for grants in trust.of_mcp_files(project.roots.cwd)}
    for path in trust.mcp_files(project.roots.cwd):
        found, grants = SetupFile(project.show(path), ""), granted.get(path)
        try:
            file = read_mcp_file(path)
        except (SwarmError, OSError) as error:
            found.unapplied = [explain(error).rstrip(".")]
        else:
            off = [name for name in file.servers if not (grants and name in grants.servers)]
            found.unapplied = [*(f"the server {error}" for error in file.errors), *file.unapplied]
            found.unapplied += [f"the server {name}, which disabledMcpjsonServers lists" for name in off]
        yield _with_grants(found, grants)


def _nested(project: Project) -> Iterator[SetupFile]:
    listed: list[str] = []
    patterns = [f":(glob)**/{name}" for name in (*NAMES, ".claude/**", ".agents/skills/**", ".mcp.json")]
    with suppress(OSError):  # git is not installed
        listed = attempt(project.top, "ls-files", "-zco", "--exclude-standard", "--", *patterns).stdout.split("\0")[:-1]
    paths = [project.top / name for name in listed]
    holders = (
        next(
            (
                up.parent
                for up in path.parents[::-1]
                if up.name in (".claude", ".agents") and up.is_relative_to(project.top)
            ),
            path.parent,
        )
        for path in paths
    )
    instructions = Instructions(project)
    for folder in sorted(set(holders) - set(project.folders)):
        when = f"for work under {project.show(folder)}/"
        yield from (_of_instructions(file, when) for file in instructions.in_folder(folder))
        for name in (
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".claude/skills",
            ".claude/commands",
            ".claude/agents",
            ".agents/skills",
            ".mcp.json",
        ):
            if os.path.lexists(folder / name):
                yield SetupFile(
                    project.show(folder / name), "", unapplied=["it is read only by a team in its own folder"]
                )


def _unread(project: Project) -> Iterator[SetupFile]:
    reasons = {folder / name: "it is for another tool" for folder in project.folders for name in _FOR_OTHER_TOOLS}
    reasons |= {
        folder / name: "it is read only with --mcp-config" for folder in project.folders for name in _OTHER_MCP_FILES
    }
    reasons |= {folder / name: "it is above the project" for folder in project.top.parents for name in NAMES[:2]}
    for path, reason in reasons.items():
        if os.path.lexists(path):
            yield SetupFile(project.show(path), "", unapplied=[reason])
