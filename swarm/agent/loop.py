"""One turn of an agent: tool rounds until the model has finished."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from swarm.agent.compaction import Compactor, MailRoom
from swarm.agent.dispatch import Dispatcher
from swarm.agent.repair import Repairer
from swarm.agent.retry import ModelCaller, usable_reply
from swarm.agent.transcript import History, Spent
from swarm.providers.base import Answer, ContentRefused, ContextTooLong, ProviderError

MAX_CUT_REPLIES = 8
# After each too-long error in a row: how much harder to compact, and whether a single message may be cut.
SQUEEZES = ((1, False), (4, False), (4, True))


@dataclass
class Agent:
    history: History
    caller: ModelCaller
    dispatcher: Dispatcher[Any]
    compactor: Compactor
    repairer: Repairer
    take_mail: Callable[[MailRoom], None]  # adds what is waiting to the history, as far as it fits
    compaction_wanted: bool = False

    async def turn(self) -> str:
        """Carry the turn on from wherever the history stands, and give its final text.

        Cancel it to interrupt. A ProviderError means that the turn cannot go on.
        """
        history = self.history
        cut_replies = 0
        while history.final_text is None:
            await self.dispatcher.run_open_calls()
            if self.compaction_wanted or await self.compactor.is_due():
                await self.compact()
            reply = usable_reply(await self._answer(), self.caller.model.label)
            history.add(reply)
            cut_replies = cut_replies + 1 if reply.follow_up else 0
            if cut_replies >= MAX_CUT_REPLIES:
                raise ProviderError(f"{cut_replies} replies in a row were cut off or malformed.")
        return history.final_text

    async def compact(self) -> None:
        self.compaction_wanted = False
        await self.compactor.compact()

    def mail_room(self, squeeze: int = 1, may_cut: bool = False) -> MailRoom:
        room = self.compactor.mail_room(squeeze, may_cut=may_cut)
        if self.repairer.holds_mail_back:
            return replace(room, most_messages=0)
        return replace(room, most_messages=1) if self.repairer.doubts_mail else room

    async def _answer(self) -> Answer:
        squeezes, squeeze = iter(SQUEEZES), (1, False)
        while True:
            try:
                return await self._ask(self.mail_room(*squeeze))
            except ContentRefused as error:
                self.repairer.repair(error)
            except ContextTooLong as error:
                if (squeeze := next(squeezes, (0, False))) == (0, False):
                    raise
                self.compactor.note_window(error)
                await self.compactor.compact(squeeze[0])

    async def _ask(self, room: MailRoom) -> Answer:
        await self.caller.may_spend()  # before mail is taken, so that what comes during a pause is not left out
        self.take_mail(room)
        answer = await self.caller.answer(self.history.prompt)
        if answer.stop_reason in ("refusal", "model_context_window_exceeded"):
            self.history.add(Spent(spend=answer.spend, on=answer.stop_reason))
            if answer.stop_reason == "refusal":
                raise ContentRefused(
                    f"The model refused it{f' (as {answer.refused_as})' if answer.refused_as else ''}."
                )
            raise ContextTooLong("The reply did not fit the model's context window.")
        self.repairer.note_answered()
        return answer
