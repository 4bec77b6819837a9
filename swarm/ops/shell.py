"""A command that the person runs from a pane. It is their own, so no rule judges it and no sandbox holds it."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from swarm.ops.authority import require_person
from swarm.ops.models import for_commands
from swarm.workspace.processes import MARKER, Launch, command_environment, run_tethered
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import open_to_append, size_of
from swarm_teamfiles.names import new_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

MAX_OUTPUT = 256_000_000
_FIRST_LINES, _FIRST_BYTES = 300, 60_000
_LAST_LINES, _LAST_BYTES = 40, 8000


def is_command(word: str) -> bool:
    """Whether a shell would know it, as a program or as one of its own words."""
    asked = ["/bin/sh", "-c", 'command -v -- "$1"', "sh", word]
    return word in ("source", "time", "[[") or subprocess.run(asked, capture_output=True, cwd="/").returncode == 0


def run(
    store: Store, by: Member, command: str, cwd: Path, show: Callable[[str], None], is_cancelled: Callable[[], bool]
) -> int | None:
    """Shows its output as it comes, in whole lines. Gives its status, or None if it was cancelled."""
    require_person(by, "run a command outside the rules")
    env = command_environment(for_commands(store)) | {MARKER: new_id("shell")}
    as_person = ["env", "-u", MARKER, f"SWARM_TEAM={store.name}", f"SWARM_MEMBER={by.name}"]  # for `!swarm ...`
    launch = Launch([*as_person, env.get("SHELL") or "/bin/sh", "-c", command], env)
    log = _Log(store.paths.outputs / f"{new_id('shell-')}.txt", show)

    def must_stop() -> bool:
        log.show_new_lines()
        return is_cancelled() or size_of(log.path) > MAX_OUTPUT

    with open_to_append(log.path) as output:
        status = run_tethered(launch, cwd, output, must_stop)
    is_flood = size_of(log.path) > MAX_OUTPUT
    log.show_end()
    if is_flood:
        raise SwarmError(f"It was stopped, since it printed over {MAX_OUTPUT // 10**6} MB.")
    return status


@dataclass
class _Log:
    """Of a long output, the start is shown as it comes, and the end when it is over. The file is then kept."""

    path: Path
    show: Callable[[str], None]
    shown: int = 0  # bytes
    lines: int = 0

    def show_new_lines(self) -> None:
        with open(self.path, "rb") as file:
            file.seek(self.shown)
            fresh = file.read(_FIRST_BYTES - self.shown).split(b"\n")[:-1][: _FIRST_LINES - self.lines]
        if fresh:
            self.shown += sum(len(line) + 1 for line in fresh)
            self.lines += len(fresh)
            self.show(b"\n".join(fresh).decode(errors="replace"))

    def show_end(self) -> None:
        self.show_new_lines()
        with open(self.path, "rb") as file:
            start = file.seek(max(self.shown, size_of(self.path) - _LAST_BYTES))
            lines = file.read().decode(errors="replace").removesuffix("\n").split("\n")
        if start > self.shown or len(lines) > _LAST_LINES:
            self.show(f"… all of it is in {self.path}")
        else:
            self.path.unlink()
        if any(lines):
            self.show("\n".join(lines[-_LAST_LINES:]))
