"""What a tool is given to work with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from swarm.agent.dispatch import Tool
from swarm.agent.events import Sink
from swarm.agent.transcript import History
from swarm.providers.base import ToolCall
from swarm.runtime.inbox import InboxWatcher, ShutdownHandler, is_conversation
from swarm.runtime.network import HostRequests
from swarm.runtime.tasks import TaskRunner
from swarm.state.requests import Request
from swarm.workspace.base import Output, Workspace
from swarm_mailbox.message import Message
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import AgentMember
from swarm_teamfiles.store import Store

# Given a request, what to show while it waits, and a check for whether it still matters. See `gate.Approvals.ask`.
Ask = Callable[[Request, str, Callable[[], Awaitable[bool]]], Awaitable[Message | None]]


@dataclass(frozen=True)
class ToolContext:
    store: Store
    name: str
    run_id: str
    workspace: Workspace
    history: History
    tasks: TaskRunner
    inbox: InboxWatcher
    shutdown: ShutdownHandler
    ask: Ask
    hosts: HostRequests
    run_call: Callable[[ToolCall], Awaitable[Output]]  # through the hooks and the gate, as if the model had made it
    unconfirmed: dict[tuple[str, str], str] = field(default_factory=dict)  # ids of sends whose outcome is not known

    @property
    def member(self) -> AgentMember:
        return self.store.read().agent(self.name)

    def id_for(self, prefix: str, *cause: object) -> str:
        """The same after a restart, as long as the conversation stands at the same step."""
        return derived_id(prefix, self.store.read().id, self.name, self.history.state.steps, *cause)

    def is_for_model(self, message: Message) -> bool:
        """Not a shutdown request of an earlier run, nor the end of a task that the agent has already read."""
        if message.type == "shutdown_request":
            return any(message.id == request.id for request in self.shutdown.pending)
        if message.task and (task := self.tasks.files.find(message.task.get("task-id", ""))):
            return not task.seen
        return is_conversation(message)

    def waiting_mail(self) -> list[Message]:
        return [message for message in self.inbox.messages if self.is_for_model(message)]


class Toolset(Protocol):
    """Tools from outside swarm, which all the agents of one process share."""

    async def start(self, context: ToolContext, emit: Sink) -> None: ...

    def tools(self) -> list[Tool[ToolContext]]: ...

    def instructions(self) -> list[str]: ...

    def news(self) -> str: ...
