"""Bash."""

from pydantic import Field

from swarm.agent.tool import Action, Arguments, Tool
from swarm.kinds.command import Command, command_action
from swarm.runtime.seat import Seat

MAX_COMMAND = 100_000  # the kernel takes no longer argument


class Bash(Arguments):
    """Run a bash command and get its output. It has no terminal and no input.

    Each call starts afresh in the working folder: `cd` and variables do not carry over. Plain commands that
    only read the project (ls, cat, grep, git diff, in pipes and lists) run at once. Variables,
    substitutions and redirects to files usually make a command wait for approval, so keep commands simple, and
    use Read, Edit, Glob and Grep for files. For a server or a long job, set run_in_background rather than using `&`.
    """

    command: str = Field(min_length=1, max_length=MAX_COMMAND, pattern=r"^[^\x00]*$")
    timeout: int = Field(120_000, ge=1, le=3_600_000, description="In milliseconds. Two minutes if not given.")
    description: str | None = Field(None, description="What the command is for, in a few words.")
    run_in_background: bool = Field(False, description="Return at once, with no time limit. You are told when it ends.")
    dangerouslyDisableSandbox: bool = Field(False, description="In a sandboxed team: ask to run outside it.")


async def _bash(arguments: Bash, seat: Seat, call_id: str) -> Action:
    command = Command(
        arguments.command,
        call_id,
        arguments.description,
        timeout=arguments.timeout / 1000,
        background=arguments.run_in_background,
        outside_sandbox=arguments.dangerouslyDisableSandbox,
    )
    return command_action(seat, command)


BASH = Tool(Bash, _bash)
