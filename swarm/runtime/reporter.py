"""Keeping an agent's presence file, and its pane, up to date."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from swarm.agent.events import BackingOff, CallEnded, CallStarted, Event, Replied, Sink, StateChanged, Streamed
from swarm.agent.transcript import History
from swarm.state.members import MemberState, StateName, store_state, stored_state
from swarm.state.tasks import task_store
from swarm.state.usage import record_total
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, storable


class StateReporter:
    def __init__(self, store: Store, name: str, history: History, sink: Sink, pane: str | None) -> None:
        self._store, self._name, self._history, self._sink = store, name, history, sink
        self._stored = stored_state(store, name)
        self.member_state: MemberState = self._stored.but(pid=os.getpid(), pane=pane)
        self.on_pause: Callable[[], None] = lambda: None
        self._said: list[str] = []
        self._written_before = history.state.spend.output_tokens - self.member_state.progress.output_tokens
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
                progress, title = self.member_state.progress, headline(storable(event.title))
                more = {"tool_count": progress.tool_count + 1, "activities": (*progress.activities[-4:], title)}
                self.member_state = self.member_state.but(progress=progress.model_copy(update=more))
                self._write(f"> {title}")
                self.show(activity=event.title)
            case CallEnded():
                self.member_state = self.member_state.but(activity="")  # stored before the next model call
            case BackingOff():
                self._backing_off = event.cause is not None
                self.show(activity=str(event))
                self.on_pause()

    def _write(self, text: str) -> None:
        if self.member_state.task:
            task_store(self._store).append_output(self.member_state.task, f"{text}\n")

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

    def show(self, state: StateName | None = None, *, activity: str | None = None, **changes: object) -> None:
        agent, last = self._history.state, self._stored
        tokens = {
            "input_tokens": self._history.input_tokens,
            "output_tokens": agent.spend.output_tokens - self._written_before,
        }
        self.member_state = member_state = self.member_state.but(
            progress=self.member_state.progress.model_copy(update=tokens),
            state=state or self.member_state.state,
            activity=self.member_state.activity if activity is None else headline(storable(activity)),
            offset=agent.offset,
            landmarks=agent.landmarks,
            spend=agent.spend,
            context_tokens=self._history.measured_tokens,
            compactions=agent.compactions,
            **changes,
        )
        if member_state == last:
            return
        if member_state.spend != last.spend:
            record_total(self._store, self._name, member_state.spend.budgeted_usd)
        store_state(self._store, self._name, member_state)
        self._stored = member_state
        self._sink(
            StateChanged(
                member_state.state, member_state.context_tokens, member_state.spend.price, member_state.activity
            )
        )
