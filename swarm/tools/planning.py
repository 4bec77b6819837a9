"""ExitPlanMode."""

from pydantic import Field

from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.kinds.seat import NobodyToAsk, Seat
from swarm.permissions.access import Uses, Verdict
from swarm.team.answers import plan_judge
from swarm.team.requests import Request
from swarm_mailbox.message import check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Mode


class ExitPlanMode(Arguments):
    """In plan mode only: submit your plan and wait for the answer.

    If it is approved you can start at once. If not, you get feedback: revise the plan and submit it again.
    """

    plan: str = Field(min_length=1, description="Markdown: which files change and how, and how you will check it.")


async def _submit(arguments: ExitPlanMode, seat: Seat, call_id: str) -> Action:
    check_text(arguments.plan)

    def mode() -> Mode:
        return seat.store.read().mode_of(seat.member)

    async def perform(_: Verdict) -> Output:
        judge = plan_judge(seat.store.read(), seat.member)
        id = seat.id_for("r", call_id, arguments.plan)
        request = Request(id=id, type="plan_approval_request", sender=seat.name, to=judge, text=arguments.plan)
        try:
            response = await seat.ask(request, "approval of its plan", lambda: mode() != "plan")
        except NobodyToAsk:
            raise SwarmError("Nobody is there to approve a plan. End your turn with the plan as your answer.") from None
        if response is None:
            return Output(f"You are in mode {mode()}, not in plan mode, so no approval is needed. Go ahead.")
        feedback = f" Feedback: {response.feedback}" if response.feedback else ""
        if response.approve:
            return Output(f"{response.sender} approved the plan. Your mode is now {mode()}. Go ahead.{feedback}")
        return Output(f"{response.sender} rejected the plan. Revise it and submit it again.{feedback}", is_error=True)

    return Action("ExitPlanMode", Uses("ExitPlanMode"), perform)


EXIT_PLAN_MODE = Tool(ExitPlanMode, _submit, repeatable=True)
