"""Agent and Workflow."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.kinds.subagent import delegate, fork_of
from swarm.permissions.access import Uses, Verdict
from swarm.runtime.seat import Seat
from swarm.team.members import hiring
from swarm.team.members.terms import Hire
from swarm.team.written.definitions import GENERAL_PURPOSE, find_definition
from swarm.team.written.workflows import load_workflow
from swarm.tools.files import target_of
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Mode
from swarm_teamfiles.store import Store


class Delegation(Arguments):
    model_config = ConfigDict(title="Agent")

    prompt: str = Field(min_length=1)
    description: str = Field("", description="The job in a few words.")
    name: str | None = Field(None, description="Letters, digits, `-` and `_`.")
    subagent_type: str | None = Field(None, description="One of those in your instructions.")
    model: str | None = Field(None, description="`sonnet`, `opus`, `haiku` or a full name. Yours if not given.")
    mode: Mode | None = Field(None, description="Yours if not given, and never wider.")
    run_in_background: bool = False
    isolation: Literal["worktree"] | None = Field(
        None, description="It works on a branch of its own, from the last commit."
    )


class Agent(Delegation):
    """Hand a job to another agent. It sees nothing of your conversation, so the prompt must stand alone.

    Without `name` it is a subagent: it does the job, and its answer is this call's result. Use one for a search
    or an investigation that would fill your own context. With run_in_background the answer comes later as a
    notification, and the subagent is denied whatever would need approval.

    With `name`, which only the lead may give, it is a teammate: it stays, can be written to, and reports by mail.
    Several calls in one reply run side by side.
    """

    fork: bool = Field(False, description="A subagent starts with your whole conversation, and shares its cache.")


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


def hire_from(arguments: Delegation, store: Store, call_id: str | None) -> Hire:
    return Hire(
        name=arguments.name,
        prompt=arguments.prompt,
        description=arguments.description,
        model=arguments.model,
        mode=arguments.mode,
        tool_use_id=call_id,
        worktree=arguments.isolation == "worktree",
        definition=find_definition(kind, Path(store.read().cwd)) if (kind := arguments.subagent_type) else None,
    )


def _access(wanted: Hire) -> Uses:
    return Uses("Agent", subject=wanted.definition.name if wanted.definition else GENERAL_PURPOSE)


def _title(arguments: Delegation) -> str:
    return f"Agent({': '.join(filter(None, [arguments.name, arguments.description or arguments.prompt]))})"


async def _agent(arguments: Agent, seat: Seat, call_id: str) -> Action:
    wanted = hire_from(arguments, seat.store, call_id)
    if arguments.fork and (arguments.name or arguments.model or arguments.subagent_type or arguments.isolation):
        raise SwarmError("A fork is a copy of you, so it takes no name, model, subagent_type or isolation.")

    async def perform(_: Verdict) -> Output:
        if wanted.name is not None:
            member = await asyncio.to_thread(hiring.hire, seat.store, seat.member, wanted)
            return Output(f"{member.name} has started, as task {member.task}. Its report will come as mail.")
        background, inherits = arguments.run_in_background, fork_of(seat) if arguments.fork else None
        return await delegate(
            seat, replace(wanted, role="subagent", background=background, may_ask=not background, inherits=inherits)
        )

    return Action(_title(arguments), _access(wanted), perform)


async def _worker(arguments: Worker, seat: Seat, call_id: str) -> Action:
    wanted = replace(hire_from(arguments, seat.store, call_id), role="worker")
    return Action(_title(arguments), _access(wanted), lambda _: delegate(seat, wanted))


async def _workflow(arguments: Workflow, seat: Seat, call_id: str) -> Action:
    target, shown = target_of(arguments.file_path, seat)

    async def perform(_: Verdict) -> Output:
        if seat.link:
            raise SwarmError("Workflows do not run on another machine.")
        if not seat.desk.paths().may_read(target.real):
            raise SwarmError("A workflow file must be one that you can read unasked: in the project or in scratch.")
        name = load_workflow(target.real).name or shown
        return await delegate(
            seat, Hire(prompt=str(target.real), role="workflow", description=name, tool_use_id=call_id)
        )

    return Action(f"Workflow({shown})", Uses("Workflow"), perform)


AGENT = Tool(Agent, _agent, parallel=True)
WORKER = Tool(Worker, _worker, parallel=True)
WORKFLOW = Tool(Workflow, _workflow)
