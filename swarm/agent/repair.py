"""Getting a piece that the API refuses out of a conversation, where it would have every later request refused too."""

import copy
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn

from swarm.agent.events import Remark, Sink
from swarm.agent.markup import notice
from swarm.agent.transcript import History, Start
from swarm.providers import base
from swarm.providers.base import Block, ContentRefused, ProviderError, Turn, text_block, without_thinking

_RESULT_WITHDRAWN = "This result was withdrawn. "
_ANY_INPUT = {"type": "object"}


@dataclass
class Repairer:
    """Each repair is a new start in the transcript, which keeps what was taken out."""

    history: History
    emit: Sink
    on_mail_returned: Callable[[], None]
    on_mail_withdrawn: Callable[[int, int, str], None]  # given the stretch of the inbox, and why
    fresh_start: Callable[[], Start]  # the instructions and tools as they would be now
    holds_mail_back: bool = False  # the next request goes without any, to see whether the rest is taken
    _suspect_until: int = 0  # mail up to this offset was in a refused request, and goes one message at a time
    _has_withdrawn: bool = False  # since a request was last answered

    @property
    def doubts_mail(self) -> bool:
        return self.history.answered_to.offset < self._suspect_until

    def note_answered(self) -> None:
        self.holds_mail_back, self._has_withdrawn = False, False

    def repair(self, error: ContentRefused) -> None:
        """Returns if the request should be made again, and raises if the turn cannot go on."""
        if isinstance(error, base.ImagesRefused):
            self._remove_images(error)
        elif isinstance(error, base.ToolRefused):
            self._loosen_tool(error)
        else:
            self._withdraw_newest(error)

    def add_tool(self, tool: Block) -> None:
        """A model can call only what its requests list. Thinking is bound to that list, so it has to go."""
        self._start_anew(without_thinking(self._without_mail()), tools=[*self.history.tools, tool])

    def _remove_images(self, error: base.ImagesRefused) -> None:
        messages = copy.deepcopy(self._without_mail())
        images = dict(_images(messages))
        refused = [images[path] for path in error.paths if path in images] or [*images.values()]
        if not refused:
            raise error
        for image in refused:
            image.clear()
            image.update(text_block(f"[An image was removed here. {error}]"))
        self._start_anew(without_thinking(messages), f"Removed {len(refused)} image(s). {error}")

    def _loosen_tool(self, error: base.ToolRefused) -> None:
        """The tool still checks its own arguments, so a description of them will do."""
        tools = list(self.history.tools)
        at = next((at for at, tool in enumerate(tools) if error.tool in (str(at), tool["name"])), None)
        if at is None:
            raise error
        tool = tools.pop(at)
        if tool["input_schema"] != _ANY_INPUT:
            description = f"{tool.get('description', '')}\n\nIts arguments: {json.dumps(tool['input_schema'])}"
            tools.insert(at, {**tool, "description": description, "input_schema": _ANY_INPUT})
        how = "Loosened" if len(tools) == len(self.history.tools) else "Removed"
        self._start_anew(without_thinking(self._without_mail()), f"{how} the tool {tool['name']}. {error}", tools=tools)

    def _withdraw_newest(self, error: ContentRefused) -> None:
        """The API does not say which piece it was, so they are tried apart before any is blamed."""
        history, mail = self.history, len(self.history.unanswered_messages)
        results = [block for block in _last_blocks(history.messages) if _is_live_result(block)]
        is_first_request = all(message["role"] == "user" for message in history.messages)
        if is_first_request and (fresh := self.fresh_start()).system != history.system:  # someone has fixed them
            self._start_anew(self._without_mail(), tools=fresh.tools, system=fresh.system)
        elif mail > 1 or (mail and results and not self.doubts_mail):
            self._suspect_until, self.holds_mail_back = history.state.offset, bool(results)
            self._start_anew(self._without_mail())
        elif mail:
            self._withdraw_mail(error, is_mid_work=bool(results))
        elif results:
            self._withdraw_results(error)
        else:
            self._withdraw_everything(error)

    def _withdraw_everything(self, error: ContentRefused) -> NoReturn:
        was_empty = all(message["role"] == "user" for message in self.history.messages)
        fresh, text = self.fresh_start(), f"Your conversation was withdrawn, and you begin again. {error}"
        only = Turn(role="user", content=[text_block(notice(text))])
        self.history.state.instructions = {}  # they may be what is refused
        self._start_anew([only], tools=fresh.tools, system=fresh.system)
        if was_empty:
            raise ProviderError(
                f"{error} It refuses even an empty conversation, so the cause is in the instructions: AGENTS.md, "
                "CLAUDE.md, an agent definition or an MCP server's. Change those, then write to it again."
            )
        raise ProviderError(f"{error} Its whole conversation was withdrawn, so tell it its task again, in other words.")

    def _withdraw_mail(self, error: ContentRefused, *, is_mid_work: bool) -> None:
        history, is_repeat = self.history, self._has_withdrawn
        self.on_mail_withdrawn(history.answered_to.offset, history.state.offset, str(error))
        told = text_block(notice(f"A message to you was withdrawn here, and its sender has been told. {error}"))
        self._start_anew(self._without_mail(told), returns_mail=False)
        self._has_withdrawn = True
        # A second refusal in a row may come from something older, which only a request with no mail can show.
        self.holds_mail_back = is_repeat
        if not (is_mid_work or is_repeat):
            raise ProviderError(f"{error} The message was withdrawn. Reword it and send it again.")

    def _withdraw_results(self, error: ContentRefused) -> None:
        withdrawn = {"content": f"{_RESULT_WITHDRAWN}{error} Do not ask for the same again.", "is_error": True}
        *earlier, last = self.history.messages
        content = [block | withdrawn if _is_live_result(block) else block for block in last["content"]]
        self._has_withdrawn = True
        self._start_anew([*earlier, Turn(role="user", content=content)], f"Withdrew the last results. {error}")

    def _without_mail(self, *instead: Block) -> list[Turn]:
        *earlier, last = self.history.messages
        kept = [block for block in last["content"] if not any(block is one for one in self.history.unanswered_mail)]
        return [*earlier, Turn(role="user", content=[*kept, *instead])] if kept or instead else earlier

    def _start_anew(
        self,
        messages: list[Turn],
        remark: str = "",
        *,
        tools: list[Block] | None = None,
        system: list[Block] | None = None,
        returns_mail: bool = True,
    ) -> None:
        """Unanswered mail goes back to the inbox, and is taken again with the next request."""
        history, state = self.history, self.history.state.model_copy()
        if returns_mail:
            state.offset, state.landmarks = history.answered_to
        tools = history.tools if tools is None else tools
        history.add(Start(system=system or history.system, tools=tools, inherited=messages, state=state))
        self.on_mail_returned()
        if remark:
            self.emit(Remark(remark, is_error=True))


def _last_blocks(messages: list[Turn]) -> list[Block]:
    return messages[-1]["content"] if messages else []


def _is_live_result(block: Block) -> bool:
    return block["type"] == "tool_result" and not str(block["content"])[:40].startswith(_RESULT_WITHDRAWN)


def _images(messages: list[Turn]) -> Iterator[tuple[str, Block]]:
    """Each with its path, as the API spells that."""
    for number, message in enumerate(messages):
        for at, block in enumerate(message["content"]):
            path = f"messages.{number}.content.{at}"
            inner = block["content"] if isinstance(block.get("content"), list) else []
            for where, candidate in [(path, block), *((f"{path}.content.{i}", one) for i, one in enumerate(inner))]:
                if candidate["type"] == "image":
                    yield where, candidate
