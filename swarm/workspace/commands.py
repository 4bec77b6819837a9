"""Running a command in the way that its verdict prescribes."""

import asyncio
from collections.abc import Callable, Mapping

from swarm.permissions.access import Verdict
from swarm.workspace import shell
from swarm.workspace.desk import Desk
from swarm.workspace.sandbox import confine


async def run_allowed(
    command: str, verdict: Verdict, desk: Desk, env: Mapping[str, str], write: Callable[[bytes], None]
) -> shell.Exit:
    argv = shell.bash(verdict.command or command)
    if verdict.sandboxed:
        argv = await asyncio.to_thread(confine, argv, desk.paths(), env)
    return await shell.run(argv, desk.place.cwd, env, write)
