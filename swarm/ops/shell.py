"""A command that the person runs from a pane. It is their own, so no rule judges it and no sandbox holds it."""

import codecs
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from swarm.ops.authority import require_person
from swarm.ops.models import for_commands
from swarm.workspace.processes import MARKER, Launch, command_environment, run_tethered, unnamed_file
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

MAX_OUTPUT = 200_000  # bytes


def is_command(word: str) -> bool:
    """Whether a shell would know it, as a program or as one of its own words."""
    asked = ["/bin/sh", "-c", 'command -v -- "$1"', "sh", word]
    return word in ("source", "time", "[[") or subprocess.run(asked, capture_output=True, cwd="/").returncode == 0


def run(
    store: Store, by: Member, command: str, cwd: Path, show: Callable[[str], None], is_cancelled: Callable[[], bool]
) -> int | None:
    """Shows its output as it comes. Gives its status, or None if it was cancelled."""
    require_person(by, "run a command outside the rules")
    env = command_environment(for_commands(store)) | {MARKER: new_id("shell")}
    as_person = ["env", "-u", MARKER, f"SWARM_TEAM={store.name}", f"SWARM_MEMBER={by.name}"]  # for `!swarm ...`
    launch = Launch([*as_person, env.get("SHELL") or "/bin/sh", "-c", command], env)
    decoder, shown = codecs.getincrementaldecoder("utf-8")("replace"), 0
    with unnamed_file() as output:

        def must_stop() -> bool:
            nonlocal shown
            if data := os.pread(output.fileno(), MAX_OUTPUT + 1 - shown, shown):
                shown += len(data)
                show(decoder.decode(data))
            return is_cancelled() or shown > MAX_OUTPUT

        status = run_tethered(launch, cwd, output, must_stop)
        must_stop()
    if shown > MAX_OUTPUT:
        raise SwarmError(f"It printed over {MAX_OUTPUT:,} bytes, where a pane stops it. Send its output to a file.")
    return status
