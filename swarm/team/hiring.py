"""Adding members."""

from swarm.permissions.modes import is_wider
from swarm.team import pace, revival
from swarm.team.lives import check_room
from swarm.team.post import post
from swarm.team.presence import ENDED, is_alive, presence_of
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, check_member_name
from swarm_teamfiles.schema import Effort, Member, Mode, TeamFile
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline


def join(store: Store, name: str) -> Member:
    """Add a member with no agent. Joining again is harmless, so a script need not remember that it has."""
    name = check_member_name(name)
    with store.edit() as team:
        member = team.find(name)
        if member is None:
            team.add(member := Member(name=name, role="script"))
        elif member.role != "script":
            raise SwarmError(f"The name {member.name} belongs to an agent. Choose another.")
    return member


def spawn(
    store: Store,
    by: Member,
    name: str,
    prompt: str | None = None,
    *,
    description: str = "",
    model: str | None = None,
    effort: Effort | None = None,
    mode: Mode | None = None,
    in_process: bool = False,
) -> Member:
    """Return once the teammate runs. If it cannot, leave nothing behind."""
    name = check_member_name(name)
    check_text(prompt, description)
    if by.role == "teammate":
        raise SwarmError("Only the lead or the person can hire a teammate. Ask the lead.")
    with store.edit() as team:
        _check_free(store, team, name)
        check_room(store, team, name)
        if in_process and team.lead.name == USER:
            raise SwarmError("--in-process needs an agent lead, in whose process the teammate would run.")
        member = Member(
            name=name,
            role="teammate",
            description=headline(description, 80),
            parent=by.name,
            model=model or by.model,
            effort=effort or by.effort,
            mode=_mode_for(team, by, mode),
            host=team.lead.name if in_process or team.kind == "run" else None,
        )
        team.add(member)
    try:
        if prompt and prompt.strip():
            post(store, team, Message(sender=by.name, to=name, text=prompt))
        revival.start(store, member, by=by.name)
    except SwarmError as error:
        if not is_alive(store, name):
            with store.edit() as team:
                team.members = [other for other in team.members if other.name != name]
                store.paths.of(name).remove()
        raise SwarmError(f"{name} could not start. {error}") from error
    if by.name == USER:
        pace.person_spoke(store)
    return member


def _check_free(store: Store, team: TeamFile, name: str) -> None:
    holder = team.find(name)
    if holder and holder.is_agent and presence_of(store, holder).state in ENDED:
        raise SwarmError(
            f"{holder.name} has stopped, and keeps its name and history. "
            f"A message restarts it: `swarm send {holder.name} TEXT`."
        )
    if holder:
        raise SwarmError(f"{holder.name} is already a member of team {team.name}. Choose another name.")


def _mode_for(team: TeamFile, parent: Member, asked: Mode | None) -> Mode | None:
    own = team.mode_of(parent)
    if asked and is_wider(asked, own) and parent.name != USER:
        raise SwarmError(f"Mode {asked} is wider than your own ({own}). Only the person can give that.")
    mode = asked or own
    return None if mode == team.mode else mode
