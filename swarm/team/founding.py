"""Making a team."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from swarm.model.credentials import NoCredentials, has_credentials
from swarm.team import shutdown
from swarm.team.authority import in_agents_command
from swarm.team.mail.post import post
from swarm.team.members import revival
from swarm.team.members.terms import refuse_for_claude
from swarm.team.settings import Settings
from swarm.team.written.config import Config, load_config
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError, UsageError
from swarm_teamfiles.names import LEAD, USER, check_name, name_from
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.schema import DEFAULT_MODEL, Cli, Member, TeamFile, TeamKind
from swarm_teamfiles.store import Store


@dataclass(frozen=True)
class Lead:
    goal: str
    coordinates: bool = False
    instructions: str = ""
    cli: Cli | None = None


def require_credentials() -> None:
    if not has_credentials(os.environ):
        raise NoCredentials


def create_team(
    name: str | None,
    settings: Settings,
    *,
    cwd: Path | None = None,
    lead: Lead | None = None,
    kind: TeamKind = "team",
    unattended: bool = False,
) -> Store:
    """Write the team's files and start nothing. An agent lead has the goal as its first mail."""
    if in_agents_command():
        raise SwarmError("An agent's command cannot make a team.")
    cwd = (cwd or Path.cwd()).resolve()
    if not cwd.is_dir():
        raise SwarmError(f"There is no folder {cwd}.")
    config = Config() if kind == "demo" else load_config(swarm_home())
    team = TeamFile(
        name=name_from(cwd.name + "-run" * (kind == "run")) if name is None else check_name(name),
        cwd=str(cwd),
        kind=kind,
        model=os.environ.get("ANTHROPIC_MODEL") or config.model or DEFAULT_MODEL,
        effort=config.effort,
        mode=config.mode,
        budget_usd=config.budget,
        max_agents=config.max_agents,
        unattended=unattended,
    )
    if lead:
        check_text(lead.goal)
        if not lead.goal.strip():
            raise UsageError("The goal is empty. Say what the team should do.")
        refuse_for_claude(coordinator=lead.coordinates) if lead.cli else require_credentials()
        fields = {"coordinates": lead.coordinates, "instructions": lead.instructions, "cli": lead.cli}
        team.add(Member.model_validate({"name": LEAD, "role": "lead", "parent": USER} | fields))
    settings.apply(team)
    store = Store.create(team, number_if_taken=name is None)
    if lead:
        post(store, Message(sender=USER, to=LEAD, text=lead.goal))
    return store


@contextmanager
def opening(store: Store, size: tuple[int, int] | None) -> Iterator[None]:
    """Open a new team's console. The body runs once the pane is there, while its process may still be loading.

    If the lead cannot start, no team is left.
    """
    lead = store.read().lead
    try:
        call = revival.ask_to_start(store, lead, by=USER, size=size)
        call.next()
        others = [revival.ask_to_start(store, agent, by=USER) for agent in store.read().agents if agent != lead]
        try:
            yield
        finally:
            for started in [call, *others]:
                started.last() if lead.is_agent else started.close()
    except SwarmError:
        if not store.paths.of(lead.name).transcript.exists():
            shutdown.delete(store, store.read().person, force=True)
        raise
