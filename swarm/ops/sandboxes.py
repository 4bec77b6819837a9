"""Giving a member, or a command that swarm runs for one, a sandbox; and switching a team's on and off."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from swarm.backends import backend_of, check_options
from swarm.config.mcp_servers import load_mcp_servers
from swarm.config.projects import Project
from swarm.config.settings import last_good_config
from swarm.config.skills import skill_folders
from swarm.ops.authority import require_person
from swarm.ops.policy import policy_of, team_policy
from swarm.ops.trust import scripts_of, trusted_servers
from swarm.permissions.access import Policy, Roots
from swarm.permissions.paths import PathJudge
from swarm.permissions.trust import repository_top
from swarm.state.mail import post
from swarm.workspace.git import attempt
from swarm.workspace.sandbox.bubblewrap import check_sandbox
from swarm.workspace.sandbox.committed import denied_file_in
from swarm.workspace.sandbox.scan import closed_by_rules
from swarm.workspace.sandbox.session import Sandbox
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member, TeamFile, Worktree
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import storable

_FOLLOWS_THE_PROJECT = ("make", "just", "npm", "npx", "pnpm", "yarn", "bun", "uv", "poetry", "cargo", "go")


def own_folder(store: Store, name: str) -> Path:
    return store.paths.root / "sandboxes" / name


def roots_of(store: Store, member: Member, tree: Worktree | None) -> Roots:
    team, paths = store.read(), store.paths
    readable = [paths.outputs, paths.tasks, paths.of(member.name).transcript, paths.worktrees]
    readable += map(Path, tree.needs if tree else ())
    project = member.project if member.is_agent and member.project else team.cwd
    roots = Roots(Path(team.cwd_of(member)), paths.home, paths.scratch, tuple(readable), Path(project))
    return replace(roots, skills=tuple(_skills_outside(Project(roots, Policy(), with_persons=team.kind != "demo"))))


def _skills_outside(project: Project) -> Iterator[Path]:
    """A skill's other files are for its reader too. A project's link cannot open a folder outside the project."""
    for folder, is_persons in skill_folders(project):
        source = folder if is_persons else project.checkout / folder.relative_to(project.top)
        for path in (skill.parent.resolve() for skill in source.glob("*/SKILL.md")):
            is_own = is_persons or path.is_relative_to(project.checkout)
            if is_own and not path.is_relative_to(project.roots.cwd) and not project.checkout.is_relative_to(path):
                yield path


def sandbox_for(
    store: Store, name: str, roots: Roots, tree: Worktree | None, policy: Callable[[], Policy] | None = None
) -> Sandbox:
    def tell(text: str) -> None:
        post(store, Message(sender=name, to=USER, type="notice", text=text))

    return Sandbox(own_folder(store, name), roots, policy or partial(policy_of, store, name), tree, tell)


def like_members(store: Store, member: Member, tree: Worktree | None) -> Sandbox:
    """Another like the member's own, with the same files."""
    return sandbox_for(store, member.name, roots_of(store, member, tree), tree)


def for_set_up(store: Store, tree: Worktree, cwd: Path) -> Sandbox:
    project = Path(store.read().cwd)
    roots = Roots(cwd, store.paths.home, store.paths.scratch, project=project)
    return sandbox_for(store, Path(tree.path).name, roots, tree, partial(team_policy, store, project))


def turn_on(team: TeamFile) -> None:
    for agent in team.agents:
        check_options(agent, sandbox=True)
    check_sandbox()
    team.sandbox = True


def can_turn_on(team: TeamFile) -> bool:
    """Whether it may be offered. Nothing is known of another machine without asking it."""
    if team.sandbox or any("sandbox" in backend_of(agent).refuses or agent.remote for agent in team.agents):
        return False
    with suppress(SwarmError, OSError):
        check_sandbox()
        return True
    return False


def set_sandbox(store: Store, by: Member, is_on: bool) -> None:
    require_person(by, "switch the sandbox")
    with store.edit() as team:
        if is_on:
            turn_on(team)
        else:
            team.sandbox = False


def sandbox_warnings(store: Store) -> list[str]:
    team = store.read()
    if not team.sandbox or team.kind == "demo":
        return []
    found = _unconfined(team, store.paths.home)
    if top := repository_top(Path(team.cwd)):
        paths = closed_by_rules(PathJudge(team_policy(store, Path(team.cwd)), roots_of(store, team.person, None)))
        if name := denied_file_in(top, top, paths):
            found.append(
                f"A rule protects {storable(name)}, which is in git's history. So the sandbox hides the repository: "
                "commands cannot commit, and only plain git commands that read will work. "
                "A merge still commits an agent's work."
            )
    return found


def _unconfined(team: TeamFile, home: Path) -> list[str]:
    """What the person has set up to run outside the sandbox, if it seems to run files that agents can change."""
    commands = {"The worktree set-up": team.worktree_setup or last_good_config(home).worktree_setup or ""}
    risky = set()
    with suppress(SwarmError, OSError):
        servers = {name: grants.servers[name] for name, grants in trusted_servers(team).items()}
        servers |= load_mcp_servers(Path(team.mcp_config)) if team.mcp_config else {}
        for name, server in servers.items():
            commands[what := f"The MCP server {name}"] = server.command_line
            if scripts_of(server, Path(team.cwd)):
                risky.add(what)
    with suppress(OSError):
        drivers = attempt(
            team.cwd, "config", "-z", "--get-regexp", r"^(filter|merge)\..*\.(clean|smudge|process|driver)$"
        )
        for key, _, command in (row.partition("\n") for row in drivers.stdout.split("\0")[:-1]):
            commands[f"git's {key}"] = command
    return [
        f"{what} runs outside the sandbox, and may run files that agents can change: {command}"
        for what, command in commands.items()
        if what in risky or _runs_project_files(command, Path(team.cwd))
    ]


def _runs_project_files(command: str, project: Path) -> bool:
    words = re.findall(r"[\w./~+-]+", command.replace("$SWARM_CHECKOUT/", "./"))
    files = (Path(project, os.path.expanduser(word)) for word in words)
    is_named = any(file.is_relative_to(project) and os.path.isfile(file) for file in files)
    return is_named or "-m" in words or any(word in _FOLLOWS_THE_PROJECT for word in words[:1])
