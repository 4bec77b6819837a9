"""A member's process: its own life, and those of the members that run inside it."""

import asyncio
import json
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from swarm.agent.events import Sink
from swarm.kinds.leaving import Farewell
from swarm.kinds.life import Life
from swarm.kinds.seat import Role
from swarm.launcher.client import ensure_launcher, own_environment, tell_if_running
from swarm.launcher.sockets import Ask, Told, address, encode, listen
from swarm.model.client import Connection
from swarm.team import lives
from swarm_mailbox.watch import SLOW_RESCAN
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.lease import Lease, is_held
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store, TeamGone


class Host:
    def __init__(
        self,
        store: Store,
        name: str,
        pane: str | None,
        role_of: Callable[[Member], Role],
        sink_of: Callable[[Member], Sink],
    ) -> None:
        self._store, self._name, self._role_of, self._sink_of = store, name, role_of, sink_of
        self._connection = Connection()
        self._guests: dict[asyncio.Task[None], Life] = {}
        self._sweeper = lives.Sweeper(store, name)
        self._closing = False
        self.life = self._life_of(name, pane)
        # Calls that wait on a start run in threads, and a lead may hire a whole team at once.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))

    def hang_up(self) -> None:
        """An orderly stop that nobody asked for by name, so a resume undoes it."""
        for life in (self.life, *self._guests.values()):
            life.seat.leaving.decide(Farewell("has stopped: its pane or its terminal was closed"))

    async def run(self, ready: Callable[[], None]) -> None:
        path = address(self._store.paths.root, self._name)
        server = await asyncio.start_unix_server(self._serve, sock=listen(path), backlog=1024)
        ready()
        watchman = asyncio.create_task(self._keep_watch())
        try:
            farewell = await self.life.run()
            while not await self._guests_follow(farewell):
                self.life.seat.leaving.refuse("a teammate that runs in its process has refused")
                farewell = await self.life.run()
        finally:
            self._closing = True
            watchman.cancel()
            server.close()
            path.unlink(missing_ok=True)
            for life in self._guests.values():
                life.seat.leaving.decide(
                    Farewell(f"has stopped with {self._name}, in whose process it ran", self._name)
                )
            if self._guests:
                await asyncio.wait(self._guests)
        with suppress(TeamGone):
            await self.life.finish(farewell)
            self._keep_launcher_alive()  # it is what checks our inbox once the lease is free

    async def _guests_follow(self, farewell: Farewell) -> bool:
        """In a team's shutdown each guest has its own say, and its host stays for as long as it does."""
        while self._guests and any(request.whole_team for request in farewell.requests):
            if not self._store.read().closed and not all(life.seat.leaving.pending for life in self._guests.values()):
                return False
            await asyncio.wait(self._guests, timeout=0.05)
        return True

    def _life_of(self, name: str, pane: str | None = None) -> Life:
        member = self._store.read().member(name)
        return Life(self._store, name, self._role_of(member), self._connection, self._sink_of(member), pane)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, TypeError, ConnectionError):
            writer.write(encode(self._start(Ask(**json.loads(await reader.readline())).name)))
        writer.close()

    def _start(self, name: str) -> Told:
        lease = None
        try:
            if self._closing or self._store.read().member(name).host != self._name:
                return Told("failed", f"{self._name}'s process is not running it.")
            if (lease := lives.begin(self._store, name, os.environ)) is None:
                return Told("running")
            life = self._life_of(name)
        except (SwarmError, OSError) as error:
            if lease:
                lease.release()
            lives.abort(self._store, name, explain(error))
            return Told("failed", explain(error))
        self._guests[asyncio.create_task(self._accommodate(life, lease))] = life
        return Told("ready")

    async def _accommodate(self, life: Life, lease: Lease) -> None:
        cause = ""
        try:
            await life.finish(await life.run())
        except Exception as error:  # one guest's crash is not the others'
            traceback.print_exc()
            cause = explain(error)
        finally:
            lease.release()
            self._guests = {task: other for task, other in self._guests.items() if other is not life}
        self._sweep(cause)

    def _sweep(self, cause: str = "") -> None:
        for name in () if self._closing else self._sweeper.sweep(lambda _: cause):
            self._start(name)

    def _keep_launcher_alive(self) -> None:
        paths, team = self._store.paths, self._store.read()
        if team.kind != "run" and not is_held(paths.launcher_lease) and ensure_launcher(paths):
            tell_if_running(paths, Ask("refresh", env=own_environment()), wait=False)

    async def _keep_watch(self) -> None:
        while True:
            try:
                self._sweep()
                self._keep_launcher_alive()
            except TeamGone:
                self.hang_up()
            except (SwarmError, OSError):
                traceback.print_exc()
            await asyncio.sleep(SLOW_RESCAN)
