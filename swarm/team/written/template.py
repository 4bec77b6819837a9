"""Reusable teams: a TOML file that is checked whole before anything is made."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from swarm.permissions.rules import TOOLS, check_rule
from swarm.team import founding, shutdown
from swarm.team.founding import Lead
from swarm.team.members import hiring
from swarm.team.members.terms import Hire
from swarm.team.settings import Settings
from swarm.team.work import board
from swarm.team.written.checking import Written, check_order, parse_toml, read_text
from swarm.team.written.definitions import find_definition
from swarm.workspace.git import checkout_of
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD, USER, check_member_name, fold
from swarm_teamfiles.schema import Effort, Hooks, Mode
from swarm_teamfiles.store import Store

_SHIPPED = Path(__file__).with_name("templates")


class TemplateMember(Written):
    name: str
    prompt: str = ""
    description: str = ""
    agent: str | None = None
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    tools: list[str] | None = None
    worktree: bool = False

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        try:
            return check_member_name(name)
        except SwarmError as error:
            raise ValueError(str(error).rstrip(".")) from None

    @field_validator("tools", mode="before")
    @classmethod
    def _are_tools(cls, given: object) -> object:
        tools = given.replace(",", " ").split() if isinstance(given, str) else given
        for tool in tools if isinstance(tools, list) else ():
            if tool not in TOOLS and not str(tool).startswith("mcp__"):
                raise ValueError(f"there is no tool {tool!r}")
        return tools


class TemplateItem(Written):
    id: str | None = None
    subject: str = Field(min_length=1, max_length=board.MAX_SUBJECT)
    description: str = ""
    owner: str | None = None
    after: list[str] = Field(default_factory=list)


class Template(Written):
    lead: str = ""
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    budget: float | None = Field(default=None, gt=0)
    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)
    worktree_setup: str | None = None
    hooks: Hooks = Field(default_factory=Hooks)
    members: list[TemplateMember] = Field(default_factory=list)
    board: list[TemplateItem] = Field(default_factory=list)

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        names = [fold(member.name) for member in self.members]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"members: two are called {twice}")
        for number, item in enumerate(self.board):
            if item.owner and fold(item.owner) not in (*names, LEAD, USER):
                raise ValueError(f"board.{number}.owner: there is no member {item.owner}")
        if len(self.items) < len(self.board):
            raise ValueError("board: two items have the same id")
        self.item_order()
        return self

    @property
    def items(self) -> dict[str, TemplateItem]:
        return {item.id or str(number): item for number, item in enumerate(self.board, 1)}

    def item_order(self) -> list[str]:
        """As written, if that puts each after what it waits for."""
        needs = {id: item.after for id, item in self.items.items()}
        sorted_ids, written = check_order(needs, "board item"), list(needs)
        return written if all(set(needs[id]) <= set(written[:at]) for at, id in enumerate(written)) else sorted_ids


def load_template(name: str) -> Template:
    """A shipped name always means the shipped file, so a repository cannot slip in one of its own."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise SwarmError(f"There is no template {name}. Give a file, or one of: {', '.join(shipped)}.")
    template = parse_toml(read_text(path), path, Template)
    for rule in template.allow + template.ask + template.deny:
        check_rule(rule, str(path))
    return template


def create_from(template: Template, name: str | None, settings: Settings, lead: Lead) -> Store:
    """The team's files, with everyone enlisted and nobody started. What is given on the command line wins."""
    definitions = [
        find_definition(m.agent, Path.cwd(), may_be_path=True) if m.agent else None for m in template.members
    ]
    if any(member.worktree for member in template.members):
        checkout_of(Path.cwd())
    chosen = {key: getattr(settings, key) or getattr(template, key) for key in ("model", "effort", "mode", "budget")}
    chosen |= {key: [*getattr(template, key), *(getattr(settings, key) or ())] for key in ("allow", "ask", "deny")}
    hired = ", ".join(member.name for member in template.members)
    preface = f"These teammates are already hired, and have the goal and their parts: {hired}.\n" * bool(hired)
    store = founding.create_team(
        name, replace(settings, **chosen), lead=replace(lead, instructions=preface + template.lead)
    )
    person = store.read().person

    def filled(text: str) -> str:
        return text.replace("{goal}", lead.goal)

    try:
        with store.edit() as team:
            team.hooks, team.worktree_setup = template.hooks, template.worktree_setup
        for member, definition in zip(template.members, definitions, strict=True):
            prompt = (
                member.prompt
                if "{goal}" in member.prompt or not member.prompt
                else f"The team's goal: {{goal}}\n\n{member.prompt}"
            )
            fields = member.model_dump(exclude={"prompt", "agent"})
            hiring.enlist(store, person, Hire(prompt=filled(prompt), definition=definition, **fields))
        ids: dict[str, str] = {}
        for key in template.item_order():
            item = template.items[key]
            after = [ids[other] for other in item.after]
            ids[key] = board.add(
                store, person, item.subject, filled(item.description), after=after, owner=item.owner
            ).id
    except SwarmError:
        shutdown.delete(store, person, force=True)
        raise
    return store
