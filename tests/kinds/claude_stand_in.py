"""A stand-in for `claude` that speaks its hooks, and has no model. `make test-peers` runs the real one.

Each message that it is sent is a JSON list of [tool, input]. It makes those calls, and reports their results as JSON.
As the real one does, it shows a prompt in its pane while the PermissionRequest hook runs, leaves that hook running
after a yes, kills it after a no, and has a `grep` that reads folders.
"""

import asyncio
import html
import json
import os
import re
import sys
from pathlib import Path

import mcp

PIPE = asyncio.subprocess.PIPE


def option(name):
    return Path(sys.argv[sys.argv.index(name) + 1])


HOOKS = json.loads(option("--settings").read_text())["hooks"]
SHELL = '. "$CLAUDE_ENV_FILE"; grep() { command grep -r "$@"; }; eval "$1"'
typed = asyncio.Queue()


async def start_hook(event, **fields):
    process = await asyncio.create_subprocess_shell(
        "exec " + HOOKS[event][0]["hooks"][0]["command"], stdin=PIPE, stdout=PIPE
    )
    given = {"hook_event_name": event, "session_id": "stand-in", "cwd": os.getcwd(), **fields}
    return process, asyncio.create_task(process.communicate(json.dumps(given).encode()))


async def hook(event, **fields):
    _, answer = await start_hook(event, **fields)
    return json.loads((await answer)[0]).get("hookSpecificOutput", {})


async def prompt(about):
    process, answer = await start_hook("PermissionRequest", **about)
    print("Do you want to proceed?", flush=True)
    key = asyncio.create_task(typed.get())
    await asyncio.wait([answer, key], return_when=asyncio.FIRST_COMPLETED)
    if not key.done():
        key.cancel()
        return json.loads(answer.result()[0])["hookSpecificOutput"]["decision"]
    if key.result() != "y":
        process.kill()
    return {"behavior": "allow" if key.result() == "y" else "deny", "message": "No, in the pane"}


async def make_call(swarm, tool, given):
    about = {"tool_name": tool, "tool_input": given}
    answer = await hook("PreToolUse", **about)
    if answer.get("permissionDecision") == "deny":
        return answer["permissionDecisionReason"]
    if answer.get("permissionDecision") == "ask" or tool == "ExitPlanMode":
        answer = await prompt(about)
        if answer["behavior"] == "deny":
            return answer["message"]
    about["tool_input"] = given = answer.get("updatedInput", given)
    result = "ran"
    if tool == "Bash":
        shell = await asyncio.create_subprocess_exec("bash", "-c", SHELL, "bash", given["command"], stdout=PIPE)
        result = (await shell.communicate())[0].decode()
    elif tool == "Write":
        Path(given["file_path"]).write_text(given["content"])
    elif tool.startswith("mcp__swarm__"):
        result = (await swarm.call_tool(tool.removeprefix("mcp__swarm__"), given)).content[0].text
    await hook("PostToolUse", **about)
    return result


async def main():
    asyncio.get_running_loop().add_reader(0, lambda: typed.put_nowait(os.read(0, 100).decode().strip()))
    config = json.loads(option("--mcp-config").read_text())["mcpServers"]["swarm"]
    server = mcp.StdioServerParameters(command=config["command"], args=config["args"], env=os.environ | config["env"])
    (watcher,) = json.loads((option("--plugin-dir") / "monitors/monitors.json").read_text())
    async with mcp.Client(server) as swarm:
        await swarm.list_tools()
        monitor = await asyncio.create_subprocess_shell(watcher["command"], stdout=PIPE)
        while await monitor.stdout.readline():
            await hook("UserPromptSubmit")
            jobs = re.findall(r"^\[\[.*", await make_call(swarm, "mcp__swarm__ReadInbox", {}), re.MULTILINE)
            results = [await make_call(swarm, *step) for job in jobs for step in json.loads(html.unescape(job))]
            await hook("Stop", last_assistant_message=json.dumps(results) if jobs else "")


asyncio.run(main())
