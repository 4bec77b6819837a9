"""What stands between an agent and a tool call, or a model call."""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import replace

from swarm.agent.dispatch import fingerprint
from swarm.ops import hooks, limits
from swarm.ops.approvals import plan_judge
from swarm.ops.mail import deliver
from swarm.ops.policy import policy_of
from swarm.permissions.access import Policy, Runs, Verdict
from swarm.permissions.judge import judge
from swarm.providers.base import ToolCall
from swarm.runtime.context import NobodyToAsk, Seat
from swarm.state.requests import Request
from swarm.workspace.base import Action, Output
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import claim
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Mode
from swarm_teamfiles.store import TeamGone
from swarm_teamfiles.text import visible

_SANDBOX_HINT = " (With --sandbox, commands and edits run unasked.)"


async def wait_for_policy(seat: Seat) -> Policy:
    """While a file of rules is broken it may hold a new denial, so the agent waits until it is mended."""
    with ExitStack() as pause:
        while True:
            try:
                return policy_of(seat.store, seat.name)
            except SwarmError as error:
                if isinstance(error, TeamGone) or seat.store.read().unattended:
                    raise
                if not seat.display.paused:
                    pause.enter_context(seat.display.waiting(f"a file to be mended: {error}"))
                    text = f"{seat.name} is paused until this is mended. {error}"
                    deliver(seat.store, Message(sender=seat.name, to=USER, type="notice", text=text))
                    hooks.call_for_attention(seat.store, seat.name, "paused", text)
            await seat.feed.changed(0.5)


async def pass_gate(seat: Seat, call: ToolCall, action: Action) -> Verdict:
    async def judged(policy: Policy) -> Verdict:
        if action.judge:
            return await action.judge(policy)
        if isinstance(action.access, Runs):  # its proof may walk a whole tree, or ask git
            return await asyncio.to_thread(judge, action.access, policy, seat.roots)
        return judge(action.access, policy, seat.roots)

    policy = await wait_for_policy(seat)
    verdict = first = await judged(policy)
    if verdict.outcome != "ask":
        return verdict
    if not seat.member.may_ask:
        return Verdict(
            "deny",
            "swarm",
            f"This needs approval ({first.reason}), and a background agent cannot ask. Say so in your result.",
        )
    if fingerprint(call) in seat.history.state.denied:
        return Verdict("deny", "an earlier answer", "The person has already denied this very call.")

    async def is_moot() -> bool:
        """A new rule or mode may settle it while it waits."""
        nonlocal verdict, policy
        with suppress(SwarmError):  # a broken file of rules settles nothing
            if (now := policy_of(seat.store, seat.name)) != policy:
                verdict, policy = await judged(now), now
        return verdict.outcome != "ask"

    id = seat.id_for("r", call.id, call.name, call.input)
    text = await asyncio.to_thread(_describe, seat, action, first)
    request = Request(id=id, type="permission_request", sender=seat.name, text=text, rules=[*first.rules])
    try:
        response = await seat.ask(request, f"permission for {action.title}", is_moot)
    except NobodyToAsk:
        return Verdict("deny", "swarm", f"This needs approval ({first.reason}), and there is no terminal to ask on.")
    if response and not response.approve:
        return Verdict("deny", USER, response.reason or "They gave no reason.")
    if response and (verdict := await judged(await wait_for_policy(seat))).outcome != "deny":
        return replace(verdict, outcome="allow", by=USER, reason=response.reason or "")
    return verdict


def _describe(seat: Seat, action: Action, verdict: Verdict) -> str:
    hint = _SANDBOX_HINT if not seat.store.read().sandbox and claim(seat.store.paths.members / ".prompted") else ""
    subject = "a command" if isinstance(action.access, Runs) else action.title
    subject += f" on {remote.host}" if (remote := seat.member.remote) and action.judge else ""
    return visible(f"Allow {subject}? It asks because {verdict.reason}.{hint}\n{action.detail()}".rstrip())


async def may_spend(seat: Seat) -> None:
    """Pause while the team is held, and fail if the person says no or cannot be asked."""
    store = seat.store
    while pause := limits.current_pause(store):
        if pause.declined or seat.member.role == "dream":
            raise SwarmError(f"{pause.cause} The team goes on when the person writes to it and agrees.")
        text = f"{pause.cause} {pause.offer}"
        request = Request(id=pause.request_id, type="permission_request", sender=seat.name, text=text, pause=pause.kind)

        async def is_moot(id: str = pause.request_id) -> bool:
            now = limits.current_pause(store)
            return now is None or now.declined or now.request_id != id

        try:
            await seat.ask(request, f"leave to go on. {pause.cause}", is_moot)
        except NobodyToAsk:
            limits.decide(store, pause.kind, go_on=False)


async def submit_plan(seat: Seat, plan: str, call_id: str) -> Output:
    def mode() -> Mode:
        return seat.store.read().mode_of(seat.member)

    async def is_moot() -> bool:
        return mode() != "plan"

    judge = plan_judge(seat.store.read(), seat.member)
    request = Request(
        id=seat.id_for("r", call_id, plan), type="plan_approval_request", sender=seat.name, to=judge, text=plan
    )
    try:
        response = await seat.ask(request, "approval of its plan", is_moot)
    except NobodyToAsk:
        return Output("Nobody is there to approve a plan. End your turn with the plan as your answer.", is_error=True)
    if response is None:
        return Output(f"You are in mode {mode()}, not in plan mode, so no approval is needed. Go ahead.")
    feedback = f" Feedback: {response.feedback}" if response.feedback else ""
    if response.approve:
        return Output(f"{response.sender} approved the plan. Your mode is now {mode()}. Go ahead.{feedback}")
    return Output(f"{response.sender} rejected the plan. Revise it and submit it again.{feedback}", is_error=True)
