"""Agent."""

import asyncio

from pydantic import Field

from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.kinds.seat import Seat
from swarm.permissions.access import Uses, Verdict
from swarm.team import hiring
from swarm_teamfiles.schema import Mode


class Agent(Arguments):
    """Hire a teammate. It returns once the teammate runs, and its report comes later as mail.

    It sees nothing of your conversation, so the prompt must stand alone. Hire several in one reply.
    """

    prompt: str = Field(min_length=1)
    description: str = Field("", description="Its job in a few words, for the roster.")
    name: str = Field(description="Letters, digits, `-` and `_`.")
    model: str | None = Field(None, description="A full model name. Yours if not given.")
    mode: Mode | None = Field(None, description="Yours if not given, and never wider. `plan` makes it submit a plan.")


async def _agent(arguments: Agent, seat: Seat, _: str) -> Action:
    async def perform(_: Verdict) -> Output:
        member = await asyncio.to_thread(
            hiring.spawn,
            *(seat.store, seat.member, arguments.name, arguments.prompt),
            description=arguments.description,
            model=arguments.model,
            mode=arguments.mode,
        )
        return Output(f"{member.name} has started. Its report will come as mail.")

    return Action(f"Agent({arguments.name}: {arguments.description})", Uses("Agent"), perform)


AGENT = Tool(Agent, _agent, parallel=True)
