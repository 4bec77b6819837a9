"""Keeping an agent's presence file, and its pane, up to date."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from swarm.agent.events import BackingOff, CallEnded, CallStarted, Event, Replied, Sink, StateChanged, Streamed
from swarm.team.consent import ledger
from swarm.team.members.presence import Presence, State, store_presence, stored_presence
from swarm.team.work.task_ends import shelf_of
from swarm.transcript.history import History
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, storable


class Display:
    def __init__(self, store: Store, name: str, history: History, sink: Sink, pane: str | None) -> None:
        self._store, self._name, self._history, self._sink = store, name, history, sink
        self._stored = stored_presence(store, name)
        self.presence: Presence = self._stored.but(pid=os.getpid(), pane=pane)
        self.on_pause: Callable[[], None] = lambda: None
        self._said: list[str] = []
        self._written_before = history.standing.spend.output_tokens - self.presence.progress.output_tokens
        self._waits = 0
        self._backing_off = False

    @property
    def paused(self) -> bool:
        """Waiting for an answer, or for the API to come back."""
        return bool(self._waits or self._backing_off)

    def emit(self, event: Event) -> None:
        self._sink(event)
        match event:
            case Streamed(thinking=False):
                self._said.append(event.text)
            case Replied() if self._said:
                self._write("".join(self._said))
                self._said = []
            case CallStarted():
                progress, title = self.presence.progress, headline(storable(event.title))
                more = {"tool_count": progress.tool_count + 1, "activities": (*progress.activities[-4:], title)}
                self.presence = self.presence.but(progress=progress.model_copy(update=more))
                self._write(f"> {title}")
                self.show(activity=event.title)
            case CallEnded():
                self.presence = self.presence.but(activity="")  # stored before the next model call
            case BackingOff():
                self._backing_off = event.cause is not None
                self.show(activity=str(event))
                self.on_pause()

    def _write(self, text: str) -> None:
        if self.presence.task:
            shelf_of(self._store).append_output(self.presence.task, f"{text}\n")

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        self._waits += 1
        try:
            self.show("waiting", activity=what)
            self.on_pause()
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self.show("working", activity="")

    def show(self, state: State | None = None, *, activity: str | None = None, **changes: object) -> None:
        standing, last = self._history.standing, self._stored
        tokens = {
            "input_tokens": self._history.input_tokens,
            "output_tokens": standing.spend.output_tokens - self._written_before,
        }
        self.presence = presence = self.presence.but(
            progress=self.presence.progress.model_copy(update=tokens),
            state=state or self.presence.state,
            activity=self.presence.activity if activity is None else headline(storable(activity)),
            offset=standing.offset,
            landmarks=standing.landmarks,
            spend=standing.spend,
            context_tokens=self._history.measured_tokens,
            compactions=standing.compactions,
            **changes,
        )
        if presence == last:
            return
        if presence.spend != last.spend:
            ledger.note_spend(self._store, self._name, presence.spend.budgeted_usd)
        store_presence(self._store, self._name, presence)
        self._stored = presence
        self._sink(StateChanged(presence.state, presence.context_tokens, presence.spend.price, presence.activity))
