"""When a member that is not running should be, and having it started."""

import os

from swarm.launcher.client import (
    Call,
    Unreachable,
    await_socket,
    ensure_launcher,
    require_this_machine,
    tell_if_running,
)
from swarm.launcher.sockets import Ask
from swarm.launcher.standby import own_environment
from swarm.model.credentials import has_credentials
from swarm.team.mail.post import inbox_of
from swarm.team.members.presence import ENDED, Presence, is_alive
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store


def why_no_revival(team: TeamFile, member: Member, presence: Presence, message: Message) -> str | None:
    if team.closed:
        return "the team is shut down; `swarm resume` brings it back"
    if presence.state == "crashed" and member.role == "lead":
        return None
    if message.type != "message" or message.broadcast:
        return "only a direct message restarts it"
    if presence.stopped_by == USER and message.sender != USER:
        return "the person stopped it, so only they can restart it"
    return None


def revival_offset(store: Store, member: Member, presence: Presence) -> int:
    """Only mail past this restarts it. If an edit by hand has moved what it had read, the mark moves along."""
    return inbox_of(store, member.name).locate(presence.bookmark).offset + max(presence.mark - presence.offset, 0)


def is_due(store: Store, team: TeamFile, member: Member, presence: Presence) -> bool:
    if team.closed or presence.state not in ENDED:
        return False
    fresh = inbox_of(store, member.name).messages(revival_offset(store, member, presence))
    return presence.restart or any(not why_no_revival(team, member, presence, message) for message in fresh)


def ask_to_start(store: Store, member: Member, *, by: str, size: tuple[int, int] | None = None) -> Call:
    team = store.read()
    require_this_machine(store.paths)
    if member.host:
        await_socket(store.paths, member.host)
        return Call(store.paths, Ask("start", member.name), member.host)
    if team.kind == "run":
        raise SwarmError(f"Its `swarm run` has ended. `swarm resume -t {team.name}` goes on in tmux.")
    env = own_environment()

    def call(name: str) -> Call:
        try:
            ensure_launcher(store.paths)
            await_socket(store.paths, None)
            return Call(store.paths, Ask("start", name, env, by == USER, size))
        except Unreachable:  # it was just retiring
            ensure_launcher(store.paths)
            return Call(store.paths, Ask("start", name, env, by == USER, size))

    if member.name != USER and team.console.name == USER and not is_alive(store, USER):
        call(USER).close()  # the console comes first
    return call(member.name)


def start(store: Store, member: Member, *, by: str, size: tuple[int, int] | None = None) -> None:
    """Return once the member is running."""
    try:
        ask_to_start(store, member, by=by, size=size).last()
    except Unreachable:  # the launcher ended with our question in hand
        ask_to_start(store, member, by=by, size=size).last()


def refresh_environment(store: Store, by: str) -> None:
    """Agents that start from now on get the person's present environment, if it has credentials."""
    if by == USER and has_credentials(os.environ):
        tell_if_running(store.paths, Ask("refresh", env=own_environment(), from_person=True))
