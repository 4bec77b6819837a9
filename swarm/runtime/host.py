"""A member's process: its own life, and those of the members that run inside it."""

import asyncio
import json
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from swarm.agent.events import Sink
from swarm.kinds import dream
from swarm.launcher.client import ensure_launcher, tell_if_running
from swarm.launcher.sockets import Ask, Told, address, encode
from swarm.launcher.standby import own_environment
from swarm.model.client import Connection
from swarm.runtime.leaving import HUNG_UP, Farewell
from swarm.runtime.life import Life
from swarm.runtime.listening import listening
from swarm.runtime.seat import Extras, Role, Seat
from swarm.team.mail.post import post
from swarm.team.members import deaths, hiring, lives, sweeper
from swarm.team.members.retirees import anyone
from swarm.team.work.task_ends import abandon_tasks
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
        self._connection = cache(lambda: Connection(store.paths.members))
        self._guests: dict[asyncio.Task[None], Life] = {}
        self._sweeper = sweeper.Sweeper(store, name)
        self._closing = False
        config = store.read().mcp_config
        self._extras: Extras | None = import_module("swarm.kinds.mcp_tools").McpTools(Path(config)) if config else None
        self.seat = self._seat_of(name, pane)
        self.life: Life | None = None
        # Calls that wait on a start run in threads, and a lead may hire a whole team at once.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))

    def hang_up(self, *, alone: bool = False) -> None:
        """An orderly stop that nobody asked for by name, so a resume undoes it."""
        self._closing = True
        for seat in (self.seat, *(life.seat for life in self._guests.values())):
            seat.leaving.decide(Farewell(HUNG_UP, alone=alone))

    def interrupt(self) -> None:
        if self.life:
            self.life.interrupt()

    async def run(self, ready: Callable[[], None]) -> None:
        if self._extras:
            await self._start_extras(self._extras)
        self.life = own = self._life_of(self.seat)
        watchman = asyncio.create_task(self._keep_watch())
        try:
            async with listening(address(self._store.paths.root, self._name), self._serve):
                ready()
                farewell = await own.run()
                while not await self._guests_follow(farewell):
                    self.seat.leaving.refuse("a teammate that runs in its process has refused")
                    farewell = await own.run()
        except TeamGone:
            farewell = Farewell(HUNG_UP)
        finally:
            self._closing = True
            watchman.cancel()
            by_name = bool(self.seat.leaving.decided and self.seat.leaving.decided.by_name)
            for life in self._guests.values():
                how = f"has stopped with {self._name}, in whose process it ran"
                life.seat.leaving.decide(Farewell(how, self._name, by_name and life.seat.member.is_temporary))
            if self._guests:
                await asyncio.wait(self._guests)
        with suppress(TeamGone):
            await own.finish(farewell)
            self._keep_launcher_alive()  # it is what checks our inbox once the lease is free

    async def _guests_follow(self, farewell: Farewell) -> bool:
        """In a team's shutdown each guest has its own say, and its host stays for as long as it does."""
        while self._guests and any(request.whole_team for request in farewell.requests):
            if not self._store.read().closed and not all(life.seat.leaving.pending for life in self._guests.values()):
                return False
            await asyncio.wait(self._guests, timeout=0.05)
        return True

    async def _start_extras(self, extras: Extras) -> None:
        try:
            await extras.start(self.seat)
        except SwarmError:
            await self.seat.jobs.close()
            abandon_tasks(self._store, post, self._name, self.seat.display.presence.life, "could not start")
            raise

    def _seat_of(self, name: str, pane: str | None = None) -> Seat:
        member = self._store.read().member(name)
        if member.needs_credentials:
            self._connection()  # now, so that bad credentials fail the start
        return Seat(self._store, name, self._role_of(member), self._sink_of(member), pane, self._extras)

    def _life_of(self, seat: Seat) -> Life:
        return Life(seat, self._role_of(seat.member), self._connection)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, TypeError, ConnectionError):
            writer.write(encode(self._start(Ask(**json.loads(await reader.readline())).name)))
        writer.close()

    def _start(self, name: str) -> Told:
        lease = None
        try:
            if self._closing or anyone(self._store, self._store.read(), name).host != self._name:
                return Told("failed", f"{self._name}'s process is not running it.")
            if (lease := lives.begin(self._store, name, os.environ)) is None:
                return Told("running")
            life = self._life_of(self._seat_of(name))
        except (SwarmError, OSError) as error:
            if lease:
                lease.release()
            lives.abort(self._store, name, explain(error))
            return Told("failed", explain(error))
        self._guests[asyncio.create_task(self._accommodate(life, lease))] = life
        return Told("ready")

    async def _accommodate(self, life: Life, lease: Lease) -> None:
        member = life.seat.member
        waking = asyncio.create_task(dream.wake_on_work(life.seat)) if member.role == "dream" else None
        try:
            await life.finish(await life.run())
        except Exception as error:  # one guest's crash is not the others'
            traceback.print_exc()
            cause = explain(error)
            await life.seat.jobs.close()
            lease.release()
            deaths.settle_all(self._store, self._name, lambda _: cause)
        else:
            lease.release()
        finally:
            self._guests = {task: other for task, other in self._guests.items() if other is not life}
            if waking:
                waking.cancel()
        if not self._closing and self._sweeper.should_start(member):
            self._start(member.name)

    def _sweep(self) -> None:
        for name in () if self._closing else self._sweeper.sweep():
            self._start(name)
        if not self._closing and (wanted := dream.due_dream(self._store)):
            self._start(hiring.enlist(self._store, self.seat.member, wanted).name)

    def _keep_launcher_alive(self) -> None:
        paths, team = self._store.paths, self._store.read()
        if team.kind != "run" and not is_held(paths.launcher_lease) and ensure_launcher(paths):
            tell_if_running(paths, Ask("refresh", env=own_environment()))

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
