"""The file tools of an agent whose files are on another machine. Each call is judged and run there."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from swarm.agent.tool import Action, Output, Tool
from swarm.permissions.access import Policy, Uses, Verdict
from swarm.permissions.rules import WRITERS
from swarm.runtime.seat import Seat
from swarm.workspace.desk import AtDesk


def anywhere(tool: Tool[AtDesk]) -> Tool[Seat]:
    async def prepare(arguments: BaseModel, seat: Seat, call_id: str) -> Action:
        path = Path(getattr(arguments, "file_path", None) or getattr(arguments, "path", "."))
        # Scratch and long outputs are the team's, and stay here.
        if seat.link is None or path.is_relative_to(seat.store.paths.root):
            return await tool.prepare(arguments, seat, call_id)
        return await _over_link(tool.name, arguments, seat, seat.link.call)

    return Tool(tool.arguments, prepare, tool.parallel)


async def _over_link(
    name: str, arguments: BaseModel, seat: Seat, call: Callable[..., Awaitable[dict[str, Any]]]
) -> Action:
    desk = seat.desk
    given = {"tool": name, "input": arguments.model_dump(by_alias=True), "agent": desk.agent}
    given |= {"seen": dict(desk.seen) if name in WRITERS else {}}
    asked_under = desk.policy()
    first = await call("review", policy=asdict(asked_under), **given)

    async def judge(policy: Policy) -> Verdict:
        review = first if policy == asked_under else await call("review", policy=asdict(policy), **given)
        return Verdict(**review["verdict"])

    async def perform(_: Verdict) -> Output:
        output = Output(**await call("perform", policy=asdict(desk.policy()), title=first["title"], **given))
        if output.diff:
            desk.on_change()
        return output

    return Action(first["title"], Uses(name), perform, lambda: first["detail"], judge)
