"""Adding members."""

from pathlib import Path

from swarm.launcher.client import require_this_machine
from swarm.tasks.record import Task
from swarm.team.authority import actor, in_agents_command
from swarm.team.consent import pace
from swarm.team.mail.post import post
from swarm.team.members import revival
from swarm.team.members.lives import check_room, kind_of
from swarm.team.members.presence import ENDED, is_alive, presence_of
from swarm.team.members.retirees import find_anyone
from swarm.team.members.terms import Hire, check_placement, describe, place_remotely, with_definition
from swarm.team.work import worktrees
from swarm.team.work.task_ends import shelf_of
from swarm.transcript.history import History
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, check_member_name
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline


def join(store: Store, name: str, *, via_mcp: bool = False) -> Member:
    """Add a member with no agent. Joining again is harmless, so a script need not remember that it has."""
    name = check_member_name(name)
    with store.edit() as team:
        member = find_anyone(store, team, name)
        if member is None:
            team.add(member := Member(name=name, role="script"))
        elif member.role != "script":
            raise SwarmError(f"The name {member.name} belongs to an agent. Choose another.")
        member.via_mcp |= via_mcp
    return member


def join_through_mcp(store: Store, name: str) -> Member:
    """A member that swarm started as another program is itself. Anyone else joins, and is never the person."""
    if in_agents_command() and (member := actor(store.read(), name)).is_external:
        return member
    if in_agents_command() or ((known := store.read().find(name)) and known.name == USER):
        raise SwarmError("An MCP client cannot act as the person or as an agent. Give it a name of its own.")
    return join(store, name, via_mcp=True)


def hire(store: Store, by: Member, wanted: Hire) -> Member:
    """Return once the member runs. If it cannot, leave nothing behind."""
    require_this_machine(store.paths)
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
    member = describe(team, by, wanted := with_definition(team, by, wanted))
    check_placement(team, by, wanted, member)
    if wanted.on:
        place_remotely(store, team, member, wanted.on)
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
            worktrees.remove(member.worktree)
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
        worktrees.remove(member.worktree)


def _check_free(store: Store, team: TeamFile, name: str) -> None:
    holder = find_anyone(store, team, name)
    if holder and holder.is_agent and presence_of(store, holder).state in ENDED:
        raise SwarmError(
            f"{holder.name} has stopped, and keeps its name and history. "
            f"A message restarts it: `swarm send {holder.name} TEXT`."
        )
    if holder:
        raise SwarmError(f"{holder.name} is already a member of team {team.name}. Choose another name.")
