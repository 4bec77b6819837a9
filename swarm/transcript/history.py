"""The conversation that a transcript's records add up to."""

from pathlib import Path
from typing import Literal

from swarm.model.blocks import Block, Prompt, ToolCall, Turn, calls_of, text_block, text_of, without_thinking
from swarm.transcript.log import read_records
from swarm.transcript.records import (
    Decision,
    Input,
    Record,
    Reply,
    Result,
    Spent,
    Standing,
    Start,
    ThinkingDropped,
    TurnEnd,
)
from swarm_mailbox.bookmark import Landmarks, key_of
from swarm_teamfiles.journal import append_line


class History:
    """A record is on disk before it takes effect, and loading replays the same steps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.born = False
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
        self.standing: Standing = start.standing.model_copy(deep=True)
        self.messages: list[Turn] = list(start.inherited)
        self.notices: dict[str, str] = {}
        self.started: set[str] = set()  # open calls that were allowed
        self.final_text: str | None = None  # set once the model has finished the turn
        self.measured_tokens = 0  # the size of the context at the last reply
        self.input_tokens = 0  # the same without that reply
        self.added_characters = 0  # and what has been added since
        self.unanswered_mail: list[Block] = []  # taken since the last reply
        self.answered_to = self.standing.bookmark  # where the inbox stood at the last reply
        self._cut_text = ""
        self._calls: list[ToolCall] = []
        self._results: dict[str, Result] = {}
        self._append("user", start.opening)

    def _apply(self, record: Record) -> None:
        standing = self.standing
        match record:
            case Start():
                self.born = True
                self._begin(record)
            case Input():
                self._take(record)
            case Reply():
                self._reply(record)
            case Decision():
                standing.denials_in_a_row = 0 if record.allowed else standing.denials_in_a_row + 1
                if record.allowed:
                    self.started.add(record.call)
                elif record.remember:
                    standing.denied.append(record.remember)
            case Result():
                self._results[record.call] = record
                standing.seen.update(record.saw)
                if not self.open_calls:
                    self._close_round()
            case Spent():
                standing.spend += record.spend
            case ThinkingDropped():
                self.messages = without_thinking(self.messages)
            case TurnEnd():
                standing.steps += 1
                standing.in_turn = standing.acted = False
                standing.answer, standing.error = record.result or standing.answer, record.error or ""
                self.final_text, self._cut_text = None, ""

    def _take(self, record: Input) -> None:
        if record.offset is not None:
            self.standing.offset, self.standing.landmarks = record.offset, record.landmarks or _landmarks_from(record)
            self.unanswered_mail += record.content
            if not self.unanswered_mail:
                self.answered_to = self.standing.bookmark
        if record.from_person:
            self.standing.denied = []
            self.standing.denials_in_a_row = 0
        self.notices |= record.notices
        if record.content:
            self._close_round()
            self._append("user", record.content)
            self.standing.in_turn = True
            self.final_text = None

    def _reply(self, reply: Reply) -> None:
        self._close_round()
        self._append("assistant", reply.content)
        self._calls = calls_of(reply.content)
        self.measured_tokens = reply.spend.prompt_tokens + reply.spend.output_tokens
        self.input_tokens, self.added_characters = reply.spend.prompt_tokens, 0
        standing = self.standing
        self.unanswered_mail, self.answered_to = [], standing.bookmark
        standing.steps += 1
        standing.spend += reply.spend
        standing.acted |= bool(self._calls)
        text = self._cut_text + text_of(reply.content)
        standing.answer = text or standing.answer
        if text:
            standing.answer_is_final = not self._calls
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
        self._calls, self._results, self.started = [], {}, set()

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
