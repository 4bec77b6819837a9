"""Bringing a team, or its console, back."""

import os
from contextlib import suppress
from pathlib import Path

from swarm.launcher.client import Call, require_this_machine
from swarm.model.credentials import NoCredentials, has_credentials
from swarm.team.authority import require_person
from swarm.team.consent import pace
from swarm.team.mail.post import post
from swarm.team.members import lives, revival
from swarm.team.members.presence import ENDED, is_alive, presence_of
from swarm.team.screens import restore_socket
from swarm.team.settings import Settings
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lookup import is_live, teams_here
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def reopen_console(store: Store, by: Member, size: tuple[int, int] | None) -> str:
    """Bring back the person's console if it was closed. Gives a note if the main pane stays away."""
    team = store.read()
    if team.closed or team.kind == "run":
        raise SwarmError(f"Team {team.name} is not running in tmux. `swarm resume -t {team.name}` brings it back.")
    require_this_machine(store.paths)
    restore_socket(store)
    if is_alive(store, team.console.name):
        return ""
    if team.console.is_agent and not any(is_alive(store, agent.name) for agent in team.agents):
        raise SwarmError("The team has no tmux session. Bring it back with `swarm resume`.")
    if team.console.is_agent:
        return "The lead is not running. `swarm resume`, or a message to it, starts it."
    revival.ask_to_start(store, team.console, by=by.name, size=size).next()
    return ""


def _resumable(store: Store) -> list[Member]:
    def is_wanted(member: Member) -> bool:
        presence = presence_of(store, member)
        if lives.has_finished(store, member):
            return False
        return (presence.state in ENDED or not is_alive(store, member.name)) and not presence.stopped_by_name

    return sorted(filter(is_wanted, store.read().agents), key=lambda member: member.role != "lead")


def dormant_beside(store: Store) -> list[str]:
    """The other teams of the same folder that have agents to bring back."""
    others = teams_here(Path(store.read().cwd))[0]
    return [other.name for other in others if other.name != store.name and not is_live(other) and _resumable(other)]


def still_leaving(store: Store) -> list[str]:
    """Those whom a shutdown has asked, and who have yet to finish."""
    team = store.read()
    return [agent.name for agent in team.agents if team.closed and is_alive(store, agent.name)]


def resume(
    store: Store, by: Member, settings: Settings, *, from_summary: bool = False, size: tuple[int, int] | None = None
) -> dict[str, str | None]:
    """Start everyone who was not shut down by name. Gives each of them with its error, if it had one."""
    require_person(by, "resume a team")

    require_this_machine(store.paths)
    restore_socket(store)
    wanted = _resumable(store)
    fixed = [m.name for m in store.read().agents if m.cli and is_alive(store, m.name) and not (m.model and m.effort)]
    if fixed and (settings.model or settings.effort):
        raise SwarmError(
            f"{', '.join(fixed)} runs claude, whose model is set when it starts. Shut the team down first."
        )
    keyless = any(member.needs_credentials for member in wanted) and not has_credentials(os.environ)
    if keyless and not any(is_alive(store, m.name) for m in store.read().members):
        raise NoCredentials
    with store.edit() as team:
        settings.apply(team)
        if wanted and team.kind == "run" and not is_alive(store, LEAD):
            team.kind, team.unattended = "team", False
        for member in (m for m in wanted if from_summary and not m.is_external):
            post(store, Message(sender=USER, to=member.name, type="compact_request", text="Start from a summary."))
        team.closed = None
    pace.person_spoke(store)
    results: dict[str, str | None] = {}
    if team.console.name == USER:
        revival.start(store, team.console, by=USER, size=size)
    # Those who run inside another's process can start only after it.
    for wave in ([m for m in wanted if not m.host], [m for m in wanted if m.host]):
        calls: dict[str, Call] = {}
        for member in wave:
            with suppress(SwarmError):  # asked again below, which gives the error
                calls[member.name] = revival.ask_to_start(store, member, by=USER, size=size)
        for member in wave:
            results[member.name] = None
            try:
                calls[member.name].last() if member.name in calls else revival.start(store, member, by=USER)
            except SwarmError as error:
                results[member.name] = str(error)
    return results
