"""What stands between an agent and a tool call or a model call: the rules, the person's answer and the limits."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from swarm.agent.dispatch import RepeatCounter, fingerprint
from swarm.ops import approvals, hooks, limits, sandboxes
from swarm.ops.mail import deliver
from swarm.permissions.access import Policy, Runs, Verdict
from swarm.providers.base import ToolCall
from swarm.runtime.context import ToolContext
from swarm.runtime.inbox import InboxWatcher, ShutdownHandler
from swarm.runtime.reporter import StateReporter
from swarm.state.requests import Offer, PermissionRequest, Request, find_request
from swarm.workspace.base import Action
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.store import Store, TeamGone
from swarm_teamfiles.text import headline, visible


class NobodyToAsk(Exception):
    pass


@dataclass
class Approvals:
    """An agent's side of a request: putting it, and waiting for the answer."""

    store: Store
    inbox: InboxWatcher
    shutdown: ShutdownHandler
    reporter: StateReporter

    async def ask(self, request: Request, what: str, is_moot: Callable[[], Awaitable[bool]]) -> Message | None:
        """Give the answer, or None if the question has lapsed. A restart finds either where it left off."""
        store, paths = self.store, self.store.paths
        is_waiting = False
        with ExitStack() as waiting:
            waiting.enter_context(self.inbox.watching(paths.team_file, paths.counters, paths.requests))
            while True:
                # An answer is sent before its request is removed, so look in the other order.
                stored = find_request(store, request.id)
                self.inbox.refresh()
                if self._response_to(request) or await is_moot():
                    approvals.withdraw(store, request.id)
                    self.inbox.refresh()  # what made it moot may have been an answer, which is whole by now
                    return self._response_to(request)
                if (stored or request).to == USER and store.read().unattended:
                    approvals.withdraw(store, request.id)
                    self.reporter.show(auto_denied=self.reporter.current.auto_denied + 1)
                    raise NobodyToAsk
                if not is_waiting:
                    waiting.enter_context(self.reporter.waiting(what))
                if not (stored and is_waiting) and not self.shutdown.decided:
                    approvals.open_request(store, request)
                is_waiting = True
                try:
                    await self.inbox.changed(math.inf)
                except asyncio.CancelledError:
                    if not _is_shared(request):
                        with suppress(SwarmError, OSError):  # the team is being deleted
                            approvals.withdraw(store, request.id)
                    raise

    def _response_to(self, request: Request) -> Message | None:
        if _is_shared(request):
            return None  # its answer is read from the team's state
        kind = "plan_approval_response" if request.is_plan else "permission_response"
        judges = (USER, LEAD) if request.is_plan else (USER,)
        for message in self.inbox.messages:
            if message.type == kind and message.request_id == request.id and message.sender in judges:
                return message
        return None


def _is_shared(request: Request) -> bool:
    return not request.is_plan and request.pause is not None


@dataclass
class Gate:
    context: ToolContext
    reporter: StateReporter
    repeats: RepeatCounter = field(default_factory=RepeatCounter)

    async def policy(self) -> Policy:
        """A file of rules that is broken may hold a new denial, so the agent waits until it is fixed."""
        store, name = self.context.store, self.context.name
        with ExitStack() as pause:
            while True:
                try:
                    return self.context.workspace.policy()
                except SwarmError as error:
                    if isinstance(error, TeamGone) or store.read().unattended:
                        raise
                    if not self.reporter.is_blocked:
                        pause.enter_context(self.reporter.waiting(f"a file to be fixed: {error}"))
                        text = f"{name} is paused until this is fixed. {error}"
                        deliver(store, Message(sender=name, to=USER, type="notice", text=text))
                        hooks.call_for_attention(store, name, "paused", text)
                await self.context.inbox.changed(0.5)

    async def check(self, call: ToolCall, action: Action) -> Verdict:
        """Allow or deny a tool call, asking the person if the rules do not settle it."""
        context = self.context
        policy = await self.policy()
        verdict = await self.judge(action, policy)
        if verdict.outcome != "ask":
            return verdict
        needs = f"This needs approval ({verdict.reason})"
        if not context.member.may_ask:
            return Verdict("deny", "swarm", f"{needs}, and a background agent cannot ask. Say so in your result.")
        if fingerprint(call) in context.history.state.denied:
            return Verdict("deny", "an earlier answer", "The person has already denied this very call.")

        async def is_moot() -> bool:
            """A new rule or mode may settle it while it waits."""
            nonlocal verdict, policy
            with suppress(SwarmError):  # a broken file of rules settles nothing
                if (now := context.workspace.policy()) != policy:
                    verdict, policy = await self.judge(action, now), now
            return verdict.outcome != "ask"

        id = context.id_for("r", call.id, call.name, call.input)
        text = await asyncio.to_thread(self._describe, action, verdict)
        offers = await self._offers(action, policy)
        request = PermissionRequest(id=id, sender=context.name, text=text, rules=[*verdict.rules], offers=offers)
        request.title = visible(headline(action.title, 200))
        try:
            response = await context.ask(request, f"permission for {action.title}", is_moot)
        except NobodyToAsk:
            return Verdict("deny", "swarm", f"{needs}, and there is no terminal to ask on.")
        if response and not response.approve:
            return Verdict("deny", USER, response.reason or "They gave no reason.")
        if response and (verdict := await self.judge(action, await self.policy())).outcome != "deny":
            return replace(verdict, outcome="allow", by=USER, reason=response.reason or "")
        return verdict

    async def wait_while_paused(self, unless: Callable[[], bool] = lambda: False) -> None:
        """Wait while the team is over a limit. Fails if the person says no, or cannot be asked."""
        context, store = self.context, self.context.store
        is_dream = context.member.role == "dream"
        if is_dream and context.history.state.spend.budgeted_usd >= limits.DREAM_BUDGET:
            raise SwarmError(f"The dream has used its budget of ${limits.DREAM_BUDGET}.")
        if self.repeats.count >= limits.MAX_REPEATS:
            self.repeats.count = 0
            limits.note_loop(store, context.name)
        while not unless() and (pause := limits.current_pause(store)):
            if pause.declined or is_dream:
                raise SwarmError(f"{pause.cause} The team goes on when the person writes to it and agrees.")
            text = f"{pause.cause} {pause.offer}"
            request = PermissionRequest(id=pause.request_id, sender=context.name, text=text, pause=pause.kind)

            async def is_moot(id: str = pause.request_id) -> bool:
                now = limits.current_pause(store)
                return unless() or now is None or now.declined or now.request_id != id

            try:
                await context.ask(request, f"leave to go on. {pause.cause}", is_moot)
            except NobodyToAsk:
                limits.decide(store, pause.kind, go_on=False)

    async def judge(self, action: Action, policy: Policy) -> Verdict:
        if action.judge:
            return await action.judge(policy)
        return await self.context.workspace.judge(action.access, policy)

    async def _offers(self, action: Action, policy: Policy) -> list[Offer]:
        """Each is offered only if this very call would then run."""
        team, offers = self.context.store.read(), list[Offer]()

        async def would_run(wider: Policy) -> bool:
            return (await self.judge(action, wider)).outcome == "allow"

        if team.mode == policy.mode == "default" and await would_run(replace(policy, mode="acceptEdits")):
            offers.append("accept_edits")
        fits_in_sandbox = not policy.sandbox and await would_run(replace(policy, sandbox=True))
        if fits_in_sandbox and await asyncio.to_thread(sandboxes.can_turn_on, team):
            offers.append("sandbox")
        return offers

    def _describe(self, action: Action, verdict: Verdict) -> str:
        remote, is_command = self.context.member.remote, isinstance(action.access, Runs)
        subject = "a command" if is_command else action.title
        if remote and (is_command or action.judge):
            subject += f" on {remote.host}"
        return visible(f"Allow {subject}? It asks because {verdict.reason}.\n{action.detail()}".rstrip())
