"""Getting an answer out of the model, through outages."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from swarm.agent.events import BackingOff, Replied, Sink, Streamed
from swarm.model.blocks import Prompt, without_thinking
from swarm.model.client import Answer, Model
from swarm.model.faults import ModelFault, StaleThinking, Transient
from swarm.model.spend import Spend
from swarm.transcript.history import History
from swarm.transcript.records import Spent, ThinkingDropped

LONGEST_OUTAGE = 2 * 3600
LONGEST_PAUSE = 60


def pause_before(attempt: int, retry_after: float) -> float:
    """Doubling, with jitter so that a team does not come back all at once."""
    pause = min(LONGEST_PAUSE, 0.5 * 2.0 ** min(attempt, 10)) * random.uniform(0.75, 1)
    return min(max(pause, retry_after), LONGEST_OUTAGE / 2)


@dataclass
class Caller:
    model: Model
    history: History
    emit: Sink
    may_spend: Callable[[], Awaitable[None]]  # waits, or raises, when the budget is used up

    async def answer(self, prompt: Prompt) -> Answer:
        try:
            return await self._persist(prompt)
        except StaleThinking:
            self.history.add(ThinkingDropped())
            return await self._persist(replace(prompt, messages=without_thinking(prompt.messages)))

    async def _persist(self, prompt: Prompt) -> Answer:
        attempt, deadline = 0, None
        while True:
            await self.may_spend()
            try:
                answer = await self.model.answer(prompt, self)
                self.model.connection.look_up(self.model.name)  # only now, so that it delays no first request
                return answer
            except Transient as fault:
                deadline = deadline or time.monotonic() + LONGEST_OUTAGE
                if time.monotonic() > deadline:
                    raise ModelFault(f"The API has been failing for two hours ({fault}).") from fault
                backing_off = BackingOff(str(fault), pause_before(attempt, fault.retry_after))
            finally:
                self.emit(Replied())
            self.emit(backing_off)
            try:
                await asyncio.sleep(backing_off.seconds)
            finally:
                self.emit(BackingOff(None))
            attempt += 1

    def streamed(self, text: str, *, thinking: bool) -> None:
        self.emit(Streamed(text, thinking))

    def wasted(self, spend: Spend) -> None:
        self.history.add(Spent(spend=spend, on="a reply that broke off"))
