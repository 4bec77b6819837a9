"""One life of a member that does work: it waits for mail, takes turns, reports, and leaves."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cached_property, partial

from swarm.agent.compaction import Compactor, MailRoom
from swarm.agent.dispatch import Dispatcher
from swarm.agent.events import Remark
from swarm.agent.loop import Agent
from swarm.agent.markup import notice
from swarm.agent.repair import Repairer
from swarm.agent.retry import ModelCaller
from swarm.agent.transcript import Input, TurnEnd
from swarm.ops import approvals, board, dream, hooks, limits, shutdown
from swarm.ops.lifecycle import HUNG_UP, ExitReason, exit_messages
from swarm.ops.mail import deliver
from swarm.ops.notifications import abandon_tasks, end_task
from swarm.providers.anthropic import Connection, Model
from swarm.providers.base import text_block
from swarm.providers.models import resolve_model
from swarm.runtime import gate, prompt
from swarm.runtime.context import Role, Seat
from swarm.runtime.gate import wait_for_policy
from swarm.runtime.prompt import is_conversation
from swarm.state.mail import inbox_of
from swarm.state.members import StateName
from swarm.state.requests import open_requests
from swarm.state.tasks import Ending
from swarm.workspace.processes import end_descendants
from swarm_mailbox.inbox import Entry
from swarm_mailbox.message import Message, fit
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.text import headline

_REDIRECTED = "You were interrupted. The new message takes priority over what you were doing."


class MemberRunner:
    def __init__(self, seat: Seat, role: Role, connection: Callable[[], Connection]) -> None:
        self.seat, self._role, self._connection = seat, role, connection
        history, display = seat.history, seat.display
        if not history.has_started:
            history.add(prompt.start_record(seat, role))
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
            seat.feed.rewind(seat.history.state.bookmark)

        caller = ModelCaller(self._model(), seat.history, seat.display.emit, self._before_call)
        compactor = Compactor(caller, seat.store.paths.outputs, reread_mail)
        repairer = Repairer(
            seat.history,
            seat.display.emit,
            reread_mail,
            partial(report_withdrawn, seat),
            partial(prompt.start_record, seat, self._role),
        )
        return Agent(seat.history, caller, self._dispatcher, compactor, repairer, self._take_mail)

    def _model(self) -> Model:
        team, member = self.seat.store.read(), self.seat.member
        return Model(self._connection(), resolve_model(member.model or team.model), member.effort or team.effort)

    async def run(self) -> ExitReason:
        """Live until it is decided that the member leaves."""
        seat, history, leaving = self.seat, self.seat.history, self.seat.leaving
        with seat.feed.running():
            while not leaving.decided:
                if self._interrupted:
                    self._break_off()
                if leaving.agreed or (leaving.pending and not history.state.in_turn and not self._owes_work()):
                    leaving.agree()
                elif history.state.in_turn or self._has_mail():
                    await self._do(self._turn())
                elif self._is_finished():
                    leaving.decide(ExitReason("has finished", seat.name, finished=True, mark=history.state.offset))
                elif not self._role.script and self._agent.compaction_wanted:
                    await self._do(self._compact())
                else:
                    await self._rest()
        return leaving.decided

    def interrupt(self) -> None:
        self._interrupted = True
        self._cancel()

    async def finish(self, reason: ExitReason) -> None:
        """All that is left to the caller is to free the lease."""
        await wind_up(self.seat, reason)

    async def _rest(self) -> None:
        seat = self.seat
        if seat.leaving.decided or self._has_mail():
            return
        prompt.take_mail(seat, with_notices=False)  # what is left wakes nobody
        newly_idle = seat.display.member_state.state != "idle" and seat.member.role == "teammate"
        # Before it shows as idle, so that the team is never quiet with work to hand out; and after, for
        # an item that came in between.
        states: tuple[StateName | None, ...] = (None, "idle")
        for state in states:
            seat.display.show(state, activity="")
            if newly_idle:
                board.offer_to_idle(seat.store, seat.name)
        await seat.feed.changed()

    def _has_mail(self) -> bool:
        return any(prompt.is_shown(self.seat, message) for message in self.seat.feed.messages)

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
            t.owner == seat.name and t.agent for t in seat.jobs.task_files.open_tasks() if not t.is_over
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
            prompt.take_mail(self.seat, room)

    async def _before_call(self) -> None:
        seat = self.seat
        if seat.leaving.agreed:
            seat.leaving.agree()
        if self._work and self._work.cancelling():
            await asyncio.sleep(0)  # the cancellation lands here, before a request goes out
        seat.display.show("working", error="")
        if self._dispatcher.repeats >= limits.MAX_REPEATS:
            self._dispatcher.repeats = 0
            limits.note_loop(seat.store, seat.name)
        if seat.member.role == "dream":
            dream.check_budget(seat)
        await gate.may_spend(seat)
        if (model := self._model()) != self._agent.caller.model:  # `resume --model` on a live team
            self._agent.caller.model, self._agent.compactor.named_window = model, None

    async def _turn(self) -> None:
        seat, script = self.seat, self._role.script
        if not seat.history.state.in_turn:
            if not script:
                self._agent.repairer.holds_mail_back = False
            prompt.take_mail(seat, None if script else self._agent.mail_room())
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
        if text or not (history.state.acted and self._is_finished()):
            return text
        history.add(Input(content=[text_block(notice(prompt.NO_ANSWER))]))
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
        if not history.state.in_turn or history.final_text is not None:
            return
        approvals.withdraw_all(seat.store, seat.name)
        self._dispatcher.close_open_calls("you were interrupted")
        if any(message.interrupt for message in seat.feed.messages):
            history.add(Input(content=[text_block(notice(_REDIRECTED))]))
        else:
            history.add(Input(content=[text_block(notice("The person interrupted you here."))]))
            self._end_turn("", "The person interrupted it.")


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
        await wait_for_policy(seat)  # the hooks are in the same file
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


def report_turn(seat: Seat, text: str, error: str | None) -> None:
    store, lead = seat.store, seat.store.read().lead.name
    if error:
        text = f"{seat.name}'s turn did not finish. {error} The next message starts it again."
    elif not text and seat.history.state.acted:
        text = f"{seat.name} finished its turn without a closing message."
    recipients = {USER} if seat.name == lead else {lead, USER} if error else {lead}
    id, reason = seat.id_for("m", "idle"), error and headline(error, 500)
    for to in recipients if text else ():
        deliver(store, Message(id=id, sender=seat.name, to=to, type="idle_notification", text=fit(text), reason=reason))
    if error:
        hooks.call_for_attention(store, seat.name, "failed", text)
    if seat.name == lead:
        seat.feed.refresh()
        unseen = {message.request_id for message in seat.feed.messages}
        _press_plans(seat, unseen, remind_first=not error)


def report_withdrawn(seat: Seat, start: int, end: int, why: str) -> None:
    """Tell who wrote the mail in a stretch of the inbox. It is not quoted, since their model would refuse it too."""
    store = seat.store
    for entry in inbox_of(store, seat.name).read(start):
        message = entry.message
        if entry.end > end:
            break
        if message and is_conversation(message) and message.type != "notice" and store.read().find(message.sender):
            text = (
                f"Your message {message.id} never reached {seat.name}, and was withdrawn. {why} Reword it to try again."
            )
            id = derived_id("m", message.id, "withdrawn")
            deliver(store, Message(id=id, sender=seat.name, to=message.sender, type="notice", text=text))


def _press_plans(seat: Seat, skipped: set[str | None], *, remind_first: bool) -> None:
    for request in open_requests(seat.store):
        if request.to == seat.name and request.id not in skipped:
            approvals.escalate_plan(seat.store, request.id, remind_first=remind_first)


async def wind_up(seat: Seat, reason: ExitReason) -> None:
    """End what the member started, record how it left, and say so."""
    store, run_id = seat.store, seat.display.member_state.run_id
    approvals.withdraw_all(store, seat.name)
    await seat.jobs.close()
    if seat.link:
        await seat.link.close()
    if seat.ran_commands:
        await asyncio.to_thread(end_descendants, run_id)
    member = seat.member  # only now, since it fails if the team's folder has been removed
    loses_pane = reason.how == HUNG_UP and not member.host
    for_good = reason.finished or reason.by_name or member.role == "dream"
    for_good |= member.is_temporary and loses_pane and reason.alone
    for child in store.read().agents if seat.has_delegated and for_good else ():
        if child.parent == seat.name and child.is_temporary:
            shutdown.request_shutdown(store, member, child, force=True)
    if seat.ran_commands or seat.has_delegated or seat.link:
        abandon_tasks(store, deliver, seat.name, run_id, "stopped")
    if for_good or not member.is_temporary:
        _end_own_task(seat, reason)
    how = reason.how + (board.release(store, seat.name) if reason.by_name or reason.alone else "")
    mark = inbox_of(store, seat.name).size() if reason.mark is None else reason.mark
    stop = {"stopped_by": reason.by, "stopped_by_name": reason.by_name, "mark": mark}
    for request in reason.requests or (None,):
        for message in exit_messages(store, member, run_id, how, request):
            deliver(store, message)
    restart = member.is_temporary and not (for_good or loses_pane)  # after a hang-up it waits for a resume
    seat.display.show("stopped", activity="", pid=None, pane=None, restart=restart, **stop)
    if member.role == "lead" and not store.read().closed:
        _press_plans(seat, set(), remind_first=False)


def _end_own_task(seat: Seat, reason: ExitReason) -> None:
    seat.display.show()
    member_state, state = seat.display.member_state, seat.history.state
    status: Ending = "completed"
    if reason.finished and state.error:
        status = "failed"
    elif not reason.finished and (seat.member.is_temporary or any(request.force for request in reason.requests)):
        status = "killed"
    if seat.member.role == "dream" and status == "completed":
        dream.leave_notes(seat, state.answer)
    if member_state.task:
        summary = state.error if status == "failed" else f"it {reason.how}"
        end_task(seat.store, deliver, member_state.task, status, summary, state.answer, member_state.progress)
