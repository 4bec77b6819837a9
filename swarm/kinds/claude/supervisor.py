"""A member that is the real, interactive `claude`. Its hooks report here, and a monitor wakes it for mail."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from swarm.kinds.claude import gate
from swarm.kinds.claude.edits import EditWatch
from swarm.kinds.claude.hook import Hook
from swarm.kinds.claude.prompts import OpenPrompts
from swarm.kinds.claude.setup import claude_argv, claude_environment, folder_of
from swarm.kinds.program import Program
from swarm.launcher.sockets import address
from swarm.model.blocks import text_block
from swarm.model.spend import Spend
from swarm.runtime.briefing import is_conversation
from swarm.runtime.gate import sound_policy
from swarm.runtime.idle_check import IdleCheck
from swarm.runtime.listening import listening
from swarm.runtime.reporting import report_turn
from swarm.runtime.seat import Seat
from swarm.team.consent import answers, requests
from swarm.team.mail.post import inbox_of, post
from swarm.team.work import board
from swarm.transcript.records import Input, Spent, TurnEnd
from swarm_mailbox.bookmark import Entry
from swarm_mailbox.message import Message
from swarm_mailbox.reader import take_unread
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import storable

NUDGE_EVERY = 2.0  # it drops lines that are long or frequent
_SETTLING = 0.3  # a session keeps the tools that it had at its first request, so they must have arrived
_NUDGE = b"You have team mail. Call ReadInbox.\n"


class Claude(Program):
    def __init__(self, seat: Seat, prompt: str) -> None:
        super().__init__(seat)
        self._prompt = prompt
        self._up = asyncio.Event()
        self._edits = EditWatch(seat)
        self._prompts = OpenPrompts()
        seat.withdraws_on_cancel = True
        self._idle_check = IdleCheck(seat)
        if not seat.history.standing.spend.unpriced_calls:
            seat.history.add(Spent(spend=Spend(unpriced_calls=1), on="claude, whose cost is not known here"))
        if seat.history.standing.in_turn:
            text = "You were restarted in the middle of your work. Check what was done, and go on."
            post(seat.store, Message(sender=seat.name, to=seat.name, type="notice", text=text))
            seat.history.add(TurnEnd())
        requests.withdraw_all(seat.store, seat.name)

    def argv(self) -> list[str]:
        return claude_argv(self.seat, self._prompt)

    def environment(self) -> dict[str, str]:
        return claude_environment(self.seat, super().environment())

    async def started(self) -> None:
        """It may first want the person to log in or trust the folder, and then it stays `starting`."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._up.wait(), 5)
        if not self._up.is_set():
            self.seat.display.show(activity="its pane may be showing a question for you")

    async def run(self, ready: Callable[[], None]) -> int:
        async with listening(address(self.seat.store.paths.root, self.seat.name), self._serve, 1 << 28):
            return await super().run(ready)

    def is_busy(self) -> bool:
        return self.seat.display.presence.state == "working"

    def hear(self, entry: Entry) -> None:
        super().hear(entry)
        message, seat = entry.message, self.seat
        if message and message.type == "shutdown_response" and message.sender == seat.name:
            with suppress(SwarmError):  # it answered a request of an earlier life
                seat.leaving.answer(str(message.request_id), approve=bool(message.approve), reason=message.reason)
        if message and message.type == "message" and message.sender == USER:
            seat.history.add(Input(from_person=True))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A prompt that the person answers in the pane is withdrawn from the team's requests."""
        hook = Hook.model_validate(json.loads(storable((await reader.readline()).decode(errors="replace"))))
        work = asyncio.create_task(self._nudge(writer) if hook.hook_event_name == "monitor" else self._answer(hook))
        endings: list[asyncio.Task[Any]] = [work, asyncio.create_task(reader.read())]
        if hook.hook_event_name == "PermissionRequest":
            endings.append(asyncio.create_task(self._prompts.answered_in_pane(hook)))
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        try:
            writer.write(json.dumps(work.result() if work.done() else {}).encode() + b"\n")
        finally:
            for ending in endings:
                ending.cancel()
            writer.close()
            self.seat.feed.stir()

    async def _nudge(self, writer: asyncio.StreamWriter) -> dict[str, object]:
        """Each nudge costs a model call, so one that is ignored is repeated ever less often."""
        seat = self.seat
        await self._up.wait()
        await asyncio.sleep(_SETTLING)
        last, pause, due = (0, 0), NUDGE_EVERY, 0.0
        while True:
            self.follow_read_mark()
            if any(map(is_conversation, seat.feed.messages)):
                waiting = (seat.history.standing.offset, seat.feed.unread[-1].end)
                if waiting != last or time.monotonic() >= due:
                    pause = pause * 2 if waiting == last else 2 * NUDGE_EVERY
                    last, due = waiting, time.monotonic() + pause
                    writer.write(_NUDGE)
                    await asyncio.sleep(NUDGE_EVERY)
                    continue
            elif seat.feed.unread and seat.display.presence.state == "idle":
                for message in take_unread(inbox_of(seat.store, seat.name)):
                    if is_conversation(message):
                        break
            await seat.feed.changed(math.inf)

    async def _answer(self, hook: Hook) -> dict[str, object]:
        seat = self.seat
        match hook.hook_event_name:
            case "ToolsListed" if not self._up.is_set():
                self._up.set()
                self._rest()
            case "UserPromptSubmit":
                self._work(hook)
            case "PreToolUse":
                self._work(hook)
                policy = await sound_policy(seat)
                await asyncio.to_thread(self._edits.before, hook)
                return await gate.before_call(seat, hook, policy)
            case "PermissionRequest":
                answer = await gate.when_it_prompts(seat, hook)
                await asyncio.to_thread(self._edits.before, hook)  # others may have changed it during the wait
                return answer
            case "PostToolUseFailure":
                self._prompts.call_ended(hook)
            case "PostToolUse":
                if self._prompts.call_ended(hook) and hook.tool_name == "ExitPlanMode":
                    self._approve_plan()
                await asyncio.to_thread(self._edits.after, hook)
            case "Stop":
                return await self._stop(storable(hook.last_assistant_message or ""))
            case "StopFailure":
                self._end_turn("", hook.last_assistant_message or hook.error or "Its call to the model failed.")
            case "Notification" if hook.notification_type == "idle_prompt" and seat.history.standing.in_turn:
                self._end_turn("", "The person interrupted it.")  # after Esc there is no Stop
        return {}

    def _approve_plan(self) -> None:
        """The person has, in the pane."""
        store = self.seat.store
        for request in requests.open_requests(store):
            if request.is_plan and request.sender == self.seat.name:
                answers.answer(store, store.read().person, request.id, approve=True)

    def _work(self, hook: Hook) -> None:
        seat = self.seat
        if not seat.history.standing.in_turn:
            replace_file(folder_of(seat) / "session", hook.session_id)  # only one with a turn can be resumed
            seat.history.add(Input(content=[text_block("A turn began.")]))
            seat.display.show("working", error="")

    async def _stop(self, text: str) -> dict[str, object]:
        if objection := await self._idle_check.objection(text):
            return {"decision": "block", "reason": objection}
        self._end_turn(self._idle_check.report(text), None)
        return {}

    def _end_turn(self, text: str, error: str | None) -> None:
        self._idle_check = IdleCheck(self.seat)
        self.follow_read_mark()
        report_turn(self.seat, text, error)
        self.seat.history.add(TurnEnd(error=error, result=text))
        self._rest(error or "")

    def _rest(self, error: str = "") -> None:
        self.seat.display.show("idle", activity="", error=error)
        board.offer_to_idle(self.seat.store, self.seat.name)
