"""What a tool is, and running the tool calls of one reply. Every call passes the gate here."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from inspect import cleandoc
from itertools import groupby
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from swarm.agent.events import CallEnded, CallStarted, Sink
from swarm.agent.markup import MAX_RESULT, bounded
from swarm.agent.transcript import Decision, History, Result
from swarm.permissions.access import Reads, Verdict
from swarm.providers.base import Block, ToolCall, text_block
from swarm.workspace.base import Action, Output
from swarm_teamfiles.errors import SwarmError, explain, problems
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.text import storable

Context = TypeVar("Context")
DENIALS_BEFORE_ADVICE = 3
# Whatever one reply asks for must fit in memory, in the limit on open files and in a request.
READS_AT_ONCE = 4
MAX_IMAGE_BYTES_IN_A_ROUND = 16_000_000
_ADVICE = (
    "\nThat makes {} denied calls in a row. Do not keep trying variations: change course, "
    "or end your turn and report what you need and why."
)


class Arguments(BaseModel):
    """A tool's input. The subclass's name is the tool's, and its docstring is what the model is told."""

    model_config = ConfigDict(extra="forbid")


class _PlainSchema(GenerateJsonSchema):
    """No titles, and an optional argument is simply not required."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Block:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Block:
        return self.generate_inner(schema["schema"])


@dataclass
class Tool(Generic[Context]):
    arguments: type[BaseModel]
    prepare: Callable[[Any, Context, str], Awaitable[Action]]  # given the arguments, a context and the call's id
    parallel: bool = False  # may run beside its like
    repeatable: bool = False  # running it again after a crash has no second effect
    given: Block | None = None  # a definition that comes from elsewhere

    @cached_property
    def definition(self) -> Block:
        return self.given or define(self.arguments)

    @property
    def name(self) -> str:
        return str(self.definition["name"])


@cache
def define(arguments: type[BaseModel]) -> Block:
    schema = arguments.model_json_schema(schema_generator=_PlainSchema)
    name = schema.pop("title")
    for part in schema.get("$defs", {}).values():
        part.pop("title", None)
    schema.pop("description", None)
    return {"name": name, "description": cleandoc(arguments.__doc__ or ""), "input_schema": schema}


def fingerprint(call: ToolCall) -> str:
    """The same for calls that do the same: a new description does not make a new call."""
    given = call.input if isinstance(call.input, dict) else {}
    return derived_id("f", call.name, sorted((k, v) for k, v in given.items() if k not in ("description", "timeout")))


def decision(call: ToolCall, title: str, verdict: Verdict) -> Decision:
    allowed = verdict.outcome == "allow"
    return Decision(
        call=call.id,
        action=storable(title),
        allowed=allowed,
        by=verdict.by,
        reason=storable(verdict.reason),
        remember=fingerprint(call) if verdict.by == USER and not allowed else None,
    )


class RepeatCounter:
    """How often in a row one call has given one result."""

    def __init__(self) -> None:
        self.count = 0
        self._last: tuple[str, str] | None = None

    def note(self, call: ToolCall, result: str, *, is_wait: bool = False) -> None:
        this = (fingerprint(call), result)
        self.count = self.count + 1 if this == self._last and not is_wait else 1
        self._last = this


# Given a call, its action, and a way to prepare another in its place. Gives the action to gate and to perform.
Hooks = Callable[[ToolCall, Action, Callable[[ToolCall], Awaitable[Action]]], Awaitable[Action]]


@dataclass
class Dispatcher(Generic[Context]):
    tools: Callable[[], Sequence[Tool[Context]]]
    context: Context
    gate: Callable[[ToolCall, Action], Awaitable[Verdict]]  # asks if it must, and gives allow or deny
    history: History
    emit: Sink
    outputs: Path
    repeats: RepeatCounter = field(default_factory=RepeatCounter)
    hooks: Hooks | None = None
    _reading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(READS_AT_ONCE))
    _image_bytes: int = 0

    async def run_open_calls(self) -> None:
        def runs_beside_others(call: ToolCall) -> bool:
            return bool((tool := self._tool(call)) and tool.parallel)

        self._image_bytes = 0
        for parallel, group in groupby(self.history.open_calls, runs_beside_others):
            calls = list(group)
            if parallel and len(calls) > 1:
                async with asyncio.TaskGroup() as tasks:
                    for call in calls:
                        tasks.create_task(self._run(call))
            else:
                for call in calls:
                    await self._run(call)

    def recover(self) -> None:
        """After a restart: a call that may have had its effect is never run again automatically."""
        begun_calls = [call for call in self.history.open_calls if call.id in self.history.begun_calls]
        if not all((tool := self._tool(call)) and tool.repeatable for call in begun_calls):
            self.close_open_calls("the agent was restarted")

    def close_open_calls(self, why: str) -> None:
        for call in self.history.open_calls:
            if call.id in self.history.begun_calls:
                text = f"This call was interrupted, outcome unknown: {why}. Check what it did before you repeat it."
            else:
                text = f"This call was interrupted before it ran: {why}."
            self.history.add(Result(call=call.id, content=text, is_error=True))

    def _tool(self, call: ToolCall) -> Tool[Context] | None:
        return next((tool for tool in self.tools() if tool.name == call.name), None)

    async def _run(self, call: ToolCall) -> None:
        title, output = await self._attempt(call)
        text = f"{output.text}\n\n[{output.note}]" if output.note else output.text
        text = bounded(storable(text), self.outputs, output.limit or MAX_RESULT) or "(no output)"
        content = [*output.images, text_block(text)] if output.images else text
        known = self.history.state.instructions
        news = {storable(name): storable(one) for name, one in output.instructions.items() if known.get(name) != one}
        self.history.add(
            Result(call=call.id, content=content, is_error=output.is_error, saw=output.saw, instructions=news)
        )
        self.emit(CallEnded(title, text, output.is_error, output.diff))
        self.repeats.note(call, text, is_wait=output.is_wait)

    async def run_call(self, call: ToolCall) -> Output:
        """One that is not the model's own, and so leaves no result in the conversation."""
        title, output = await self._attempt(call)
        self.emit(CallEnded(title, output.text, output.is_error, output.diff))
        return replace(output, text=storable(output.text))

    async def _attempt(self, call: ToolCall) -> tuple[str, Output]:
        title = call.name
        try:
            action = await self.with_hooks(call, await self._prepare(call))
            title = action.title
            output = await self.perform(call, action)
            self._count_images(output)
        except Exception as error:  # whatever a tool raises is the model's to hear about
            output = Output(explain(error), is_error=True)
        return title, output

    async def with_hooks(self, call: ToolCall, action: Action) -> Action:
        return await self.hooks(call, action, self._prepare) if self.hooks else action

    def _count_images(self, output: Output) -> None:
        size = sum(len(image["source"]["data"]) for image in output.images)
        if self._image_bytes + size > MAX_IMAGE_BYTES_IN_A_ROUND:
            raise SwarmError("This reply has asked for more images than one request can hold. Ask again in the next.")
        self._image_bytes += size

    async def _prepare(self, call: ToolCall) -> Action:
        tool = self._tool(call)
        if tool is None:
            names = ", ".join(tool.name for tool in self.tools())
            raise SwarmError(f"There is no tool {call.name!r}. Yours are: {names}.")
        try:
            arguments = tool.arguments.model_validate(call.input)
        except ValidationError as error:
            raise SwarmError(f"Wrong arguments for {call.name}: {problems(error)}.") from None
        return await tool.prepare(arguments, self.context, call.id)

    async def perform(self, call: ToolCall, action: Action) -> Output:
        verdict = await self.gate(call, action)
        self.history.add(decision(call, action.title, verdict))
        if verdict.outcome != "allow":
            streak = self.history.state.denials_in_a_row
            advice = _ADVICE.format(streak) if streak >= DENIALS_BEFORE_ADVICE else ""
            return Output(verdict.refusal + advice, is_error=True)
        self.emit(CallStarted(action.title))
        if isinstance(action.access, Reads):
            async with self._reading:
                return await action.perform(verdict)
        return await action.perform(verdict)
