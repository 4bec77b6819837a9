"""`swarm serve tools`: runs a remote teammate's file and shell tools where the files are. It never sees a key."""

import asyncio
import base64
import os
import platform
import signal
import stat
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from swarm.agent.dispatch import READS_AT_ONCE
from swarm.ops.policy import claude_rules, with_rules
from swarm.permissions.access import Policy, Roots, Runs, Verdict
from swarm.tools import tools_of
from swarm.tools.files import FileTool
from swarm.workspace.base import Action, LocalWorkspace
from swarm.workspace.edits import EditLog
from swarm.workspace.hosts import PROTOCOL, frame
from swarm.workspace.processes import MARKER, end_descendants
from swarm.workspace.sandbox.bubblewrap import check_sandbox
from swarm.workspace.sandbox.session import Sandbox
from swarm.workspace.ssh import HEARTBEAT, MAX_LINE
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import make_private_folder, remove_folder
from swarm_teamfiles.names import new_id
from swarm_teamfiles.paths import swarm_home

_TOOLS = {tool.name: tool for tool in tools_of("teammate") if isinstance(tool, FileTool)}


class Call(BaseModel):
    swarm: int
    id: int = 0
    op: Literal["hello", "review", "perform", "judge", "run", "cancel"]
    dir: str = "."
    policy: Policy = Policy()
    agent: str = ""
    tool: str = ""
    input: dict[str, Any] = {}
    seen: dict[str, str] = {}
    title: str = ""
    access: Runs | None = None
    verdict: Verdict | None = None
    env: dict[str, str] = {}


def _say(**fields: object) -> None:
    with suppress(BrokenPipeError):  # the link is gone, which the end of our input will tell
        sys.stdout.buffer.write(frame(**fields))
        sys.stdout.buffer.flush()


class ToolServer:
    def __init__(self) -> None:
        self._run_id = new_id("l")
        self._performing = asyncio.Semaphore(READS_AT_ONCE)
        self._running: dict[int, asyncio.Task[None]] = {}
        self._policy = Policy()  # of the latest call
        self._sandbox: Sandbox | None = None
        self._own = swarm_home() / "remote/sandboxes" / self._run_id

    def _workspace(self, call: Call) -> LocalWorkspace:
        cwd, home = (Path.home() / Path(call.dir).expanduser()).resolve(), swarm_home()
        if not cwd.is_dir():
            raise SwarmError(f"there is no folder {cwd}. Choose one with --on HOST:DIR.")
        make_private_folder(scratch := home / "remote/scratch")
        self._policy = policy = with_rules(call.policy, claude_rules(cwd))
        log, roots = EditLog(home / "remote/history", home / "edits.lock"), Roots(cwd, home, scratch)
        self._sandbox = self._sandbox or Sandbox(self._own, roots, lambda: self._policy, None, lambda _: None)
        variables = {MARKER: self._run_id}
        return LocalWorkspace(call.agent, roots, lambda: policy, lambda: call.seen, log, variables, self._sandbox)

    async def serve(self) -> None:
        """Until the link drops or goes silent. Then every command that it started ends."""
        if not (sys.stdin.isatty() or stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)):
            raise SwarmError("This is what `swarm spawn --on HOST` runs on that host. Its input must be a pipe.")
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_LINE)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        for number in (signal.SIGHUP, signal.SIGTERM):
            loop.add_signal_handler(number, reader.feed_eof)
        with suppress(TimeoutError):
            while (line := await asyncio.wait_for(reader.readline(), 4 * HEARTBEAT)).endswith(b"\n"):
                self._take(line)
                await asyncio.sleep(0)  # lets a greeting be answered before the end of the input is seen
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        end_descendants(self._run_id)
        if self._sandbox:
            self._sandbox.close()
            remove_folder(self._own)

    def _take(self, line: bytes) -> None:
        try:
            call = Call.model_validate_json(line)
        except ValidationError:
            return _say(id=0, error=f"that is not a call of protocol {PROTOCOL}.")
        if call.op != "cancel":
            self._running[call.id] = asyncio.create_task(self._answer(call))
        elif call.id in self._running:
            self._running[call.id].cancel()

    async def _answer(self, call: Call) -> None:
        try:
            if call.swarm != PROTOCOL:
                raise SwarmError("the protocols differ.")
            operation: Callable[[Call, LocalWorkspace], Awaitable[object]] = getattr(self, f"_{call.op}")
            _say(id=call.id, result=await operation(call, self._workspace(call)))
        except Exception as error:  # the agent's to hear about, as it would be at home
            _say(id=call.id, error=explain(error))
        finally:
            del self._running[call.id]

    async def _hello(self, call: Call, workspace: LocalWorkspace) -> object:
        if call.policy.sandbox:
            check_sandbox()
        instructions = workspace.instructions()
        return {"dir": str(workspace.roots.cwd), "system": platform.system(), "instructions": instructions}

    async def _prepare(self, call: Call, workspace: LocalWorkspace) -> Action:
        tool = _TOOLS[call.tool]
        return await workspace.prepare(tool.operation, tool.arguments.model_validate(call.input))

    async def _review(self, call: Call, workspace: LocalWorkspace) -> object:
        action = await self._prepare(call, workspace)
        verdict = await workspace.judge(action.access, workspace.policy())
        detail = await asyncio.to_thread(action.detail) if verdict.outcome == "ask" else ""
        return {"title": action.title, "verdict": asdict(verdict), "detail": detail}

    async def _perform(self, call: Call, workspace: LocalWorkspace) -> object:
        action = await self._prepare(call, workspace)
        if action.title != call.title:
            raise SwarmError("the path leads somewhere else than when it was allowed. Try again.")
        async with self._performing:
            return asdict(await action.perform(Verdict("allow", "")))

    async def _judge(self, call: Call, workspace: LocalWorkspace) -> object:
        assert call.access
        return asdict(await workspace.judge(call.access, workspace.policy()))

    async def _run(self, call: Call, workspace: LocalWorkspace) -> object:
        assert call.access and call.verdict

        def forward(data: bytes) -> None:
            _say(id=call.id, output=base64.b64encode(data).decode())

        return asdict(await workspace.run(call.access.command, call.verdict, call.env, forward))
