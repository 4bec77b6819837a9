"""A task."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from swarm_teamfiles.clock import timestamp

Status = Literal["pending", "running", "completed", "failed", "killed"]
Ending = Literal["completed", "failed", "killed"]
Kind = Literal[
    "local_bash",
    "local_agent",
    "in_process_teammate",
    "pane_teammate",
    "local_workflow",
    "monitor_mcp",
    "dream",
    "remote_agent",
]
LETTERS: dict[Kind, str] = {
    "local_bash": "b",
    "local_agent": "a",
    "in_process_teammate": "t",
    "pane_teammate": "p",
    "local_workflow": "w",
    "monitor_mcp": "m",
    "dream": "d",
    "remote_agent": "r",
}


class Progress(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    tool_count: int = 0
    input_tokens: int = 0  # of the latest call: the size of the context
    output_tokens: int = 0  # summed
    activities: tuple[str, ...] = ()  # the last five


class Task(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    type: Kind
    status: Status = "pending"
    description: str
    owner: str  # who started it, and hears of its end
    agent: str | None = None  # the member that it is a run of
    life: str | None = None  # otherwise, the life whose process runs it
    tool_use_id: str | None = None
    created: str = Field(default_factory=timestamp)
    started: str | None = None
    ended: str | None = None
    background: bool = True
    awaited: bool = False  # the owner is reading it, so its end needs no notification
    seen: bool = False  # the owner has read its end
    read_offset: int = 0
    stop_requested: bool = False
    summary: str = ""
    result: str = ""
    progress: Progress | None = None

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")

    def start(self) -> None:
        if self.status == "pending":
            self.status, self.started = "running", timestamp()

    def end(self, status: Ending, summary: str, result: str = "") -> None:
        """An end is final: a second one changes nothing."""
        if not self.is_over:
            self.status, self.ended, self.summary, self.result = status, timestamp(), summary, result
