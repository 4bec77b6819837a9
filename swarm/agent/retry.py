"""Getting a usable reply from the model, through outages and replies that were cut off."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from swarm.agent.events import BackingOff, Replied, Sink, Streamed
from swarm.agent.markup import notice
from swarm.agent.transcript import History, Reply, Spent, ThinkingDropped
from swarm.providers.base import (
    Answer,
    Listener,
    Model,
    Prompt,
    ProviderError,
    StaleThinking,
    TransientError,
    without_thinking,
)
from swarm.providers.usage import Usage

LONGEST_OUTAGE = 2 * 3600
LONGEST_PAUSE = 60
_COMPLETE = ("tool_use", "end_turn", "stop_sequence", "pause_turn")
_CUT = (
    "Your reply was cut off at the output limit, and none of its tool calls ran. "
    "Go on from where it stopped, in smaller steps."
)
_MALFORMED = "Your last reply was discarded because a tool call in it was malformed. Nothing ran. Try again."


def pause_before(attempt: int, retry_after: float) -> float:
    """Doubling, with jitter so that a team does not come back all at once."""
    pause = min(LONGEST_PAUSE, 0.5 * 2.0 ** min(attempt, 10)) * random.uniform(0.75, 1)
    return min(max(pause, retry_after), LONGEST_OUTAGE / 2)


@dataclass
class ModelCaller(Listener):
    model: Model
    history: History
    emit: Sink
    may_spend: Callable[[], Awaitable[None]]  # waits, or raises, when the budget is used up
    chosen: Callable[[], Model] | None = None  # the person may change it at any time

    def update_model(self) -> bool:
        """Says whether it has changed."""
        before, self.model = self.model, self.chosen() if self.chosen else self.model
        return self.model != before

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
            self.update_model()
            if self.history.state.model not in ("", self.model.label):  # one model's thinking is no use to another
                self.history.add(ThinkingDropped())
                prompt = replace(prompt, messages=without_thinking(prompt.messages))
            try:
                answer = await self.model.provider.stream(self.model.name, self.model.effort, prompt, self)
                return replace(answer, spend=self._labelled(answer.spend))
            except TransientError as error:
                deadline = deadline or time.monotonic() + LONGEST_OUTAGE
                if time.monotonic() > deadline:
                    raise ProviderError(f"The API has been failing for two hours ({error}).") from error
                backing_off = BackingOff(str(error), pause_before(attempt, error.retry_after))
            finally:
                self.emit(Replied())
            self.emit(backing_off)
            try:
                await self._pause(backing_off.seconds)
            finally:
                self.emit(BackingOff(None))
            attempt += 1

    async def _pause(self, seconds: float) -> None:
        """An outage is just when a person changes the model, so that ends the pause."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not self.update_model():
            await asyncio.sleep(min(left, 1))

    def _labelled(self, spend: Usage) -> Usage:
        return spend.model_copy(update={"models": (self.model.label,)})

    def streamed(self, text: str, *, thinking: bool) -> None:
        self.emit(Streamed(text, thinking))

    def wasted(self, spend: Usage) -> None:
        self.history.add(Spent(spend=self._labelled(spend), on="a reply that broke off"))


def usable_reply(answer: Answer, model: str) -> Reply:
    """The part of an answer that may run and may be sent back to the API."""
    content = [block for block in answer.content if block["type"] != "text" or block["text"].strip()]
    follow_up = None
    if answer.stop_reason == "schema_enforcement_failed":
        content, follow_up = [], notice(_MALFORMED)
    elif answer.stop_reason not in _COMPLETE:
        # A cut-off call looks whole, with an argument silently missing.
        content, follow_up = [block for block in content if block["type"] != "tool_use"], notice(_CUT)
    while content and content[-1]["type"] not in ("text", "tool_use"):
        content.pop()
    return Reply(content=content, stop_reason=answer.stop_reason, model=model, spend=answer.spend, follow_up=follow_up)
