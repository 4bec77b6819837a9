"""`local_agent`: a member that does one job for its parent and ends."""

import asyncio
import math

from swarm.agent.tool import Output
from swarm.kinds.command import in_background
from swarm.model.blocks import Turn, calls_of
from swarm.runtime.seat import Seat
from swarm.tasks.record import Task
from swarm.team import shutdown
from swarm.team.members import hiring
from swarm.team.members.terms import Hire
from swarm.team.work.task_ends import usage_of
from swarm.transcript.records import Start
from swarm_teamfiles.schema import Member


def fork_of(seat: Seat) -> Start:
    """The parent's conversation as it was last sent and answered, with this round's calls closed."""
    history = seat.history
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": "This call is your parent's to finish."}
        for call in calls_of(history.messages[-1]["content"])
    ]
    inherited = [*history.messages, Turn(role="user", content=results)]
    return Start(system=history.system, tools=history.tools, inherited=inherited)


async def delegate(seat: Seat, wanted: Hire) -> Output:
    """In the foreground, wait for its answer, and take it along if this call is interrupted."""
    hiring_it = asyncio.create_task(asyncio.to_thread(hiring.hire, seat.store, seat.member, wanted))
    jobs, seat.has_delegated = seat.jobs, True
    if wanted.background:
        return in_background(seat, jobs.shelf.get(str((await hiring_it).task)))

    def is_enough(task: Task) -> bool:
        # In a team's shutdown the child stops where it is, so there is nothing more to wait for.
        if any(request.whole_team for request in seat.leaving.pending):
            seat.leaving.agree()
        return task.background

    try:
        id = str((await asyncio.shield(hiring_it)).task)
        task = await jobs.wait_for(id, math.inf, is_enough)
    except asyncio.CancelledError:
        await asyncio.wait([hiring_it])
        if not hiring_it.exception():
            _abandon(seat, hiring_it.result())
        raise
    jobs.let_go(id, saw_end=task.is_over)
    if not task.is_over:
        return in_background(seat, task)
    if (tree := hiring_it.result().worktree) is not None:
        task.result += f"\n\nIts work is in {tree.path}, and is not merged."
    ending = "" if task.status == "completed" else f"The subagent {task.status}: {task.summary}\n"
    return Output(f"{ending}{task.result}", is_error=bool(ending), note=f"task_id: {task.id}, {usage_of(task)}")


def _abandon(seat: Seat, child: Member) -> None:
    """If the parent is leaving rather than interrupted, the child's work is kept for when both come back."""
    id = str(child.task)
    doomed = not seat.jobs.shelf.get(id).background and not seat.leaving.decided
    seat.jobs.let_go(id, saw_end=doomed)
    if doomed:
        shutdown.request_shutdown(seat.store, seat.member, child, force=True)
