"""The team's modes and rules, applied to the tool calls of a `claude`."""

import asyncio
import json

from swarm.agent.dispatch import decision
from swarm.agent.events import CallStarted
from swarm.agent.tool import Action, Output
from swarm.kinds.claude.hook import Hook, access_of
from swarm.model.blocks import ToolCall
from swarm.permissions.access import Policy, Uses, Verdict
from swarm.permissions.judge import judge
from swarm.permissions.shell.judging import CLASSIFIER
from swarm.runtime.gate import pass_gate
from swarm.runtime.plans import submit_plan
from swarm.runtime.seat import Seat
from swarm.workspace.diffs import diff
from swarm_teamfiles.names import new_id
from swarm_teamfiles.text import headline, storable

_OURS = "mcp__swarm__"


async def before_call(seat: Seat, hook: Hook, policy: Policy) -> dict[str, object]:
    """The answer to PreToolUse. `ask` makes it prompt even where its own settings would not."""
    tool = hook.tool_name.removeprefix(_OURS)
    access = access_of(seat, hook)
    verdict = await asyncio.to_thread(judge, access or Uses(tool), policy, seat.place)
    if not seat.member.has_tool(tool) and (access or tool == "Agent"):
        verdict = Verdict("deny", "swarm", f"{tool} is not among your tools.")
    if verdict.outcome != "ask":
        _record(seat, hook, verdict)
    if verdict.outcome == "allow" and (access is None or verdict.by == CLASSIFIER):
        return {}  # Claude's own checks come next
    reason = verdict.refusal if verdict.outcome == "deny" else verdict.reason
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": verdict.outcome,
            "permissionDecisionReason": reason,
        }
    }


async def when_it_prompts(seat: Seat, hook: Hook) -> dict[str, object]:
    """The answer to PermissionRequest."""
    answer: dict[str, object] = {"behavior": "allow", "updatedInput": hook.tool_input}
    if hook.tool_name == "AskUserQuestion":
        return {}  # the person answers that in its pane
    if hook.tool_name == "ExitPlanMode":
        output = Output("Whoever judges the plan sees only your plan file. Write it there first.", is_error=True)
        if plan := hook.tool_input.get("plan"):
            output = await submit_plan(seat, str(plan), new_id(""))
        answer |= {"updatedPermissions": [{"type": "setMode", "mode": "default", "destination": "session"}]}
        denial = output.text if output.is_error else None
    else:
        action = Action(
            _title(hook),
            access_of(seat, hook) or Uses(hook.tool_name, harmless=hook.tool_name.startswith(_OURS)),
            _not_ours,
            lambda: _detail(hook),
        )
        call = ToolCall(new_id(""), hook.tool_name, hook.tool_input)
        verdict = await pass_gate(seat, call, action)
        _record(seat, hook, verdict)
        if verdict.command:
            answer["updatedInput"] = hook.tool_input | {"command": verdict.command}
        denial = None if verdict.outcome == "allow" else verdict.refusal
    answer = {"behavior": "deny", "message": denial} if denial else answer
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": answer}}


async def _not_ours(_: Verdict) -> Output:
    raise AssertionError("claude runs its own tools")


def _title(hook: Hook) -> str:
    subject = next((value for value in hook.tool_input.values() if isinstance(value, str)), "")
    return storable(f"{hook.tool_name.removeprefix(_OURS)}({headline(hook.tool_input.get('file_path') or subject)})")


def _detail(hook: Hook) -> str:
    given = hook.tool_input
    if hook.tool_name in ("Write", "Edit"):
        return diff(given.get("old_string"), given.get("new_string", given.get("content")), str(given.get("file_path")))
    return str(given["command"]) if hook.tool_name == "Bash" else json.dumps(given, indent=2, ensure_ascii=False)


def _record(seat: Seat, hook: Hook, verdict: Verdict) -> None:
    seat.history.add(decision(ToolCall("", hook.tool_name, hook.tool_input), _title(hook), verdict))
    if verdict.outcome == "allow":
        seat.display.emit(CallStarted(_title(hook)))
