"""Putting a plan to whoever judges it."""

from swarm.agent.tool import Output
from swarm.runtime.seat import NobodyToAsk, Seat
from swarm.team.consent.answers import plan_judge
from swarm.team.consent.requests import Request
from swarm_teamfiles.schema import Mode


async def submit_plan(seat: Seat, plan: str, call_id: str) -> Output:
    def mode() -> Mode:
        return seat.store.read().mode_of(seat.member)

    async def is_moot() -> bool:
        return mode() != "plan"

    judge = plan_judge(seat.store.read(), seat.member)
    request = Request(
        id=seat.id_for("r", call_id, plan), type="plan_approval_request", sender=seat.name, to=judge, text=plan
    )
    try:
        response = await seat.ask(request, "approval of its plan", is_moot)
    except NobodyToAsk:
        return Output("Nobody is there to approve a plan. End your turn with the plan as your answer.", is_error=True)
    if response is None:
        return Output(f"You are in mode {mode()}, not in plan mode, so no approval is needed. Go ahead.")
    feedback = f" Feedback: {response.feedback}" if response.feedback else ""
    if response.approve:
        return Output(f"{response.sender} approved the plan. Your mode is now {mode()}. Go ahead.{feedback}")
    return Output(f"{response.sender} rejected the plan. Revise it and submit it again.{feedback}", is_error=True)
