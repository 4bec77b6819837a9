"""A member's process: its own life, and those of the members that run inside it."""

import asyncio
import json
import os
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from swarm.agent.events import Sink
from swarm.launcher.client import ensure_launcher, tell_if_running
from swarm.launcher.daemon import own_environment
from swarm.launcher.sockets import SocketReply, SocketRequest, address, encode, listen, socket_folder
from swarm.ops import dream, lifecycle, spawn
from swarm.ops.lifecycle import HUNG_UP, ExitReason
from swarm.ops.notifications import abandon_tasks
from swarm.providers.anthropic import Connection
from swarm.runtime.context import Role, Seat, Toolset
from swarm.runtime.runner import MemberRunner
from swarm.state.mail import post
from swarm.state.members import get_member
from swarm_mailbox.watch import SLOW_RESCAN
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import Lease, is_held
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store, TeamGone


class AgentProcess:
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
        self._guests: dict[asyncio.Task[None], MemberRunner] = {}
        self._sweeper = lifecycle.Reconciler(store, name)
        self._closing = False
        config = store.read().mcp_config
        self._extras: Toolset | None = (
            import_module("swarm.tools.mcp_client").McpToolset(Path(config)) if config else None
        )
        self.seat = self._seat_of(name, pane)
        self.life: MemberRunner | None = None
        # Calls that wait on a start run in threads, and a lead may hire a whole team at once.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))

    def hang_up(self, *, alone: bool = False) -> None:
        """An orderly stop that nobody asked for by name, so a resume undoes it."""
        self._closing = True
        for seat in (self.seat, *(life.seat for life in self._guests.values())):
            seat.leaving.decide(ExitReason(HUNG_UP, alone=alone))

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
                reason = await own.run()
                while not await self._guests_follow(reason):
                    self.seat.leaving.refuse("a teammate that runs in its process has refused")
                    reason = await own.run()
        except TeamGone:
            reason = ExitReason(HUNG_UP)
        finally:
            self._closing = True
            watchman.cancel()
            by_name = bool(self.seat.leaving.decided and self.seat.leaving.decided.by_name)
            for life in self._guests.values():
                how = f"has stopped with {self._name}, in whose process it ran"
                life.seat.leaving.decide(ExitReason(how, self._name, by_name and life.seat.member.is_temporary))
            if self._guests:
                await asyncio.wait(self._guests)
        with suppress(TeamGone):
            await own.finish(reason)
            self._keep_launcher_alive()  # it is what checks our inbox once the lease is free

    async def _guests_follow(self, reason: ExitReason) -> bool:
        """In a team's shutdown each guest has its own say, and its host stays for as long as it does."""
        while self._guests and any(request.whole_team for request in reason.requests):
            if not self._store.read().closed and not all(life.seat.leaving.pending for life in self._guests.values()):
                return False
            await asyncio.wait(self._guests, timeout=0.05)
        return True

    async def _start_extras(self, extras: Toolset) -> None:
        try:
            await extras.start(self.seat)
        except SwarmError:
            await self.seat.jobs.close()
            abandon_tasks(self._store, post, self._name, self.seat.display.member_state.run_id, "could not start")
            raise

    def _seat_of(self, name: str, pane: str | None = None) -> Seat:
        member = self._store.read().member(name)
        if member.needs_credentials:
            self._connection()  # now, so that bad credentials fail the start
        return Seat(self._store, name, self._role_of(member), self._sink_of(member), pane, self._extras)

    def _life_of(self, seat: Seat) -> MemberRunner:
        return MemberRunner(seat, self._role_of(seat.member), self._connection)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, TypeError, ConnectionError):
            writer.write(encode(self._start(SocketRequest(**json.loads(await reader.readline())).name)))
        writer.close()

    def _start(self, name: str) -> SocketReply:
        lease = None
        try:
            if self._closing or get_member(self._store, self._store.read(), name).host != self._name:
                return SocketReply("failed", f"{self._name}'s process is not running it.")
            if (lease := lifecycle.begin_run(self._store, name, os.environ)) is None:
                return SocketReply("running")
            life = self._life_of(self._seat_of(name))
        except (SwarmError, OSError) as error:
            if lease:
                lease.release()
            lifecycle.abort_start(self._store, name, explain(error))
            return SocketReply("failed", explain(error))
        self._guests[asyncio.create_task(self._accommodate(life, lease))] = life
        return SocketReply("ready")

    async def _accommodate(self, life: MemberRunner, lease: Lease) -> None:
        member = life.seat.member
        waking = asyncio.create_task(dream.wake_on_work(life.seat)) if member.role == "dream" else None
        try:
            await life.finish(await life.run())
        except Exception as error:  # one guest's crash is not the others'
            traceback.print_exc()
            cause = explain(error)
            await life.seat.jobs.close()
            lease.release()
            lifecycle.reconcile_all(self._store, self._name, lambda _: cause)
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
            self._start(spawn.add_member(self._store, self.seat.member, wanted).name)

    def _keep_launcher_alive(self) -> None:
        paths, team = self._store.paths, self._store.read()
        if team.kind != "run" and not is_held(paths.launcher_lease) and ensure_launcher(paths):
            tell_if_running(paths, SocketRequest("refresh", env=own_environment()))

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


Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


@asynccontextmanager
async def listening(path: Path, handler: Handler, longest_line: int = 1 << 16) -> AsyncIterator[None]:
    """It listens anew if a cleaner of /tmp takes the socket."""

    async def start() -> asyncio.Server:
        socket_folder()
        return await asyncio.start_unix_server(handler, sock=listen(path), limit=longest_line, backlog=1024)

    server = await start()

    async def restore() -> None:
        nonlocal server
        while True:
            await asyncio.sleep(SLOW_RESCAN)
            if not path.exists():
                server.close()
                with suppress(SwarmError, OSError):  # /tmp is full; the next round tries again
                    server = await start()

    restoring = asyncio.create_task(restore())
    try:
        yield
    finally:
        restoring.cancel()
        server.close()
        path.unlink(missing_ok=True)
