"""What `claude` tells its hooks, and the answers that hold it to the team's modes and rules."""

import asyncio
import json
import shlex
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from swarm.agent.dispatch import decision
from swarm.agent.events import CallEnded, CallStarted
from swarm.agent.markup import MAX_RESULT
from swarm.config.agents import GENERAL_PURPOSE
from swarm.config.projects import claude_folder
from swarm.config.skills import all_skills, match_skill
from swarm.permissions.access import Access, Policy, Reads, Runs, Target, Uses, Verdict, Writes
from swarm.permissions.judge import judge
from swarm.permissions.rules import OTHER_NAMES, READERS, WRITERS, parse_rule
from swarm.permissions.shell import git
from swarm.providers.base import ToolCall
from swarm.runtime.context import ToolContext
from swarm.runtime.gate import Gate
from swarm.tools.messages import submit_plan
from swarm.tools.search import split_pattern
from swarm.workspace import files
from swarm.workspace.base import Action, LocalWorkspace, Output
from swarm.workspace.diffs import diff
from swarm.workspace.processes import system_bash
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import FOR_TEAMWORK
from swarm_teamfiles.text import headline, storable

_OURS = {f"mcp__swarm__{name}": name for name in (*FOR_TEAMWORK, "ReadInbox", "ListMembers", "Agent")}
# These change nothing outside the session. Every other tool asks, so one that a later claude adds does too.
_HARMLESS = (
    *("ToolSearch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ListAgents", "ReportFindings"),
    *("TodoWrite", "TodoRead", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "CronList"),
)


Answer = dict[str, object]  # to a hook


class Hook(BaseModel):
    """What a hook is given. A monitor gives nothing."""

    hook_event_name: str = "monitor"
    session_id: str = ""
    cwd: str = ""
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    last_assistant_message: str | None = None
    notification_type: str = ""
    error: str = ""
    tool_response: Any = None

    @property
    def has_failed(self) -> bool:
        return self.hook_event_name == "PostToolUseFailure"

    @property
    def is_swarms_tool(self) -> bool:
        return self.tool_name in _OURS

    @property
    def tool(self) -> str:
        """As rules name it."""
        return _OURS.get(self.tool_name) or OTHER_NAMES.get(self.tool_name, self.tool_name)


def access_of(context: ToolContext, hook: Hook) -> Access:
    given, tool = hook.tool_input, hook.tool
    if tool == "Agent":
        kind = str(given.get("subagent_type") or GENERAL_PURPOSE)
        return Uses(tool, harmless=hook.is_swarms_tool or not given.get("isolation"), subject=kind)
    if hook.is_swarms_tool or tool in _HARMLESS:
        return Uses(tool)
    if tool in READERS + WRITERS:
        return _file_access(context, hook)
    if tool in ("Bash", "Monitor") and "command" in given:
        # Its shell keeps its folder between calls.
        moved = hook.cwd and Path(hook.cwd).resolve() != context.workspace.roots.cwd
        return Runs(f"cd {shlex.quote(hook.cwd)} && {given['command']}" if moved else str(given["command"]))
    if tool == "SendMessage":  # its own, which reaches other sessions and not the team
        return Uses(tool, subject=f"claude:{given.get('to') or given.get('recipient')}", leaves_team=True)
    if tool == "WebFetch":
        return Uses(tool, harmless=False, subject=f"domain:{_host(str(given.get('url')))}")
    if tool == "Skill":  # one that runs commands or grants tools would do so behind the gate's back
        name = str(given.get("skill") or given.get("command") or "").removeprefix("/").partition(" ")[0]
        skill = match_skill(all_skills(context.workspace.project()), name)
        return Uses(tool, harmless=bool(skill and skill.is_plain_text), subject=name)
    return Uses(tool, harmless=False)


def _file_access(context: ToolContext, hook: Hook) -> Access:
    given, tool = hook.tool_input, hook.tool
    path = str(given.get("file_path") or given.get("notebook_path") or given.get("path") or ".")
    if tool == "Glob":  # whose pattern may itself lead elsewhere
        path = str(split_pattern(Path(path), str(given.get("pattern") or "*"))[0])
    target = Target.of(Path(path).expanduser(), Path(hook.cwd or context.workspace.roots.cwd))
    if tool in READERS:
        return Reads(tool, target)
    is_plan = target.real.parent == (claude_folder() / "plans").resolve() and target.real.suffix == ".md"
    return Uses("ExitPlanMode") if is_plan else Writes(tool, target)


def _host(url: str) -> str:
    try:
        return (urlsplit(url.replace("\\", "/")).hostname or "").rstrip(".")
    except ValueError:
        return ""


def folder_of(context: ToolContext) -> Path:
    return context.store.paths.root / "claude" / context.name


class CallGate:
    """Judges each of its tool calls, and records it as swarm's own agent does, for `peek`, `changes` and `undo`."""

    def __init__(self, context: ToolContext, gate: Gate) -> None:
        self._context, self._gate = context, gate
        self._before: dict[Path, str | None] = {}  # the content of files that it is about to change
        self._as_asked: dict[str, dict[str, Any]] = {}  # by the command that was run in its place
        self._commands: list[tuple[object, AsyncExitStack]] = []  # those that are between two checkpoints

    async def before(self, hook: Hook) -> Answer:
        """The answer to PreToolUse. `ask` makes it prompt even where its own settings would not."""
        context, access = self._context, access_of(self._context, hook)
        verdict = await asyncio.to_thread(_judge, context, hook, access, await self._gate.policy())
        is_harmless = isinstance(access, Uses) and access.harmless and not access.leaves_team
        if not context.member.has_tool(access.tool) and (access.tool == "Agent" or not is_harmless):
            verdict = Verdict("deny", "swarm", f"{access.tool} is not among your tools.")
        await asyncio.to_thread(self._remember_file, access)
        if verdict.outcome != "ask":
            self._record(hook, verdict)
        await self._checkpoint_before(hook, verdict)
        if verdict.outcome == "allow" and is_harmless:
            return {}  # Claude's own checks come next
        answer = _pre_tool_use(verdict.outcome, verdict.refusal if verdict.outcome == "deny" else verdict.reason)
        if verdict.outcome == "allow" and verdict.command:
            answer["updatedInput"] = self._as_judged(hook, verdict)
        return {"hookSpecificOutput": answer}

    async def when_it_prompts(self, hook: Hook) -> Answer:
        """The answer to PermissionRequest."""
        context = self._context
        answer: Answer = {"behavior": "allow", "updatedInput": hook.tool_input}
        if hook.tool_name == "AskUserQuestion":
            return {}  # the person answers that in its pane
        if hook.tool_name == "ExitPlanMode":
            output = Output("Whoever judges the plan sees only your plan file. Write it there first.", is_error=True)
            if plan := hook.tool_input.get("plan"):
                output = await submit_plan(context, str(plan), new_id(""))
            answer["updatedPermissions"] = [{"type": "setMode", "mode": "default", "destination": "session"}]
            denial = output.text if output.is_error else None
        else:
            access = access_of(context, hook)

            async def judged(policy: Policy) -> Verdict:
                return await asyncio.to_thread(_judge, context, hook, access, policy)

            action = Action(_title(hook), access, _not_ours, lambda: _detail(hook), judged)
            verdict = await self._gate.check(ToolCall(new_id(""), hook.tool_name, hook.tool_input), action)
            self._record(hook, verdict)
            await asyncio.to_thread(self._remember_file, access)  # others may have changed it during the wait
            await self._checkpoint_before(hook, verdict)
            answer["updatedInput"] = self._as_judged(hook, verdict)
            denial = None if verdict.outcome == "allow" else verdict.refusal
        if denial:
            answer = {"behavior": "deny", "message": denial}
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": answer}}

    async def after(self, hook: Hook) -> None:
        hook.tool_input = self._as_asked.pop(str(hook.tool_input.get("command")), hook.tool_input)
        access, changes = access_of(self._context, hook), ""
        if isinstance(access, Writes) and access.target.real in self._before and not hook.has_failed:
            changes = await asyncio.to_thread(self._note_edit, access.target.real)
        if isinstance(access, Runs):
            await self._checkpoint_after(hook)
        self._ended(hook, hook.error if hook.has_failed else _result(hook), hook.has_failed, changes)

    async def end_commands(self) -> None:
        """claude does not say when one in the background ends, or that it has refused one."""
        while self._commands:
            await self._commands.pop()[1].aclose()

    @property
    def _workspace(self) -> LocalWorkspace:
        assert isinstance(self._context.workspace, LocalWorkspace)  # --on is refused
        return self._context.workspace

    async def _checkpoint_before(self, hook: Hook, verdict: Verdict) -> None:
        if not isinstance(access_of(self._context, hook), Runs) or verdict.outcome == "deny":
            return
        stack = AsyncExitStack()
        if not verdict.read_only:
            await stack.enter_async_context(self._workspace.checkpointed())
        if verdict.outcome == "ask":  # it is not running while it waits
            await stack.aclose()
        else:
            self._commands.append((hook.tool_input["command"], stack))

    async def _checkpoint_after(self, hook: Hook) -> None:
        entry = next((entry for entry in self._commands if entry[0] == hook.tool_input["command"]), None)
        if entry is None:  # the person allowed it in the pane, at a moment that we were not told of
            async with self._workspace.checkpointed(has_begun=True):
                pass
        elif not hook.tool_input.get("run_in_background"):
            self._commands.remove(entry)
            await entry[1].aclose()

    def _as_judged(self, hook: Hook, verdict: Verdict) -> dict[str, object]:
        """The proof is about plain bash. claude's own shell may be zsh, and has functions in place of grep and find."""
        if not verdict.command:
            return hook.tool_input
        # From a file, since claude takes the function's `rm` of its temporary folder for a danger, and would prompt.
        script = folder_of(self._context) / "git.sh"
        if git.PREAMBLE in verdict.command:
            replace_file(script, git.PREAMBLE, durable=False)
        command = verdict.command.replace(git.PREAMBLE, f". {shlex.quote(str(script))}; ", 1)
        command = shlex.join([system_bash(), "-p", "-c", command])
        self._as_asked[command] = hook.tool_input
        return hook.tool_input | {"command": command}

    def _record(self, hook: Hook, verdict: Verdict) -> None:
        self._context.history.add(decision(ToolCall("", hook.tool_name, hook.tool_input), _title(hook), verdict))
        if verdict.outcome == "allow":
            self._gate.reporter.emit(CallStarted(_title(hook)))
        else:
            self._ended(hook, verdict.refusal, is_error=True)

    def _ended(self, hook: Hook, result: str, is_error: bool, changes: str = "") -> None:
        self._gate.reporter.emit(CallEnded(_title(hook), result[:MAX_RESULT], is_error, changes))
        call = ToolCall("", hook.tool_name, hook.tool_input)
        self._gate.repeats.note(call, result, is_wait=hook.tool in ("TaskOutput", "ReadInbox"))

    def _remember_file(self, access: Access) -> None:
        if isinstance(access, Writes):
            self._before.pop(access.target.real, None)
            with suppress(SwarmError, OSError):  # claude tells its model what is wrong with the file
                self._before[access.target.real] = files.load(access.target.real)

    def _note_edit(self, path: Path) -> str:
        workspace, before, after = self._workspace, self._before.pop(path), files.load(path)
        if before != after:
            workspace.log.note(workspace.edit_of(path, before, after), before, after)
            if not path.is_relative_to(workspace.roots.scratch):
                workspace.on_change()
        return diff(before, after, str(path))


def _pre_tool_use(outcome: str, reason: str) -> Answer:
    return {"hookEventName": "PreToolUse", "permissionDecision": outcome, "permissionDecisionReason": reason}


def stop_turn(reason: str) -> Answer:
    """An answer to PreToolUse that denies the call, and ends the turn."""
    return {"continue": False, "stopReason": reason, "hookSpecificOutput": _pre_tool_use("deny", reason)}


def _result(hook: Hook) -> str:
    match hook.tool_response:
        case None:
            return ""
        case str(text) | {"stdout": str(text)} | {"file": {"content": str(text)}} | [{"text": str(text)}]:
            return text
        case {"filePath": str(path)}:
            return f"Updated {path}."
    return json.dumps(hook.tool_response, ensure_ascii=False)


def _judge(context: ToolContext, hook: Hook, access: Access, policy: Policy) -> Verdict:
    """Its Grep passes over no protected file, so it is judged as the search that it makes."""
    verdict = judge(access, policy, context.workspace.roots)
    if not (verdict.outcome == "allow" and isinstance(access, Reads) and access.tool == "Grep"):
        return verdict
    by_paths = Policy(deny=_of_files(policy.deny), ask=_of_files(policy.ask), allow=_of_files(policy.allow))
    if not access.target.real.is_dir() or (policy.mode == "bypassPermissions" and not (by_paths.deny or by_paths.ask)):
        return verdict
    # A glob brings back files that git ignores.
    choosers = ["--no-ignore"] if hook.tool_input.get("glob") else []
    search = Runs(shlex.join(["rg", "--hidden", "--glob=!.git", *choosers, "x", str(access.target.real)]))
    if judge(search, by_paths, context.workspace.roots).outcome == "allow":
        return verdict
    why = "it may read secrets. Search a narrower folder, or use rg in Bash"
    return Verdict("deny", "mode dontAsk", why) if policy.mode == "dontAsk" else Verdict("ask", "", why)


def _of_files(rules: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(rule for rule in rules if parse_rule(rule).tool in READERS)


async def _not_ours(_: Verdict) -> Output:
    raise AssertionError("claude runs its own tools")


def _title(hook: Hook) -> str:
    subject = next((value for value in hook.tool_input.values() if isinstance(value, str)), "")
    return storable(f"{hook.tool}({headline(hook.tool_input.get('file_path') or subject)})")


def _detail(hook: Hook) -> str:
    given = hook.tool_input
    if hook.tool_name in ("Write", "Edit"):
        return diff(given.get("old_string"), given.get("new_string", given.get("content")), str(given.get("file_path")))
    return str(given["command"]) if hook.tool_name == "Bash" else json.dumps(given, indent=2, ensure_ascii=False)
