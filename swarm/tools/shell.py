"""Bash, and TaskOutput and TaskStop for whatever runs in the background."""

import asyncio
import math
import os
import re
import resource
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from pydantic import Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.agent.markup import MAX_RESULT, abridge
from swarm.ops import tasks as task_ops
from swarm.ops.notifications import usage_of
from swarm.permissions.access import Runs, Uses, Verdict
from swarm.runtime.context import ToolContext
from swarm.runtime.tasks import Outcome
from swarm.state.tasks import Task
from swarm.workspace.base import Action, Output
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import size_of, write_all
from swarm_teamfiles.names import new_id
from swarm_teamfiles.text import headline, without_colour

MAX_COMMAND = 100_000  # the kernel takes no longer argument
_LIMIT = MAX_RESULT - 200

_SPARE_DESCRIPTORS = 80
_PAGE = MAX_RESULT - 2000


@dataclass
class _Span:
    """When a command ran, on the monotonic clock."""

    began: float
    ended: float = math.inf


class Bash(Arguments):
    """Run a bash command and get its output. It has no terminal and no input.

    Each call starts afresh in the working folder: `cd` and variables do not carry over. In a mode in which commands
    need approval, plain ones that only read the project (ls, cat, grep, git diff, in pipes and lists) still run at
    once, unless they have variables, substitutions or redirects to files. For a server or a long job, set
    run_in_background rather than using `&`.
    """

    command: str = Field(min_length=1, max_length=MAX_COMMAND, pattern=r"^[^\x00]*$")
    timeout: int = Field(120_000, ge=1, le=3_600_000, description="In milliseconds. Two minutes if not given.")
    description: str | None = Field(None, description="What the command is for, in a few words.")
    run_in_background: bool = Field(False, description="Return at once, with no time limit. You are told when it ends.")
    dangerouslyDisableSandbox: bool = Field(False, description="In a sandboxed team: ask to run outside it.")


async def prepare_command(
    arguments: Bash, context: ToolContext, call_id: str, env: dict[str, str] | None = None
) -> Action:
    async def perform(verdict: Verdict) -> Output:
        _check_descriptors()
        task = Task(
            id=new_id("b"),
            type="local_bash",
            description=headline(arguments.description or arguments.command),
            owner=context.name,
            run_id=context.run_id,
            tool_use_id=call_id,
            background=arguments.run_in_background,
            awaited=not arguments.run_in_background,
        )
        output, span = context.tasks.files.output_file(task.id), _Span(time.monotonic())
        context.tasks.start(task, _run(context, arguments.command, env or {}, verdict, output, span))
        if arguments.run_in_background:
            return in_background(context, task)
        result = await _attend(context, task.id, arguments.timeout / 1000, output, span)
        is_wait = bool(re.search(r"\bsleep [\d.]", arguments.command)) and _has_running_task(context)
        places = _paths_in(arguments.command, context.workspace.roots.cwd)
        return replace(result, is_wait=is_wait, instructions=context.workspace.instructions_near(places))

    return Action(
        f"Bash({arguments.command})",
        Runs(arguments.command, arguments.dangerouslyDisableSandbox),
        perform,
        lambda: arguments.command,
    )


def _paths_in(command: str, cwd: Path) -> list[Path]:
    """Where a command seems to work, as far as its words name what is there."""
    words = dict.fromkeys(re.findall(r"[\w./@+-]+", command[:2000]))
    paths = (os.path.normpath(os.path.join(cwd, word)) for word in words)
    return [Path(path) for path in paths if os.path.exists(path)]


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


async def _run(
    context: ToolContext, command: str, env: dict[str, str], verdict: Verdict, output: Path, span: _Span
) -> Outcome:
    with open(output, "ab", buffering=0) as file:

        def write(data: bytes) -> None:
            if not file.closed:  # what the command left in the background may go on writing
                write_all(file.fileno(), output, data)

        ended = await context.workspace.run(command, verdict, env, write)
    span.ended = time.monotonic()
    for host in ended.wanted:  # on another machine, a command cannot wait for the answer
        context.hosts.ask(host)
    summary = f"stopped: {ended.problem}" if ended.problem else f"exit status {ended.status}"
    return "failed" if ended.status or ended.problem else "completed", summary, _collect(output)[0]


async def _wait_for_command(context: ToolContext, id: str, timeout: float, span: _Span) -> Task:
    """Its time starts again after a question about a host. One that it has raised is waited for even after its end."""
    hosts, tasks = context.hosts, context.tasks

    def is_asking() -> bool:
        return bool(hosts.open_since(span.began))

    task = await tasks.wait_for(id, timeout, lambda task: task.background or is_asking())
    while is_asking() and not (task.background or task.is_over):
        with hosts.waiting(hosts.open_since(span.began)):
            await tasks.wait_for(id, math.inf, lambda task: task.background or not is_asking())
        task = await tasks.wait_for(id, timeout, lambda task: task.background or is_asking())
    if not task.background and (raised := hosts.opened_since(span.began)):
        with hosts.waiting(raised):
            await hosts.answers(raised)
    return task


async def _attend(context: ToolContext, id: str, timeout: float, output: Path, span: _Span) -> Output:
    tasks = context.tasks
    try:
        task = await _wait_for_command(context, id, timeout, span)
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
    too_late = context.hosts.allowed_too_late(span.began, span.ended)
    note = f"{', '.join(too_late)} has been allowed since. Run the command again." if too_late else ""
    if task.status == "completed":
        return Output(text, note=note)
    ending = task.summary if task.is_over else f"stopped: it timed out after {timeout:g} s"
    ending = f"[{ending[0].upper()}{ending[1:]}]"
    return Output(f"{text}\n{ending}" if text else ending, is_error=True, note=note)


def _collect(output: Path) -> tuple[str, bool]:
    """The output, without reading all of a flood, and whether that is the whole of it."""
    with open(output, "rb") as file:
        data = file.read(4 * _LIMIT)
        file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - 4 * _LIMIT))
        data += file.read(4 * _LIMIT)
        is_all = len(data) == file.tell()
    text = without_colour(data.decode(errors="replace")).rstrip("\n")
    if is_all and len(text) <= _LIMIT:
        return text, True
    return abridge(text, output, min(_LIMIT, len(text))), False


class TaskOutput(Arguments):
    """Get a background task's status and what it has written since you last looked.

    It returns early if mail comes. You need not call it to learn of a task's end: a notification wakes you.
    """

    task_id: str
    block: bool = Field(True, description="Wait for the task to end. True if not given.")
    timeout: int = Field(30_000, ge=0, le=3_600_000, description="How long to wait, in milliseconds.")


class TaskStop(Arguments):
    """Stop a task at once: a command, a subagent, a worker, a workflow or a teammate."""

    task_id: str = Field(description="Its id, or an agent's name.")


async def _output(arguments: TaskOutput, context: ToolContext, _: str) -> Action:
    def has_other_mail(task: Task) -> bool:
        return any((message.task or {}).get("task-id") != task.id for message in context.waiting_mail())

    async def perform(_: Verdict) -> Output:
        tasks, task = context.tasks, task_ops.find_task(context.store, arguments.task_id)
        mine = task.owner == context.name
        if mine:
            tasks.begin_reading(task.id)
        try:
            task = await tasks.wait_for(task.id, arguments.timeout / 1000 if arguments.block else 0, has_other_mail)
        finally:
            if mine:
                tasks.end_reading(task.id, saw_end=task.is_over)
        is_wait = arguments.block and arguments.timeout > 0 and not task.is_over
        return Output(_describe(context, task_ops.with_progress(context.store, task), mine), is_wait=is_wait)

    return Action(f"TaskOutput({arguments.task_id})", Uses("TaskOutput"), perform)


def _describe(context: ToolContext, task: Task, mine: bool) -> str:
    task_files = context.tasks.files
    path, start = task_files.output_file(task.id), task.read_offset if mine else 0
    skipped = max(size_of(path) - start - _PAGE, 0)  # the newest output is what tells how it is going
    text, offset = task_files.read_output(task.id, start + skipped, _PAGE)
    if mine:
        with task_files.edit(task.id) as edited:
            edited.read_offset = offset
    lines = [f"Task {task.id} is {task.status}" + (f": {task.summary}" if task.summary else ".")]
    if task.progress:
        lines.append(usage_of(task))
    if skipped:
        lines.append(f"[{skipped:,} bytes skipped. The whole is in {path} ]")
    return "\n".join([*lines, without_colour(text).rstrip("\n") or "(no new output)"])


async def _stop(arguments: TaskStop, context: ToolContext, _: str) -> Action:
    async def perform(_: Verdict) -> Output:
        task = task_ops.find_task(context.store, arguments.task_id)
        mine = task.owner == context.name and not task.is_over
        if mine:
            context.tasks.begin_reading(task.id)
        try:
            task = await asyncio.to_thread(task_ops.kill, context.store, context.member, task.id)
        finally:
            if mine:
                context.tasks.end_reading(task.id, saw_end=task.status == "killed")
        return Output(f"Task {task.id} is {task.status}.")

    return Action(f"TaskStop({arguments.task_id})", Uses("TaskStop"), perform)


TASK_OUTPUT = Tool(TaskOutput, _output)
TASK_STOP = Tool(TaskStop, _stop)


BASH = Tool(Bash, prepare_command)
