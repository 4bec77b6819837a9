"""Asking the person about a host that one of an agent's sandboxed commands is waiting to reach."""

import asyncio
import math
import time
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, suppress

from swarm.ops import approvals
from swarm.permissions.access import Connects, Verdict
from swarm.permissions.judge import judge
from swarm.runtime.inbox import InboxWatcher
from swarm.runtime.reporter import StateReporter
from swarm.state.requests import PermissionRequest, find_request
from swarm.workspace.base import Workspace
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.store import Store

_STOPPED = Verdict("deny", "swarm", "The question was withdrawn.")


class HostRequests:
    """The answer is kept with the member, so a command in the background can ask while the agent goes on."""

    def __init__(
        self, store: Store, name: str, workspace: Workspace, inbox: InboxWatcher, reporter: StateReporter
    ) -> None:
        self._store, self._name, self._workspace, self._inbox, self._reporter = store, name, workspace, inbox, reporter
        self._loop = asyncio.get_running_loop()
        self._open: dict[str, asyncio.Task[Verdict]] = {}
        self._wanted_at: dict[str, float] = {}
        self._opened_at: dict[str, float] = {}
        self._allowed_at: dict[str, float] = {}

    def decide(self, access: Connects) -> Verdict:
        """For another thread, which waits."""
        if (verdict := self._judge(access)).outcome != "ask":
            return verdict
        with suppress(CancelledError, RuntimeError):  # the agent is leaving
            return asyncio.run_coroutine_threadsafe(self._answer_to(access), self._loop).result()
        return _STOPPED

    def open_since(self, moment: float) -> list[str]:
        """The hosts without an answer that a command has wanted since a time on the monotonic clock."""
        return [host for host, asking in self._open.items() if self._wanted_at[host] >= moment and not asking.done()]

    def opened_since(self, moment: float) -> list[str]:
        """Of those, the ones that no earlier command had asked for."""
        return [host for host in self.open_since(moment) if self._opened_at[host] >= moment]

    def waiting(self, hosts: list[str]) -> AbstractContextManager[None]:
        return self._reporter.waiting(f"permission to reach {', '.join(hosts)}")

    async def answers(self, hosts: list[str]) -> None:
        await asyncio.wait([self._open[host] for host in hosts])

    def allowed_too_late(self, began: float, ended: float) -> list[str]:
        """The hosts that a command wanted, and that were allowed only after its end."""
        return [host for host, at in self._allowed_at.items() if self._wanted_at[host] >= began and at > ended]

    def ask(self, access: Connects) -> "asyncio.Task[Verdict]":
        host = access.subject
        if host not in self._open or self._open[host].done():
            self._open[host], self._opened_at[host] = asyncio.create_task(self._ask(access)), time.monotonic()
            self._open[host].add_done_callback(lambda _: self._inbox.stir())
        self._wanted_at[host] = time.monotonic()
        self._inbox.stir()
        return self._open[host]

    async def close(self) -> None:
        for asking in self._open.values():
            asking.cancel()
        await asyncio.gather(*self._open.values(), return_exceptions=True)

    def _judge(self, access: Connects) -> Verdict:
        return judge(access, self._workspace.policy(), self._workspace.roots)

    async def _answer_to(self, access: Connects) -> Verdict:
        return await asyncio.shield(self.ask(access))

    async def _ask(self, access: Connects) -> Verdict:
        store, verdict = self._store, self._judge(access)
        if store.read().unattended or not store.read().agent(self._name).may_ask:
            self._reporter.show(auto_denied=self._reporter.current.auto_denied + store.read().unattended)
            return Verdict(
                "deny", "swarm", f"Nobody can be asked here. The rule Network({access.subject}) would allow it."
            )
        id = derived_id("r", store.read().id, self._name, access.subject)
        target = f"{access.subject}, where {access.by_name} leads" if access.by_name else access.subject
        text = f"Allow {self._name}'s commands to reach {target}? It asks because {verdict.reason}."
        request = PermissionRequest(id=id, sender=self._name, text=text, rules=[*verdict.rules], host=access.subject)
        try:
            with self._inbox.watching(store.paths.team_file, store.paths.requests):
                approvals.open_request(store, request)
                # An answer is stored before its request is removed, so look in the other order.
                while find_request(store, id) and self._judge(access).outcome == "ask":
                    await self._inbox.changed(math.inf)
            if (verdict := self._judge(access)).outcome == "allow":
                self._allowed_at[access.subject] = time.monotonic()
            return _STOPPED if verdict.outcome == "ask" else verdict
        except SwarmError as error:
            return Verdict("deny", "swarm", str(error))
        finally:
            with suppress(SwarmError, OSError):  # the team is being deleted
                approvals.withdraw(store, id)
