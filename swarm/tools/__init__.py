"""The table of tools, and the prompts of the roles that are given them.

Permission rules are checked against these names, so any layer may import this file, and it imports no tool.
"""

from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from swarm_teamfiles.schema import AgentMember

if TYPE_CHECKING:
    from swarm.agent.dispatch import Tool
    from swarm.runtime.context import ToolContext

IN_TEAM = ("lead", "teammate")
WORKING = (*IN_TEAM, "subagent", "worker")

# Each tool's name, where it is defined, and the roles that have it.
TOOLS = [
    ("Read", "swarm.tools.files:READ", (*WORKING, "dream")),
    ("Write", "swarm.tools.files:WRITE", WORKING),
    ("Edit", "swarm.tools.files:EDIT", WORKING),
    ("Glob", "swarm.tools.search:GLOB", (*WORKING, "dream")),
    ("Grep", "swarm.tools.search:GREP", (*WORKING, "dream")),
    ("Bash", "swarm.tools.shell:BASH", WORKING),
    ("Skill", "swarm.tools.skills:SKILL", WORKING),
    ("Agent", "swarm.tools.agents:AGENT", ("lead",)),
    ("Agent", "swarm.tools.agents:SUBAGENT", ("teammate", "subagent")),
    ("Agent", "swarm.tools.agents:WORKER", ("coordinator",)),
    ("Workflow", "swarm.tools.agents:WORKFLOW", IN_TEAM),
    ("Merge", "swarm.tools.merge:MERGE", ("lead",)),
    ("SendMessage", "swarm.tools.messages:SEND_MESSAGE", (*IN_TEAM, "coordinator")),
    ("ListPeers", "swarm.tools.messages:LIST_PEERS", IN_TEAM),
    ("ExitPlanMode", "swarm.tools.messages:EXIT_PLAN_MODE", IN_TEAM),
    ("TaskOutput", "swarm.tools.shell:TASK_OUTPUT", WORKING),
    ("TaskStop", "swarm.tools.shell:TASK_STOP", (*WORKING, "coordinator")),
    ("TaskCreate", "swarm.tools.board:TASK_CREATE", IN_TEAM),
    ("TaskGet", "swarm.tools.board:TASK_GET", IN_TEAM),
    ("TaskList", "swarm.tools.board:TASK_LIST", IN_TEAM),
    ("TaskUpdate", "swarm.tools.board:TASK_UPDATE", IN_TEAM),
]
TOOL_NAMES = tuple(dict.fromkeys(name for name, _, _ in TOOLS))

# The files in prompts/ that make up each role's system prompt.
PROMPTS = {
    "lead": ("lead", "mail", "craft"),
    "teammate": ("teammate", "mail", "craft"),
    "subagent": ("subagent", "mail", "craft"),
    "worker": ("subagent", "mail", "craft"),
    "coordinator": ("coordinator", "mail"),
    "dream": ("dream",),
}


def role_of(member: AgentMember) -> str:
    return "coordinator" if member.coordinates else member.role


@cache
def tools_of(role: str) -> "tuple[Tool[ToolContext], ...]":
    return tuple(resolve_name(definition) for _, definition, roles in TOOLS if role in roles)


@cache
def read_prompt(*parts: str) -> str:
    text = "\n".join((Path(__file__).parent / "prompts" / f"{part}.md").read_text(encoding="utf-8") for part in parts)
    return text.replace(
        "{worker_tools}", ", ".join(name for name, _, roles in TOOLS if "worker" in roles and name != "Skill")
    )
