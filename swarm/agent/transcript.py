"""An agent's transcript: its records on disk, and the conversation that they add up to."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from swarm.providers.base import Block, Prompt, ToolCall, Turn, calls_of, text_block, text_of, without_thinking
from swarm.providers.usage import Usage
from swarm_mailbox.inbox import Bookmark, Landmarks, key_of
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.files import append_line, read_lines, size_of


class AgentState(BaseModel):
    """What outlasts a compaction."""

    offset: int = 0  # how far the inbox has been taken
    landmarks: Landmarks | None = None
    steps: int = 0  # replies and ends of turns so far; derived ids are made from it
    spend: Usage = Usage()
    compactions: int = 0
    answer: str = ""  # the last text that the agent wrote
    answer_is_final: bool = False  # it ended a turn, and was no remark before a call
    error: str = ""  # why the last turn did not finish
    in_turn: bool = False
    acted: bool = False  # this turn has called a tool
    denied: list[str] = []  # fingerprints of calls that the person has denied since they last wrote
    seen: dict[str, str] = {}
    denials_in_a_row: int = 0
    model: str = ""  # whose thinking the conversation holds
    instructions: dict[str, str] = {}  # by path, the project's instructions that arrived while it worked

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.offset, self.landmarks)


class Start(BaseModel):
    """The agent's first start, or a compaction. Nothing before it is needed to resume."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    kind: Literal["start"] = "start"
    at: str = Field(default_factory=timestamp)
    system: list[Block]
    tools: list[Block]
    inherited: list[Turn] = []  # a fork's copy of its parent's conversation
    opening: list[Block] = []
    state: AgentState = Field(default_factory=AgentState, validation_alias="standing", serialization_alias="standing")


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
    spend: Usage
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
    instructions: dict[str, str] = {}  # for the place where the call worked, as far as they are new


class Spent(BaseModel):
    """A call that left nothing in the conversation: a summary, or a reply that was thrown away."""

    kind: Literal["spent"] = "spent"
    at: str = Field(default_factory=timestamp)
    spend: Usage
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


def _last_start(path: Path) -> int:
    if not size_of(path):
        return 0
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        before = len(data)
        while (before := data.rfind(b'\n{"kind":"start"', 0, before)) >= 0:
            data.seek(before + 1)
            if _parse(data.readline()):  # a torn one does not count
                return before + 1
    return 0


def _parse(line: bytes) -> Record | None:
    try:
        return RECORD.validate_json(line)
    except ValidationError:
        return None


def read_records(path: Path) -> Iterator[Record]:
    """A line that a crash tore was never acted on, so it is left out."""
    for line, _ in read_lines(path, _last_start(path)):
        if record := _parse(line):
            yield record


def damaged_lines(path: Path) -> int:
    return sum(bool(line.strip()) and _parse(line) is None for line, _ in read_lines(path, 0))


class History:
    """A record is on disk before it takes effect, and loading replays the same steps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_system_prompt = False
        self._begin(Start(system=[], tools=[]))
        for record in read_records(path):
            self._apply(record)

    def add(self, record: Record) -> None:
        append_line(self.path, record.model_dump_json().encode())
        self._apply(record)

    @property
    def prompt(self) -> Prompt:
        return Prompt(self.system, self.tools, self.messages)

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self._calls if call.id not in self._results]

    @property
    def unanswered_messages(self) -> list[str]:
        """The unanswered mail, without the notices that came with it."""
        return [block["text"] for block in self.unanswered_mail if not block["text"].startswith("<notice>")]

    def _begin(self, start: Start) -> None:
        self.system, self.tools = start.system, start.tools
        self.state: AgentState = start.state.model_copy(deep=True)
        self.messages: list[Turn] = list(start.inherited)
        self.notices: dict[str, str] = {}
        self.begun_calls: set[str] = set()  # open calls that were allowed
        self.final_text: str | None = None  # set once the model has finished the turn
        self.measured_tokens = 0  # the size of the context at the last reply
        self.input_tokens = 0  # the same without that reply
        self.added_characters = 0  # and what has been added since
        self.unanswered_mail: list[Block] = []  # taken since the last reply
        self.answered_to = self.state.bookmark  # where the inbox stood at the last reply
        self._cut_text = ""
        self._calls: list[ToolCall] = []
        self._results: dict[str, Result] = {}
        self._append("user", start.opening)

    def _apply(self, record: Record) -> None:
        state = self.state
        match record:
            case Start():
                self.has_system_prompt = True
                self._begin(record)
            case Input():
                self._take(record)
            case Reply():
                self._reply(record)
            case Decision():
                state.denials_in_a_row = 0 if record.allowed else state.denials_in_a_row + 1
                if record.allowed:
                    self.begun_calls.add(record.call)
                elif record.remember:
                    state.denied.append(record.remember)
            case Result():
                self._results[record.call] = record
                state.seen.update(record.saw)
                state.instructions.update(record.instructions)
                if not self.open_calls:
                    self._close_round()
            case Spent():
                state.spend += record.spend
            case ThinkingDropped():
                self.messages, state.model = without_thinking(self.messages), ""
            case TurnEnd():
                state.steps += 1
                state.in_turn = state.acted = False
                state.answer, state.error = record.result or state.answer, record.error or ""
                self.final_text, self._cut_text = None, ""

    def _take(self, record: Input) -> None:
        if record.offset is not None:
            self.state.offset, self.state.landmarks = record.offset, record.landmarks or _landmarks_from(record)
            self.unanswered_mail += record.content
            if not self.unanswered_mail:
                self.answered_to = self.state.bookmark
        if record.from_person:
            self.state.denied = []
            self.state.denials_in_a_row = 0
        self.notices |= record.notices
        if record.content:
            self._close_round()
            self._append("user", record.content)
            self.state.in_turn = True
            self.final_text = None

    def _reply(self, reply: Reply) -> None:
        self._close_round()
        self._append("assistant", reply.content)
        self._calls = calls_of(reply.content)
        self.measured_tokens = reply.spend.prompt_tokens + reply.spend.output_tokens
        self.input_tokens, self.added_characters = reply.spend.prompt_tokens, 0
        state = self.state
        self.unanswered_mail, self.answered_to = [], state.bookmark
        state.steps += 1
        state.model = reply.model
        state.spend += reply.spend
        state.acted |= bool(self._calls)
        text = self._cut_text + text_of(reply.content)
        state.answer = text or state.answer
        if text:
            state.answer_is_final = not self._calls
        unfinished = reply.follow_up or reply.stop_reason == "pause_turn"
        self._cut_text = text if unfinished else ""
        if reply.follow_up:
            self._append("user", [text_block(reply.follow_up)])
        if not (self._calls or unfinished):
            self.final_text = text

    def _close_round(self) -> None:
        """Results enter in the order of their calls. One that a damaged line took is replaced."""
        blocks = []
        for call in self._calls:
            result = self._results.get(call.id) or Result(call=call.id, content="Result lost.", is_error=True)
            block: Block = {"type": "tool_result", "tool_use_id": call.id, "content": result.content}
            if result.is_error and isinstance(result.content, list):  # the API takes only text in an error
                block["content"] = [text_block("The call failed."), *result.content]
            elif result.is_error:
                block["is_error"] = True
            blocks.append(block)
        self._append("user", blocks)
        self._calls, self._results, self.begun_calls = [], {}, set()

    def _append(self, role: Literal["user", "assistant"], blocks: list[Block]) -> None:
        if not blocks:
            return
        texts = (block.get("text") or block.get("content") for block in blocks)
        self.added_characters += sum(len(text) for text in texts if isinstance(text, str))
        if self.messages and self.messages[-1]["role"] == role:
            blocks = self.messages.pop()["content"] + blocks
        self.messages.append({"role": role, "content": list(blocks)})


def _landmarks_from(record: Input) -> Landmarks:
    """A record need not have any, and the ids of its mail are nearly as good."""
    return Landmarks(recent=tuple(key_of(id.encode()) for id in record.mail))
