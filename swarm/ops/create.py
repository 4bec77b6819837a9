"""Making a team, from options or from a template, and bringing one back with `resume`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import Path

from pydantic import ValidationError

from swarm.backends import backend_of, check_options
from swarm.config.agents import find_definition
from swarm.config.mcp_servers import load_mcp_servers
from swarm.config.settings import Config, load_config
from swarm.config.templates import load_template, load_workflow
from swarm.launcher.client import PendingRequest, require_this_machine
from swarm.ops import board, lifecycle, limits, models, restart, shutdown, spawn
from swarm.ops.authority import in_agents_command, require_person
from swarm.ops.panes import restore_socket
from swarm.ops.policy import EFFECTS, add_rules, apply_team_mode, rules_in_force
from swarm.ops.spawn import SpawnSpec
from swarm.providers import require_credentials
from swarm.state.mail import post
from swarm.state.members import ENDED, console_of, is_alive, state_of
from swarm.state.tasks import Checkpoint
from swarm.workspace.git import checkout_of
from swarm.workspace.sandbox.bubblewrap import check_sandbox
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.errors import SwarmError, UsageError, problems
from swarm_teamfiles.names import LEAD, USER, check_name, name_from
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.schema import DEFAULT_MODEL, AgentMember, Effort, Layout, Member, Mode, Person, TeamFile, TeamKind
from swarm_teamfiles.store import Store, is_live, teams_here


@dataclass(frozen=True)
class Settings:
    """What was asked for. None leaves a setting as it is."""

    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    allow: Sequence[str] | None = None
    deny: Sequence[str] | None = None
    sandbox: bool | None = None
    budget: float | None = None
    max_agents: int | None = None
    mcp_config: Path | None = None
    dream: bool = False
    layout: Layout | None = None
    ask: Sequence[str] | None = None
    check: str | None = None

    def apply(self, team: TeamFile) -> None:
        if self.budget is not None:
            if not (isfinite(self.budget) and self.budget > 0):
                raise UsageError("The budget must be a number of dollars above 0.")
            team.budget_usd, team.budget_grants = self.budget, 1
        if self.max_agents is not None and self.max_agents < 1:
            raise UsageError("--max-agents must be at least 1.")
        if self.mode:
            apply_team_mode(team, self.mode)
        if self.model:
            models.note_use(team, model := models.resolve(self.model, team.model))
            team.model = model
        team.effort = self.effort or team.effort
        team.max_agents = self.max_agents or team.max_agents
        team.sandbox = team.sandbox if self.sandbox is None else self.sandbox
        team.dream |= self.dream
        team.layout = self.layout or team.layout
        team.check = team.check if self.check is None else self.check
        for agent in team.agents:
            check_options(
                agent, sandbox=team.sandbox, budget=self.budget, dream=team.dream, coordinator=agent.coordinates
            )
        if self.mcp_config:
            load_mcp_servers(self.mcp_config)
            team.mcp_config = str(self.mcp_config.resolve())
        for effect in EFFECTS:
            add_rules(team, effect, getattr(self, effect) or ())
        try:
            TeamFile.model_validate(team.model_dump(warnings=False))
        except ValidationError as error:
            raise UsageError(f"{problems(error)}.") from None
        if team.sandbox:
            check_sandbox()
        rules_in_force(team, swarm_home())


@dataclass(frozen=True)
class LeadSpec:
    goal: str
    coordinates: bool = False
    instructions: str = ""
    cli: str | None = None


def create_team(
    name: str | None,
    settings: Settings,
    *,
    cwd: Path | None = None,
    lead: LeadSpec | None = None,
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
    model = DEFAULT_MODEL if kind == "demo" else models.default_model(settings.model)
    team = TeamFile(
        name=name_from(f"{cwd.name}-run" if kind == "run" else cwd.name) if name is None else check_name(name),
        cwd=str(cwd),
        kind=kind,
        model=model,
        providers=[models.provider_name(model)],
        effort=config.effort,
        mode=config.mode,
        sandbox=config.sandbox,
        budget_usd=config.budget,
        max_agents=config.max_agents,
        unattended=unattended,
        members=[Person(name=USER)],
    )
    if lead:
        check_text(lead.goal)
        if not lead.goal.strip():
            raise UsageError("The goal is empty. Say what the team should do.")
        team.add(agent := AgentMember(name=LEAD, role="lead", parent=USER, cli=lead.cli))
        agent.coordinates, agent.instructions = lead.coordinates, lead.instructions
    replace(settings, model=None).apply(team)
    for agent in team.agents:
        models.check_credentials(team, agent, os.environ)
    store = Store.create(team, number_if_taken=name is None)
    if lead:
        post(store, Message(sender=USER, to=LEAD, text=lead.goal))
    return store


def create_for_workflow(path: Path, name: str | None, settings: Settings, *, fresh: bool, unattended: bool) -> Store:
    """A team for `swarm workflow`, whose one member is the workflow."""
    workflow = load_workflow(path)
    store = create_team(name, settings, kind="run", unattended=unattended)
    team = store.read()
    try:
        if any(step.agent for step in workflow.steps):
            require_credentials(models.locate(team, team.model)[0], os.environ)
    except SwarmError:
        store.remove()
        raise
    if fresh:
        Checkpoint(store.paths.home, path, Path(team.cwd)).clear()
    spawn.add_member(store, team.person, SpawnSpec("workflow", str(path), "workflow", workflow.name or path.name))
    return store


@contextmanager
def opening_panes(store: Store, size: tuple[int, int] | None) -> Iterator[None]:
    """Open a new team's console. The body runs once the pane is there, while its process may still be loading.

    If the lead cannot start, no team is left.
    """
    lead = store.read().lead
    try:
        call = restart.request_start(store, lead, by=USER, size=size)
        call.next()
        others = [restart.request_start(store, agent, by=USER) for agent in store.read().agents if agent != lead]
        try:
            yield
        finally:
            for started in [call, *others]:
                if lead.is_agent:
                    started.last()
                else:
                    started.close()
    except SwarmError:
        if not store.paths.of(lead.name).transcript.exists():
            shutdown.delete(store, store.read().person, force=True)
        raise


def create_from(source: str, name: str | None, settings: Settings, lead: LeadSpec) -> Store:
    """The team's files, with every member added and nobody started. What is given on the command line wins."""
    template = load_template(source)
    definitions = [
        find_definition(m.agent, Path.cwd(), may_be_path=True) if m.agent else None for m in template.members
    ]
    if any(member.worktree for member in template.members):
        checkout_of(Path.cwd())
    chosen = {key: getattr(settings, key) or getattr(template, key) for key in ("model", "effort", "mode", "budget")}
    chosen |= {key: [*getattr(template, key), *(getattr(settings, key) or ())] for key in ("allow", "ask", "deny")}
    chosen["check"] = template.check if settings.check is None else settings.check
    names = ", ".join(member.name for member in template.members)
    preface = f"These teammates are already running, and have the goal and their parts: {names}.\n" if names else ""
    store = create_team(name, replace(settings, **chosen), lead=replace(lead, instructions=preface + template.lead))
    person = store.read().person

    def filled(text: str) -> str:
        return text.replace("{goal}", lead.goal)

    try:
        with store.edit() as team:
            team.hooks, team.worktree_setup = template.hooks, template.worktree_setup
        for member, definition in zip(template.members, definitions, strict=True):
            prompt = member.prompt
            if prompt and "{goal}" not in prompt:
                prompt = f"The team's goal: {{goal}}\n\n{prompt}"
            fields = member.model_dump(exclude={"prompt", "agent"})
            spawn.add_member(store, person, SpawnSpec(prompt=filled(prompt), definition=definition, **fields))
        ids: dict[str, str] = {}
        for key in template.item_order():
            item = template.items[key]
            after = [ids[other] for other in item.after]
            added = board.add(store, person, item.subject, filled(item.description), after=after, owner=item.owner)
            ids[key] = added.id
    except SwarmError:
        shutdown.delete(store, person, force=True)
        raise
    return store


def reopen_console(store: Store, by: Member, size: tuple[int, int] | None) -> str:
    """Bring back the person's console if it was closed. Gives a note if the main pane stays away."""
    team = store.read()
    if team.closed or team.kind == "run":
        raise SwarmError(f"Team {team.name} is not running in tmux. `swarm resume -t {team.name}` brings it back.")
    require_this_machine(store.paths)
    restore_socket(store)
    if is_alive(store, console_of(team).name):
        return ""
    if console_of(team).is_agent and not any(is_alive(store, agent.name) for agent in team.agents):
        raise SwarmError("The team has no tmux session. Bring it back with `swarm resume`.")
    if console_of(team).is_agent:
        return "The lead is not running. `swarm resume`, or a message to it, starts it."
    restart.request_start(store, console_of(team), by=by.name, size=size).next()
    return ""


def _resumable(store: Store) -> list[AgentMember]:
    def is_wanted(member: AgentMember) -> bool:
        current = state_of(store, member)
        if lifecycle.has_finished(store, member):
            return False
        return (current.state in ENDED or not is_alive(store, member.name)) and not current.stopped_by_name

    return sorted(filter(is_wanted, store.read().agents), key=lambda member: member.role != "lead")


def other_resumable_teams(store: Store) -> list[str]:
    """The other teams of the same folder that have agents to bring back."""
    others = teams_here(Path(store.read().cwd))[0]
    return [other.name for other in others if other.name != store.name and not is_live(other) and _resumable(other)]


@dataclass
class Resumed:
    started: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # with the cause
    leaving: list[str] = field(default_factory=list)  # those whom a shutdown has asked, and who have yet to finish


def resume(
    store: Store, by: Member, settings: Settings, *, from_summary: bool = False, size: tuple[int, int] | None = None
) -> Resumed:
    """Start everyone who was not shut down by name."""
    require_person(by, "resume a team")

    require_this_machine(store.paths)
    restore_socket(store)
    wanted = _resumable(store)
    team = store.read()
    running = [agent for agent in team.agents if is_alive(store, agent.name)]
    outcome = Resumed(leaving=[agent.name for agent in running if team.closed and agent not in wanted])
    fixed = [agent.name for agent in running if backend_of(agent).model_is_fixed and not (agent.model and agent.effort)]
    if fixed and (settings.model or settings.effort):
        raise SwarmError(f"The model of {', '.join(fixed)} is set when it starts. Shut the team down first.")
    if not (running or is_alive(store, USER)):  # otherwise the launcher has the environment that it was given
        for member in wanted:
            chosen = settings.model and models.resolve(settings.model, team.model)
            models.check_credentials(team, member, os.environ, member.model or chosen)
    if running and settings.model:
        models.set_model(store, by, settings.model)
    with store.edit() as team:
        settings.apply(team)
        if wanted and team.kind == "run" and not is_alive(store, LEAD):
            team.kind, team.unattended = "team", False
        for member in (m for m in wanted if from_summary and backend_of(m).calls_provider):
            post(store, Message(sender=USER, to=member.name, type="compact_request", text="Start from a summary."))
        team.closed = None
    limits.person_spoke(store)
    if console_of(team).name == USER:
        restart.start_member(store, console_of(team), by=USER, size=size)
    # Those who run inside another's process can start only after it.
    for wave in ([m for m in wanted if not m.host], [m for m in wanted if m.host]):
        calls: dict[str, PendingRequest] = {}
        for member in wave:
            with suppress(SwarmError):  # asked again below, which gives the error
                calls[member.name] = restart.request_start(store, member, by=USER, size=size)
        for member in wave:
            try:
                if member.name in calls:
                    calls[member.name].last()
                else:
                    restart.start_member(store, member, by=USER)
            except SwarmError as error:
                outcome.failed[member.name] = str(error)
            else:
                outcome.started.append(member.name)
    return outcome
