"""Bash."""

import asyncio
import os
from pathlib import Path

from pydantic import Field

from swarm.agent.markup import MAX_RESULT, abridge
from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.kinds.seat import Seat
from swarm.permissions.access import Runs, Verdict
from swarm.workspace import shell
from swarm.workspace.sandbox import confine
from swarm_teamfiles.names import new_id

MAX_COMMAND = 100_000  # the kernel takes no longer argument


class Bash(Arguments):
    """Run a bash command and get its output. It has no terminal and no input.

    Each call starts afresh in the working folder: `cd` and variables do not carry over. Plain commands that
    only read the project (ls, cat, grep, git diff, in pipes and lists) run at once. Variables,
    substitutions and redirects to files usually make a command wait for approval, so keep commands simple, and
    use Read, Edit, Glob and Grep for files.
    """

    command: str = Field(min_length=1, max_length=MAX_COMMAND, pattern=r"^[^\x00]*$")
    timeout: int = Field(120_000, ge=1, le=3_600_000, description="In milliseconds. Two minutes if not given.")
    description: str | None = Field(None, description="What the command is for, in a few words.")
    dangerouslyDisableSandbox: bool = Field(False, description="In a sandboxed team: ask to run outside it.")


async def _bash(arguments: Bash, seat: Seat, _: str) -> Action:
    async def perform(verdict: Verdict) -> Output:
        env = seat.command_environment()
        argv = shell.bash(verdict.command or arguments.command)
        if verdict.sandboxed:
            argv = await asyncio.to_thread(confine, argv, seat.paths(), env, [])
        output = seat.store.paths.outputs / f"{new_id('o')}.txt"
        ended = await shell.run(argv, seat.place.cwd, env, output, arguments.timeout / 1000)
        ending = f"[Stopped: {ended.problem}]" if ended.problem else f"[Exit status {ended.status}]"
        failed = bool(ended.status or ended.problem)
        return Output("\n".join(filter(None, [_collect(output), ending * failed])), is_error=failed)

    access = Runs(arguments.command, arguments.dangerouslyDisableSandbox)
    return Action(f"Bash({arguments.command})", access, perform, lambda: arguments.command)


def _collect(output: Path) -> str:
    """The output, without reading all of a flood. The file is kept only if the text is not all of it."""
    limit = MAX_RESULT - 200
    with open(output, "rb") as file:
        data = file.read(4 * limit)
        file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - 4 * limit))
        text = (data + file.read(4 * limit)).decode(errors="replace").rstrip("\n")
    if len(text) > limit:
        return abridge(text, output, limit)
    output.unlink()
    return text


BASH = Tool(Bash, _bash)
