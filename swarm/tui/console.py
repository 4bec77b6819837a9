"""The main pane: a member's pane, with the roster, the person's mail and everyone's open requests."""

import asyncio
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress

from rich.text import Text

from swarm import Team
from swarm.display.labels import STATE_COLORS, known_color
from swarm.tui import render
from swarm.tui.pane import FIRST_FRAME, FRAME, HISTORY, LOOK_EVERY, Pane
from swarm.tui.screen import Screen, TerminalOutput
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER

_URGENT = ("crashed", "waiting", "working")


def _state(state: str, ending: str = "") -> Text:
    return Text(state + ending, STATE_COLORS.get(state, "dim"))


class Console(Pane):
    def __init__(self, team: Team, name: str, terminal: TerminalOutput, *, in_tmux: bool = True) -> None:
        super().__init__(team, name, terminal, in_tmux=in_tmux)
        self._mail = team.follow_own_mail()
        self._roster: Sequence[tuple[str, str | None, str]] = []  # names, colours and states
        self._is_paused = False
        self._marked = -1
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
        if self._in_tmux:
            self._loop.call_later(FIRST_FRAME, self._typing.submit, self._mention_setup)
        with self.team.wakeups("own_mail", "requests", "members", "disk") as changed:
            while True:
                with suppress(SwarmError):  # the team is being deleted
                    self._refresh()
                await changed(LOOK_EVERY)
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
        if {r.asking for r in requests} - {r.asking for r in self._asked.requests}:
            self._terminal.write("\a")
        if self._in_tmux and len(requests) != self._marked:
            self._marked = len(requests)
            self._typing.submit(self.team.show_waiting, self._marked)
        agents = [agent for agent in self.team.info.agents if agent.is_listed]
        roster = [(agent.name, known_color(agent.color), self.team.state_of(agent)) for agent in agents]
        now = (requests, roster, bool(self.team.disk_pause()))
        if now != (self._asked.requests, self._roster, self._is_paused):
            self._asked.update(requests)
            _, self._roster, self._is_paused = now
            self.print(delay=0)

    def _heading(self, columns: int) -> Text:
        """Each agent with its state. Where that is too long, the names by state, with what needs the person first."""
        names = {name: Text(name, f"bold {color or 'default'}") for name, color, _ in self._roster}
        entries = [Text.assemble(names[name], " ", _state(state)) for name, _, state in self._roster]
        if sum(len(entry) + 3 for entry in entries) > columns * 3 // 2:
            groups = {state: [names[name] for name, _, own in self._roster if own == state] for state in _URGENT}
            entries = [Text(" ").join([_state(state, ":"), *group]) for state, group in groups.items() if group]
            rest = Counter(state for *_, state in self._roster if state not in _URGENT)
            entries += [Text(f"{number} {state}", "dim") for state, number in rest.items()]
        paused = [Text("paused: the disk is full", "bold red")] if self._is_paused else []
        return Text.assemble(("── ", "dim"), Text(" · ").join(paused + entries))

    def _note_state(self, state: str) -> None:
        """It watches the requests all the time."""

    def _resized(self, screen: Screen) -> None:
        super()._resized(screen)
        self.team.rearrange_panes()
