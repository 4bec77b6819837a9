"""Running a command of the person's own, such as a hook, with a time limit."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

from swarm.workspace import processes

MAX_OUTPUT = 20_000


def _unnamed_file() -> BinaryIO:
    """In memory where it can be, so that a hook runs on a full disk. A pipe would tie us to the command's jobs."""
    return open(os.memfd_create("swarm"), "w+b") if sys.platform == "linux" else tempfile.TemporaryFile()


def run_script(
    command: str, timeout: float, payload: str, cwd: str, env: Mapping[str, str], owner: str | None
) -> tuple[int | None, str]:
    """Its exit status, or None if it ran out of time, and the end of what it printed."""
    with _unnamed_file() as given, _unnamed_file() as output:
        given.write(payload.encode())
        given.seek(0)
        argv = processes.tagged(["/bin/sh", "-c", command], owner)
        process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=given, stdout=output, stderr=output, start_new_session=True
        )
        processes.note_started(process.pid, owner)
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout)
        finally:
            if status is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            processes.note_survivors(process.pid, owner)
        output.seek(max(output.seek(0, os.SEEK_END) - MAX_OUTPUT, 0))
        return status, output.read().decode(errors="replace").strip()
