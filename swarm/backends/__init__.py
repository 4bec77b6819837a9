"""The table of backends, with what each can do.

This is the only place that knows which kind of agent a member is. Other code asks `backend_of(member)` about a
capability. Any layer may import this file, so it imports no backend.
"""

import shutil
from pkgutil import resolve_name
from typing import Any, NamedTuple

from swarm_teamfiles.errors import SwarmError, UsageError
from swarm_teamfiles.schema import AgentMember, Member


class BackendSpec(NamedTuple):
    implementation: str  # "module:Class"
    calls_provider: bool = False  # swarm calls its model, so it needs a key, has a cost and can be compacted
    own_screen: bool = False  # it draws its pane itself, so it cannot show the console or run other members
    reads_own_mail: bool = False  # with `swarm inbox` or ReadInbox. Otherwise swarm puts mail in its transcript
    takes_turns: bool = True
    can_interrupt: bool = True
    model_is_fixed: bool = False  # for as long as it runs
    providers: tuple[str, ...] | None = None  # the only ones whose models it can call
    refuses: tuple[str, ...] = ()  # options that it cannot honour
    advice: str = "Leave one of them out."  # for someone who gives such an option
    executable: str | None = None
    install: str = ""

    def load(self) -> Any:
        return resolve_name(self.implementation)


_CLAUDE_CODE = BackendSpec(
    "swarm.backends.claude_code.backend:ClaudeCodeBackend",
    own_screen=True,
    reads_own_mail=True,
    can_interrupt=False,
    model_is_fixed=True,
    providers=("anthropic", "bedrock", "vertex", "foundry"),
    refuses=("sandbox", "budget", "dream", "coordinator", "in_process", "on"),
    executable="claude",
    install="Install Claude Code (`npm install -g @anthropic-ai/claude-code`).",
)
NATIVE = BackendSpec("swarm.backends.native:NativeBackend", calls_provider=True)
WORKFLOW = BackendSpec("swarm.backends.workflow:WorkflowBackend")
PROGRAM = BackendSpec(
    "swarm.backends.program:ProgramBackend",
    own_screen=True,
    reads_own_mail=True,
    can_interrupt=False,
    takes_turns=False,
    refuses=("in_process", "on", "model", "effort", "mode", "agent", "cli"),
    advice="A program takes only --worktree and --setup.",
)

# What `--cli NAME` chooses from.
BACKENDS = {
    "claude": _CLAUDE_CODE,
}


def backend_of(member: AgentMember) -> BackendSpec:
    if member.program:
        return PROGRAM
    if member.cli is None:
        return WORKFLOW if member.role == "workflow" else NATIVE
    if member.cli not in BACKENDS:
        raise UsageError(f"There is no --cli {member.cli!r}. The choices are: {', '.join(BACKENDS)}.")
    return BACKENDS[member.cli]


def check_options(member: AgentMember, **options: object) -> None:
    """Refuse options that the member's backend cannot honour, and a backend that is not installed."""
    backend = backend_of(member)
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value and name in backend.refuses]:
        runs = member.program[0] if member.program else member.cli
        raise SwarmError(f"{' and '.join(given)} cannot be honoured by a member that runs {runs}. {backend.advice}")
    if backend.executable and not shutil.which(backend.executable):
        raise SwarmError(f"{backend.executable} is not on the PATH. {backend.install}")


def check_provider(member: AgentMember, provider: str) -> None:
    if (only := backend_of(member).providers) and provider not in only:
        raise SwarmError(
            f"{member.name} runs {member.cli}, which cannot call a model of {provider}. Give it a model of its own."
        )


def inherit_backend(member: AgentMember, lead: Member) -> None:
    """A teammate runs what its lead runs, unless it was given something else or works on another machine."""
    if lead.is_agent and member.role == "teammate" and not (member.cli or member.program or member.remote):
        member.cli = lead.cli
