"""Claude Code's PreToolUse and PostToolUse hooks, around the calls of swarm's own agents. Only trusted ones run."""

import json
import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from swarm.agent.events import Remark
from swarm.config.claude_settings import HookEvent, ToolHook, settings_files
from swarm.ops import trust
from swarm.ops.mail import deliver
from swarm.permissions.access import Policy, Runs, Uses, Verdict
from swarm.providers.base import ToolCall
from swarm.runtime.gate import Gate
from swarm.workspace.base import Action, Output
from swarm.workspace.processes import ScriptResult
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.text import headline, storable

_BY = "a PreToolUse hook"
_OLDER_WORDS = {"block": "deny", "approve": "allow"}


@dataclass
class HookAnswer:
    decision: str = ""  # allow, ask or deny
    reason: str = ""
    context: str = ""  # for the model
    new_input: dict[str, Any] | None = None


@dataclass
class ToolHooks:
    gate: Gate
    _reported: set[str] = field(default_factory=set)

    async def around(self, call: ToolCall, action: Action, prepare: Callable[[ToolCall], Awaitable[Action]]) -> Action:
        """Run the hooks that come before a call. The action that this gives heeds them, and runs those that follow."""
        await self.gate.policy()  # which waits while a settings file is broken
        answers = await self._run_all("PreToolUse", call, action, {}) + await self._lapsed(call, action)
        if new_input := next((answer.new_input for answer in answers if answer.new_input), None):
            call = replace(call, input=_input_of(call) | new_input)
            action = await prepare(call)

        async def perform(verdict: Verdict) -> Output:
            output = await action.perform(verdict)
            facts = {"tool_response": _response(call, output)}
            later = [] if output.is_error else await self._run_all("PostToolUse", call, action, facts)
            said = [answer.context for answer in answers + later]
            said += [answer.reason for answer in later if answer.decision == "deny"]
            notes = [output.note, *(f"A hook says: {text}" for text in said if text)]
            return replace(output, note="\n".join(filter(None, notes)))

        async def judge(policy: Policy) -> Verdict:
            return await self._verdict(action, policy, answers)

        return replace(action, perform=perform, judge=judge if any(one.decision for one in answers) else action.judge)

    async def _verdict(self, action: Action, policy: Policy, answers: list[HookAnswer]) -> Verdict:
        """A hook's yes saves a question, as an allow rule does. It lifts no rule, no plan mode and no sandbox."""
        by_decision = {answer.decision: answer for answer in reversed(answers)}
        if denial := by_decision.get("deny"):
            return Verdict("deny", _BY, denial.reason or "It gave no reason.")
        verdict = await self.gate.judge(action, policy)
        if (question := by_decision.get("ask")) and verdict.outcome != "deny":
            why = question.reason or f"{_BY} asks"
            if policy.mode == "dontAsk":
                return Verdict("deny", "mode dontAsk", f"This needs approval ({why}), and this mode never asks.")
            return replace(verdict, outcome="ask", by="", reason=why, rules=())
        if "allow" in by_decision and not question and verdict.outcome != "allow" and policy.mode != "plan":
            wider = await self.gate.judge(action, replace(policy, mode="bypassPermissions"))
            return replace(wider, by=_BY) if wider.outcome == "allow" else verdict
        return verdict

    @property
    def _project(self) -> Path | None:
        team = self.gate.context.store.read()
        return None if team.kind == "demo" else Path(self.gate.context.member.project or team.cwd)

    async def _applies(self, hook: ToolHook, call: ToolCall, action: Action) -> bool:
        if not hook.matches(_name_of(call, action)):
            return False
        if hook.condition is None:
            return True
        verdict = await self.gate.judge(action, Policy("bypassPermissions", deny=(hook.condition,)))
        return verdict.outcome == "deny"

    async def _lapsed(self, call: ToolCall, action: Action) -> list[HookAnswer]:
        """Whoever changed a guard must not gain by it, so what it guarded asks until it is trusted again."""
        for path, hook in trust.lapsed_guards(self._project) if self._project else ():
            if await self._applies(hook, call, action):
                return [HookAnswer("ask", f"a hook of {path} guards it, and has changed since `swarm trust`")]
        return []

    async def _run_all(
        self, event: HookEvent, call: ToolCall, action: Action, facts: dict[str, Any]
    ) -> list[HookAnswer]:
        due: dict[str, tuple[trust.Grants, ToolHook]] = {}
        with suppress(SwarmError) if event == "PostToolUse" else nullcontext():  # the call may have broken the file
            for grants in trust.of_settings(list(settings_files(self._project))) if self._project else ():
                for hook in grants.hooks:
                    if hook.event == event and await self._applies(hook, call, action) and grants.state == "trusted":
                        due.setdefault(hook.command, (grants, hook))
        payload = json.dumps(self._payload(event, call, action) | facts) if due else ""
        return [await self._run(grants, hook, payload) for grants, hook in due.values()]

    def _payload(self, event: HookEvent, call: ToolCall, action: Action) -> dict[str, Any]:
        context, given = self.gate.context, _input_of(call)
        cwd = context.member.remote.dir if context.member.remote else str(context.workspace.roots.cwd)
        if isinstance(action.access, Runs):
            given["command"] = action.access.command
        if "file_path" in given:
            given["file_path"] = os.path.normpath(os.path.join(cwd, os.path.expanduser(given["file_path"])))
        return {
            "hook_event_name": event,
            "session_id": f"{context.store.read().id}-{context.name}",
            "transcript_path": str(context.history.path),
            "cwd": cwd,
            "permission_mode": context.store.read().mode_of(context.member),
            "tool_name": _name_of(call, action),
            "tool_input": given,
            "tool_use_id": call.id,
        }

    async def _run(self, grants: trust.Grants, hook: ToolHook, payload: str) -> HookAnswer:
        workspace = self.gate.context.workspace
        folder = grants.folder_to_run_in(workspace.roots.cwd)
        if folder is None:
            return HookAnswer("ask", f"a script of {grants.path} has changed since `swarm trust`")
        scripts = [folder / name for name in grants.scripts]
        result = await workspace.run_hook(hook.command, hook.timeout, payload, folder, scripts)
        answer = _answer_in(result)
        if answer is None:
            self._report_failure(hook, result)
        return HookAnswer(context=answer.context) if answer and hook.is_advisory else answer or HookAnswer()

    def _report_failure(self, hook: ToolHook, result: ScriptResult) -> None:
        how = (
            f"did not end within {hook.timeout:g} s" if result.status is None else f"exited with status {result.status}"
        )
        text = storable(
            f"The {hook.event} hook `{headline(hook.command)}` {how}, and was passed over. {result.errors[-500:]}"
        )
        context = self.gate.context
        if hook.command not in self._reported:
            self._reported.add(hook.command)
            self.gate.reporter.emit(Remark(text.strip(), is_error=True))
            id = derived_id("m", context.run_id, hook.command)
            deliver(context.store, Message(id=id, sender=context.name, to=USER, type="notice", text=text.strip()))


def _name_of(call: ToolCall, action: Action) -> str:
    return (isinstance(action.access, Uses) and action.access.other_name) or call.name


def _input_of(call: ToolCall) -> dict[str, Any]:
    return dict(call.input) if isinstance(call.input, dict) else {}


def _response(call: ToolCall, output: Output) -> dict[str, Any]:
    if call.name == "Bash":
        return {"stdout": output.text, "stderr": "", "interrupted": False}
    path = {"filePath": next(iter(output.saw), _input_of(call)["file_path"])} if "file_path" in _input_of(call) else {}
    return path | {"success": True, "content": output.text}


def _answer_in(result: ScriptResult) -> HookAnswer | None:
    """None if the hook has failed."""
    try:
        said = dict(json.loads(result.output))
        specific = dict(said.get("hookSpecificOutput") or {})
    except (ValueError, TypeError):
        said, specific = {}, {}
    reason = str(specific.get("permissionDecisionReason") or said.get("reason") or "")
    if result.status == 2:
        return HookAnswer("deny", result.errors or reason or result.output)
    if result.status != 0 and not said:
        return None
    if said.get("continue") is False:
        return HookAnswer("deny", f"{said.get('stopReason') or reason} Stop here, and end your turn.".strip())
    decision = str(specific.get("permissionDecision") or said.get("decision") or "")
    new_input = specific.get("updatedInput")
    return HookAnswer(
        _OLDER_WORDS.get(decision, "ask" if decision == "defer" else decision),
        reason,
        str(specific.get("additionalContext") or ""),
        new_input if isinstance(new_input, dict) else None,
    )
