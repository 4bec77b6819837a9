"""Adding members: what a new one will be, from what was asked and by whom, and getting it started."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from swarm.agent.transcript import History, Start
from swarm.backends import backend_of, check_options, inherit_backend
from swarm.config.agents import Definition
from swarm.launcher.client import require_this_machine
from swarm.ops import limits, models, restart, worktrees
from swarm.ops.authority import actor, in_agents_command, require_person
from swarm.ops.lifecycle import check_capacity, kind_of, new_task
from swarm.ops.policy import team_policy
from swarm.permissions.access import is_wider, narrowest
from swarm.state.mail import post
from swarm.state.members import ENDED, find_member, is_alive, state_of
from swarm.state.tasks import LETTERS, task_store
from swarm.workspace import hosts
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError, UsageError
from swarm_teamfiles.names import USER, check_member_name, new_id
from swarm_teamfiles.schema import AgentMember, Effort, Member, Mode, Remote, Script, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

MAX_DEPTH = 3


@dataclass(frozen=True)
class SpawnSpec:
    """What a new member should be. One with no name goes by its task's id."""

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
    base: str | None = None  # where the worktree starts
    cwd: Path | None = None  # a folder to work in, or to make the worktree of, in place of its parent's
    on: str | None = None  # HOST or HOST:DIR
    program: list[str] | None = None
    cli: str | None = None
    background: bool = True
    may_ask: bool = True
    tool_use_id: str | None = None
    inherits: Start | None = field(default=None, repr=False)  # a fork's conversation


def _check_placement(team: TeamFile, by: Member, spec: SpawnSpec, member: AgentMember) -> None:
    if spec.program or spec.on:
        require_person(by, "run a program as a member, or place one on another machine")
    if spec.cwd:
        require_person(by, "place a member in another folder")
        if spec.on:
            raise SwarmError("--cwd is for a folder on this machine. Name the other's with --on HOST:DIR.")
        if not spec.cwd.is_dir():
            raise SwarmError(f"There is no folder {spec.cwd}.")
    if (spec.setup or spec.base is not None) and not spec.worktree:
        raise UsageError(f"{'--setup' if spec.setup else '--base'} is for a worktree. Add --worktree.")
    if backend_of(member).own_screen and team.kind == "run":
        raise SwarmError("Another program needs a pane, and `swarm run` has none.")
    check_options(member, sandbox=team.sandbox, agent=spec.definition, **vars(spec))
    if member.host and backend_of(team.agent(member.host)).own_screen:
        raise SwarmError("--in-process needs a lead that is swarm's own agent.")
    if spec.worktree and member.remote:
        raise SwarmError("A worktree cannot be made on another machine. Make one there, and name it: --on HOST:DIR.")


def place_remotely(store: Store, team: TeamFile, member: AgentMember, on: str) -> None:
    """Ask the host now, so that a bad one is refused before there is a member."""
    host, _, folder = on.partition(":")
    folder = folder or hosts.host_config(store.paths.home, host).dir or team.cwd
    env, policy = models.for_commands(store), {"sandbox": team.sandbox}
    there = hosts.ask_once(store.paths.home, host, "tools", env, op="hello", dir=folder, policy=policy)
    member.remote = Remote(host=host, dir=there["dir"])
    system = f"That machine runs {there['system']}."
    member.instructions = "\n\n".join([system, *there["instructions"], member.instructions])


def with_definition(team: TeamFile, by: Member, spec: SpawnSpec) -> SpawnSpec:
    """A definition's mode can only narrow, unless it is the person's own and they spawn it. Their own choice wins."""
    if (definition := spec.definition) is None:
        return spec
    mode = definition.mode
    if mode and (definition.is_projects or by.name != USER):
        mode = narrowest(mode, team.mode_of(by))
    if mode and spec.mode and by.name != USER:  # an agent cannot spawn its way out of a definition's mode
        mode = narrowest(mode, spec.mode)
    elif spec.mode:
        mode = spec.mode
    return replace(
        spec,
        description=spec.description or definition.name,
        model=spec.model or _model_of(definition, team, by),
        effort=spec.effort or definition.effort,
        mode=mode,
        tools=definition.tools if spec.tools is None else spec.tools,
        worktree=spec.worktree or definition.worktree,
    )


def _model_of(definition: Definition, team: TeamFile, by: Member) -> str | None:
    """A file in a repository cannot send the work to another provider."""
    model = models.for_child(team, definition.model, by.model if by.is_agent else None, is_chosen=False)
    is_new = model and models.provider_name(model) not in models.names_in_use(team)
    return None if is_new and definition.is_projects else model


def _new_member(team: TeamFile, by: Member, spec: SpawnSpec) -> AgentMember:
    # A member inherits its parent's settings and restrictions. A person or a script has none to hand down.
    parent = by if by.is_agent else AgentMember(name=by.name, role="lead")
    definition = spec.definition or Definition("")
    tools = parent.tools if spec.tools is None else spec.tools
    if tools and parent.tools is not None:
        tools = [tool for tool in tools if tool in parent.tools]
    member = AgentMember(
        name="unnamed" if spec.name is None else check_member_name(spec.name),
        role=spec.role,
        description=headline(spec.description, 80),
        parent=by.name,
        depth=parent.depth + 1 if spec.role in ("subagent", "worker") else parent.depth,
        model=models.for_child(team, spec.model, parent.model, is_chosen=by.name == USER),
        effort=spec.effort or parent.effort,
        host=_host(team, by, spec),
        tools=tools,
        without=parent.without + definition.without,
        deny=parent.deny + definition.deny,
        limits=parent.limits + definition.limits,
        hosts=dict(parent.hosts),
        instructions=definition.instructions,
        cwd=str(spec.cwd.resolve()) if spec.cwd else parent.cwd,
        project=str(spec.cwd.resolve()) if spec.cwd else parent.project,
        remote=parent.remote or (Remote(host=spec.on, dir="") if spec.on else None),
        program=spec.program,
        cli=spec.cli,
        may_ask=spec.may_ask and parent.may_ask,
    )
    inherit_backend(member, team.lead)
    if member.depth > MAX_DEPTH:
        raise SwarmError(f"Subagents nest {MAX_DEPTH} deep at most. Do this yourself.")
    own = team.mode_of(by)
    if spec.mode and is_wider(spec.mode, own) and by.name != USER:
        raise SwarmError(f"Mode {spec.mode} is wider than your own ({own}). Only the person can give that.")
    mode = spec.mode or own
    member.mode = None if mode == team.mode_of(member) else mode
    member.task = new_id(LETTERS[kind_of(member)])
    member.name = member.task if spec.name is None else member.name
    return member


def _host(team: TeamFile, by: Member, spec: SpawnSpec) -> str | None:
    if spec.role in ("teammate", "worker"):
        if spec.in_process and team.lead.name == USER:
            raise SwarmError("--in-process needs an agent lead, in whose process the teammate would run.")
        return team.lead.name if spec.in_process or team.kind == "run" else None
    return (by.host or by.name) if by.is_agent else None


def join(store: Store, name: str, *, via_mcp: bool = False) -> Member:
    """Add a member with no agent. Joining again is harmless, so a script need not remember that it has."""
    name = check_member_name(name)
    with store.edit() as team:
        member = find_member(store, team, name)
        if member is None:
            team.add(member := Script(name=name))
        if member.role != "script":
            raise SwarmError(f"The name {member.name} belongs to an agent. Choose another.")
        member.via_mcp |= via_mcp
    return member


def join_through_mcp(store: Store, name: str) -> Member:
    """A member that swarm started as another program is itself. Anyone else joins, and is never the person."""
    if in_agents_command() and (member := actor(store.read(), name)).is_agent and backend_of(member).reads_own_mail:
        return member
    if in_agents_command() or ((known := store.read().find(name)) and known.name == USER):
        raise SwarmError("An MCP client cannot act as the person or as an agent. Give it a name of its own.")
    return join(store, name, via_mcp=True)


def spawn(store: Store, by: Member, spec: SpawnSpec) -> AgentMember:
    """Return once the member runs. If it cannot, leave nothing behind."""
    require_this_machine(store.paths)
    providers = store.read().providers
    member = add_member(store, by, spec)
    try:
        restart.start_member(store, member, by=by.name)
    except SwarmError as error:
        if not is_alive(store, member.name):
            _remove_member(store, member, providers)
        raise SwarmError(f"{member.name} could not start. {error}") from error
    if by.name == USER:
        limits.person_spoke(store)
    return member


def add_member(store: Store, by: Member, spec: SpawnSpec) -> AgentMember:
    """Write the member, its task and its first mail."""
    check_text(spec.prompt, spec.description)
    if spec.role == "teammate" and by.is_agent and by.role != "lead":
        raise SwarmError("Only the lead or the person can spawn a teammate. Leave out `name` for a subagent.")
    team = store.read()
    providers = team.providers
    member = _new_member(team, by, spec := with_definition(team, by, spec))
    _check_placement(team, by, spec, member)
    if spec.cwd:
        team_policy(store, spec.cwd.resolve())  # which fails if that project's rules are malformed
    if spec.on:
        place_remotely(store, team, member, spec.on)
    if spec.worktree:  # before it is a member, since a set-up may take minutes
        _check_free(store, team, member.name)
        folder = Path(team.cwd_of(member))
        member.worktree, cwd = worktrees.create_worktree(store, member.name, folder, spec.setup, spec.base)
        member.cwd = str(cwd)
    try:
        with store.edit() as team:
            _check_free(store, team, member.name)
            check_capacity(store, team, member.name)
            team.add(member)
            models.note_use(team, member.model or team.model)
    except SwarmError:
        if member.worktree:
            worktrees.remove(member.worktree)
        raise
    try:
        task = new_task(member, str(member.task), member.description or headline(spec.prompt or member.name, 80))
        task.tool_use_id, task.background, task.awaited = spec.tool_use_id, spec.background, not spec.background
        task_store(store).add(task, durable=member.is_temporary)
        if spec.inherits:
            History(store.paths.of(member.name).transcript).add(spec.inherits)
        if spec.prompt and spec.prompt.strip():
            post(store, Message(sender=by.name, to=member.name, text=spec.prompt))
    except SwarmError:
        _remove_member(store, member, providers)
        raise
    return member


def _remove_member(store: Store, member: AgentMember, providers_before: list[str]) -> None:
    with store.edit() as team:
        team.members = [other for other in team.members if other.name != member.name]
        needed = {*providers_before, *(models.provider_name(agent.model or team.model) for agent in team.agents)}
        team.providers = [name for name in team.providers if name in needed or name == models.provider_name(team.model)]
        store.paths.of(member.name).remove()
        task_store(store).discard(str(member.task))
    if member.worktree:
        worktrees.remove(member.worktree)


def _check_free(store: Store, team: TeamFile, name: str) -> None:
    holder = find_member(store, team, name)
    if holder and holder.is_agent and state_of(store, holder).state in ENDED:
        raise SwarmError(
            f"{holder.name} has stopped, and keeps its name and history. "
            f"A message restarts it: `swarm send {holder.name} TEXT`."
        )
    if holder:
        raise SwarmError(f"{holder.name} is already a member of team {team.name}. Choose another name.")
