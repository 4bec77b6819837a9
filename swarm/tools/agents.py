"""Agent, Worker and Workflow, which hand a job to another agent."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from swarm.agent.dispatch import Arguments, Tool
from swarm.agent.transcript import Start
from swarm.config.agents import GENERAL_PURPOSE, find_definition
from swarm.config.templates import load_workflow
from swarm.ops import models, shutdown, spawn, worktrees
from swarm.ops.notifications import usage_of
from swarm.ops.spawn import SpawnSpec
from swarm.permissions.access import Uses, Verdict
from swarm.providers.base import Turn, calls_of
from swarm.runtime.context import ToolContext
from swarm.state.tasks import Task
from swarm.tools.files import target_of
from swarm.tools.shell import in_background
from swarm.workspace.base import Action, Output
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import AgentMember, Mode
from swarm_teamfiles.store import Store


class Delegation(Arguments):
    model_config = ConfigDict(title="Agent")

    prompt: str = Field(min_length=1)
    description: str = Field("", description="The job in a few words.")
    name: str | None = Field(None, description="Letters, digits, `-` and `_`.")
    subagent_type: str | None = Field(None, description="One of those in your instructions.")
    model: str | None = Field(
        None, description="`sonnet`, `opus`, `haiku` or a full name or PROVIDER:ID. Yours if not given."
    )
    mode: Mode | None = Field(None, description="Yours if not given, and never wider.")
    run_in_background: bool = False
    isolation: Literal["worktree"] | None = Field(
        None,
        description="It works on a branch of its own, from the last commit, in a copy with the project's environment.",
    )


class Agent(Delegation):
    """Hand a job to another agent. It sees nothing of your conversation, so the prompt must stand alone.

    Without `name` it is a subagent: it does the job, and its answer is this call's result. Use one for a search
    or an investigation that would fill your own context. With run_in_background the answer comes later as a
    notification, and the subagent is denied whatever would need approval.

    With `name` it is a teammate: it stays, can be written to, and reports by mail.
    Several calls in one reply run side by side.
    """

    fork: bool = Field(False, description="A subagent starts with your whole conversation, and shares its cache.")


class Subagent(Agent):
    """Hand a job to a subagent, whose answer is this call's result. It works in your folder, and sees nothing of your
    conversation, so the prompt must stand alone.

    Use one for a search or an investigation that would fill your own context. With run_in_background the answer comes
    later as a notification, and the subagent is denied whatever would need approval. Several calls in one reply run
    side by side.
    """

    # Only the lead can hire a teammate or land a worktree, so nobody else is offered these.
    name: SkipJsonSchema[str | None] = None
    isolation: SkipJsonSchema[Literal["worktree"] | None] = None


class Worker(Delegation):
    """Start a worker. This returns at once, and a task notification brings the result.

    It sees nothing of your conversation, so the prompt must stand alone. `name` is only something to address it
    by, in place of its task id. Start independent workers in one reply.
    """


class Workflow(Arguments):
    """Run a workflow file in the background. A notification brings the result, and a rerun skips finished steps.

    The file is TOML: each `[[steps]]` has an `id`, either `run` (a command) or `agent` (a prompt), and `needs` (ids).
    Steps run side by side where they can. A command gets the result of a needed step `lint` as "$STEP_LINT".
    """

    file_path: str = Field(min_length=1)


def spec_from(arguments: Delegation, store: Store, call_id: str | None) -> SpawnSpec:
    return SpawnSpec(
        name=arguments.name,
        prompt=arguments.prompt,
        description=arguments.description,
        model=arguments.model,
        mode=arguments.mode,
        tool_use_id=call_id,
        worktree=arguments.isolation == "worktree",
        definition=find_definition(kind, Path(store.read().cwd)) if (kind := arguments.subagent_type) else None,
    )


def _action(
    arguments: Delegation, spec: SpawnSpec, context: ToolContext, perform: Callable[[Verdict], Awaitable[Output]]
) -> Action:
    """Sending the work to a provider that the person has not chosen needs their leave."""
    team = context.store.read()
    model = models.for_child(team, spec.model, context.member.model, is_chosen=False) or team.model
    provider, kind = models.provider_name(model), spec.definition.name if spec.definition else GENERAL_PURPOSE
    access = Uses("Agent", harmless=provider in models.names_in_use(team), subject=kind)
    title = f"Agent({': '.join(filter(None, [arguments.name, arguments.description or arguments.prompt]))})"
    return Action(
        title, access, perform, lambda: f"Its model would be {model}. The team has not used {provider} so far."
    )


def hired(member: AgentMember) -> str:
    place = worktrees.describe_place(member) or "It works in your folder."
    return f"{member.name} has started, as task {member.task}. Its report will come as mail.\n{place}"


async def _agent(arguments: Agent, context: ToolContext, call_id: str) -> Action:
    spec = spec_from(arguments, context.store, call_id)
    if arguments.fork and (arguments.name or arguments.model or arguments.subagent_type or arguments.isolation):
        raise SwarmError("A fork is a copy of you, so it takes no name, model, subagent_type or isolation.")

    async def perform(_: Verdict) -> Output:
        if spec.name is not None:
            member = await asyncio.to_thread(spawn.spawn, context.store, context.member, spec)
            return Output(hired(member))
        background, inherits = arguments.run_in_background, fork_of(context) if arguments.fork else None
        subagent = replace(spec, role="subagent", background=background, may_ask=not background, inherits=inherits)
        return await delegate(context, subagent)

    return _action(arguments, spec, context, perform)


async def _worker(arguments: Worker, context: ToolContext, call_id: str) -> Action:
    spec = replace(spec_from(arguments, context.store, call_id), role="worker")
    return _action(arguments, spec, context, lambda _: delegate(context, spec))


async def _workflow(arguments: Workflow, context: ToolContext, call_id: str) -> Action:
    target, shown = target_of(arguments.file_path, context.workspace)

    async def perform(_: Verdict) -> Output:
        if context.member.remote:
            raise SwarmError("Workflows do not run on another machine.")
        if not context.workspace.paths().may_read(target.real):
            raise SwarmError(
                "A workflow file must be one that you can read without approval: in the project or in scratch."
            )
        name = load_workflow(target.real).name or shown
        spec = SpawnSpec(prompt=str(target.real), role="workflow", description=name, tool_use_id=call_id)
        return await delegate(context, spec)

    return Action(f"Workflow({shown})", Uses("Workflow"), perform)


def fork_of(context: ToolContext) -> Start:
    """The parent's conversation as it was last sent and answered, with this round's calls closed."""
    history = context.history
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": "This call is your parent's to finish."}
        for call in calls_of(history.messages[-1]["content"])
    ]
    inherited = [*history.messages, Turn(role="user", content=results)]
    return Start(system=history.system, tools=history.tools, inherited=inherited)


async def delegate(context: ToolContext, spec: SpawnSpec) -> Output:
    """In the foreground, wait for its answer, and take it along if this call is interrupted."""
    spawning = asyncio.create_task(asyncio.to_thread(spawn.spawn, context.store, context.member, spec))
    tasks = context.tasks
    tasks.may_have_open = True
    if spec.background:
        return in_background(context, tasks.files.get(str((await spawning).task)))

    def is_enough(task: Task) -> bool:
        # In a team's shutdown the child stops where it is, so there is nothing more to wait for.
        if any(request.whole_team for request in context.shutdown.pending):
            context.shutdown.agree()
        return task.background

    try:
        id = str((await asyncio.shield(spawning)).task)
        task = await tasks.wait_for(id, math.inf, is_enough)
    except asyncio.CancelledError:
        await asyncio.wait([spawning])
        if not spawning.exception():
            _abandon(context, spawning.result())
        raise
    tasks.end_reading(id, saw_end=task.is_over)
    if not task.is_over:
        return in_background(context, task)
    ending = "" if task.status == "completed" else f"The subagent {task.status}: {task.summary}\n"
    return Output(f"{ending}{task.result}", is_error=bool(ending), note=f"task_id: {task.id}, {usage_of(task)}")


def _abandon(context: ToolContext, child: AgentMember) -> None:
    """If the parent is leaving rather than interrupted, the child's work is kept for when both come back."""
    id = str(child.task)
    doomed = not context.tasks.files.get(id).background and not context.shutdown.decided
    context.tasks.end_reading(id, saw_end=doomed)
    if doomed:
        shutdown.request_shutdown(context.store, context.member, child, force=True)


AGENT = Tool(Agent, _agent, parallel=True)

SUBAGENT = Tool(Subagent, _agent, parallel=True)

WORKER = Tool(Worker, _worker, parallel=True)

WORKFLOW = Tool(Workflow, _workflow)
