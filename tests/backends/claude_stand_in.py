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
import socket
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import warm

PIPE = asyncio.subprocess.PIPE


def option(name):
    return Path(sys.argv[sys.argv.index(name) + 1])


HOOKS = json.loads(option("--settings").read_text())["hooks"]
SHELL = '. "$CLAUDE_ENV_FILE"; grep() { command grep -r "$@"; }; eval "$1"'
typed = asyncio.Queue()


class McpClient:
    """As little of the protocol as it takes. The SDK's client would add a second to each test."""

    async def connect(self, config):
        ours, theirs = socket.socketpair()
        argv, env = [config["command"], *config["args"]], os.environ | config["env"]
        with theirs:
            streams = {"stdin": theirs.fileno(), "stdout": theirs.fileno(), "stderr": 2}
            if address := os.environ.get("WARM_SERVER"):
                warm.Process(address, argv[argv.index("swarm") :], env=env, cwd=os.getcwd(), **streams)
            else:
                subprocess.Popen(argv, env=env, **streams)
        self._reader, self._writer = await asyncio.open_connection(sock=ours)
        client = {"name": "stand-in", "version": "1"}
        await self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._writer.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')

    async def request(self, method, **params):
        self._writer.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        return json.loads(await self._reader.readline())["result"]


async def start_hook(event, **fields):
    process = await asyncio.create_subprocess_shell(
        "exec " + HOOKS[event][0]["hooks"][0]["command"], stdin=PIPE, stdout=PIPE
    )
    given = {"hook_event_name": event, "session_id": "stand-in", "cwd": os.getcwd(), **fields}
    return process, asyncio.create_task(process.communicate(json.dumps(given).encode()))


async def hook(event, **fields):
    _, answer = await start_hook(event, **fields)
    printed = json.loads((await answer)[0])
    return printed.get("hookSpecificOutput", printed)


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
        answer = await swarm.request("tools/call", name=tool.removeprefix("mcp__swarm__"), arguments=given)
        result = answer["content"][0]["text"]
    await hook("PostToolUse", **about, tool_response=result)
    return result


async def main():
    asyncio.get_running_loop().add_reader(0, lambda: typed.put_nowait(os.read(0, 100).decode().strip()))
    config = json.loads(option("--mcp-config").read_text())["mcpServers"]["swarm"]
    (watcher,) = json.loads((option("--plugin-dir") / "monitors/monitors.json").read_text())
    swarm = McpClient()
    await swarm.connect(config)
    await swarm.request("tools/list")
    monitor = await asyncio.create_subprocess_shell(watcher["command"], stdout=PIPE)
    while await monitor.stdout.readline():
        await hook("UserPromptSubmit")
        jobs = re.findall(r"^\[\[.*", await make_call(swarm, "mcp__swarm__ReadInbox", {}), re.MULTILINE)
        results = [await make_call(swarm, *step) for job in jobs for step in json.loads(html.unescape(job))]
        while reason := (await hook("Stop", last_assistant_message=json.dumps(results) if jobs else "")).get("reason"):
            results.append(reason)


asyncio.run(main())
