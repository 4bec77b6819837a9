"""What stands between an agent and a tool call, or a model call."""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import replace

from swarm.agent.dispatch import fingerprint
from swarm.agent.tool import Action
from swarm.model.blocks import ToolCall
from swarm.permissions.access import Policy, Runs, Verdict
from swarm.permissions.judge import judge
from swarm.runtime.seat import NobodyToAsk, Seat
from swarm.team import hooks
from swarm.team.consent import pace
from swarm.team.consent.policy import policy_of
from swarm.team.consent.requests import Request
from swarm.team.mail.routing import deliver
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import claim
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import TeamGone
from swarm_teamfiles.text import visible

_SANDBOX_HINT = " (With --sandbox, commands and edits run unasked.)"


async def sound_policy(seat: Seat) -> Policy:
    """While a file of rules is broken it may hold a new denial, so the agent waits until it is mended."""
    with ExitStack() as pause:
        while True:
            try:
                return policy_of(seat.store, seat.name)
            except SwarmError as fault:
                if isinstance(fault, TeamGone) or seat.store.read().unattended:
                    raise
                if not seat.display.paused:
                    pause.enter_context(seat.display.waiting(f"a file to be mended: {fault}"))
                    text = f"{seat.name} is paused until this is mended. {fault}"
                    deliver(seat.store, Message(sender=seat.name, to=USER, type="notice", text=text))
                    hooks.call_for_attention(seat.store, seat.name, "paused", text)
            await seat.feed.changed(0.5)


async def pass_gate(seat: Seat, call: ToolCall, action: Action) -> Verdict:
    async def judged(policy: Policy) -> Verdict:
        if action.judge:
            return await action.judge(policy)
        if isinstance(action.access, Runs):  # its proof may walk a whole tree, or ask git
            return await asyncio.to_thread(judge, action.access, policy, seat.place)
        return judge(action.access, policy, seat.place)

    policy = await sound_policy(seat)
    verdict = first = await judged(policy)
    if verdict.outcome != "ask":
        return verdict
    if not seat.member.may_ask:
        return Verdict(
            "deny",
            "swarm",
            f"This needs approval ({first.reason}), and a background agent cannot ask. Say so in your result.",
        )
    if fingerprint(call) in seat.history.standing.denied:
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
    if response and (verdict := await judged(await sound_policy(seat))).outcome != "deny":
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
    while hold := pace.current_hold(store):
        if hold.declined or seat.member.role == "dream":
            raise SwarmError(f"{hold.cause} The team goes on when the person writes to it and agrees.")
        text = f"{hold.cause} {hold.offer}"
        request = Request(id=hold.request_id, type="permission_request", sender=seat.name, text=text, hold=hold.kind)

        async def is_moot(id: str = hold.request_id) -> bool:
            now = pace.current_hold(store)
            return now is None or now.declined or now.request_id != id

        try:
            await seat.ask(request, f"leave to go on. {hold.cause}", is_moot)
        except NobodyToAsk:
            pace.decide(store, hold.kind, go_on=False)
