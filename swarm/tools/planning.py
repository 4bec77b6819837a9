"""ExitPlanMode."""

from pydantic import Field

from swarm.agent.tool import Action, Arguments, Tool
from swarm.permissions.access import Uses
from swarm.runtime.plans import submit_plan
from swarm.runtime.seat import Seat
from swarm_mailbox.message import check_text


class ExitPlanMode(Arguments):
    """In plan mode only: submit your plan and wait for the answer.

    If it is approved you can start at once. If not, you get feedback: revise the plan and submit it again.
    """

    plan: str = Field(min_length=1, description="Markdown: which files change and how, and how you will check it.")


async def _submit(arguments: ExitPlanMode, seat: Seat, call_id: str) -> Action:
    check_text(arguments.plan)
    return Action("ExitPlanMode", Uses("ExitPlanMode"), lambda _: submit_plan(seat, arguments.plan, call_id))


EXIT_PLAN_MODE = Tool(ExitPlanMode, _submit, repeatable=True)
