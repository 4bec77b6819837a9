"""What `claude` tells a hook, and what that means in swarm's terms."""

import shlex
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from swarm.permissions.access import Access, Reads, Runs, Target, Uses, Writes
from swarm.permissions.rules import OTHER_NAMES, READERS, WRITERS
from swarm.runtime.seat import Seat
from swarm.team.written.claude_settings import claude_folder
from swarm.team.written.definitions import GENERAL_PURPOSE
from swarm.workspace.search import split_pattern
from swarm_teamfiles.schema import FOR_TEAMWORK

_OURS = {f"mcp__swarm__{name}": name for name in (*FOR_TEAMWORK, "ReadInbox", "ListMembers", "Agent")}
# These change nothing outside the session. Every other tool asks, so one that a later claude adds does too.
_HARMLESS = (
    *("ToolSearch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ListAgents", "ReportFindings"),
    *("TodoWrite", "TodoRead", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "CronList"),
)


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

    @property
    def is_swarms_tool(self) -> bool:
        return self.tool_name in _OURS

    @property
    def tool(self) -> str:
        """As rules name it."""
        return _OURS.get(self.tool_name) or OTHER_NAMES.get(self.tool_name, self.tool_name)


def access_of(seat: Seat, hook: Hook) -> Access:
    given, tool = hook.tool_input, hook.tool
    if tool == "Agent":
        kind = str(given.get("subagent_type") or GENERAL_PURPOSE)
        return Uses(tool, harmless=hook.is_swarms_tool or not given.get("isolation"), subject=kind)
    if hook.is_swarms_tool or tool in _HARMLESS:
        return Uses(tool)
    if tool in READERS + WRITERS:
        return _file_access(seat, hook)
    if tool in ("Bash", "Monitor") and "command" in given:
        # Its shell keeps its folder between calls.
        moved = hook.cwd and Path(hook.cwd).resolve() != seat.place.cwd
        return Runs(f"cd {shlex.quote(hook.cwd)} && " * bool(moved) + str(given["command"]))
    if tool == "SendMessage":  # its own, which reaches other sessions and not the team
        return Uses(tool, subject=f"claude:{given.get('to') or given.get('recipient')}", leaves_team=True)
    if tool == "WebFetch":
        return Uses(tool, harmless=False, subject=f"domain:{_host(str(given.get('url')))}")
    return Uses(tool, harmless=False, subject=str(given.get("skill") or "") if tool == "Skill" else "")


def _file_access(seat: Seat, hook: Hook) -> Access:
    given, tool = hook.tool_input, hook.tool
    path = str(given.get("file_path") or given.get("notebook_path") or given.get("path") or ".")
    if tool == "Glob":  # whose pattern may itself lead elsewhere
        path = str(split_pattern(Path(path), str(given.get("pattern") or "*"))[0])
    target = Target.of(Path(path).expanduser(), Path(hook.cwd or seat.place.cwd))
    if tool in READERS:
        return Reads(tool, target)
    is_plan = target.real.parent == (claude_folder() / "plans").resolve() and target.real.suffix == ".md"
    return Uses("ExitPlanMode") if is_plan else Writes(tool, target)


def _host(url: str) -> str:
    try:
        return (urlsplit(url.replace("\\", "/")).hostname or "").rstrip(".")
    except ValueError:
        return ""
