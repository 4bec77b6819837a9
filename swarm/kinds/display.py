"""Keeping an agent's presence file, and its pane, up to date."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from swarm.agent.events import BackingOff, CallEnded, CallStarted, Event, Sink, StateChanged
from swarm.team import pace
from swarm.team.presence import Presence, State, store_presence, stored_presence
from swarm.transcript.history import History
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, storable


class Display:
    def __init__(self, store: Store, name: str, history: History, sink: Sink, pane: str | None) -> None:
        self._store, self._name, self._history, self._sink = store, name, history, sink
        self._stored = stored_presence(store, name)
        self.presence: Presence = self._stored.but(
            pid=os.getpid(), pid_started=psutil.Process().create_time(), pane=pane
        )
        self.on_pause: Callable[[], None] = lambda: None
        self._waits = 0
        self._backing_off = False

    @property
    def paused(self) -> bool:
        """Waiting for an answer, or for the API to come back."""
        return bool(self._waits or self._backing_off)

    def emit(self, event: Event) -> None:
        self._sink(event)
        match event:
            case CallStarted():
                self.show(activity=event.title)
            case CallEnded():
                self.presence = self.presence.but(activity="")  # stored before the next model call
            case BackingOff():
                self._backing_off = event.cause is not None
                self.show(activity=f"{event.cause}; retrying in {event.seconds:.0f} s" if event.cause else "")
                self.on_pause()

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
        self.presence = presence = self.presence.but(
            state=state or self.presence.state,
            activity=self.presence.activity if activity is None else headline(storable(activity)),
            offset=standing.offset,
            spend=standing.spend,
            context_tokens=self._history.measured_tokens,
            compactions=standing.compactions,
            **changes,
        )
        if presence == last:
            return
        if presence.spend != last.spend:
            pace.note_spend(self._store, self._name, presence.spend.budgeted_usd)
        store_presence(self._store, self._name, presence)
        self._stored = presence
        self._sink(StateChanged(presence.state, presence.context_tokens, presence.spend.price))
