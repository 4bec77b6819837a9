"""What the runtime says on an agent's behalf, at the end of a turn and of a life."""

import asyncio

from swarm.kinds import dream
from swarm.runtime.briefing import is_conversation
from swarm.runtime.leaving import HUNG_UP, Farewell
from swarm.runtime.seat import Seat
from swarm.tasks.record import Ending
from swarm.team import hooks, shutdown
from swarm.team.consent import requests
from swarm.team.mail.farewells import leaving_messages
from swarm.team.mail.post import inbox_of
from swarm.team.mail.routing import deliver
from swarm.team.work import board
from swarm.team.work.task_ends import abandon_tasks, end_task
from swarm.workspace.processes import end_descendants
from swarm_mailbox.message import Message, fit
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.text import headline


def report_turn(seat: Seat, text: str, error: str | None) -> None:
    store, lead = seat.store, seat.store.read().lead.name
    if error:
        text = f"{seat.name}'s turn did not finish. {error} The next message starts it again."
    elif not text and seat.history.standing.acted:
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
    for request in requests.open_requests(seat.store):
        if request.to == seat.name and request.id not in skipped:
            requests.press(seat.store, request.id, remind_first=remind_first)


async def wind_up(seat: Seat, farewell: Farewell) -> None:
    """End what the member started, record how it left, and say so."""
    store, life = seat.store, seat.display.presence.life
    requests.withdraw_all(store, seat.name)
    await seat.jobs.close()
    if seat.link:
        await seat.link.close()
    if seat.ran_commands:
        await asyncio.to_thread(end_descendants, life)
    member = seat.member  # only now, since it fails if the team's folder has been removed
    loses_pane = farewell.how == HUNG_UP and not member.host
    for_good = farewell.finished or farewell.by_name or member.role == "dream"
    for_good |= member.is_temporary and loses_pane and farewell.alone
    for child in store.read().agents if seat.has_delegated and for_good else ():
        if child.parent == seat.name and child.is_temporary:
            shutdown.request_shutdown(store, member, child, force=True)
    if seat.ran_commands or seat.has_delegated or seat.link:
        abandon_tasks(store, deliver, seat.name, life, "stopped")
    if for_good or not member.is_temporary:
        _end_own_task(seat, farewell)
    how = farewell.how + (board.release(store, seat.name) if farewell.by_name or farewell.alone else "")
    mark = inbox_of(store, seat.name).size() if farewell.mark is None else farewell.mark
    stop = {"stopped_by": farewell.by, "stopped_by_name": farewell.by_name, "mark": mark}
    for request in farewell.requests or (None,):
        for message in leaving_messages(store, member, life, how, request):
            deliver(store, message)
    restart = member.is_temporary and not (for_good or loses_pane)  # after a hang-up it waits for a resume
    seat.display.show("stopped", activity="", pid=None, pane=None, restart=restart, **stop)
    if member.role == "lead" and not store.read().closed:
        _press_plans(seat, set(), remind_first=False)


def _end_own_task(seat: Seat, farewell: Farewell) -> None:
    seat.display.show()
    presence, standing = seat.display.presence, seat.history.standing
    status: Ending = "completed"
    if farewell.finished and standing.error:
        status = "failed"
    elif not farewell.finished and (seat.member.is_temporary or any(request.force for request in farewell.requests)):
        status = "killed"
    if seat.member.role == "dream" and status == "completed":
        dream.leave_notes(seat, standing.answer)
    if presence.task:
        summary = standing.error if status == "failed" else f"it {farewell.how}"
        end_task(seat.store, deliver, presence.task, status, summary, standing.answer, presence.progress)
