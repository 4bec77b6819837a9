"""The teammate_idle hook's say on whether a turn may end."""

import asyncio

from swarm.agent.events import Remark
from swarm.runtime.gate import sound_policy
from swarm.runtime.seat import Seat
from swarm.team import hooks


class IdleCheck:
    """One for each turn."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._objections = 0
        self._overruled = ""

    def report(self, text: str) -> str:
        """The turn's last text, with the objection that it passed in spite of."""
        if not self._overruled:
            return text
        return f"{text}\n\n(The teammate_idle hook still objects: {self._overruled[-2000:]})".strip()

    async def objection(self, text: str) -> str | None:
        """What to tell the agent, if its turn must go on."""
        seat = self._seat
        if seat.member.role != "teammate" or seat.leaving.pending:
            return None
        await sound_policy(seat)  # the hooks are in the same file
        if not hooks.configured(seat.store, "teammate_idle"):
            return None
        seat.display.show(activity="the teammate_idle hook")
        facts: dict[str, object] = {"text": text}
        said = await asyncio.to_thread(
            hooks.objection, seat.store, "teammate_idle", seat.member, facts, seat.command_environment()
        )
        if said is None:
            return None
        if self._objections == hooks.MAX_OBJECTIONS:
            self._overruled = said
            return None
        self._objections += 1
        seat.display.emit(Remark(f"The teammate_idle hook objects:\n{said}"))
        return f"You are not done. The person's check says:\n{said}"
