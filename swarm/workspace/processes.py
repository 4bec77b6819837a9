"""Starting processes for an agent, and ending what it started and nothing else.

A process can leave its parent, its session and its environment behind, so it is known as an owner's in three ways:

- by a variable in its environment;
- on Linux, by a tag in its limit on file locks. The kernel enforces no such limit, and every child inherits it;
- by a note of each command and of what outlived it, for systems that have no tags and hide environments.

The children of such a process, and the others in a session that was made for a command, are the owner's too.
"""

import asyncio
import hashlib
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from errno import ENOENT
from functools import cache
from pathlib import Path
from typing import BinaryIO

import psutil

from swarm.providers import without_credentials
from swarm_teamfiles.clock import poll
from swarm_teamfiles.files import read_lines
from swarm_teamfiles.paths import swarm_home

# Every command has the id of its agent's run in this variable, and so does whatever the command starts.
MARKER = "SWARM_LIFE"
GRACE = 1.0
HAS_TAGS = sys.platform == "linux"
MAX_OUTPUT = 20_000
MAX_ANSWER = 64 * 1024 * 1024  # a hook's answer may hold a whole file
# Leaves a process that kills the whole group once the pipe on standard input is closed.
_TETHER = '( (read -r; kill -KILL 0) <&0 >/dev/null 2>&1 & ); exec -- "$@" </dev/null'
# Start-up files and shell settings would change what a command means; TMUX would aim it at the person's pane.
_DROPPED = ("BASH_ENV", "ENV", "BASHOPTS", "SHELLOPTS", "CDPATH", "GLOBIGNORE", "TMUX", "TMUX_PANE", "PWD")


@dataclass(frozen=True)
class Launch:
    """How to start a command."""

    argv: list[str]
    env: dict[str, str]
    fds: tuple[int, ...] = ()  # which it inherits


def command_environment(env: Mapping[str, str]) -> dict[str, str]:
    kept = {k: v for k, v in without_credentials(env).items() if k not in _DROPPED and not k.startswith("BASH_FUNC_")}
    return kept | {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


def bash(command: str) -> list[str]:
    return ["bash", "--noprofile", "--norc", "-c", command]


def in_folder(folder: Path, argv: list[str]) -> list[str]:
    """A command that goes to its folder itself, since a sandbox starts each one in the agent's."""
    return [*bash('cd -- "$0" && exec "$@"'), str(folder), *argv]


def _tag_of(owner: str) -> int:
    return 2**56 + int.from_bytes(hashlib.sha256(owner.encode()).digest()[:7])


def system_bash() -> str:
    """Not one that a project has put on the PATH. With -p it reads no start-up file and takes no function."""
    return shutil.which("bash", path=os.defpath) or "bash"


def tagged(argv: list[str], owner: str | None) -> list[str]:
    """The same command, which first takes its owner's tag."""
    if not (HAS_TAGS and owner):
        return argv
    return [system_bash(), "-p", "-c", f'ulimit -S -x {_tag_of(owner)} 2>/dev/null; exec -- "$@"', "swarm", *argv]


def require_program(name: str, cwd: Path, env: dict[str, str]) -> None:
    """Behind `tagged`, a missing program would only show as an exit status."""
    if not shutil.which(cwd / name if "/" in name else name, path=os.pathsep.join(os.get_exec_path(env))):
        raise FileNotFoundError(ENOENT, os.strerror(ENOENT), name)


def shed_tag() -> None:
    """For a process of swarm's own, which must outlive the command that happened to start it."""
    if HAS_TAGS:
        process = psutil.Process()
        _, hard = process.rlimit(psutil.RLIMIT_LOCKS)
        process.rlimit(psutil.RLIMIT_LOCKS, (hard, hard))


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _identity(pid: int) -> bytes:
    """What tells a process from a later one with its pid. Setting the clock does not change it."""
    if sys.platform == "linux":
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return f"{pid} {_boot()} {int(ticks)}\n".encode()
    return f"{pid} {psutil.Process(pid).create_time()}\n".encode()  # which the kernel stored at the fork


def _notes(owner: str) -> Path:
    return swarm_home() / "processes" / owner


def note_started(pid: int, owner: str | None) -> None:
    if owner:
        with suppress(OSError, psutil.Error):  # it has ended already, or the disk is full; the other ways remain
            _notes(owner).parent.mkdir(mode=0o700, exist_ok=True)
            with open(_notes(owner), "ab") as file:
                file.write(_identity(pid))


def has_members(group: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, 0)
        return True
    return False


def note_survivors(leader: int, owner: str | None) -> None:
    """A command has just ended. No new process gets its pid for as long as its group has members."""
    for process in family_of_session(leader) if has_members(leader) else ():
        note_started(process.pid, owner)


def _session(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _living() -> dict[int, psutil.Process]:
    found = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            found[pid] = psutil.Process(pid)
    return found


def _with_children(pids: set[int], everyone: dict[int, psutil.Process]) -> set[psutil.Process]:
    children: dict[int, list[int]] = {}
    for pid, process in everyone.items() if pids else ():
        with suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(pid)
    family, pending = set(), list(pids)
    while pending:
        if (pid := pending.pop()) not in family and pid != os.getpid():
            family.add(pid)
            pending += children.get(pid, [])
    return {everyone[pid] for pid in family if not _gone(everyone[pid])}


def family_of_session(leader: int) -> set[psutil.Process]:
    everyone = _living()
    return _with_children({pid for pid in everyone if _session(pid) == leader}, everyone)


def _bears_mark(process: psutil.Process, owner: str, tag: int) -> bool:
    with suppress(psutil.Error, OSError):
        if HAS_TAGS and process.rlimit(psutil.RLIMIT_LOCKS)[0] == tag:
            return True
    with suppress(psutil.Error, OSError):
        return process.environ().get(MARKER) == owner
    return False


def _descendants(owner: str) -> set[psutil.Process]:
    everyone, tag = _living(), _tag_of(owner)
    noted = {line for line, _ in read_lines(_notes(owner), 0)}
    sessions = set()
    for pid in everyone.keys() & {int(first) for line in noted if (first := line.partition(b" ")[0]).isdigit()}:
        with suppress(OSError, psutil.Error):
            if _identity(pid) in noted:
                sessions.add(os.getsid(pid))
    found = {pid for pid, process in everyone.items() if _bears_mark(process, owner, tag) or _session(pid) in sessions}
    return _with_children(found, everyone)


def _gone(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() < 2)
    except psutil.NoSuchProcess:
        return True


def send_to_all(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    """psutil first checks that each pid is still that process's."""
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
            if number == signal.SIGTERM:
                process.resume()  # a suspended one could not act on it


def await_end(processes: Iterable[psutil.Process]) -> bool:
    waited_for = list(processes)
    return poll(lambda: all(map(_gone, waited_for)), GRACE)


def end_descendants(owner: str) -> None:
    """TERM, then KILL, and again for any that were forked meanwhile."""
    for attempt in range(10):
        found = _descendants(owner)
        if not found:
            break
        send_to_all(found, signal.SIGKILL if attempt else signal.SIGTERM)
        if not await_end(found):
            send_to_all(found, signal.SIGKILL)
    _notes(owner).unlink(missing_ok=True)


def run_tethered(launch: Launch, cwd: Path, output: BinaryIO, must_stop: Callable[[], bool]) -> int | None:
    """Run a command that ends with this process, even if that is killed. Gives its status, or None if it was stopped.

    Whatever it leaves running is ended.
    """
    owner = launch.env[MARKER]
    argv = tagged([system_bash(), "-p", "-c", _TETHER, "swarm", *launch.argv], owner)
    process = subprocess.Popen(
        argv,
        cwd=cwd,
        env=launch.env,
        pass_fds=launch.fds,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    note_started(process.pid, owner)
    try:
        poll(lambda: process.poll() is not None or must_stop(), math.inf)
        return process.returncode
    finally:
        process.communicate()  # which closes the pipe
        end_descendants(owner)


def unnamed_file() -> BinaryIO:
    """In memory where it can be, so that a hook runs on a full disk. A pipe would tie us to the command's jobs."""
    return open(os.memfd_create("swarm"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def end_of(log: Path) -> str:
    with open(log, "rb") as file:
        return _end_of(file)


def _end_of(output: BinaryIO) -> str:
    output.seek(max(output.seek(0, os.SEEK_END) - MAX_OUTPUT, 0))
    return output.read().decode(errors="replace").strip()


def script(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def run_script(
    command: str, timeout: float, payload: str, cwd: str, env: Mapping[str, str], owner: str | None
) -> tuple[int | None, str]:
    return run_to_end(Launch(script(command), dict(env)), timeout, payload, cwd, owner)


@dataclass(frozen=True)
class ScriptResult:
    status: int | None  # None if it ran out of time
    output: str
    errors: str


@contextmanager
def _started(
    launch: Launch, payload: str, cwd: str | Path, owner: str | None, output: BinaryIO, errors: BinaryIO
) -> Iterator["subprocess.Popen[bytes]"]:
    """If it has not ended on leaving, it is killed."""
    with unnamed_file() as given:
        given.write(payload.encode())
        given.seek(0)
        process = subprocess.Popen(
            tagged(launch.argv, owner),
            cwd=cwd,
            env=launch.env,
            pass_fds=launch.fds,
            stdin=given,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
    note_started(process.pid, owner)
    try:
        yield process
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        note_survivors(process.pid, owner)


def run_to_end(launch: Launch, timeout: float, payload: str, cwd: str, owner: str | None) -> tuple[int | None, str]:
    """Its exit status, or None if it ran out of time, and the end of what it printed."""
    with unnamed_file() as output:
        status = None
        with _started(launch, payload, cwd, owner, output, output) as process, suppress(subprocess.TimeoutExpired):
            status = process.wait(timeout)
        return status, _end_of(output)


async def run_with_input(launch: Launch, timeout: float, payload: str, cwd: Path, owner: str) -> ScriptResult:
    """Cancel it to kill the script."""
    with unnamed_file() as output, unnamed_file() as errors:
        with _started(launch, payload, cwd, owner, output, errors) as process:
            deadline, pause = time.monotonic() + timeout, 0.001
            while (status := process.poll()) is None and time.monotonic() < deadline:
                await asyncio.sleep(pause := min(pause * 1.3, 0.1))
        output.seek(0)
        return ScriptResult(status, output.read(MAX_ANSWER).decode(errors="replace").strip(), _end_of(errors))
