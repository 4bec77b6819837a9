"""The lines of a transcript."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from swarm.model.blocks import Block, Turn
from swarm.model.spend import Spend
from swarm_mailbox.bookmark import Bookmark, Landmarks
from swarm_teamfiles.clock import timestamp


class Standing(BaseModel):
    """What outlasts a compaction."""

    offset: int = 0  # how far the inbox has been taken
    landmarks: Landmarks | None = None
    steps: int = 0  # replies and ends of turns so far; derived ids are made from it
    spend: Spend = Spend()
    compactions: int = 0
    answer: str = ""  # the last text that the agent wrote
    answer_is_final: bool = False  # it ended a turn, and was no remark before a call
    error: str = ""  # why the last turn did not finish
    in_turn: bool = False
    acted: bool = False  # this turn has called a tool
    denied: list[str] = []  # fingerprints of calls that the person has denied since they last wrote
    seen: dict[str, str] = {}
    denials_in_a_row: int = 0

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.offset, self.landmarks)


class Start(BaseModel):
    """The birth, or a compaction. Nothing before it is needed to resume."""

    kind: Literal["start"] = "start"
    at: str = Field(default_factory=timestamp)
    system: list[Block]
    tools: list[Block]
    inherited: list[Turn] = []  # a fork's copy of its parent's conversation
    opening: list[Block] = []
    standing: Standing = Field(default_factory=Standing)


class Input(BaseModel):
    """Mail, together with the inbox offset that it was taken up to, and notices."""

    kind: Literal["input"] = "input"
    at: str = Field(default_factory=timestamp)
    content: list[Block] = []
    offset: int | None = None
    landmarks: Landmarks | None = None
    mail: list[str] = []
    from_person: bool = False
    notices: dict[str, str] = {}  # by topic: a digest of what the agent has now been told


class Reply(BaseModel):
    """With no `follow_up`, no calls and no pause, it finishes the turn."""

    kind: Literal["reply"] = "reply"
    at: str = Field(default_factory=timestamp)
    content: list[Block]
    stop_reason: str
    model: str
    spend: Spend
    follow_up: str | None = None


class Decision(BaseModel):
    """A call was allowed, and may have started; or it was denied."""

    kind: Literal["decision"] = "decision"
    at: str = Field(default_factory=timestamp)
    call: str
    action: str
    allowed: bool
    by: str
    reason: str = ""
    remember: str | None = None


class Result(BaseModel):
    kind: Literal["result"] = "result"
    at: str = Field(default_factory=timestamp)
    call: str
    content: str | list[Block]
    is_error: bool = False
    saw: dict[str, str] = {}  # files whose content the agent now knows, with a digest of it


class Spent(BaseModel):
    """A call that left nothing in the conversation: a summary, or a reply that was thrown away."""

    kind: Literal["spent"] = "spent"
    at: str = Field(default_factory=timestamp)
    spend: Spend
    on: str


class ThinkingDropped(BaseModel):
    kind: Literal["thinking_dropped"] = "thinking_dropped"
    at: str = Field(default_factory=timestamp)


class TurnEnd(BaseModel):
    kind: Literal["turn_end"] = "turn_end"
    at: str = Field(default_factory=timestamp)
    error: str | None = None
    result: str | None = None  # of a turn that no model took


Record = Start | Input | Reply | Decision | Result | Spent | ThinkingDropped | TurnEnd
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])
