"""The files and flags that make an interactive `claude` a member. The person's own settings are not touched."""

import json
import shlex
import sys
import uuid
from pathlib import Path

from swarm.backends.claude_code.hooks import folder_of
from swarm.launcher.sockets import address
from swarm.providers.registry import without_credentials
from swarm.runtime.context import ToolContext
from swarm.runtime.prompt import identity
from swarm.tools.outside_members import TOOLS_LISTED
from swarm.tools.registry import read_prompt
from swarm_teamfiles.files import make_private_folder, replace_file

_HOOKS = (
    *("UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"),
    *("Stop", "StopFailure", "Notification"),
)

_A_WEEK = 7 * 24 * 3600

# swarm's gate decides each call. Claude's own bypass mode would need a dialog, and its dontAsk could not be lifted.
_MODES = {"bypassPermissions": "acceptEdits", "dontAsk": "default"}


def claude_environment(context: ToolContext, inherited: dict[str, str]) -> dict[str, str]:
    """It keeps the credentials itself. The script that it runs before each command drops them."""
    script, theirs = folder_of(context) / "before-commands.sh", inherited.get("CLAUDE_ENV_FILE")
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


def claude_argv(context: ToolContext) -> list[str]:
    team, member, folder = context.store.read(), context.member, folder_of(context)
    relay = [
        sys.executable,
        "-I",
        "-S",
        str(Path(__file__).with_name("relay.py")),
        str(address(context.store.paths.root, context.name)),
    ]
    hook = {"hooks": [{"type": "command", "command": shlex.join(relay), "timeout": _A_WEEK}]}
    server = {
        "command": sys.executable,
        "args": ["-P", "-m", "swarm", "mcp", "--as", context.name],
        "env": context.workspace.owner_variables()
        | {TOOLS_LISTED: str(address(context.store.paths.root, context.name))},
        "alwaysLoad": True,
    }
    permissions = {"allow": ["mcp__swarm"], "deny": list(context.workspace.policy().deny)}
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
    mode, prompt = team.mode_of(member), read_prompt(member.role, "mail", "claude")
    session = (folder / "session").read_text().strip() if (folder / "session").exists() else None
    return [
        *("claude", "--plugin-dir", str(folder / "plugin"), "--settings", str(folder / "settings.json")),
        *("--mcp-config", str(folder / "mcp.json"), *filter(None, [team.mcp_config])),
        *("--permission-mode", _MODES.get(mode, mode), "--model", member.model or team.model),
        *(("--effort", effort) if (effort := member.effort or team.effort) else ()),
        *(("--resume", session) if session else ("--session-id", str(uuid.uuid4()))),
        *("--append-system-prompt", f"{prompt}\n\n{identity(context)}"),
    ]
