"""Running a command of the person's own, such as a hook, with a time limit."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress

MAX_OUTPUT = 20_000


def run_script(command: str, timeout: float, payload: str, cwd: str, env: Mapping[str, str]) -> tuple[int | None, str]:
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
