"""A member that is the real, interactive `claude`. Its hooks report here, and a monitor wakes it for mail."""

import asyncio
import json
import math
import re
import shlex
import sys
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from swarm.agent.transcript import Input, Spent, TurnEnd
from swarm.backends.claude_code.hooks import Answer, CallGate, Hook, folder_of, stop_turn
from swarm.backends.program import ProgramBackend
from swarm.launcher.client import address
from swarm.ops import approvals, models, trust
from swarm.providers import PROVIDERS
from swarm.providers.base import text_block
from swarm.providers.usage import Usage
from swarm.runtime.context import ToolContext
from swarm.runtime.inbox import is_conversation
from swarm.runtime.process import listening
from swarm.runtime.prompt import identity
from swarm.state.mail import inbox_of, post
from swarm.state.members import INTERRUPTED
from swarm.state.requests import open_requests
from swarm.tools import read_prompt
from swarm.tools.outside_members import TOOLS_LISTED
from swarm_mailbox.inbox import take_unread
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import storable

_LOOK_EVERY = 0.1
NUDGE_EVERY = 2.0  # it drops lines that are long or frequent
_SETTLING = 0.3  # a session keeps the tools that it had at its first request, so they must have arrived
_NUDGE = b"You have team mail. Call ReadInbox.\n"
_HOOKS = (
    *("UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"),
    *("Stop", "StopFailure", "Notification"),
)
_A_WEEK = 7 * 24 * 3600
# swarm's gate decides each call. Claude's own bypass mode would need a dialog, and its dontAsk could not be lifted.
_MODES = {"bypassPermissions": "acceptEdits", "dontAsk": "default"}


@dataclass
class ClaudeCodeBackend(ProgramBackend):
    """`claude` begins a turn when it is nudged or typed to. It ends one when the runner lets its Stop hook return."""

    _up: asyncio.Event = field(default_factory=asyncio.Event)  # it has listed swarm's tools
    _monitor: asyncio.StreamWriter | None = None  # a line written here wakes it
    _nudged_for: tuple[int, int] = (0, 0)  # the stretch of the inbox that was unread then
    _nudged_at: float = 0
    _nudge_again_after: float = 0
    _ending: str | SwarmError | None = None  # of the turn, as a hook has told it, until `turn` takes it
    _stop_answer: asyncio.Future[Answer] | None = None

    def argv(self) -> list[str]:
        return claude_argv(self.context)

    def environment(self) -> dict[str, str]:
        return claude_environment(self.context, super().environment())

    async def start(self) -> None:
        store, name, history = self.context.store, self.context.name, self.context.history
        self._calls, self._prompts = CallGate(self.context, self.gate), OpenPrompts()
        if not history.state.spend.unpriced_calls:
            history.add(Spent(spend=Usage(unpriced_calls=1), on="claude, whose cost is not known here"))
        if history.state.in_turn:
            text = "You were restarted in the middle of your work. Check what was done, and go on."
            post(store, Message(sender=name, to=name, type="notice", text=text))
            history.add(TurnEnd())
        approvals.withdraw_all(store, name)
        await self._resources.enter_async_context(listening(address(store.paths.root, name), self._serve, 1 << 28))
        await super().start()

    async def wait_until_up(self) -> None:
        """It may first want the person to log in or trust the folder, and then it stays `starting`."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._up.wait(), 5)
        if not self._up.is_set():
            self.reporter.show(activity="its pane may be showing a question for you")

    def has_work(self) -> bool:
        """Each nudge costs a model call, so one that is ignored is repeated ever less often."""
        self.follow_read_mark()
        if not (self._monitor and any(map(is_conversation, self.context.inbox.messages))):
            return False
        pause = self._nudge_again_after if self._unread_stretch() == self._nudged_for else NUDGE_EVERY
        return time.monotonic() >= self._nudged_at + pause

    async def turn(self, objection: str | None) -> str | None:
        inbox, history = self.context.inbox, self.context.history
        self._answer_stop({"decision": "block", "reason": objection} if objection else {})
        while self._ending is None:
            if self.has_work():
                self._nudge()
            elif not history.state.in_turn and time.monotonic() >= self._nudged_at + NUDGE_EVERY:
                return None
            await inbox.changed(math.inf)
        ending, self._ending = self._ending, None
        self.follow_read_mark()
        if isinstance(ending, SwarmError):
            raise ending
        return ending

    async def idle(self) -> None:
        context = self.context
        self._answer_stop({})
        if not (self._up.is_set() or context.shutdown.pending):
            await context.inbox.changed()  # so it is not shown as idle
        self.follow_read_mark()
        if context.inbox.unread and not any(map(is_conversation, context.inbox.messages)):
            for message in take_unread(inbox_of(context.store, context.name)):  # answers, which it has had
                if is_conversation(message):
                    break

    def on_mail(self, message: Message) -> None:
        shutdown = self.context.shutdown
        if message.type == "shutdown_response" and message.sender == self.context.name:
            with suppress(SwarmError):  # it answered a request of an earlier run
                shutdown.answer(str(message.request_id), approve=bool(message.approve), reason=message.reason)
            if shutdown.agreed:
                shutdown.agree()
        if message.type == "message" and message.sender == USER:
            self.context.history.add(Input(from_person=True))

    def _unread_stretch(self) -> tuple[int, int]:
        return self.context.history.state.offset, self.context.inbox.unread[-1].end

    def _nudge(self) -> None:
        assert self._monitor
        self._monitor.write(_NUDGE)
        was_ignored = self._unread_stretch() == self._nudged_for
        self._nudge_again_after = 2 * (self._nudge_again_after if was_ignored else NUDGE_EVERY)
        self._nudged_for, self._nudged_at = self._unread_stretch(), time.monotonic()
        for delay in (NUDGE_EVERY, self._nudge_again_after):
            asyncio.get_running_loop().call_later(delay + 0.01, self.context.inbox.stir)

    def _answer_stop(self, answer: Answer) -> None:
        """Unless the hook that waits belongs to an ending that `turn` has yet to take."""
        if self._ending is None and self._stop_answer and not self._stop_answer.done():
            self._stop_answer.set_result(answer)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A prompt that the person answers in the pane is withdrawn from the team's requests."""
        hook = Hook.model_validate(json.loads(storable((await reader.readline()).decode(errors="replace"))))
        work = self.in_background(self._be_monitor(writer) if hook.hook_event_name == "monitor" else self._answer(hook))
        endings = [work, asyncio.create_task(reader.read())]
        if hook.hook_event_name == "PermissionRequest":
            endings.append(asyncio.create_task(self._prompts.answered_in_pane(hook)))
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        try:
            if not (work.cancelled() and hook.tool_name):  # with no answer, the hook blocks its call
                answer = work.result() if work.done() and not work.cancelled() else {}
                writer.write(json.dumps(answer).encode() + b"\n")
        finally:
            for ending in endings:
                ending.cancel()
            writer.close()
            self.context.inbox.stir()

    async def _be_monitor(self, writer: asyncio.StreamWriter) -> None:
        await self._up.wait()
        await asyncio.sleep(_SETTLING)
        self._monitor = writer
        self.context.inbox.stir()
        try:
            await asyncio.Future()  # until it hangs up
        finally:
            if self._monitor is writer:
                self._monitor = None

    async def _answer(self, hook: Hook) -> Answer:
        match hook.hook_event_name:
            case "ToolsListed":
                self._up.set()
            case "UserPromptSubmit":
                self._begin_turn(hook)
            case "PreToolUse":
                self._begin_turn(hook)
                try:
                    await self.gate.wait_while_paused()
                except SwarmError as error:
                    self._ending = error if self.context.history.state.in_turn else None  # or another call has ended it
                    return stop_turn(str(error))
                return await self._calls.before(hook)
            case "PermissionRequest":
                return await self._calls.when_it_prompts(hook)
            case "PostToolUse" | "PostToolUseFailure":
                was_answered_in_pane = self._prompts.call_ended(hook)
                if was_answered_in_pane and hook.tool_name == "ExitPlanMode" and not hook.has_failed:
                    self._approve_plan()
                await self._calls.after(hook)
            case "Stop":
                return await self._end_turn(hook, hook.last_assistant_message or "")
            case "StopFailure":
                cause = hook.last_assistant_message or hook.error or "Its call to the model failed."
                return await self._end_turn(hook, SwarmError(cause))
            case "Notification" if hook.notification_type == "idle_prompt" and self.context.history.state.in_turn:
                return await self._end_turn(hook, SwarmError(INTERRUPTED))  # Esc brings no Stop
        return {}

    def _approve_plan(self) -> None:
        """The person has, in the pane."""
        store = self.context.store
        for request in open_requests(store):
            if request.is_plan and request.sender == self.context.name:
                approvals.answer(store, store.read().person, request.id, approve=True)

    def _begin_turn(self, hook: Hook) -> None:
        if not self.context.history.state.in_turn:
            replace_file(folder_of(self.context) / "session", hook.session_id)  # only one with a turn can be resumed
            self.context.history.add(Input(content=[text_block("A turn began.")]))
            self.context.inbox.stir()

    async def _end_turn(self, hook: Hook, ending: str | SwarmError) -> Answer:
        await self._calls.end_commands()
        self._begin_turn(hook)
        self._ending, self._stop_answer = ending, asyncio.get_running_loop().create_future()
        self.context.inbox.stir()
        return await self._stop_answer


class OpenPrompts:
    """The permission prompts that `claude` has open. The person may answer one in its pane, and it does not say so."""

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


def claude_environment(context: ToolContext, inherited: dict[str, str]) -> dict[str, str]:
    """It keeps the credentials itself. The script that it runs before each command drops them."""
    script, theirs = folder_of(context) / "before-commands.sh", inherited.get("CLAUDE_ENV_FILE")
    private = inherited.keys() - models.for_commands(context.store, inherited)
    lines = [f". {shlex.quote(theirs)}"] if theirs else []
    lines.append(shlex.join(["unset", "ANTHROPIC_API_KEY", *sorted(private)]))
    make_private_folder(script.parent)
    replace_file(script, "\n".join(lines), durable=False)
    own = {
        "CLAUDE_ENV_FILE": str(script),
        "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",  # the title is the border's state
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # a proven command runs in a shell of its own, so no cd lasts
    }
    team = context.store.read()
    if switch := PROVIDERS[models.provider_name(context.member.model or team.model)].switch:
        own |= {spec.switch: "0" for spec in PROVIDERS.values() if spec.switch} | {switch: "1"}
    return {name: value for name, value in inherited.items() if name != "CLAUDECODE"} | own


def claude_argv(context: ToolContext) -> list[str]:
    team, member, folder = context.store.read(), context.member, folder_of(context)
    socket = str(address(context.store.paths.root, context.name))
    relay = [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py")), socket]
    hook = {"hooks": [{"type": "command", "command": shlex.join(relay), "timeout": _A_WEEK}]}
    server = {
        "command": sys.executable,
        "args": ["-P", "-m", "swarm", "mcp", "--as", context.name],
        "env": context.workspace.owner_variables() | {TOOLS_LISTED: socket},
        "alwaysLoad": True,
    }
    denied = [rule for rule in context.workspace.policy().deny if not rule.startswith("Network")]
    permissions = {"allow": ["mcp__swarm"], "deny": denied}
    hooks = {event: [hook] for event in _HOOKS}
    # It reads .mcp.json itself, from its own folder. So it is spared its question only if that copy is the trusted one.
    own = [(grants.digest, grants.scripts) for grants in trust.of_mcp_files(context.workspace.roots.cwd)]
    servers = [
        name
        for name, grants in trust.trusted_servers(team, member.project).items()
        if (grants.digest, grants.scripts) in own
    ]
    settings = {"disableAllHooks": False, "hooks": hooks, "permissions": permissions, "enabledMcpjsonServers": servers}
    documents = {
        "settings.json": settings,
        "mcp.json": {"mcpServers": {"swarm": server}},
        "plugin/.claude-plugin/plugin.json": {"name": "swarm", "description": "Wakes this session for team mail"},
        "plugin/monitors/monitors.json": [
            {"name": "mail", "command": shlex.join([*relay, "monitor"]), "description": "Team mail"}
        ],
    }
    for name, document in documents.items():
        make_private_folder((folder / name).parent)
        replace_file(folder / name, json.dumps(document, indent=2), durable=False)
    mode, prompt = team.mode_of(member), read_prompt(member.role, "mail", "claude")
    session = (folder / "session").read_text().strip() if (folder / "session").exists() else None
    return [
        *("claude", "--plugin-dir", str(folder / "plugin"), "--settings", str(folder / "settings.json")),
        *("--mcp-config", str(folder / "mcp.json"), *filter(None, [team.mcp_config])),
        *("--permission-mode", _MODES.get(mode, mode), "--model", models.locate(team, member.model or team.model)[1]),
        *(("--effort", effort) if (effort := member.effort or team.effort) else ()),
        *(("--resume", session) if session else ("--session-id", str(uuid.uuid4()))),
        *("--append-system-prompt", f"{prompt}\n\n{identity(context)}"),
    ]
