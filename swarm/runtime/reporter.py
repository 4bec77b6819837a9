"""Passing an agent's events to its pane and its event log, and keeping its state file up to date."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from swarm.agent import events
from swarm.agent.transcript import History
from swarm.state.events import EventLog
from swarm.state.members import MemberState, StateName, store_state, stored_state
from swarm.state.tasks import task_store
from swarm.state.usage import record_total
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, storable


class StateReporter:
    def __init__(self, store: Store, name: str, history: History, sink: events.Sink, pane: str | None) -> None:
        self._store, self._name, self._history, self._sink = store, name, history, sink
        self._stored = stored_state(store, name)
        self.current: MemberState = self._stored.but(pid=os.getpid(), pane=pane)
        self.on_blocked: Callable[[], None] = lambda: None
        self._said: list[str] = []
        self._written_before = history.state.spend.output_tokens - self.current.progress.output_tokens
        self._waits = 0
        self._backing_off = self._is_closed = False
        self._log = EventLog(store, name)
        self._log.open_for_writing()

    @property
    def is_blocked(self) -> bool:
        """Waiting for an answer, or for the API to come back."""
        return bool(self._waits or self._backing_off)

    def emit(self, event: events.Event) -> None:
        self._sink(event)
        match event:
            case events.MailTaken() | events.Remark() | events.Said():
                self._log.append(event)
            case events.Streamed(thinking=False):
                self._said.append(event.text)
                self._log.add_streamed(event.text)
            case events.Replied() if self._said:  # the pane has drawn it as it streamed
                self._log.end_streamed()
                self._log.append(events.Said(text := "".join(self._said)))
                self._add_to_task_output(text)
                self._said = []
            case events.CallStarted():
                progress, title = self.current.progress, headline(storable(event.title))
                more = {"tool_count": progress.tool_count + 1, "activities": (*progress.activities[-4:], title)}
                self.current = self.current.but(progress=progress.model_copy(update=more))
                self._add_to_task_output(f"> {title}")
                self.show(activity=event.title)
            case events.CallEnded():
                self._log.append(event)
                self.current = self.current.but(activity="")  # stored before the next model call
            case events.BackingOff():
                self._backing_off = event.cause is not None
                self.show(activity=str(event))
                self.on_blocked()

    def close(self) -> MemberState:
        """Give the last state, and store no other: the end of the run is recorded next."""
        self.show()
        self._is_closed = True
        return self.current

    def _add_to_task_output(self, text: str) -> None:
        if self.current.task:
            task_store(self._store).append_output(self.current.task, f"{text}\n")

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        self._waits += 1
        try:
            self.show("waiting", activity=what)
            self.on_blocked()
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self.show("working", activity="")

    def show(self, state: StateName | None = None, *, activity: str | None = None, **changes: object) -> None:
        agent, last = self._history.state, self._stored
        written = agent.spend.output_tokens - self._written_before
        tokens = {"input_tokens": self._history.input_tokens, "output_tokens": written}
        self.current = current = self.current.but(
            progress=self.current.progress.model_copy(update=tokens),
            state=state or self.current.state,
            activity=self.current.activity if activity is None else headline(storable(activity)),
            offset=agent.offset,
            landmarks=agent.landmarks,
            spend=agent.spend,
            context_tokens=self._history.measured_tokens,
            compactions=agent.compactions,
            **changes,
        )
        if current == last or self._is_closed:
            return
        if current.spend != last.spend:
            record_total(self._store, self._name, current.spend.budgeted_usd)
        store_state(self._store, self._name, current)
        self._stored = current
        self._sink(events.StateChanged(current.state, current.context_tokens, current.spend.price, current.activity))
