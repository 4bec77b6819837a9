"""One life of an agent in a team: it waits for mail, takes turns, reports, and leaves."""

import asyncio
from collections.abc import Coroutine
from functools import partial

from swarm.agent.caller import Caller
from swarm.agent.compaction import Compactor
from swarm.agent.dispatch import Dispatcher
from swarm.agent.events import Remark, Sink
from swarm.agent.loop import Agent
from swarm.agent.markup import notice
from swarm.kinds import briefing, gate
from swarm.kinds.display import Display
from swarm.kinds.feed import Feed
from swarm.kinds.leaving import Farewell, Leaving
from swarm.kinds.reporting import report_leaving, report_turn
from swarm.kinds.seat import Role, Seat
from swarm.model.blocks import text_block
from swarm.model.client import Connection, Model
from swarm.team import pace, requests
from swarm.team.post import inbox_of
from swarm.transcript.history import History
from swarm.transcript.records import Input, TurnEnd
from swarm.workspace.processes import end_descendants
from swarm_mailbox.inbox import Entry
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.store import Store

_REDIRECTED = "You were interrupted. The new message takes priority over what you were doing."


class Life:
    def __init__(
        self, store: Store, name: str, role: Role, connection: Connection, sink: Sink, pane: str | None
    ) -> None:
        team = store.read()
        member = team.member(name)
        history = History(store.paths.of(name).transcript)
        display = Display(store, name, history, sink, pane)
        feed = Feed(inbox_of(store, name), history.standing.offset)
        leaving = Leaving(store, name, display.presence.life)
        self.seat = seat = Seat(store, name, history, feed, display, leaving, revived=bool(history.standing.steps))
        if not history.born:
            history.add(briefing.birth_record(seat, role))
        model = Model(connection, member.model or team.model, member.effort or team.effort)
        caller = Caller(model, history, display.emit, self._before_call)
        outputs = store.paths.outputs
        dispatcher = Dispatcher(role.tools, seat, partial(gate.pass_gate, seat), history, display.emit, outputs)
        self._agent = Agent(history, caller, dispatcher, Compactor(caller, outputs), self._take_mail)
        self._work: asyncio.Task[None] | None = None
        self._interrupted = False
        feed.on_arrival, display.on_pause, leaving.on_decided = self._hear, self._agree_if_paused, self._cancel
        dispatcher.recover()
        display.show()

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
                elif self._agent.compaction_wanted:
                    await self._do(self._compact())
                else:
                    briefing.take_mail(seat, with_notices=False)  # what is left wakes nobody
                    seat.display.show("idle", activity="")
                    await seat.feed.changed()
        return leaving.decided

    def interrupt(self) -> None:
        self._interrupted = True
        self._cancel()

    async def finish(self, farewell: Farewell) -> None:
        """All that is left to the caller is to free the lease."""
        seat = self.seat
        requests.withdraw_all(seat.store, seat.name)
        if seat.ran_commands:
            await asyncio.to_thread(end_descendants, seat.display.presence.life)
        mark = inbox_of(seat.store, seat.name).size() if farewell.mark is None else farewell.mark
        stop = {"stopped_by": farewell.by, "stopped_by_name": farewell.by_name, "mark": mark}
        seat.display.show("stopped", activity="", pid=None, pane=None, **stop)
        report_leaving(seat, farewell)

    def _has_mail(self) -> bool:
        return any(briefing.is_shown(self.seat, message) for message in self.seat.feed.messages)

    def _owes_work(self) -> bool:
        """Whoever sends work and then a shutdown request means the work to be seen."""
        feed, asked_at = self.seat.feed, self.seat.leaving.asked_at
        return any(e.message and e.message.type == "message" and e.end < asked_at for e in feed.unread)

    def _hear(self, entry: Entry) -> None:
        self.seat.leaving.hear(entry)
        self._agree_if_paused()
        if entry.message and entry.message.interrupt:
            self.interrupt()
        if entry.message and entry.message.type == "compact_request":
            self._agent.compaction_wanted = True

    def _agree_if_paused(self) -> None:
        if self.seat.leaving.pending and self.seat.display.paused:
            self.seat.leaving.agree()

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

    def _take_mail(self) -> None:
        self.seat.feed.refresh()
        if not (self._interrupted or self.seat.leaving.decided):
            briefing.take_mail(self.seat)

    async def _before_call(self) -> None:
        seat, dispatcher = self.seat, self._agent.dispatcher
        if seat.leaving.agreed:
            seat.leaving.agree()
        if self._work and self._work.cancelling():
            await asyncio.sleep(0)  # the cancellation lands here, before a request goes out
        seat.display.show("working", error="")
        if dispatcher.repeats >= pace.MAX_REPEATS:
            dispatcher.repeats = 0
            pace.note_loop(seat.store, seat.name)
        await gate.may_spend(seat)

    async def _turn(self) -> None:
        seat, history = self.seat, self.seat.history
        if not history.standing.in_turn:
            briefing.take_mail(seat)
        seat.display.show("working", error="")
        try:
            self._end_turn(await self._agent.turn(), None)
        except SwarmError as error:
            self._end_turn("", str(error))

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
        report_turn(seat, text, error)
        seat.history.add(TurnEnd(error=error))

    def _break_off(self) -> None:
        seat, history = self.seat, self.seat.history
        self._interrupted = False
        if not history.standing.in_turn or history.final_text is not None:
            return
        requests.withdraw_all(seat.store, seat.name)
        self._agent.dispatcher.close_open_calls("you were interrupted")
        if any(message.interrupt for message in seat.feed.messages):
            history.add(Input(content=[text_block(notice(_REDIRECTED))]))
        else:
            history.add(Input(content=[text_block(notice("The person interrupted you here."))]))
            self._end_turn("", "The person interrupted it.")
