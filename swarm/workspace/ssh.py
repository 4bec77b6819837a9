"""The workspace on another machine, and the connection to the `swarm serve` that runs there."""

import asyncio
import base64
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from swarm.permissions.access import Access, Connects, Policy, Runs, Uses, Verdict
from swarm.permissions.rules import WRITERS
from swarm.workspace.base import Action, FileOperation, LocalWorkspace, Output
from swarm.workspace.commands import Exit
from swarm.workspace.hosts import command_for, failure, frame, is_reply, result_of
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.programs import trusted_environment
from swarm_teamfiles.schema import Remote

HEARTBEAT = 15.0
MAX_LINE = 256 * 1024 * 1024


@dataclass
class SshWorkspace(LocalWorkspace):
    """Calls are judged and run on the other machine. The team's own files, such as scratch, stay on this one."""

    connection: "SshConnection" = field(kw_only=True)

    async def prepare(self, operation: FileOperation, arguments: BaseModel) -> Action:
        given, tool, call = arguments.model_dump(by_alias=True), type(arguments).__name__, self.connection.call
        if Path(given.get("file_path") or given.get("path", ".")).is_relative_to(self.roots.scratch.parent):
            return await super().prepare(operation, arguments)
        seen = dict(self.seen()) if tool in WRITERS else {}
        fields: dict[str, Any] = {"tool": tool, "input": given, "agent": self.agent, "seen": seen}
        first_policy = self.policy()
        first = await call("review", policy=asdict(first_policy), **fields)

        async def judge(policy: Policy) -> Verdict:
            review = first if policy == first_policy else await call("review", policy=asdict(policy), **fields)
            return Verdict(**review["verdict"])

        async def perform(_: Verdict) -> Output:
            output = Output(**await call("perform", policy=asdict(self.policy()), title=first["title"], **fields))
            if output.diff:
                self.on_change()
            return output

        return Action(first["title"], Uses(tool), perform, lambda: first["detail"], judge)

    async def judge(self, access: Access, policy: Policy) -> Verdict:
        if isinstance(access, Runs):
            return Verdict(**await self.connection.call("judge", access=asdict(access), policy=asdict(policy)))
        return await super().judge(access, policy)

    async def run(self, command: str, verdict: Verdict, env: Mapping[str, str], write: Callable[[bytes], None]) -> Exit:
        fields = {"access": {"command": command}, "verdict": asdict(verdict), "policy": asdict(self.policy())}
        ended = await self.connection.call("run", write, env=env, **fields)
        return Exit(ended["status"], ended["problem"], tuple(Connects(**host) for host in ended["wanted"]))

    def instructions(self) -> list[str]:
        return []  # they were fetched at the spawn, and are among the member's own

    def instructions_near(self, paths: Iterable[Path]) -> dict[str, str]:
        return {}  # they come with the results of file tools, from the other machine

    async def close(self) -> None:
        await self.connection.close()
        await super().close()


class SshConnection:
    """It connects when it is first used, and again after a drop."""

    def __init__(self, home: Path, remote: Remote, env: Callable[[], Mapping[str, str]]) -> None:
        """`env` has no credentials, which a scheduler would copy to the other side."""
        self._home, self._remote, self._env = home, remote, env
        self._process: asyncio.subprocess.Process | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._pending: dict[int, tuple[asyncio.Future[bytes], Callable[[bytes], None] | None]] = {}
        self._ids = count()
        self._connecting = asyncio.Lock()

    async def call(self, op: str, on_output: Callable[[bytes], None] | None = None, **fields: object) -> Any:
        async with self._connecting:
            if self._process is None:
                await self._connect()
        id = next(self._ids)
        reply: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._pending[id] = (reply, on_output)
        self._write(id=id, op=op, dir=self._remote.dir, **fields)
        try:
            return result_of(self._remote.host, await reply)
        except asyncio.CancelledError:
            self._write(id=id, op="cancel")
            raise
        finally:
            del self._pending[id]

    async def close(self) -> None:
        """The server ends its commands when its input ends."""
        if (process := self._process) and process.stdin:
            process.stdin.close()
            _, late = await asyncio.wait(self._tasks[:1], timeout=3)
            if late:
                with suppress(ProcessLookupError):
                    process.kill()

    def _write(self, **fields: object) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(frame(**fields))

    async def _connect(self) -> None:
        pipe = asyncio.subprocess.PIPE
        command = command_for(self._home, self._remote.host, "tools")
        self._process = process = await asyncio.create_subprocess_exec(
            *command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=trusted_environment(self._env()),
            limit=MAX_LINE,
            start_new_session=True,
        )
        self._tasks = [asyncio.create_task(self._listen(process)), asyncio.create_task(self._beat())]

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT)
            self._write(id=-1, op="cancel")

    async def _listen(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout and process.stderr
        complaint = asyncio.create_task(process.stderr.read())
        while (line := await process.stdout.readline()).endswith(b"\n"):
            frame = json.loads(line) if is_reply(line) else {}
            reply, on_output = self._pending.get(frame.get("id", -1), (None, None))
            if on_output and "output" in frame:
                on_output(base64.b64decode(frame["output"]))
            elif reply and not reply.done():
                reply.set_result(line)
        self._process = None
        self._tasks[1].cancel()
        lost = [reply for reply, _ in self._pending.values()]
        await asyncio.wait([complaint, asyncio.create_task(process.wait())], timeout=1)
        said = complaint.result().decode(errors="replace") if complaint.done() else ""
        cause = str(failure(self._remote.host, process.returncode, said)).rstrip(".")
        for reply in lost:
            if not reply.done():
                reply.set_exception(
                    SwarmError(f"This call was interrupted, outcome unknown. {cause}. The next call reconnects.")
                )
