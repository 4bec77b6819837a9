"""TaskCreate, TaskGet, TaskList and TaskUpdate: the board. The model knows its items as tasks."""

import asyncio
from collections.abc import Mapping

from pydantic import ConfigDict, Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.ops import board
from swarm.permissions.access import Uses, Verdict
from swarm.runtime.context import ToolContext
from swarm.state.board import ItemStatus, read_board
from swarm.workspace.base import Action, Output
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


class BoardCall(Arguments):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    def do(self, store: Store, by: Member, env: Mapping[str, str]) -> str:
        raise NotImplementedError


class TaskCreate(BoardCall):
    """Add an item to the team's board. Without an owner it is offered to an idle teammate as soon as it is ready,
    so give its owner and blockers now, not afterwards."""

    subject: str
    description: str = Field("", description="Enough to do it without asking: files, and what counts as done.")
    owner: str | None = None
    blockedBy: list[str] = Field([], description="Ids of the items that must be completed first.")
    activeForm: str | None = Field(None, description="Not used.")

    def do(self, store: Store, by: Member, env: Mapping[str, str]) -> str:
        item = board.add(store, by, self.subject, self.description, after=self.blockedBy, owner=self.owner)
        return f"Created {read_board(store).line(item)}"


class TaskGet(BoardCall):
    """Get one item of the board, with its description."""

    taskId: str

    def do(self, store: Store, by: Member, env: Mapping[str, str]) -> str:
        now = read_board(store)
        return f"{now.line(now.item(self.taskId))}\n{now.item(self.taskId).description}".strip()


class TaskList(BoardCall):
    """List the board's items, with their status, owner and blockers. Unfinished ones come first."""

    def do(self, store: Store, by: Member, env: Mapping[str, str]) -> str:
        now = read_board(store)
        items = sorted(now.items, key=lambda item: item.status == "completed")
        return "\n".join(map(now.line, items)) or "The board is empty."


class TaskUpdate(BoardCall):
    """Change an item. Set `in_progress` to claim it before you start: if someone was quicker, you are told.

    Set `completed` only when it is really done, since that starts whatever waited for it.
    """

    taskId: str
    status: ItemStatus | None = None
    owner: str | None = Field(None, description="A member's name, or empty to give the item up.")
    addBlockedBy: list[str] = Field([])
    subject: str | None = None
    description: str | None = None

    def do(self, store: Store, by: Member, env: Mapping[str, str]) -> str:
        fields = self.model_dump(include={"status", "owner", "subject", "description"})
        return read_board(store).line(board.update(store, by, self.taskId, after=self.addBlockedBy, env=env, **fields))


async def _prepare(call: BoardCall, context: ToolContext, _: str) -> Action:
    async def perform(_: Verdict) -> Output:
        # In a thread, because a hook may run.
        env = context.workspace.environment()
        return Output(await asyncio.to_thread(call.do, context.store, context.member, env))

    name = type(call).__name__
    about = " ".join(str(value) for value in call.model_dump(include={"taskId", "subject", "status"}).values() if value)
    return Action(f"{name}({about})", Uses(name), perform)


BOARD_CALLS = (TaskCreate, TaskGet, TaskList, TaskUpdate)
TASK_CREATE, TASK_GET, TASK_LIST, TASK_UPDATE = (Tool(call, _prepare) for call in BOARD_CALLS)
