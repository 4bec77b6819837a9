"""When a member that is not running should be, and having it started."""

from swarm.launcher import client
from swarm.launcher.client import PendingRequest, SocketRequest, Unreachable
from swarm.launcher.daemon import own_environment
from swarm.ops.authority import in_agents_command
from swarm.state.mail import inbox_of
from swarm.state.members import ENDED, MemberState, console_of, is_alive
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store


def why_no_restart(team: TeamFile, member: Member, current: MemberState, message: Message) -> str | None:
    if team.closed:
        return "the team is shut down; `swarm resume` brings it back"
    if current.state == "crashed" and member.role == "lead":
        return None
    if message.type != "message" or message.broadcast:
        return "only a direct message restarts it"
    if current.stopped_by == USER and message.sender != USER:
        return "the person stopped it, so only they can restart it"
    return None


def restart_offset(store: Store, member: Member, current: MemberState) -> int:
    """Only mail past this restarts it. If an edit by hand has moved what it had read, the mark moves along."""
    return inbox_of(store, member.name).locate(current.bookmark).offset + max(current.mark - current.offset, 0)


def needs_restart(store: Store, team: TeamFile, member: Member, current: MemberState) -> bool:
    if team.closed or current.state not in ENDED:
        return False
    fresh = inbox_of(store, member.name).messages(restart_offset(store, member, current))
    return current.restart or any(not why_no_restart(team, member, current, message) for message in fresh)


def request_start(store: Store, member: Member, *, by: str, size: tuple[int, int] | None = None) -> PendingRequest:
    team = store.read()
    client.require_this_machine(store.paths)
    if member.is_agent and member.host:
        client.await_socket(store.paths, member.host)
        persons = own_environment() if by == USER else {}
        return PendingRequest(store.paths, SocketRequest("start", member.name, persons), member.host)
    if team.kind == "run":
        raise SwarmError(f"Its `swarm run` has ended. `swarm resume -t {team.name}` goes on in tmux.")
    env = own_environment()

    def call(name: str) -> PendingRequest:
        try:
            client.ensure_launcher(store.paths)
            client.await_socket(store.paths, None)
            return PendingRequest(store.paths, SocketRequest("start", name, env, by == USER, size, in_agents_command()))
        except Unreachable:  # it was just retiring
            client.ensure_launcher(store.paths)
            return PendingRequest(store.paths, SocketRequest("start", name, env, by == USER, size, in_agents_command()))

    if member.name != USER and console_of(team).name == USER and not is_alive(store, USER):
        call(USER).close()  # the console comes first
    return call(member.name)


def start_member(store: Store, member: Member, *, by: str, size: tuple[int, int] | None = None) -> None:
    """Return once the member is running."""
    try:
        request_start(store, member, by=by, size=size).last()
    except Unreachable:  # the launcher ended before it answered
        request_start(store, member, by=by, size=size).last()


def refresh_environment(store: Store, by: str) -> None:
    """Agents that start from now on get the person's present environment, if it has credentials."""
    if by == USER:
        client.tell_if_running(store.paths, SocketRequest("refresh", env=own_environment(), from_person=True))
