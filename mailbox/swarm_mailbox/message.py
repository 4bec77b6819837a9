"""One line of an inbox."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from swarm_teamfiles.errors import SwarmError

MAX_BYTES = 1024 * 1024
MAX_ENCODED = 8 * MAX_BYTES  # JSON can spell a byte in six

MessageType = Literal[
    "message",
    "idle_notification",
    "task_notification",
    "member_left",
    "shutdown_request",
    "shutdown_response",
    "plan_approval_request",
    "plan_approval_response",
    "permission_request",
    "permission_response",
    "compact_request",
    "interrupt_request",
    "board_item",
    "notice",
]


class Message(BaseModel):
    """Only `from` and `text` must be given; the rest is filled in on sending or on reading."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: str = ""
    sender: str = Field(validation_alias="from", serialization_alias="from")
    to: str = ""
    type: MessageType = "message"
    text: str
    summary: str | None = None
    timestamp: str = ""
    color: str | None = None
    origin: str | None = None  # who a sender outside the team says that it is
    generated: bool | None = None  # swarm wrote the text for the sender, so an @path in it is not theirs
    broadcast: bool | None = None
    interrupt: bool | None = None
    request_id: str | None = None
    approve: bool | None = None
    reason: str | None = None
    feedback: str | None = None
    task: dict[str, str] | None = None  # the fields of a task notification
    # The one run of its recipient that a shutdown request applies to.
    run_id: str | None = Field(default=None, validation_alias="life", serialization_alias="life")
    force: bool | None = None
    whole_team: bool | None = None
    clear: bool | None = None  # a compaction that keeps nothing

    def line(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, by_alias=True, exclude_none=True)


def check_text(*parts: str | None) -> None:
    try:
        size = sum([len(part.encode()) for part in parts if part])
    except UnicodeEncodeError:
        raise SwarmError("The text is not valid UTF-8. Convert it and try again.") from None
    if size > MAX_BYTES:
        raise SwarmError("The message is over the limit of 1 MiB. Put the text in a file and send its path.")


def fit(text: str) -> str:
    """Cut a report that must go out even if it is over the limit."""
    data = text.encode(errors="replace")
    if len(data) <= MAX_BYTES:
        return data.decode()
    return data[: MAX_BYTES - 100].decode(errors="ignore") + "\n[cut at 1 MiB]"
