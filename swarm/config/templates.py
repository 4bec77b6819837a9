"""Team templates and workflow files: TOML that is checked whole before anything is made."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from swarm.config.settings import ConfigModel, check_order, parse_toml, read_text
from swarm.permissions.rules import check_rule
from swarm.tools import TOOL_NAMES
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD, USER, check_member_name, fold
from swarm_teamfiles.schema import MAX_SUBJECT, Effort, Hooks, Mode

_SHIPPED = Path(__file__).with_name("shipped")


class TemplateMember(ConfigModel):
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
            if tool not in TOOL_NAMES and not str(tool).startswith("mcp__"):
                raise ValueError(f"there is no tool {tool!r}")
        return tools


class TemplateItem(ConfigModel):
    id: str | None = None
    subject: str = Field(min_length=1, max_length=MAX_SUBJECT)
    description: str = ""
    owner: str | None = None
    after: list[str] = Field(default_factory=list)


class Template(ConfigModel):
    lead: str = ""
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    budget: float | None = Field(default=None, gt=0)
    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)
    worktree_setup: str | None = None
    check: str | None = None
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


class Step(ConfigModel):
    id: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
    run: str | None = Field(default=None, min_length=1)
    agent: str | None = Field(default=None, min_length=1)
    needs: list[str] = Field(default_factory=list)
    model: str | None = None
    timeout: float | None = Field(default=None, gt=0)

    @property
    def variable(self) -> str:
        return f"STEP_{self.id.upper().replace('-', '_')}"

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.run is None) == (self.agent is None):
            raise ValueError(f"step {self.id} needs either run or agent")
        return self


class Workflow(ConfigModel):
    name: str = ""
    steps: list[Step] = Field(min_length=1, max_length=500)

    @model_validator(mode="after")
    def _can_be_ordered(self) -> Self:
        variables = [step.variable for step in self.steps]
        for step in self.steps:
            if variables.count(step.variable) > 1:
                raise ValueError(f"two steps have the id {step.id}")
        check_order({step.id: step.needs for step in self.steps}, "step")
        return self


def load_workflow(path: Path) -> Workflow:
    return parse_toml(read_text(path), path, Workflow)
