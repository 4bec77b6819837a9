"""The request that a pane shows above its prompt, and which request a typed line may answer."""

import time
from collections.abc import Callable, Iterable

from rich.console import RenderableType
from rich.text import Text

from swarm import Request
from swarm.tui import render
from swarm.tui.answers import OFFER_KEYS, Answer, answer_in, is_qualified_yes
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import visible

_SPARE_FOR = 5.0  # seconds after the last request has gone, in which a bare yes or no was surely meant for it
_OTHERS_LISTED = 3


class RequestPrompt:
    def __init__(self, print_above: Callable[[Iterable[RenderableType]], None]) -> None:
        self.requests: list[Request] = []
        self.answerable: Request | None = None
        self._print_above = print_above
        self._printed: set[str] = set()
        self._emptied_at = -_SPARE_FOR

    def update(self, requests: list[Request]) -> None:
        if self.requests and not requests:
            self._emptied_at = time.monotonic()
        self.requests = requests

    def note_drawn(self, draft: str) -> None:
        """A line answers the request that was on show before its first key, never one that came later."""
        if not draft:
            self.answerable = self.requests[0] if self.requests else None

    def read_answer(self, line: str, owner: str) -> Answer | None:
        """None if the line is something else. Raises if it must be neither an answer nor mail."""
        answer, as_mail = answer_in(line), f"To send it as mail, begin with @{owner}."
        if self.answerable and is_qualified_yes(line):
            raise SwarmError(
                f"Nothing was sent: a yes would allow it as it stands. Type y, or no and what to change. {as_mail}"
            )
        if answer is None or self.answerable:
            return answer
        if self.requests:
            raise SwarmError("That request came while you were typing. Read it, and answer again.")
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
        text = visible(request.text)
        body = render.diff_text(text) if "\n@@ " in text and not request.is_plan else Text(text)
        if not request.is_plan and "\n" in text:
            body.stylize("dim", 0, text.index("\n"))
            body.stylize("bold", text.index("\n"))
        choices = _choices(request, columns, with_offers=rows > 8)
        listed = [
            render.one_line((f"then {other.sender}: {other.subject}", "dim")) for other in others[:_OTHERS_LISTED]
        ]
        queue = render.to_lines(listed if rows > 14 else [], columns)
        if len(text) <= columns * rows:
            whole = queue + render.to_lines([title, body], columns) + choices
            if len(whole) <= rows:
                return whole
        if request.asking not in self._printed:
            self._printed.add(request.asking)
            self._print_above([title, body])
        rest = render.one_line(("Long: scroll up, or press Ctrl-Q.", "dim"))
        return queue + render.to_lines([title, render.one_line((request.subject, "bold")), rest], columns) + choices


def _choices(request: Request, columns: int, *, with_offers: bool) -> list[str]:
    always = f" · a: always {visible(', '.join(request.rules))}" if request.rules else ""
    choices = render.to_lines([Text(f"y: yes · n [reason]: no{always}", style="yellow")], columns)[:3]
    offers = " · ".join(f"{OFFER_KEYS[offer]}: {effect}" for offer, effect in request.offered.items())
    return render.to_lines([Text(offers, style="yellow")] if offers and with_offers else [], columns) + choices
