"""The person's own commands, run at certain moments with JSON on standard input.

Run as a program, this gives one `needs_attention` hook its time limit, so that no agent waits for a phone.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Literal

from swarm import ops
from swarm.config.settings import last_good_config, load_config
from swarm.ops import panes
from swarm.ops.models import for_commands
from swarm.state.mail import post
from swarm.state.members import INTERRUPTED, stored_state
from swarm.state.requests import open_requests
from swarm.workspace.processes import MARKER, run_script
from swarm_mailbox.message import Message
from swarm_teamfiles.files import open_to_append
from swarm_teamfiles.names import USER
from swarm_teamfiles.programs import trusted_environment
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

MAX_OBJECTIONS = 3
_DETACH = ("sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh")  # sh gives a background job no input of its own accord
_NEEDS = {  # a notification may show on a locked screen, so it has nothing of what an agent wrote
    "permission_request": "asks for permission",
    "plan_approval_request": "has a plan for you",
    "failed": "has stopped with an error",
    "crashed": "has crashed",
    "paused": "is paused by a broken file",
    "disk_full": "is paused by a full disk",
}
Event = Literal["teammate_idle", "item_completed", "needs_attention"]


def configured(store: Store, event: Event) -> list[tuple[str, float]]:
    """Commands and their time limits: from the person's config, and from the template that they named."""
    team = store.read()
    load = last_good_config if event == "needs_attention" else load_config  # it may be telling of that very error
    sources = [] if team.kind == "demo" else [load(store.paths.home).hooks, team.hooks]
    return [(command, hooks.timeout) for hooks in sources if (command := getattr(hooks, event))]


def _failure(event: str, status: int | None, timeout: float, output: str) -> str:
    how = f"did not end within {timeout:g} s" if status is None else f"exited with status {status}"
    return f"The {event} hook {how}, and was passed over. {output}".strip()


def objection(
    store: Store, event: Event, member: Member, facts: dict[str, object], env: Mapping[str, str]
) -> str | None:
    """The output of the first hook that exits with 2. Any other failure is the person's to hear of."""
    cwd = store.read().cwd_of(member)
    payload = json.dumps({"event": event, "team": store.name, "member": member.name, "cwd": cwd} | facts)
    for command, timeout in configured(store, event):
        run = run_script
        if store.read().sandbox:  # a hook may run what an agent wrote
            run = ops.sandboxes.like_members(store, member, ops.worktrees.worktree_of(store, member)).run_script
        status, output = run(command, timeout, payload, cwd, for_commands(store, env), env.get(MARKER))
        if status == 2:
            return output or "(it printed nothing)"
        if status != 0:
            text = _failure(event, status, timeout, output)
            post(store, Message(sender=member.name, to=USER, type="notice", text=text))
    return None


def call_for_attention(store: Store, member: str, reason: str, text: str, request_id: str | None = None) -> None:
    """Through the person's terminal, and through their hook."""
    waiting = [request.id for request in open_requests(store) if request.to == USER]
    is_behind_others = request_id is not None and waiting[:1] != [request_id]
    if not is_behind_others and not (reason == "failed" and stored_state(store, member).error == INTERRUPTED):
        panes.notify(store, f"{member} {_NEEDS[reason]}")
    facts = {"event": "needs_attention", "team": store.name, "member": member, "reason": reason}
    payload = json.dumps(facts | {"text": text[:4000], "request_id": request_id}).encode()
    for command, timeout in configured(store, "needs_attention"):
        argv = [*_DETACH, sys.executable, "-P", "-m", __name__, command, str(timeout)]
        env, cwd = for_commands(store), store.read().cwd
        if store.read().sandbox:  # it needs the network, so it runs outside, but where no agent has written
            env, cwd = trusted_environment(env), str(store.paths.home)
        with open_to_append(store.paths.log) as log:
            subprocess.run(argv, input=payload, cwd=cwd, env=env, stdout=log, stderr=log, start_new_session=True)


if __name__ == "__main__":
    ended, printed = run_script(sys.argv[1], float(sys.argv[2]), sys.stdin.read(), ".", os.environ, None)
    sys.exit(None if ended == 0 else _failure("needs_attention", ended, float(sys.argv[2]), printed))
