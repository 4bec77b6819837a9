"""What team.json holds."""

from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD, USER, fold, is_name, new_id
from swarm_teamfiles.text import headline

FORMAT = 1
MAX_MEMBERS = 512
MAX_SUBJECT = 500  # characters in the subject of a board item
DEFAULT_MODEL = "claude-sonnet-5-6"
DEFAULT_BUDGET = 25.0
DEFAULT_MAX_AGENTS = 32
COLORS = ("cyan", "green", "yellow", "magenta", "blue", "red")
FOR_TEAMWORK = ("SendMessage", "ExitPlanMode", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate")

# From narrowest to widest.
Mode = Literal["plan", "dontAsk", "default", "acceptEdits", "bypassPermissions"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
AgentRole = Literal["lead", "teammate", "subagent", "worker", "workflow", "dream"]
Layout = Literal["panes", "windows"]
TeamKind = Literal["team", "run", "demo"]


def _valid(name: str) -> str:
    if not is_name(name):
        raise ValueError("not a valid name")
    return name


Name = Annotated[str, AfterValidator(_valid)]


class Stored(BaseModel):
    # Fields that a later release added survive a rewrite by this one.
    model_config = ConfigDict(extra="allow", defer_build=True)


class Worktree(Stored):
    path: str
    branch: str
    start: str  # the commit that it began at
    checkout: str  # where it was branched from, and is merged into
    checkout_branch: str | None = None  # the one that the checkout was on then
    port: int | None = None
    setup: str | None = None
    environments: list[str] = []  # the virtualenvs and node_modules that were copied into it
    included: list[str] = []  # the other untracked files that were
    moved: dict[str, str] = {}  # for the checkout and each environment, the folder that takes its place here
    needs: list[str] = []  # the folders that its environments link to, which a sandbox must show
    python_path: list[str] = []  # its folders that a Python without a copy here must search first
    warnings: list[str] = []  # what may not work in it, and why


class Remote(Stored):
    host: str
    dir: str


class Hooks(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    teammate_idle: str | None = None
    item_completed: str | None = None
    needs_attention: str | None = None
    timeout: float = Field(default=120, gt=0)


class _Member(Stored):
    name: Name
    color: str = "white"
    description: str = ""
    joined: str = Field(default_factory=timestamp)

    @property
    def is_temporary(self) -> bool:
        """It does one job, and is a member only meanwhile."""
        return False

    @property
    def is_listed(self) -> bool:
        """It is in the roster, and gets broadcasts."""
        return True


class Person(_Member):
    is_agent: ClassVar[Literal[False]] = False
    role: Literal["person"] = "person"


class Script(_Member):
    """A member that swarm does not run. It has joined, and reads and sends mail by itself."""

    is_agent: ClassVar[Literal[False]] = False
    role: Literal["script"] = "script"
    via_mcp: bool = False  # it is a model, so it needs consent to write outside the team


class AgentMember(_Member):
    is_agent: ClassVar[Literal[True]] = True
    role: AgentRole
    parent: str | None = None
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None  # None follows the team; for a temporary member, its parent
    host: str | None = None  # the member whose process it runs in; None is a pane of its own
    task: str | None = None  # its first
    depth: int = 0  # how many subagents deep it is
    may_ask: bool = True
    coordinates: bool = False
    tools: list[str] | None = None  # None is all of its role's
    without: list[str] = []
    deny: list[str] = []  # rules of its own, from agent definitions
    limits: list[list[str]] = []  # from each definition, the only calls of some tools that it gives
    hosts: dict[str, bool] = {}  # those that its sandboxed commands have asked for, each with the answer
    instructions: str = ""
    cwd: str | None = None  # None is the team's
    project: str | None = None  # the folder that --cwd named, also if it works in a worktree of that
    worktree: Worktree | None = None
    remote: Remote | None = None  # where its file and shell tools run
    program: list[str] | None = None  # what runs in its pane, in place of swarm's own agent
    cli: str | None = None  # the backend that --cli named

    @property
    def is_temporary(self) -> bool:
        return self.role not in ("lead", "teammate")

    @property
    def is_listed(self) -> bool:
        return self.role in ("lead", "teammate", "worker")

    def has_tool(self, name: str) -> bool:
        """A list of tools narrows what a member can do, but never cuts it off from its team."""

        def is_among(tools: list[str]) -> bool:
            return any(fnmatchcase(name, tool) or name.startswith(f"{tool}__") for tool in tools)

        return name in FOR_TEAMWORK or ((self.tools is None or is_among(self.tools)) and not is_among(self.without))


Member = Person | Script | AgentMember


class Rules(Stored):
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []


class TeamFile(Stored):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: new_id("s"))
    name: Name
    cwd: str
    created: str = Field(default_factory=timestamp)
    kind: TeamKind = "team"
    mode: Mode = "default"
    model: str = DEFAULT_MODEL
    providers: list[str] = []  # those that it has used, whose credentials its commands never get
    effort: Effort | None = None
    rules: Rules = Field(default_factory=Rules)
    sandbox: bool = False
    budget_usd: float = DEFAULT_BUDGET
    budget_grants: int = 1  # how many times the budget may be spent
    max_agents: int = DEFAULT_MAX_AGENTS
    mcp_config: str | None = None
    dream: bool = False
    hooks: Hooks = Field(default_factory=Hooks)
    worktree_setup: str | None = None
    check: str | None = None  # None follows config.toml, and an empty one is no check
    unattended: bool = False  # nobody is there to answer a request
    closed: Literal["gently", "by_force"] | None = None
    layout: Layout = "panes"
    tmux_socket: str | None = None
    members: list[Annotated[Member, Field(discriminator="role")]] = []

    @property
    def agents(self) -> list[AgentMember]:
        return [member for member in self.members if member.is_agent]

    @property
    def person(self) -> Member:
        return self.member(USER)

    @property
    def lead(self) -> Member:
        return self.member(LEAD)

    @property
    def granted_usd(self) -> float:
        return self.budget_usd * self.budget_grants

    def find(self, name: str) -> Member | None:
        for member in self.members:
            if member.name == name:
                return member
        folded = fold(name)
        for member in self.members:
            if fold(member.name) == folded:
                return member
        return self.find(USER) if folded == LEAD else None

    def member(self, name: str) -> Member:
        if member := self.find(name):
            return member
        names = ", ".join(member.name for member in self.members)
        raise SwarmError(f"Team {self.name} has no member {headline(name, 60)!r}. Its members are: {names}.")

    def agent(self, name: str) -> AgentMember:
        member = self.member(name)
        if not member.is_agent:
            raise SwarmError(f"{member.name} is not an agent.")
        return member

    def mode_of(self, member: Member) -> Mode:
        if not member.is_agent:
            return self.mode
        parent = self.find(member.parent) if member.is_temporary and member.parent else None
        return member.mode or (self.mode_of(parent) if parent else self.mode)

    def cwd_of(self, member: Member) -> str:
        return member.cwd if member.is_agent and member.cwd else self.cwd

    def add(self, member: Member) -> None:
        if len(self.members) >= MAX_MEMBERS:
            raise SwarmError(f"Team {self.name} has {MAX_MEMBERS} members, which is the limit. Make a new team.")
        member.color = COLORS[(len(self.members) - 1) % len(COLORS)]
        self.members.append(member)
