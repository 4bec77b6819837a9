"""A member's process: its own run, and those of the guests that run inside it, such as its subagents."""

import asyncio
import json
import math
import os
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

from swarm.agent.events import Sink
from swarm.backends import backend_of
from swarm.config.settings import last_good_config
from swarm.launcher import client
from swarm.launcher.client import SocketReply, SocketRequest, address
from swarm.launcher.daemon import own_environment
from swarm.ops import lifecycle, models, spawn
from swarm.ops.lifecycle import ExitReason
from swarm.ops.notifications import abandon_tasks
from swarm.ops.spawn import SpawnSpec
from swarm.ops.status import busy_members
from swarm.runtime.context import ToolContext, Toolset
from swarm.runtime.runner import MemberRunner
from swarm.state.mail import MailLog, post
from swarm.state.members import get_member, stored_state
from swarm_mailbox.watch import SLOW_RESCAN
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import Lease, claim, is_held, make_private_folder
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.store import Store, TeamGone
from swarm_teamfiles.text import headline

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class AgentProcess:
    def __init__(
        self, store: Store, name: str, pane: str | None, sink_of: Callable[[str], Sink], toolset: Toolset | None = None
    ) -> None:
        self._store, self._name, self._sink_of, self._toolset = store, name, sink_of, toolset
        self._guests: dict[asyncio.Task[None], MemberRunner] = {}
        self._reconciler = lifecycle.Reconciler(store, name)
        self._takes_guests = not backend_of(store.read().agent(name)).own_screen
        self._closing = False
        self.runner = MemberRunner(store, name, sink_of(name), pane, toolset)
        # Calls that wait on a start run in threads, and a lead may spawn a whole team at once.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))

    def hang_up(self, *, alone: bool = False) -> None:
        """An orderly stop that nobody asked for by name, so a resume undoes it."""
        self._closing = True
        for runner in (self.runner, *self._guests.values()):
            runner.context.shutdown.decide(lifecycle.hung_up(alone=alone))

    async def run(self, ready: Callable[[], None]) -> None:
        own, shutdown = self.runner, self.runner.context.shutdown
        await self._start_own_member()
        watcher = asyncio.create_task(self._keep_watch())
        try:
            socket = address(self._store.paths.root, self._name)
            async with listening(socket, self._serve, 1 << 22) if self._takes_guests else nullcontext():
                ready()
                reason = await own.run()
                while not await self._guests_follow(reason):
                    shutdown.refuse("a teammate that runs in its process has refused")
                    reason = await own.run()
        except TeamGone:
            reason = lifecycle.hung_up()
        except Exception:
            await own.close()  # if the team's folder is being removed, no launcher will end its processes
            raise
        finally:
            self._closing = True
            watcher.cancel()
            await self._stop_guests(by_name=bool(shutdown.decided and shutdown.decided.by_name))
        with suppress(TeamGone):
            await own.finish(reason)
            self._keep_launcher_alive()  # it is what checks our inbox once the lease is free

    async def _start_own_member(self) -> None:
        context = self.runner.context
        try:
            if self._toolset:
                await self._toolset.start(context, self.runner.reporter.emit)
            await self.runner.start()
        except SwarmError:
            await self.runner.close()
            abandon_tasks(self._store, post, self._name, context.run_id, "could not start")
            raise

    async def _guests_follow(self, reason: ExitReason) -> bool:
        """In a team's shutdown each guest has its own say, and its host stays for as long as it does."""
        while self._guests and any(request.whole_team for request in reason.requests):
            all_are_asked = all(guest.context.shutdown.pending for guest in self._guests.values())
            if not (self._store.read().closed or all_are_asked):
                return False
            await asyncio.wait(self._guests, timeout=0.05)
        return True

    async def _stop_guests(self, *, by_name: bool) -> None:
        how = f"has stopped with {self._name}, in whose process it ran"
        for guest in self._guests.values():
            guest.context.shutdown.decide(ExitReason(how, self._name, by_name and guest.context.member.is_temporary))
        if self._guests:
            await asyncio.wait(self._guests)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, TypeError, ConnectionError):
            request = SocketRequest(**json.loads(await reader.readline()))
            writer.write(client.encode(await self._answer(request)))
        writer.close()

    async def _answer(self, request: SocketRequest) -> SocketReply:
        """A refresh names a model that the person wants to change to."""
        try:
            if request.op == "refresh":
                models.load_with_credentials(self._store, request.name, request.env)
                return SocketReply("ready")
            guest = self._store.read().find(request.name)
            if request.env and guest and guest.is_agent and guest.model:
                models.load_with_credentials(self._store, guest.model, request.env)
        except SwarmError as error:
            return SocketReply("failed", str(error))
        return await self._start_guest(request.name)

    async def _start_guest(self, name: str) -> SocketReply:
        lease = None
        try:
            member = get_member(self._store, self._store.read(), name)
            if self._closing or not member.is_agent or member.host != self._name:
                return SocketReply("failed", f"{self._name}'s process is not running it.")
            if (lease := lifecycle.begin_run(self._store, name, os.environ)) is None:
                return SocketReply("running")
            guest = MemberRunner(self._store, name, self._sink_of(name), None, self._toolset)
            await guest.start()
        except (SwarmError, OSError) as error:
            if lease:
                lease.release()
            lifecycle.abort_start(self._store, name, explain(error))
            return SocketReply("failed", explain(error))
        self._guests[asyncio.create_task(self._run_guest(guest, lease))] = guest
        return SocketReply("ready")

    async def _run_guest(self, guest: MemberRunner, lease: Lease) -> None:
        member = guest.context.member
        dream_watcher = asyncio.create_task(_cancel_on_work(guest.context)) if member.role == "dream" else None
        try:
            await guest.finish(await guest.run())
        except Exception as error:  # one guest's crash is not the others'
            traceback.print_exc()
            cause = explain(error)
            await guest.context.tasks.close()
            lease.release()
            lifecycle.reconcile_all(self._store, self._name, lambda _: cause)
        else:
            lease.release()
        finally:
            self._guests = {task: other for task, other in self._guests.items() if other is not guest}
            if dream_watcher:
                dream_watcher.cancel()
        if not self._closing and self._reconciler.should_start(member):
            await self._start_guest(member.name)

    async def _start_due_guests(self) -> None:
        for name in self._reconciler.sweep():
            await self._start_guest(name)
        if spec := _due_dream(self._store):
            await self._start_guest(spawn.add_member(self._store, self.runner.context.member, spec).name)

    def _keep_launcher_alive(self) -> None:
        paths, team = self._store.paths, self._store.read()
        if team.kind != "run" and not is_held(paths.launcher_lease) and client.ensure_launcher(paths):
            client.tell_if_running(paths, SocketRequest("refresh", env=own_environment()))

    async def _keep_watch(self) -> None:
        while True:
            try:
                if self._takes_guests and not self._closing:
                    await self._start_due_guests()
                self._keep_launcher_alive()
            except TeamGone:
                self.hang_up()
            except (SwarmError, OSError):
                traceback.print_exc()
            await asyncio.sleep(SLOW_RESCAN)


async def _cancel_on_work(dreamer: ToolContext) -> None:
    with dreamer.inbox.watching(dreamer.store.paths.members):
        while not busy_members(dreamer.store):
            await dreamer.inbox.changed(math.inf)
    dreamer.shutdown.decide(ExitReason("was cancelled by new work", dreamer.name))


@asynccontextmanager
async def listening(path: Path, handler: Handler, longest_line: int = 1 << 16) -> AsyncIterator[None]:
    """It listens anew if a cleaner of /tmp takes the socket."""

    async def start() -> asyncio.Server:
        client.socket_folder()
        return await asyncio.start_unix_server(handler, sock=client.listen(path), limit=longest_line, backlog=1024)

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


def _due_dream(store: Store) -> SpawnSpec | None:
    """With --dream, an idle team's work is reviewed. Several processes may ask, and one is given it."""
    team = store.read()
    if not team.dream or team.closed or any(agent.role == "dream" for agent in team.agents):
        return None
    agents = [agent for agent in team.agents if not agent.is_temporary and stored_state(store, agent.name).spend.calls]
    changed = max((os.path.getmtime(store.paths.of(agent.name).state) for agent in agents), default=time.time())
    if time.time() - changed <= last_good_config(store.paths.home).dream_after or not agents or busy_members(store):
        return None
    state = [(agent.name, stored_state(store, agent.name).spend.calls) for agent in agents]
    make_private_folder(store.paths.root / "dreams")
    if not claim(store.paths.root / "dreams" / derived_id("", state)):
        return None
    mail = [entry.message for entry in MailLog(store).fresh() if entry.inbox in {m.name for m in team.members}][-40:]
    lines = [
        f"{message.sender} to {message.to}: {headline(' '.join(message.text[:2000].split()), 800)}" for message in mail
    ]
    prompt = f"Earlier notes, if any, are in {store.paths.notes}. The team's latest mail:\n\n" + "\n".join(lines)
    return SpawnSpec(prompt=prompt, role="dream", description="Review the recent work", may_ask=False)
