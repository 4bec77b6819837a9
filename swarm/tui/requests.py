"""The request that a pane shows above its prompt, and which request a typed line may answer."""

import time
from collections.abc import Callable, Iterable
from itertools import chain

from rich.console import RenderableType
from rich.text import Text

from swarm import Request
from swarm.tui import render
from swarm.tui.answers import AFTER_SURPRISE, OFFER_KEYS, Answer, answer_in, is_qualified_yes
from swarm.tui.markdown import MarkdownStream
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import visible

_SPARE_FOR = 5.0  # seconds after the last request has gone, in which a bare yes or no was surely meant for it
_TIME_TO_READ = 0.5  # seconds. A line begun sooner after a request appeared was not meant for it
_OTHERS_LISTED = 3


class RequestPrompt:
    def __init__(self, print_above: Callable[[Iterable[RenderableType]], None]) -> None:
        self.requests: list[Request] = []
        self._print_above = print_above
        self._printed: set[str] = set()
        self._emptied_at = -_SPARE_FOR
        self._shown: Request | None = None  # before the first key of the draft
        self._is_too_soon = False  # was that first key
        self._safe_from = 0.0
        self._has_draft = False
        self._answered_here = ""

    @property
    def answerable(self) -> Request | None:
        """A line answers the request that was on show before its first key, never one that came later."""
        is_too_soon = self._is_too_soon if self._has_draft else time.monotonic() < self._safe_from
        return None if is_too_soon else self._shown

    @property
    def time_to_wait(self) -> float:
        return max(self._safe_from - time.monotonic(), 0)

    def update(self, requests: list[Request]) -> None:
        before, self.requests = self.requests, requests
        if before and not requests:
            self._emptied_at = time.monotonic()
        if requests and before[:1] != requests[:1]:
            is_surprise = before and before[0].asking != self._answered_here
            self._safe_from = time.monotonic() + (AFTER_SURPRISE if is_surprise else _TIME_TO_READ)

    def note_drawn(self, draft: str) -> None:
        if not draft:
            self._shown = self.requests[0] if self.requests else None
        elif not self._has_draft:
            self._is_too_soon = time.monotonic() < self._safe_from
        self._has_draft = bool(draft)

    def note_cleared(self) -> None:
        self._printed.clear()

    def read_answer(self, line: str, owner: str, *, owner_has_asked: bool) -> Answer | None:
        """None if the line is something else. Raises if it must be neither an answer nor mail."""
        answer, as_mail = answer_in(line), f"To send it as mail, press Up and put @{owner} before it."
        if self.answerable and is_qualified_yes(line):
            raise SwarmError(
                f"Nothing was sent: a yes would allow it as it stands. Type y, or no and what to change. {as_mail}"
            )
        is_by_letter = len(line.split()[0].rstrip(",:")) == 1
        if answer and self.answerable and self.answerable.sender != owner and owner_has_asked and not is_by_letter:
            raise SwarmError(
                f"Nothing was sent: {owner} has asked you something too. For the request, begin with y or n. {as_mail}"
            )
        if self.answerable and answer:
            self._answered_here = self.answerable.asking
        if answer is None or self.answerable:
            return answer
        if self.requests:
            raise SwarmError("That request came while you were typing, or just before. Read it, and answer again.")
        is_late = answer.reason is None and time.monotonic() - self._emptied_at < _SPARE_FOR
        if is_late or len(line.strip()) == 1:
            raise SwarmError(f"Nothing here waits for an answer. {as_mail}")
        return None

    def lines(self, columns: int, rows: int) -> list[str]:
        if not self.requests:
            return []
        request, *others = self.requests
        more = f" (1 of {len(self.requests)})" if others else ""
        what = "has a plan" if request.is_plan else "asks"
        title = Text(f"{request.sender} {what} · {request.id}{more}", style="bold yellow")
        choices = _choices(request, columns, with_offers=rows > 8)
        if self.time_to_wait:
            choices = ["…", *[" "] * (len(choices) - 1)]
        listed = [
            render.one_line((f"then {other.sender}: {other.subject}", "dim")) for other in others[:_OTHERS_LISTED]
        ]
        queue = render.to_lines(listed if rows > 14 else [], columns)
        if len(request.text) <= columns * rows and request.asking not in self._printed:
            whole = queue + render.to_lines([title, *_body(request)], columns) + choices
            if len(whole) <= rows:
                return whole
        if request.asking not in self._printed:
            self._printed.add(request.asking)
            self._print_above(chain([title], _body(request)))
        rest = render.one_line(("Long: scroll up, or press Ctrl-Q.", "dim"))
        return queue + render.to_lines([title, render.one_line((request.subject, "bold")), rest], columns) + choices


def _body(request: Request) -> Iterable[RenderableType]:
    if request.is_plan:
        return MarkdownStream().feed(request.text, last=True)
    question, _, detail = visible(request.text).partition("\n")
    if not detail:
        return [Text(question)]
    return [Text(question, "dim"), render.diff_text(detail) if "\n@@ " in detail else Text(detail, "bold")]


def _choices(request: Request, columns: int, *, with_offers: bool) -> list[str]:
    always = f" · a: always {visible(', '.join(request.rules))}" if request.rules else ""
    choices = render.to_lines([Text(f"y: yes · n [reason]: no{always}", style="yellow")], columns)[:3]
    offers = " · ".join(f"{OFFER_KEYS[offer]}: {effect}" for offer, effect in request.offered.items())
    return render.to_lines([Text(offers, style="yellow")] if offers and with_offers else [], columns) + choices
