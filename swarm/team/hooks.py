"""The person's own commands, run at certain moments with JSON on standard input.

Run as a program, this gives one `needs_attention` hook its time limit, so that no agent waits for a phone.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from swarm.model.credentials import without_credentials
from swarm.team.config import load_config
from swarm.team.post import post
from swarm_mailbox.message import Message
from swarm_teamfiles.files import open_private
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

MAX_OBJECTIONS = 3
MAX_OUTPUT = 20_000
Event = Literal["teammate_idle", "item_completed", "needs_attention"]


def configured(store: Store, event: Event) -> list[tuple[str, float]]:
    """Commands and their time limits: from the person's config, and from the template that they named."""
    team = store.read()
    sources = [] if team.kind == "demo" else [load_config(store.paths.home).hooks, team.hooks]
    return [(command, hooks.timeout) for hooks in sources if (command := getattr(hooks, event))]


def _run(command: str, timeout: float, payload: str, cwd: str, env: Mapping[str, str]) -> tuple[int | None, str]:
    """Its exit status, or None if it ran out of time, and the end of what it printed."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
        given.write(payload.encode())
        given.seek(0)
        process = subprocess.Popen(
            command, shell=True, cwd=cwd, env=env, stdin=given, stdout=output, stderr=output, start_new_session=True
        )
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout)
        finally:
            if status is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(max(output.seek(0, os.SEEK_END) - MAX_OUTPUT, 0))
        return status, output.read().decode(errors="replace").strip()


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
        status, output = _run(command, timeout, payload, cwd, without_credentials(env))
        if status == 2:
            return output or "(it printed nothing)"
        if status != 0:
            post(
                store,
                Message(sender=member.name, to=USER, type="notice", text=_failure(event, status, timeout, output)),
            )
    return None


def call_for_attention(store: Store, member: str, reason: str, text: str, request_id: str | None = None) -> None:
    facts = {"event": "needs_attention", "team": store.name, "member": member, "reason": reason}
    payload = json.dumps(facts | {"text": text[:4000], "request_id": request_id})
    for command, timeout in configured(store, "needs_attention"):
        detached = [
            "sh",
            "-c",
            'exec 3<&0; "$@" <&3 &',
            "sh",
            sys.executable,
            "-P",
            "-m",
            __name__,
            command,
            str(timeout),
        ]
        with open(open_private(store.paths.log, os.O_WRONLY | os.O_APPEND), "ab") as log:
            env = without_credentials(os.environ)
            subprocess.run(
                detached,
                input=payload.encode(),
                cwd=store.read().cwd,
                env=env,
                stdout=log,
                stderr=log,
                start_new_session=True,
                check=False,
            )


if __name__ == "__main__":
    ended, printed = _run(sys.argv[1], float(sys.argv[2]), sys.stdin.read(), ".", os.environ)
    sys.exit(None if ended == 0 else _failure("needs_attention", ended, float(sys.argv[2]), printed))
