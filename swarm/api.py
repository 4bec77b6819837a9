"""The Python interface."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from swarm.ops import approvals, create, mail, shutdown, spawn, status
from swarm.ops.authority import actor
from swarm.ops.create import Settings
from swarm.ops.mail import Receipt
from swarm.ops.spawn import SpawnSpec
from swarm.state.requests import Request, open_requests
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Effort, Member, Mode
from swarm_teamfiles.store import Store, find_team


class Team:
    """A handle on a team's files. It holds nothing open, and threads and processes may share it.

    Every method raises `SwarmError` when it is refused.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.name = store.name
        self.path = store.paths.root

    @classmethod
    def open(cls, name: str | None = None) -> "Team":
        """The named team, else the one that a command would choose."""
        store = find_team(name)
        store.read()
        return cls(store)

    @classmethod
    def create(
        cls,
        name: str | None = None,
        *,
        cwd: str | Path | None = None,
        model: str | None = None,
        mode: Mode | None = None,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        sandbox: bool = False,
        budget: float | None = None,
        max_agents: int | None = None,
    ) -> "Team":
        """A team that the person leads. Only files are made: tmux is needed from the first `spawn`."""
        settings = Settings(model, None, mode, allow, deny, sandbox, budget, max_agents)
        return cls(create.create_team(name, settings, cwd=Path(cwd) if cwd else None))

    def _as(self, name: str | None = None) -> Member:
        return actor(self._store.read(), name)

    def join(self, name: str) -> None:
        spawn.join(self._store, name)

    def spawn(
        self,
        name: str,
        prompt: str | None = None,
        *,
        model: str | None = None,
        effort: Effort | None = None,
        mode: Mode | None = None,
        worktree: bool = False,
    ) -> None:
        spawn.spawn(
            self._store, self._as(), SpawnSpec(name, prompt, model=model, effort=effort, mode=mode, worktree=worktree)
        )

    def send(
        self,
        to: str,
        text: str,
        *,
        sender: str | None = None,
        summary: str | None = None,
        id: str | None = None,
        interrupt: bool = False,
    ) -> Receipt:
        """When this returns the message is on disk. A repeat with the same `id` is dropped."""
        if mail.is_everyone(to):
            raise SwarmError("Use broadcast() to write to everyone.")
        team = self._store.read()
        return mail.send(
            self._store, actor(team, sender), to, text, summary=summary, id=id, interrupt=interrupt, team=team
        )[0]

    def broadcast(
        self, text: str, *, sender: str | None = None, summary: str | None = None, id: str | None = None
    ) -> list[Receipt]:
        return mail.send(self._store, self._as(sender), "*", text, summary=summary, id=id)

    def receive(self, name: str | None = None, timeout: float | None = 0) -> Iterator[Message]:
        """Wait up to `timeout` (None: for ever) for the first message, yield what is there, and end.

        A message counts as read once the loop moves past it.
        """
        return mail.receive(self._store, self._as(name), math.inf if timeout is None else timeout)

    def requests(self) -> list[Request]:
        return open_requests(self._store)

    def approve(self, id: str, *, always: bool = False) -> None:
        approvals.answer(self._store, self._as(), id, approve=True, always=always)

    def deny(self, id: str, reason: str | None = None) -> None:
        approvals.answer(self._store, self._as(), id, approve=False, reason=reason)

    def status(self) -> status.Status:
        return status.status(self._store)

    def wait(self, timeout: float = math.inf) -> None:
        status.wait_until_done(self._store, timeout)

    def shutdown(self, *names: str, timeout: float = 30, force: bool = False) -> shutdown.Shutdown:
        return shutdown.shut_down(self._store, self._as(), list(names), timeout=timeout, force=force)

    def delete(self) -> None:
        shutdown.delete(self._store, self._as())
