"""One life of a member that does work: it waits for mail, takes turns, reports, and leaves."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cached_property, partial

from swarm.agent.caller import Caller
from swarm.agent.compaction import Compactor, MailRoom
from swarm.agent.dispatch import Dispatcher
from swarm.agent.events import Remark
from swarm.agent.loop import Agent
from swarm.agent.markup import notice
from swarm.agent.repair import Repairer
from swarm.kinds import dream
from swarm.model.blocks import text_block
from swarm.model.client import Connection, Model
from swarm.model.names import resolve_model
from swarm.runtime import briefing, gate
from swarm.runtime.idle_check import IdleCheck
from swarm.runtime.leaving import Farewell
from swarm.runtime.reporting import report_turn, report_withdrawn, wind_up
from swarm.runtime.seat import Role, Seat
from swarm.team.consent import pace, requests
from swarm.team.members.presence import State
from swarm.team.work import board
from swarm.transcript.records import Input, TurnEnd
from swarm_mailbox.bookmark import Entry
from swarm_teamfiles.errors import SwarmError

_REDIRECTED = "You were interrupted. The new message takes priority over what you were doing."


class Life:
    def __init__(self, seat: Seat, role: Role, connection: Callable[[], Connection]) -> None:
        self.seat, self._role, self._connection = seat, role, connection
        history, display = seat.history, seat.display
        if not history.born:
            history.add(briefing.birth_record(seat, role))
        passing = partial(gate.pass_gate, seat)
        self._dispatcher = Dispatcher(seat.tools, seat, passing, history, display.emit, seat.store.paths.outputs)
        self._work: asyncio.Task[None] | None = None
        self._interrupted = False
        seat.feed.on_arrival, display.on_pause, seat.leaving.on_decided = (
            self._hear,
            self._agree_if_paused,
            self._cancel,
        )
        self._dispatcher.recover()
        display.show()

    @cached_property
    def _agent(self) -> Agent:
        seat = self.seat

        def reread_mail() -> None:
            seat.feed.rewind(seat.history.standing.bookmark)

        caller = Caller(self._model(), seat.history, seat.display.emit, self._before_call)
        compactor = Compactor(caller, seat.store.paths.outputs, reread_mail)
        repairer = Repairer(
            seat.history,
            seat.display.emit,
            reread_mail,
            partial(report_withdrawn, seat),
            partial(briefing.birth_record, seat, self._role),
        )
        return Agent(seat.history, caller, self._dispatcher, compactor, repairer, self._take_mail)

    def _model(self) -> Model:
        team, member = self.seat.store.read(), self.seat.member
        return Model(self._connection(), resolve_model(member.model or team.model), member.effort or team.effort)

    async def run(self) -> Farewell:
        """Live until it is decided that the member leaves."""
        seat, history, leaving = self.seat, self.seat.history, self.seat.leaving
        with seat.feed.running():
            while not leaving.decided:
                if self._interrupted:
                    self._break_off()
                if leaving.agreed or (leaving.pending and not history.standing.in_turn and not self._owes_work()):
                    leaving.agree()
                elif history.standing.in_turn or self._has_mail():
                    await self._do(self._turn())
                elif self._is_finished():
                    leaving.decide(Farewell("has finished", seat.name, finished=True, mark=history.standing.offset))
                elif not self._role.script and self._agent.compaction_wanted:
                    await self._do(self._compact())
                else:
                    await self._rest()
        return leaving.decided

    def interrupt(self) -> None:
        self._interrupted = True
        self._cancel()

    async def finish(self, farewell: Farewell) -> None:
        """All that is left to the caller is to free the lease."""
        await wind_up(self.seat, farewell)

    async def _rest(self) -> None:
        seat = self.seat
        if seat.leaving.decided or self._has_mail():
            return
        briefing.take_mail(seat, with_notices=False)  # what is left wakes nobody
        newly_idle = seat.display.presence.state != "idle" and seat.member.role == "teammate"
        # Before it shows as idle, so that the team is never quiet with work to hand out; and after, for
        # an item that came in between.
        states: tuple[State | None, ...] = (None, "idle")
        for state in states:
            seat.display.show(state, activity="")
            if newly_idle:
                board.offer_to_idle(seat.store, seat.name)
        await seat.feed.changed()

    def _has_mail(self) -> bool:
        return any(briefing.is_shown(self.seat, message) for message in self.seat.feed.messages)

    def _owes_work(self) -> bool:
        """Whoever sends work and then a shutdown request means the work to be seen."""
        feed, asked_at = self.seat.feed, self.seat.leaving.asked_at
        return any(e.message and e.message.type == "message" and e.end < asked_at for e in feed.unread)

    def _is_finished(self) -> bool:
        """A temporary member ends with its turn, unless agents of its own have yet to report."""
        seat = self.seat
        if not seat.member.is_temporary:
            return False
        if seat.has_delegated and any(
            t.owner == seat.name and t.agent for t in seat.jobs.shelf.open_tasks() if not t.is_over
        ):
            return False
        seat.feed.refresh()
        return not self._has_mail()

    def _hear(self, entry: Entry) -> None:
        self.seat.leaving.hear(entry)
        self._agree_if_paused()
        if entry.message and entry.message.interrupt:
            self.interrupt()
        if entry.message and entry.message.type == "compact_request" and not self._role.script:
            self._agent.compaction_wanted = True

    def _agree_if_paused(self) -> None:
        """A temporary member has no say, and goes on where it was if the team is resumed."""
        seat = self.seat
        if seat.leaving.pending and (seat.display.paused or seat.member.is_temporary):
            seat.leaving.agree()

    def _cancel(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()
        self.seat.feed.stir()

    async def _do(self, work: Coroutine[None, None, None]) -> None:
        self._work = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._work = None
        if not task.cancelled():
            task.result()

    def _take_mail(self, room: MailRoom) -> None:
        self.seat.feed.refresh()
        if not (self._interrupted or self.seat.leaving.decided):
            briefing.take_mail(self.seat, room)

    async def _before_call(self) -> None:
        seat = self.seat
        if seat.leaving.agreed:
            seat.leaving.agree()
        if self._work and self._work.cancelling():
            await asyncio.sleep(0)  # the cancellation lands here, before a request goes out
        seat.display.show("working", error="")
        if self._dispatcher.repeats >= pace.MAX_REPEATS:
            self._dispatcher.repeats = 0
            pace.note_loop(seat.store, seat.name)
        if seat.member.role == "dream":
            dream.check_budget(seat)
        await gate.may_spend(seat)
        if (model := self._model()) != self._agent.caller.model:  # `resume --model` on a live team
            self._agent.caller.model, self._agent.compactor.named_window = model, None

    async def _turn(self) -> None:
        seat, script = self.seat, self._role.script
        if not seat.history.standing.in_turn:
            if not script:
                self._agent.repairer.holds_mail_back = False
            briefing.take_mail(seat, None if script else self._agent.mail_room())
        seat.display.show("working", error="")
        try:
            text = await (script(seat, self._dispatcher) if script else self._satisfy_hook())
        except SwarmError as error:
            self._end_turn("", str(error))
        else:
            self._end_turn(text, None)

    async def _satisfy_hook(self) -> str:
        """A turn, kept open for as long as the teammate_idle hook objects, within its limit."""
        check = IdleCheck(self.seat)
        while objection := await check.objection(text := await self._turn_with_result()):
            self.seat.history.add(Input(content=[text_block(notice(objection))]))
        return check.report(text)

    async def _turn_with_result(self) -> str:
        """A subagent's last text is its result, so one that stops without a word after its calls is asked once."""
        text, history = await self._agent.turn(), self.seat.history
        if text or not (history.standing.acted and self._is_finished()):
            return text
        history.add(Input(content=[text_block(notice(briefing.NO_ANSWER))]))
        return await self._agent.turn()

    async def _compact(self) -> None:
        try:
            await self._agent.compact()
        except SwarmError as error:
            self.seat.display.emit(Remark(str(error), is_error=True))
            self.seat.display.show(error=str(error))

    def _end_turn(self, text: str, error: str | None) -> None:
        """The report goes first. Its id is derived, so after a crash in between it is not sent twice."""
        seat = self.seat
        if error:
            seat.display.emit(Remark(error, is_error=True))
        seat.display.show(error=error or "")
        if not seat.member.is_temporary:
            report_turn(seat, text, error)
        seat.history.add(TurnEnd(error=error, result=text if self._role.script else None))

    def _break_off(self) -> None:
        seat, history = self.seat, self.seat.history
        self._interrupted = False
        if not history.standing.in_turn or history.final_text is not None:
            return
        requests.withdraw_all(seat.store, seat.name)
        self._dispatcher.close_open_calls("you were interrupted")
        if any(message.interrupt for message in seat.feed.messages):
            history.add(Input(content=[text_block(notice(_REDIRECTED))]))
        else:
            history.add(Input(content=[text_block(notice("The person interrupted you here."))]))
            self._end_turn("", "The person interrupted it.")
