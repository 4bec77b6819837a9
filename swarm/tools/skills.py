"""Skill, and the same for mail in which the person names a skill or a command as `/name arguments`."""

import asyncio
from collections.abc import Awaitable, Callable

from pydantic import ConfigDict, Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.config.projects import MAX_FILE, Project
from swarm.config.skills import Command, Skill, all_skills, find_skill, invocation_in, match_skill
from swarm.permissions.access import Uses, Verdict
from swarm.providers.base import ToolCall
from swarm.runtime.context import ToolContext
from swarm.workspace.base import Action, Output
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER

_MOST_OUTPUT = 20_000  # characters of each command's


class LoadSkill(Arguments):
    """Load a skill: instructions for one kind of job. If a listed one fits your job, load it first."""

    model_config = ConfigDict(title="Skill")

    skill: str = Field(min_length=1)
    args: str = ""


async def _filled(
    skill: Skill, arguments: str, context: ToolContext, id: str, run: Callable[[ToolCall], Awaitable[Output]]
) -> str:
    """Each of its commands is a Bash call like any other. One that is denied or fails says so in its place."""
    texts = []
    for number, part in enumerate(skill.expand(arguments, context.workspace.project().top)):
        if isinstance(part, Command):
            output = await run(ToolCall(f"{id}-{number}", "Bash", {"command": part.text}))
            printed = output.text[:_MOST_OUTPUT]
            part = f"[`{part.text}` did not succeed: {printed}]" if output.is_error else printed
        texts.append(part)
    return "".join(texts)


async def _load(arguments: LoadSkill, context: ToolContext, call_id: str) -> Action:
    skill = find_skill(await asyncio.to_thread(all_skills, context.workspace.project()), arguments.skill)
    if not skill.for_model:
        raise SwarmError(f"Only the person can start {skill.name}, by writing /{skill.name}.")

    async def perform(_: Verdict) -> Output:
        return Output(await _filled(skill, arguments.args, context, call_id, context.run_call), limit=2 * MAX_FILE)

    return Action(f"Skill({f'{skill.name} {arguments.args}'.strip()})", Uses("Skill", subject=skill.name), perform)


def is_from_person(message: Message) -> bool:
    return message.sender == USER and message.type == "message" and not (message.origin or message.generated)


def may_invoke(message: Message) -> bool:
    return is_from_person(message) and bool(invocation_in(message.text))


def _invoked(message: Message, project: Project) -> tuple[Skill, str] | None:
    name, arguments = invocation_in(message.text) or ("", "")
    skill = match_skill(all_skills(project), name) if may_invoke(message) else None
    return (skill, arguments) if skill and skill.for_person else None


def _with_text(message: Message, skill: Skill, text: str) -> str:
    return f"{message.text}\n\nThat stands for the following, from {skill.path}:\n\n{text}"


async def with_skill(message: Message, context: ToolContext, run: Callable[[ToolCall], Awaitable[Output]]) -> str:
    """The message's text, and what it stands for if it names a skill."""
    if invoked := _invoked(message, context.workspace.project()):
        return _with_text(message, invoked[0], await _filled(*invoked, context, message.id, run))
    return message.text


def for_outside_member(message: Message, project: Project) -> Message:
    """swarm cannot run a command for a member that it does not drive, so that is asked to run them itself."""
    if not (invoked := _invoked(message, project)):
        return message
    parts = invoked[0].expand(invoked[1], project.top)
    text = "".join(
        f"[Run this, and use its output here: {one.text}]" if isinstance(one, Command) else one for one in parts
    )
    return message.model_copy(update={"text": _with_text(message, invoked[0], text)})


SKILL = Tool(LoadSkill, _load)
