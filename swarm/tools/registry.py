"""The roles."""

from importlib.resources import files

from swarm.backends.workflow import run_workflow
from swarm.runtime.context import Role
from swarm.tools.agents import AGENT, MERGE, WORKER, WORKFLOW
from swarm.tools.board import BOARD
from swarm.tools.files import EDIT, READ, WRITE, anywhere
from swarm.tools.messages import EXIT_PLAN_MODE, LIST_PEERS, SEND_MESSAGE
from swarm.tools.search import GLOB, GREP
from swarm.tools.shell import BASH
from swarm.tools.tasks import TASK_OUTPUT, TASK_STOP
from swarm_teamfiles.schema import Member


def _prompt(*parts: str) -> str:
    return "\n".join(files(__package__).joinpath(f"prompts/{part}.md").read_text(encoding="utf-8") for part in parts)


WORKING = (*map(anywhere, (READ, WRITE, EDIT, GLOB, GREP)), BASH, TASK_OUTPUT, TASK_STOP)
IN_A_TEAM = (*WORKING, AGENT, WORKFLOW, SEND_MESSAGE, EXIT_PLAN_MODE, *BOARD, MERGE, LIST_PEERS)
_WORKER_TOOLS = ", ".join(tool.name for tool in WORKING)
ROLES = {
    "lead": Role(_prompt("lead", "mail", "craft"), IN_A_TEAM),
    "teammate": Role(_prompt("teammate", "mail", "craft"), IN_A_TEAM),
    "subagent": Role(_prompt("subagent", "mail", "craft"), (*WORKING, AGENT)),
    "worker": Role(_prompt("subagent", "mail", "craft"), WORKING),
    "coordinator": Role(
        _prompt("coordinator", "mail").replace("{worker_tools}", _WORKER_TOOLS),
        (WORKER, SEND_MESSAGE, TASK_STOP),
        uses_mcp=False,
    ),
    "dream": Role(_prompt("dream"), (READ, GLOB, GREP), uses_mcp=False),
    "workflow": Role("", (), script=run_workflow, uses_mcp=False),
}
CLAUDE_PROMPTS = {role: _prompt(role, "mail", "claude") for role in ("lead", "teammate")}


def role_of(member: Member) -> Role:
    return ROLES["coordinator" if member.coordinates else member.role]
