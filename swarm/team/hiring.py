"""Adding members."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from swarm.permissions.modes import is_wider, narrowest
from swarm.tasks.record import LETTERS, Task
from swarm.team import pace, revival, worktrees
from swarm.team.definitions import Definition
from swarm.team.lives import check_room, kind_of
from swarm.team.post import post
from swarm.team.presence import ENDED, is_alive, presence_of
from swarm.team.retirees import find_anyone
from swarm.team.task_ends import shelf_of
from swarm.transcript.history import History
from swarm.transcript.records import Start
from swarm.workspace.git import remove_worktree
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, check_member_name, new_id
from swarm_teamfiles.schema import Effort, Member, Mode, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

MAX_DEPTH = 3
_MODEL_ALIASES = {
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "haiku": "claude-haiku-5-5",
    "inherit": None,
}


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
    background: bool = True
    may_ask: bool = True
    tool_use_id: str | None = None
    inherits: Start | None = field(default=None, repr=False)  # a fork's conversation


def join(store: Store, name: str) -> Member:
    """Add a member with no agent. Joining again is harmless, so a script need not remember that it has."""
    name = check_member_name(name)
    with store.edit() as team:
        member = find_anyone(store, team, name)
        if member is None:
            team.add(member := Member(name=name, role="script"))
        elif member.role != "script":
            raise SwarmError(f"The name {member.name} belongs to an agent. Choose another.")
    return member


def hire(store: Store, by: Member, wanted: Hire) -> Member:
    """Return once the member runs. If it cannot, leave nothing behind."""
    member = enlist(store, by, wanted)
    try:
        revival.start(store, member, by=by.name)
    except SwarmError as error:
        if not is_alive(store, member.name):
            _dismiss(store, member)
        raise SwarmError(f"{member.name} could not start. {error}") from error
    if by.name == USER:
        pace.person_spoke(store)
    return member


def enlist(store: Store, by: Member, wanted: Hire) -> Member:
    """Write the member, its task and its first mail."""
    check_text(wanted.prompt, wanted.description)
    if wanted.role == "teammate" and by.is_agent and by.role != "lead":
        raise SwarmError("Only the lead or the person can hire a teammate. Leave out `name` for a subagent.")
    team = store.read()
    member = _describe(team, by, wanted := _with_definition(team, by, wanted))
    if wanted.worktree:  # before it is a member, since a set-up may take minutes
        _check_free(store, team, member.name)
        member.worktree, cwd = worktrees.provide(store, member.name, Path(team.cwd_of(by)), wanted.setup)
        member.cwd = str(cwd)
    try:
        with store.edit() as team:
            _check_free(store, team, member.name)
            check_room(store, team, member.name)
            team.add(member)
    except SwarmError:
        if member.worktree:
            remove_worktree(member.worktree)
        raise
    try:
        task = Task(
            id=str(member.task),
            type=kind_of(member),
            description=member.description or headline(wanted.prompt or member.name, 80),
            owner=by.name,
            agent=member.name,
            tool_use_id=wanted.tool_use_id,
            background=wanted.background,
            awaited=not wanted.background,
        )
        shelf_of(store).add(task, durable=member.is_temporary)
        if wanted.inherits:
            History(store.paths.of(member.name).transcript).add(wanted.inherits)
        if wanted.prompt and wanted.prompt.strip():
            post(store, Message(sender=by.name, to=member.name, text=wanted.prompt))
    except SwarmError:
        _dismiss(store, member)
        raise
    return member


def _dismiss(store: Store, member: Member) -> None:
    with store.edit() as team:
        team.members = [other for other in team.members if other.name != member.name]
        store.paths.of(member.name).remove()
        shelf_of(store).discard(str(member.task))
    if member.worktree:
        remove_worktree(member.worktree)


def _with_definition(team: TeamFile, by: Member, wanted: Hire) -> Hire:
    """What was asked for wins. A definition's mode can only narrow, unless it is the person's own and they hire."""
    if (definition := wanted.definition) is None:
        return wanted
    mode = definition.mode
    if mode and (definition.is_projects or by.name != USER):
        mode = narrowest(mode, team.mode_of(by))
    return replace(
        wanted,
        description=wanted.description or definition.name,
        model=wanted.model or definition.model,
        effort=wanted.effort or definition.effort,
        mode=wanted.mode or mode,
        tools=definition.tools if wanted.tools is None else wanted.tools,
        worktree=wanted.worktree or definition.worktree,
    )


def _describe(team: TeamFile, by: Member, wanted: Hire) -> Member:
    member = Member(
        name="unnamed" if wanted.name is None else check_member_name(wanted.name),
        role=wanted.role,
        description=headline(wanted.description, 80),
        parent=by.name,
        depth=by.depth + (wanted.role in ("subagent", "worker")),
        model=_MODEL_ALIASES.get(wanted.model or "inherit", wanted.model) or by.model,
        effort=wanted.effort or by.effort,
        host=_host(team, by, wanted),
        tools=wanted.tools
        if by.tools is None
        else [tool for tool in (by.tools if wanted.tools is None else wanted.tools) if tool in by.tools],
        without=by.without + (wanted.definition.without if wanted.definition else []),
        instructions=wanted.definition.instructions if wanted.definition else "",
        cwd=by.cwd,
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


def _check_free(store: Store, team: TeamFile, name: str) -> None:
    holder = find_anyone(store, team, name)
    if holder and holder.is_agent and presence_of(store, holder).state in ENDED:
        raise SwarmError(
            f"{holder.name} has stopped, and keeps its name and history. "
            f"A message restarts it: `swarm send {holder.name} TEXT`."
        )
    if holder:
        raise SwarmError(f"{holder.name} is already a member of team {team.name}. Choose another name.")
