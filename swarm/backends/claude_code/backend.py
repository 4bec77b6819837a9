"""A member that is the real, interactive `claude`. Its hooks report here, and a monitor wakes it for mail."""

import asyncio
import json
import math
import re
import shlex
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from swarm.agent.transcript import Input, Spent, TurnEnd
from swarm.backends.claude_code import hooks
from swarm.backends.claude_code.hooks import EditWatch, Hook, folder_of
from swarm.backends.program import Program
from swarm.launcher.sockets import address
from swarm.ops import approvals, board
from swarm.providers.base import text_block
from swarm.providers.registry import without_credentials
from swarm.providers.usage import Usage
from swarm.runtime.context import Seat
from swarm.runtime.gate import wait_for_policy
from swarm.runtime.process import listening
from swarm.runtime.prompt import identity, is_conversation
from swarm.runtime.runner import IdleCheck, report_turn
from swarm.state.mail import inbox_of, post
from swarm.state.requests import open_requests
from swarm_mailbox.inbox import Entry
from swarm_mailbox.message import Message
from swarm_mailbox.reader import take_unread
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import make_private_folder, replace_file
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
        if not seat.history.state.spend.unpriced_calls:
            seat.history.add(Spent(spend=Usage(unpriced_calls=1), on="claude, whose cost is not known here"))
        if seat.history.state.in_turn:
            text = "You were restarted in the middle of your work. Check what was done, and go on."
            post(seat.store, Message(sender=seat.name, to=seat.name, type="notice", text=text))
            seat.history.add(TurnEnd())
        approvals.withdraw_all(seat.store, seat.name)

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
        return self.seat.display.member_state.state == "working"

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
                waiting = (seat.history.state.offset, seat.feed.unread[-1].end)
                if waiting != last or time.monotonic() >= due:
                    pause = pause * 2 if waiting == last else 2 * NUDGE_EVERY
                    last, due = waiting, time.monotonic() + pause
                    writer.write(_NUDGE)
                    await asyncio.sleep(NUDGE_EVERY)
                    continue
            elif seat.feed.unread and seat.display.member_state.state == "idle":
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
                policy = await wait_for_policy(seat)
                await asyncio.to_thread(self._edits.before, hook)
                return await hooks.before_call(seat, hook, policy)
            case "PermissionRequest":
                answer = await hooks.when_it_prompts(seat, hook)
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
            case "Notification" if hook.notification_type == "idle_prompt" and seat.history.state.in_turn:
                self._end_turn("", "The person interrupted it.")  # after Esc there is no Stop
        return {}

    def _approve_plan(self) -> None:
        """The person has, in the pane."""
        store = self.seat.store
        for request in open_requests(store):
            if request.is_plan and request.sender == self.seat.name:
                approvals.answer(store, store.read().person, request.id, approve=True)

    def _work(self, hook: Hook) -> None:
        seat = self.seat
        if not seat.history.state.in_turn:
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


_LOOK_EVERY = 0.1


class OpenPrompts:
    def __init__(self) -> None:
        self._open: list[tuple[Hook, asyncio.Event]] = []

    async def answered_in_pane(self, prompt: Hook) -> None:
        """Return once its call is seen to have begun or ended. After a no, claude hangs up on the hook instead."""
        entry, earlier = (prompt, asyncio.Event()), set(_shells())
        words = re.findall(r"\w+", str(prompt.tool_input.get("command", "")), re.ASCII)
        self._open.append(entry)
        try:
            while not entry[1].is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(entry[1].wait(), _LOOK_EVERY if words else None)
                if words and any(_mentions(shell, words) for shell in set(_shells()) - earlier):
                    return
        finally:
            self._open.remove(entry)

    def call_ended(self, hook: Hook) -> bool:
        """Says whether a prompt for it was still open."""
        for prompt, answered in self._open:
            is_same = prompt.tool_input == hook.tool_input or hook.tool_name == "ExitPlanMode"
            if prompt.tool_name == hook.tool_name and is_same and not answered.is_set():
                answered.set()
                return True
        return False


def _shells() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _mentions(process: psutil.Process, words: list[str]) -> bool:
    """claude quotes the command for its shell, so only the words stay as they were."""
    with suppress(psutil.Error):
        return set(words) <= set(re.findall(r"\w+", " ".join(process.cmdline()), re.ASCII))
    return False


_HOOKS = (
    *("UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"),
    *("Stop", "StopFailure", "Notification"),
)
_A_WEEK = 7 * 24 * 3600
# swarm's gate decides each call. Claude's own bypass mode would need a dialog, and its dontAsk could not be lifted.
_MODES = {"bypassPermissions": "acceptEdits", "dontAsk": "default"}


def claude_environment(seat: Seat, inherited: dict[str, str]) -> dict[str, str]:
    """It keeps the credentials itself. The script that it runs before each command drops them."""
    script, theirs = folder_of(seat) / "before-commands.sh", inherited.get("CLAUDE_ENV_FILE")
    lines = [f". {shlex.quote(theirs)}"] if theirs else []
    lines.append(shlex.join(["unset", "ANTHROPIC_API_KEY", *sorted(inherited.keys() - without_credentials(inherited))]))
    make_private_folder(script.parent)
    replace_file(script, "\n".join(lines), durable=False)
    own = {
        "CLAUDE_ENV_FILE": str(script),
        "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",  # the title is the border's state
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # a proven command runs in a shell of its own, so no cd lasts
    }
    return {name: value for name, value in inherited.items() if name != "CLAUDECODE"} | own


def claude_argv(seat: Seat, prompt: str) -> list[str]:
    team, member, folder = seat.store.read(), seat.member, folder_of(seat)
    relay = [
        sys.executable,
        "-I",
        "-S",
        str(Path(__file__).with_name("relay.py")),
        str(address(seat.store.paths.root, seat.name)),
    ]
    hook = {"hooks": [{"type": "command", "command": shlex.join(relay), "timeout": _A_WEEK}]}
    server = {
        "command": sys.executable,
        "args": ["-P", "-m", "swarm", "mcp", "--as", seat.name],
        "env": seat.marks(),
        "alwaysLoad": True,
    }
    permissions = {"allow": ["mcp__swarm"], "deny": list(seat.desk.policy().deny)}
    hooks = {event: [hook] for event in _HOOKS}
    documents = {
        "settings.json": {"disableAllHooks": False, "hooks": hooks, "permissions": permissions},
        "mcp.json": {"mcpServers": {"swarm": server}},
        "plugin/.claude-plugin/plugin.json": {"name": "swarm", "description": "Wakes this session for team mail"},
        "plugin/monitors/monitors.json": [
            {"name": "mail", "command": shlex.join([*relay, "monitor"]), "description": "Team mail"}
        ],
    }
    for name, document in documents.items():
        make_private_folder((folder / name).parent)
        replace_file(folder / name, json.dumps(document, indent=2), durable=False)
    mode = team.mode_of(member)
    session = (folder / "session").read_text().strip() if (folder / "session").exists() else None
    return [
        *("claude", "--plugin-dir", str(folder / "plugin"), "--settings", str(folder / "settings.json")),
        *("--mcp-config", str(folder / "mcp.json"), *filter(None, [team.mcp_config])),
        *("--permission-mode", _MODES.get(mode, mode), "--model", member.model or team.model),
        *(("--effort", effort) if (effort := member.effort or team.effort) else ()),
        *(("--resume", session) if session else ("--session-id", str(uuid.uuid4()))),
        *("--append-system-prompt", f"{prompt}\n\n{identity(seat)}"),
    ]
