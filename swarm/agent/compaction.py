"""Replacing a long conversation with a summary of it."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import accumulate
from pathlib import Path

from swarm.agent.events import COMPACTING, Remark
from swarm.agent.markup import MAX_RESULT, bounded, notice, tagged
from swarm.agent.retry import ModelCaller
from swarm.agent.transcript import Spent, Start
from swarm.providers import base
from swarm.providers.base import Block, ContentRefused, ContextTooLong, Prompt, Turn, text_block, text_of

_REQUEST = files(__package__).joinpath("summary.md").read_text(encoding="utf-8")
_CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class MailRoom:
    """How much mail one request may bring."""

    characters: int
    may_cut: bool = False  # the API has refused a message that was alone in a compacted conversation
    most_messages: float = math.inf


class Compactor:
    def __init__(self, caller: ModelCaller, outputs: Path, on_mail_returned: Callable[[], None]) -> None:
        self._caller = caller
        self._on_mail_returned = on_mail_returned
        self._history = caller.history
        self._outputs = outputs
        self.focus: str | None = None  # what the person wants the next summary to keep
        self._named_windows: dict[str, int] = {}  # by model, what the server said when it refused a prompt

    def note_window(self, error: ContextTooLong) -> None:
        if error.window:
            self._named_windows[self._caller.model.label] = error.window

    async def window(self) -> int:
        self._caller.update_model()
        model = self._caller.model
        return self._named_windows.get(model.label) or await model.provider.window(model.name)

    def mail_room(self, squeeze: int = 1, *, may_cut: bool = False) -> MailRoom:
        """It does not wait for the window to be looked up, which would delay an agent's first request."""
        model = self._caller.model
        window = self._named_windows.get(model.label) or model.provider.traits(model.name).window or base.DEFAULT_WINDOW
        return MailRoom(window // 2 // squeeze, may_cut)

    async def is_due(self) -> bool:
        """Early enough that the summary, or the next reply, still fits."""
        if not self._history.measured_tokens:
            return False
        window = await self.window()
        size = self._history.measured_tokens + self._history.added_characters // _CHARACTERS_PER_TOKEN
        return size > window - max(min(base.MAX_OUTPUT_TOKENS, window // 4), window // 5)

    async def compact(self, squeeze: int = 1) -> None:
        history = self._history
        self._caller.emit(Remark(COMPACTING))
        messages, unanswered = _split_unanswered(history.messages)
        summary, covered = await self._summarise(messages)
        limit = min(MAX_RESULT, await self.window() // 4) // squeeze  # in characters, each of which may be a token
        opening = [notice(f"Your conversation was compacted. The whole of it is in {history.path}.")]
        if summary:
            opening.append(tagged("summary", bounded(summary, self._outputs, limit)))
        if left_out := "\n\n".join(_retell(messages[covered:])):
            opening.append(tagged("not-in-the-summary", bounded(left_out, self._outputs, limit)))
        mail = history.unanswered_mail
        others = [block for block in unanswered if not any(block is one for one in mail)]
        if len(earlier := text_of(others)) > limit:
            others = [text_block(tagged("earlier", bounded(earlier, self._outputs, limit)))]
        instructions = _newest(history.state.instructions, limit)
        self._start_again([*map(text_block, opening), *others], instructions=instructions)

    def clear(self) -> None:
        """Keep nothing of the conversation, and call no model."""
        opening = notice("The person has cleared your conversation. Work only from what you are told from here on.")
        self._start_again([text_block(opening)], instructions={}, seen={})
        self._caller.emit(Remark("The conversation was cleared."))

    def _start_again(self, opening: list[Block], **changes: object) -> None:
        history, mail = self._history, self._history.unanswered_mail
        state = history.state.model_copy(update={"compactions": history.state.compactions + 1, **changes})
        # Mail that the model has not answered is never cut to make room. It goes back to the inbox, and is taken
        # again as it fits; but not between turns, where that would begin one.
        if state.in_turn:
            state.offset, state.landmarks = history.answered_to
            mail = []
        history.add(Start(system=history.system, tools=history.tools, opening=[*opening, *mail], state=state))
        self._on_mail_returned()

    async def _summarise(self, messages: list[Turn]) -> tuple[str, int]:
        """A summary, and how many of the messages it covers: the newest rounds go until the request fits."""
        covered, rounds, window = len(messages), 1, await self.window()
        request, self.focus = f"{_REQUEST}\nThe person adds: {self.focus}" if self.focus else _REQUEST, None
        if self._history.input_tokens > window:  # it was another model's, and some servers would cut it in silence
            covered = _fitting(
                messages, window * _CHARACTERS_PER_TOKEN - len(json.dumps([self._history.system, self._history.tools]))
            )
        while covered > 0:
            ask = Turn(role="user", content=[text_block(notice(request))])
            kept = messages[:covered]
            if kept[-1]["role"] == "user":
                ask["content"][:0] = kept.pop()["content"]
            try:
                prompt = Prompt(self._history.system, self._history.tools, [*kept, ask], may_call_tools=False)
                answer = await self._caller.answer(prompt)
            except (ContextTooLong, ContentRefused) as error:
                if isinstance(error, ContextTooLong):
                    self.note_window(error)
                # An odd count ends on a user message, so no call is parted from its result.
                fewer = covered - 2 * rounds + (covered + 1) % 2
                covered = max(fewer, 1) if covered > 1 else 0
                rounds *= 2
                continue
            self._history.add(Spent(spend=answer.spend, on="a summary"))
            summary = text_of(answer.content).strip()
            return (summary, covered) if summary and answer.stop_reason != "refusal" else ("", 0)
        return "", 0


def _fitting(messages: list[Turn], characters: int) -> int:
    """How many of the first ones do. It is an odd number, so that no call is parted from its result."""
    count = sum(size <= characters for size in accumulate(len(json.dumps(message)) for message in messages))
    return max(count - (count + 1) % 2, 0)


def _newest(instructions: dict[str, str], limit: int) -> dict[str, str]:
    """These are given again at once. The others come back when the agent next works where they hold."""
    kept, size = [], 0
    for name, text in reversed(instructions.items()):
        if (size := size + len(text)) <= limit:
            kept.append((name, text))
    return dict(reversed(kept))


def _split_unanswered(messages: list[Turn]) -> tuple[list[Turn], list[Block]]:
    if not messages or messages[-1]["role"] != "user":
        return list(messages), []
    *earlier, last = messages
    if results := [block for block in last["content"] if block["type"] != "text"]:
        earlier.append(Turn(role="user", content=results))
    return earlier, [block for block in last["content"] if block["type"] == "text"]


def _retell(messages: list[Turn]) -> Iterator[str]:
    for message in messages:
        for block in message["content"]:
            match block:
                case {"type": "text", "text": text}:
                    yield f"You wrote: {text}" if message["role"] == "assistant" else text
                case {"type": "tool_use"}:
                    yield f"You called {block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
                case {"type": "tool_result", "content": content}:
                    yield f"Result: {content if isinstance(content, str) else text_of(content)}"
