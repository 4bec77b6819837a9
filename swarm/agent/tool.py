"""What a tool is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from inspect import cleandoc
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import GenerateJsonSchema

from swarm.model.blocks import Block
from swarm.permissions.access import Access, Policy, Verdict

Context = TypeVar("Context", contravariant=True)


class Arguments(BaseModel):
    """A tool's input. The subclass's name is the tool's, and its docstring is what the model is told."""

    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    images: list[Block] = field(default_factory=list)
    saw: dict[str, str] = field(default_factory=dict)
    is_wait: bool = False  # it waited for something that is still under way, so a repeat is no loop
    note: str = ""  # for the model, after the text
    diff: str = ""  # for the person; the model does not get it


@dataclass(frozen=True)
class Action:
    """A call that has been checked but not yet allowed. Making one must change nothing."""

    title: str
    access: Access
    perform: Callable[[Verdict], Awaitable[Output]]
    detail: Callable[[], str] = str  # what the person is shown when asked
    judge: Callable[[Policy], Awaitable[Verdict]] | None = None  # for an access that must be judged elsewhere


class _PlainSchema(GenerateJsonSchema):
    """No titles, and an optional argument is simply not required."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Block:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Block:
        return self.generate_inner(schema["schema"])


@dataclass(frozen=True)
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
