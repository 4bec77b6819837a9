"""Bash: a command, in the foreground until someone moves it, or in the background."""

import math
import os
import re
import resource
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil
from pydantic import Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.agent.markup import MAX_RESULT, abridge
from swarm.permissions.access import Runs, Verdict
from swarm.runtime.context import ToolContext
from swarm.runtime.tasks import Outcome
from swarm.state.tasks import Task
from swarm.workspace.base import Action, Output
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import write_all
from swarm_teamfiles.names import new_id
from swarm_teamfiles.text import headline

MAX_COMMAND = 100_000  # the kernel takes no longer argument
_LIMIT = MAX_RESULT - 200

_SPARE_DESCRIPTORS = 80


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


async def _bash(arguments: Bash, context: ToolContext, call_id: str) -> Action:
    command = Command(
        arguments.command,
        call_id,
        arguments.description,
        timeout=arguments.timeout / 1000,
        background=arguments.run_in_background,
        outside_sandbox=arguments.dangerouslyDisableSandbox,
    )
    return command_action(context, command)


@dataclass(frozen=True)
class Command:
    text: str
    tool_use_id: str
    description: str | None = None
    timeout: float | None = None
    background: bool = False
    outside_sandbox: bool = False
    env: dict[str, str] = field(default_factory=dict)


def command_action(context: ToolContext, command: Command) -> Action:
    async def perform(verdict: Verdict) -> Output:
        _check_descriptors()
        task = Task(
            id=new_id("b"),
            type="local_bash",
            description=headline(command.description or command.text),
            owner=context.name,
            run_id=context.run_id,
            tool_use_id=command.tool_use_id,
            background=command.background,
            awaited=not command.background,
        )
        output = context.tasks.files.output_file(task.id)
        context.tasks.start(task, _run(context, command, verdict, output))
        if command.background:
            return in_background(context, task)
        result = await _attend(context, task.id, command.timeout, output)
        return replace(result, is_wait=bool(re.search(r"\bsleep [\d.]", command.text)) and _has_running_task(context))

    return Action(f"Bash({command.text})", Runs(command.text, command.outside_sandbox), perform, lambda: command.text)


def _has_running_task(context: ToolContext) -> bool:
    tasks = context.tasks.files.open_tasks()
    return any(task.owner == context.name and task.type != "monitor_mcp" and not task.is_over for task in tasks)


def _check_descriptors() -> None:
    """Each running command holds a few, and the agent must keep enough to go on."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit != resource.RLIM_INFINITY and psutil.Process().num_fds() > limit - _SPARE_DESCRIPTORS:
        raise SwarmError("Too many commands are running. Let some end, or stop some with TaskStop, and try again.")


def in_background(context: ToolContext, task: Task) -> Output:
    return Output(
        f"Running in the background as task {task.id}. A notification will tell you when it ends. "
        f"Its output goes to {context.tasks.files.output_file(task.id)}"
    )


async def _run(context: ToolContext, command: Command, verdict: Verdict, output: Path) -> Outcome:
    with open(output, "ab", buffering=0) as file:

        def write(data: bytes) -> None:
            if not file.closed:  # what the command left in the background may go on writing
                write_all(file.fileno(), output, data)

        ended = await context.workspace.run(command.text, verdict, command.env, write)
    summary = f"stopped: {ended.problem}" if ended.problem else f"exit status {ended.status}"
    return "failed" if ended.status or ended.problem else "completed", summary, _collect(output)[0]


async def _attend(context: ToolContext, id: str, timeout: float | None, output: Path) -> Output:
    tasks = context.tasks
    try:
        task = await tasks.wait_for(id, timeout or math.inf, lambda task: task.background)
    finally:
        if tasks.files.get(id).background:
            tasks.end_reading(id, saw_end=False)
        else:
            await tasks.cancel(id)
            text, is_whole = _collect(output)
            if is_whole:
                tasks.files.discard(id)
            else:
                tasks.end_reading(id, saw_end=True)
    if task.background:
        return in_background(context, task)
    if task.status == "completed":
        return Output(text)
    ending = task.summary if task.is_over else f"stopped: it timed out after {timeout or 0:g} s"
    ending = f"[{ending[0].upper()}{ending[1:]}]"
    return Output(f"{text}\n{ending}" if text else ending, is_error=True)


def _collect(output: Path) -> tuple[str, bool]:
    """The output, without reading all of a flood, and whether that is the whole of it."""
    with open(output, "rb") as file:
        data = file.read(4 * _LIMIT)
        file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - 4 * _LIMIT))
        text = (data + file.read(4 * _LIMIT)).decode(errors="replace").rstrip("\n")
    return (abridge(text, output, _LIMIT), False) if len(text) > _LIMIT else (text, True)


BASH = Tool(Bash, _bash)
