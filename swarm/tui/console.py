"""The main pane: a member's pane, with the roster, the person's mail and the open requests."""

import asyncio
import re
from collections import deque
from contextlib import suppress

from rich.console import RenderableType
from rich.text import Text

from swarm import Request, Team
from swarm.tui import render
from swarm.tui.labels import STATE_COLORS, known_color
from swarm.tui.pane import FIRST_FRAME, FRAME, HISTORY, Pane
from swarm.tui.screen import TerminalOutput
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import visible

_LOOK_EVERY = 30.0
_OFFER_KEYS = {"accept_edits": "e", "sandbox": "s"}
_ANSWER = re.compile(
    r"(?P<approve>y|yes)|(?P<always>a|always)|(?P<edits>e)|(?P<sandboxed>s)|(?P<deny>n|no)"
    r"|(?:n[ :]|no:)\s*(?P<reason>.+)",
    re.I | re.S,
)


class Console(Pane):
    def __init__(self, team: Team, name: str, terminal: TerminalOutput, *, titled: bool = True) -> None:
        super().__init__(team, name, terminal, titled=titled)
        self._mail = team.follow_own_mail()
        self._requests: list[Request] = []
        self._roster = Text()
        self._marked = -1
        self._size = (0, 0)
        self._answerable: Request | None = None
        self._printed: set[str] = set()
        self._drawn: tuple[object, str] = (None, "")
        if name == USER:
            self._title = "console"
            self.tell(
                f"Team {team.name}. Write with @NAME TEXT, start a teammate with /spawn NAME PROMPT, or see /help."
            )

    async def run(self, delay: float = 0.05) -> None:
        following = asyncio.create_task(self._follow())
        try:
            await super().run(delay)
        finally:
            following.cancel()

    def _mention_setup(self) -> None:
        """`swarm start` prints this too, but tmux covers that at once."""
        with suppress(SwarmError, OSError):
            if found := self.team.setup_summary():
                self._loop.call_soon_threadsafe(self.tell, found)

    async def _follow(self) -> None:
        if self._titled:
            self._loop.call_later(FIRST_FRAME, self._typing.submit, self._mention_setup)
        with self.team.wakeups("own_mail", "requests", "members", "disk") as changed:
            while True:
                with suppress(SwarmError):  # the team is being deleted
                    self._refresh()
                await changed(_LOOK_EVERY)
                await asyncio.sleep(FRAME)

    def _refresh(self) -> None:
        fresh: deque[Message] = deque(maxlen=HISTORY)
        for message in self._mail.messages():
            streamed = message.sender == self.name and message.type == "idle_notification"
            # The live lines show open requests, and who has stopped.
            if not (streamed or message.approve or message.type.endswith("_request")):
                fresh.append(message)
        if fresh:
            self.print(part for message in fresh for part in render.mail(message))
        requests = [request for request in self.team.requests() if request.to == USER]
        if {r.asking for r in requests} - {r.asking for r in self._requests}:
            self._terminal.write("\a")
        if self._titled and len(requests) != self._marked:
            self._marked = len(requests)
            self._typing.submit(self.team.show_waiting, self._marked)
        roster = self._roster_line()
        if (requests, roster) != (self._requests, self._roster):
            self._requests, self._roster = requests, roster
            self.print(delay=0)

    def _roster_line(self) -> Text:
        entries = [Text("paused: the disk is full", "bold red")] if self.team.disk_pause() else []
        for agent in (agent for agent in self.team.info.agents if agent.is_listed):
            state = self.team.state_of(agent)
            name = (agent.name, f"bold {known_color(agent.color) or 'default'}")
            entries.append(Text.assemble(name, " ", (state, STATE_COLORS.get(state, "dim"))))
        return Text.assemble(("── ", "dim"), Text(" · ").join(entries))

    def below(self, columns: int, rows: int) -> str:
        assert self.screen
        if self._titled and self.screen.size() != self._size:
            self._size = self.screen.size()
            self._loop.call_later(0.3, self._rearrange, self._size)
        request = self._requests[0] if self._requests else None
        if not self.screen.draft.text:
            # A line answers the request that was on show before its first key, never one that came later.
            self._answerable = request
        key = (columns, rows, request, len(self._requests), self._roster)
        if key != self._drawn[0]:
            roster = self._lines([self._roster], columns)[: min(3, rows // 4)]
            asked = self._request_lines(request, columns, rows - len(roster) - 1) if request else []
            gap = [" "] if rows > 24 else []
            self._drawn = (key, "\n".join([*gap, *filter(None, roster), *asked]))
        return self._drawn[1]

    def _rearrange(self, size: tuple[int, int]) -> None:
        if size == self._size:  # it has stopped changing
            self.team.rearrange_panes()

    def _request_lines(self, request: Request, columns: int, rows: int) -> list[str]:
        more = f" (1 of {len(self._requests)})" if len(self._requests) > 1 else ""
        title = Text(
            f"{request.sender} {'has a plan' if request.is_plan else 'asks'} · {request.id}{more}", style="bold yellow"
        )
        text = visible(request.text)
        body = render.diff_text(text) if "\n@@ " in text and not request.is_plan else Text(text)
        if not request.is_plan and "\n" in text:
            body.stylize("dim", 0, text.index("\n"))
            body.stylize("bold", text.index("\n"))
        always = f" · a: always {visible(', '.join(request.rules))}" if request.rules else ""
        choices = self._lines([Text(f"y: yes · n [reason]: no{always}", style="yellow")], columns)[:3]
        if offers := " · ".join(f"{_OFFER_KEYS[offer]}: {effect}" for offer, effect in request.offered.items()):
            choices = self._lines([Text(offers, style="yellow")], columns) + choices
        if len(text) <= columns * rows:
            whole = self._lines([title, body], columns) + choices
            if len(whole) <= rows:
                return whole
        if request.asking not in self._printed:
            self._printed.add(request.asking)
            self.print([title, body], 0)
        first = Text(text.partition("\n")[0][:columns] + " (in full above)")
        return self._lines([title, first], columns) + choices

    def _lines(self, parts: list[RenderableType], columns: int) -> list[str]:
        return render.to_ansi(parts, columns).rstrip("\n").split("\n")

    def typed(self, line: str) -> None:
        answer = _ANSWER.fullmatch(line.strip())
        if answer and self._answerable:
            line = f"/{'deny' if answer['reason'] else answer.lastgroup} {self._answerable.id} {answer['reason'] or ''}"
        elif answer and self._requests:
            self.tell("That request came while you were typing. Read it, and answer again.", "yellow")
            return
        super().typed(line)
