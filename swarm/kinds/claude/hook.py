"""What `claude` tells a hook, and what that means in swarm's terms."""

import os
import shlex
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from swarm.permissions.access import Access, Reads, Runs, Target, Writes
from swarm.permissions.rules import READERS
from swarm.runtime.seat import Seat

WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit")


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


def access_of(seat: Seat, hook: Hook) -> Access | None:
    """None for a tool that swarm has no counterpart of."""
    given, tool = hook.tool_input, hook.tool_name
    path = str(given.get("file_path") or given.get("notebook_path") or given.get("path") or ".")
    target = Target.of(Path(path).expanduser(), Path(hook.cwd or seat.place.cwd))
    if tool in READERS:
        return Reads(tool, target)
    if tool in WRITERS:
        plans = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", "plans").expanduser().resolve()
        return None if target.real.parent == plans else Writes("Write" if tool == "Write" else "Edit", target)
    if "command" in given and not tool.startswith("mcp__"):
        # Its shell keeps its folder between calls.
        moved = hook.cwd and Path(hook.cwd).resolve() != seat.place.cwd
        return Runs(f"cd {shlex.quote(hook.cwd)} && " * bool(moved) + str(given["command"]))
    return None
