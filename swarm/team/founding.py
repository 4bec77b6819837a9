"""Making a team, and bringing one back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from pydantic import ValidationError

from swarm.launcher.client import Call
from swarm.model.credentials import NoCredentials, has_credentials
from swarm.team import lives, pace, revival, shutdown
from swarm.team.authority import in_agents_command, require_person
from swarm.team.config import Config, load_config
from swarm.team.mcp_config import load_mcp_servers
from swarm.team.policy import add_rules, apply_team_mode, rules_in_force
from swarm.team.post import post
from swarm.team.presence import ENDED, is_alive, presence_of
from swarm.team.terms import refuse_for_claude
from swarm.workspace.sandbox import check_sandbox
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError, UsageError
from swarm_teamfiles.names import LEAD, USER, check_name, name_from
from swarm_teamfiles.parsing import problems
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.schema import DEFAULT_MODEL, Cli, Effort, Layout, Member, Mode, TeamFile, TeamKind
from swarm_teamfiles.store import Store


@dataclass(frozen=True)
class Settings:
    """What was asked for. None leaves a setting as it is."""

    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    allow: Sequence[str] | None = None
    deny: Sequence[str] | None = None
    sandbox: bool = False
    budget: float | None = None
    max_agents: int | None = None
    mcp_config: Path | None = None
    dream: bool = False
    layout: Layout | None = None

    def apply(self, team: TeamFile) -> None:
        if self.budget is not None:
            if not (isfinite(self.budget) and self.budget > 0):
                raise UsageError("The budget must be a number of dollars above 0.")
            team.budget_usd, team.budget_grants = self.budget, 1
        if self.max_agents is not None and self.max_agents < 1:
            raise UsageError("--max-agents must be at least 1.")
        if self.mode:
            apply_team_mode(team, self.mode)
        team.model, team.effort = self.model or team.model, self.effort or team.effort
        team.max_agents = self.max_agents or team.max_agents
        team.sandbox |= self.sandbox
        team.dream |= self.dream
        team.layout = self.layout or team.layout
        if any(member.cli for member in team.members):
            refuse_for_claude(sandbox=team.sandbox, budget=self.budget, dream=team.dream)
        if self.mcp_config:
            load_mcp_servers(self.mcp_config)
            team.mcp_config = str(self.mcp_config.resolve())
        add_rules(team, self.allow or (), self.deny or ())
        try:
            TeamFile.model_validate(team.model_dump(warnings=False))
        except ValidationError as error:
            raise UsageError(f"{problems(error)}.") from None
        if team.sandbox:
            check_sandbox()
        rules_in_force(team, swarm_home())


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
            shutdown.delete(store, store.read().member(USER), force=True)
        raise


def reopen_console(store: Store, by: Member, size: tuple[int, int] | None) -> str:
    """Bring back the person's console if it was closed. Gives a note if the main pane stays away."""
    team = store.read()
    if team.closed or team.kind == "run":
        raise SwarmError(f"Team {team.name} is not running in tmux. `swarm resume -t {team.name}` brings it back.")
    if is_alive(store, team.console.name):
        return ""
    if team.console.is_agent:
        return "The lead is not running. `swarm resume`, or a message to it, starts it."
    revival.ask_to_start(store, team.console, by=by.name, size=size).next()
    return ""


def resume(
    store: Store, by: Member, settings: Settings, *, from_summary: bool = False, size: tuple[int, int] | None = None
) -> dict[str, str | None]:
    """Start everyone who was not shut down by name. Gives each of them with its error, if it had one."""
    require_person(by, "resume a team")

    def is_wanted(member: Member) -> bool:
        presence = presence_of(store, member)
        if lives.has_finished(store, member):
            return False
        return (presence.state in ENDED or not is_alive(store, member.name)) and not presence.stopped_by_name

    wanted = sorted(filter(is_wanted, store.read().agents), key=lambda member: member.role != "lead")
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
