"""What a new member will be: its model, mode, tools and place, from what was asked and who asks."""

import shutil
from dataclasses import dataclass, field, replace
from typing import Literal

from swarm.model.names import resolve_model
from swarm.permissions.modes import is_wider, narrowest
from swarm.tasks.record import LETTERS
from swarm.team import hosts
from swarm.team.authority import require_person
from swarm.team.members.lives import kind_of
from swarm.team.written.definitions import Definition
from swarm.transcript.records import Start
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, check_member_name, new_id
from swarm_teamfiles.schema import Cli, Effort, Member, Mode, Remote, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

MAX_DEPTH = 3


@dataclass(frozen=True)
class Hire:
    """Whom to hire. One with no name goes by its task's id."""

    name: str | None = None
    prompt: str | None = None
    role: Literal["teammate", "subagent", "worker", "workflow", "dream"] = "teammate"
    description: str = ""
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    in_process: bool = False
    tools: list[str] | None = None  # of its role's, only these
    definition: Definition | None = None
    worktree: bool = False
    setup: str | None = None  # a command to run in the new worktree
    on: str | None = None  # HOST or HOST:DIR
    program: list[str] | None = None
    cli: Cli | None = None
    background: bool = True
    may_ask: bool = True
    tool_use_id: str | None = None
    inherits: Start | None = field(default=None, repr=False)  # a fork's conversation


def refuse_for_claude(**options: object) -> None:
    if given := [f"--{option.replace('_', '-')}" for option, value in options.items() if value]:
        raise SwarmError(
            f"{' and '.join(given)} cannot be honoured by a member that runs claude. Leave one of them out."
        )
    if not shutil.which("claude"):
        raise SwarmError("claude is not on the PATH. Install Claude Code (`npm install -g @anthropic-ai/claude-code`).")


def check_placement(team: TeamFile, by: Member, wanted: Hire, member: Member) -> None:
    if wanted.program or wanted.on:
        require_person(by, "run a program as a member, or place one on another machine")
    if member.is_external and team.kind == "run":
        raise SwarmError("Another program needs a pane, and `swarm run` has none.")
    if member.cli:
        refuse_for_claude(sandbox=team.sandbox, in_process=wanted.in_process, on=wanted.on)
    elif wanted.program and any(
        (wanted.in_process, wanted.on, wanted.model, wanted.effort, wanted.mode, wanted.definition)
    ):
        raise SwarmError("A program takes only --worktree and --setup. The other options are for agents.")
    if wanted.program and wanted.cli:
        raise SwarmError("Give either a command or --cli.")
    if member.host and team.member(member.host).is_external:
        raise SwarmError("--in-process needs a lead that is swarm's own agent.")
    if wanted.worktree and (wanted.on or by.remote):
        raise SwarmError("A worktree cannot be made on another machine. Make one there, and name it: --on HOST:DIR.")


def place_remotely(store: Store, team: TeamFile, member: Member, on: str) -> None:
    """Ask the host now, so that a bad one is refused before there is a member."""
    host, _, folder = on.partition(":")
    folder = folder or hosts.host_config(store.paths.home, host).dir or team.cwd
    there = hosts.ask_once(store.paths.home, host, "tools", op="hello", dir=folder, policy={"sandbox": team.sandbox})
    member.remote = Remote(host=host, dir=there["dir"])
    member.instructions = "\n\n".join(
        [f"That machine runs {there['system']}.", *there["instructions"], member.instructions]
    )


def with_definition(team: TeamFile, by: Member, wanted: Hire) -> Hire:
    """A definition's mode can only narrow, unless it is the person's own and they hire. Their own choice wins."""
    if (definition := wanted.definition) is None:
        return wanted
    mode = definition.mode
    if mode and (definition.is_projects or by.name != USER):
        mode = narrowest(mode, team.mode_of(by))
    if mode and wanted.mode and by.name != USER:  # an agent cannot hire its way out of a definition's mode
        mode = narrowest(mode, wanted.mode)
    elif wanted.mode:
        mode = wanted.mode
    return replace(
        wanted,
        description=wanted.description or definition.name,
        model=wanted.model or definition.model,
        effort=wanted.effort or definition.effort,
        mode=mode,
        tools=definition.tools if wanted.tools is None else wanted.tools,
        worktree=wanted.worktree or definition.worktree,
    )


def describe(team: TeamFile, by: Member, wanted: Hire) -> Member:
    member = Member(
        name="unnamed" if wanted.name is None else check_member_name(wanted.name),
        role=wanted.role,
        description=headline(wanted.description, 80),
        parent=by.name,
        depth=by.depth + (wanted.role in ("subagent", "worker")),
        model=resolve_model(wanted.model) if wanted.model and wanted.model.lower() != "inherit" else by.model,
        effort=wanted.effort or by.effort,
        host=_host(team, by, wanted),
        tools=wanted.tools
        if by.tools is None
        else [tool for tool in (by.tools if wanted.tools is None else wanted.tools) if tool in by.tools],
        without=by.without + (wanted.definition.without if wanted.definition else []),
        deny=by.deny + (wanted.definition.deny if wanted.definition else []),
        limits=by.limits + (wanted.definition.limits if wanted.definition else []),
        instructions=wanted.definition.instructions if wanted.definition else "",
        cwd=by.cwd,
        remote=by.remote or (Remote(host=wanted.on, dir="") if wanted.on else None),
        program=wanted.program,
        cli=wanted.cli or (None if wanted.program or wanted.on else team.lead.cli),
        may_ask=wanted.may_ask and by.may_ask,
    )
    if member.depth > MAX_DEPTH:
        raise SwarmError(f"Subagents nest {MAX_DEPTH} deep at most. Do this yourself.")
    own = team.mode_of(by)
    if wanted.mode and is_wider(wanted.mode, own) and by.name != USER:
        raise SwarmError(f"Mode {wanted.mode} is wider than your own ({own}). Only the person can give that.")
    mode = wanted.mode or own
    member.mode = None if mode == team.mode_of(member) else mode
    member.task = new_id(LETTERS[kind_of(member)])
    member.name = member.task if wanted.name is None else member.name
    return member


def _host(team: TeamFile, by: Member, wanted: Hire) -> str | None:
    if wanted.role in ("teammate", "worker"):
        if wanted.in_process and team.lead.name == USER:
            raise SwarmError("--in-process needs an agent lead, in whose process the teammate would run.")
        return team.lead.name if wanted.in_process or team.kind == "run" else None
    return by.host or (by.name if by.is_agent else None)
