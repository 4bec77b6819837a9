"""Ending what an agent started, and nothing else."""

from contextlib import suppress

import psutil

from swarm_teamfiles.clock import poll

# Every command carries its agent's life in this variable, and so does whatever the command starts.
MARKER = "SWARM_LIFE"
GRACE = 1.0


def _descendants(life: str) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.environ().get(MARKER) == life:
                found |= {process, *process.children(recursive=True)}
    return found - {psutil.Process()}


def _gone(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def end_descendants(life: str) -> None:
    """TERM, then KILL, and again for any that were forked meanwhile."""
    for attempt in range(10):
        found = _descendants(life)
        if not found:
            return
        for process in found:
            with suppress(psutil.Error):
                (process.kill if attempt else process.terminate)()
        if not _await_end(found):
            for process in found:
                with suppress(psutil.Error):
                    process.kill()


def _await_end(processes: set[psutil.Process]) -> bool:
    return poll(lambda: all(map(_gone, processes)), GRACE)
