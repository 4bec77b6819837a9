"""The roles."""

from importlib.resources import files

from swarm.kinds.seat import Role
from swarm.tools.agents import AGENT
from swarm.tools.files import EDIT, READ, WRITE
from swarm.tools.messaging import SEND_MESSAGE
from swarm.tools.planning import EXIT_PLAN_MODE
from swarm.tools.search import GLOB, GREP
from swarm.tools.shell import BASH
from swarm_teamfiles.schema import Member, RoleName


def _prompt(*parts: str) -> str:
    return "\n".join(files(__package__).joinpath(f"{part}.md").read_text(encoding="utf-8") for part in parts)


WORKING = (READ, WRITE, EDIT, GLOB, GREP, BASH)
ROLES: dict[RoleName, Role] = {
    "lead": Role(_prompt("lead", "mail", "craft"), (*WORKING, SEND_MESSAGE, EXIT_PLAN_MODE, AGENT)),
    "teammate": Role(_prompt("teammate", "mail", "craft"), (*WORKING, SEND_MESSAGE, EXIT_PLAN_MODE)),
}


def role_of(member: Member) -> Role:
    return ROLES[member.role]
