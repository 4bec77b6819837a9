"""Running bubblewrap: the namespaces that an agent keeps for its life, and each command's own view of the files.

A holder process owns the agent's network and process table. Each command enters those, and then makes a user and a
mount namespace of its own. So it can signal the agent's other processes, but it can look into none of them.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from swarm.workspace.processes import Launch, system_bash, unnamed_file
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.programs import find_program

_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = (
    " AppArmor restricts user namespaces here, as it does on Ubuntu 24.04. Let bubblewrap use them: write "
    "`abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, and run "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
_HOLD = (
    *("--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"),
    *("--cap-drop", "ALL", "--dev-bind", "/", "/", "--proc", "/proc"),
)
_LISTEN = (
    "import _socket as s, sys; server = s.socket(); server.bind(('127.0.0.1', 0)); server.listen(128); "
    "s.socket(fileno=0).sendmsg([b'.'], [(s.SOL_SOCKET, s.SCM_RIGHTS, server.fileno().to_bytes(4, sys.byteorder))])"
)
# The command is in no argument list but its own, so that `pkill -f` does not end what it runs in.
_COMMAND = "SWARM_COMMAND"
_SWAPPED = "{ echo 'A virtualenv was replaced while the sandbox was set up. Try again.'; exit 1; }"
_RUN = f'set -- "${_COMMAND}"; unset {_COMMAND}; eval "$1"'


def _program(name: str, package: str) -> str:
    if (program := find_program(name)) is None:
        raise SwarmError(
            f"The sandbox needs {package}, which is not installed (`apt install {package}`; Linux only). "
            "Install it, or go without the sandbox."
        )
    return program


def failure(complaint: str, program: str, apparmor: Path = _APPARMOR) -> SwarmError:
    is_restricted = apparmor.exists() and apparmor.read_text().strip() == "1"
    remedy = _APPARMOR_REMEDY.format(program=os.path.realpath(program)) if is_restricted else ""
    return SwarmError(f"The sandbox cannot be used, because bubblewrap fails here: {complaint.strip()}.{remedy}")


@cache
def _can_forbid_namespaces(program: str) -> bool:
    return b"--disable-userns" in subprocess.run([program, "--help"], capture_output=True, check=False).stdout


class Namespaces:
    """They end, with every process in them, when this is closed or when our own process dies."""

    def __init__(self) -> None:
        self._bwrap, self._nsenter = _program("bwrap", "bubblewrap"), _program("nsenter", "util-linux")
        self.forbids_nesting = _can_forbid_namespaces(self._bwrap)
        reading, writing = os.pipe()
        argv = [self._bwrap, *_HOLD, "--info-fd", str(writing), system_bash(), "-p", "-c", "echo; read -r"]
        pipe = subprocess.PIPE
        with open(reading, "rb", buffering=0) as info:
            with open(writing, "wb"):
                self._holder = subprocess.Popen(
                    argv,
                    cwd="/",
                    env={},
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    pass_fds=[writing],
                    start_new_session=True,
                )
            assert self._holder.stdout
            if not self._holder.stdout.readline():
                raise failure(self._holder.communicate()[1].decode(errors="replace"), self._bwrap)
            self.pid: int = json.loads(info.read(65536))["child-pid"]

    @property
    def is_alive(self) -> bool:
        return self._holder.poll() is None

    def has_processes(self) -> bool:
        with suppress(OSError):
            return any(name.isdigit() and name != "1" for name in os.listdir(f"/proc/{self.pid}/root/proc"))
        return False

    def socket_names(self) -> set[str]:
        return {os.path.basename(path) for path in socket_files(f"/proc/{self.pid}/net/unix")}

    def _entering(self, *kinds: str) -> list[str]:
        return [self._nsenter, f"--target={self.pid}", "--preserve-credentials", "--user", *kinds]

    def listen(self) -> socket.socket:
        """A socket of ours that listens on their loopback."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            argv = [*self._entering("--net"), os.path.realpath(sys.executable), "-I", "-S", "-c", _LISTEN]
            self._run(Launch(argv, {}), theirs.fileno())
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1][0])

    def _run(self, launch: Launch, stdin: int) -> None:
        done = subprocess.run(launch.argv, cwd="/", env={}, stdin=stdin, pass_fds=launch.fds, capture_output=True)
        if done.returncode:
            raise failure(done.stderr.decode(errors="replace"), self._bwrap)

    def launch(
        self, mounts: Sequence[str], argv: list[str], cwd: Path, env: Mapping[str, str], marks: Sequence[Path] = ()
    ) -> Launch:
        """Variables are set only inside, where LD_LIBRARY_PATH can do no harm. The caller closes `fds`.

        The command runs only if it finds the `marks`, which show that each mount is of what was meant.
        """
        checks = [f"test -e {shlex.quote(str(mark))} || {_SWAPPED}; " for mark in marks]
        words = ["--unshare-user", *(["--disable-userns"] if self.forbids_nesting else []), "--cap-drop", "ALL"]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *mounts, "--chdir", str(cwd), "--clearenv"]
        for name, value in {**env, _COMMAND: f"{''.join(checks)}exec -- {shlex.join(argv)}"}.items():
            words += ["--setenv", name, value]
        with unnamed_file() as file:
            options = os.dup(file.fileno())
        os.pwrite(options, b"".join(os.fsencode(word) + b"\0" for word in words), 0)
        entering = self._entering("--net", "--pid", "--ipc", "--uts", "--mount")
        inner = [system_bash(), "-p", "-c", _RUN, "bash"]
        return Launch([*entering, self._bwrap, "--args", str(options), *inner], {}, (options,))

    def try_out(self) -> None:
        launch = self.launch([], ["true"], Path("/"), {"PATH": os.defpath})
        try:
            self._run(launch, subprocess.DEVNULL)
        finally:
            os.close(*launch.fds)

    def close(self) -> None:
        self._holder.communicate()


def activity_of(holder: int) -> list[str]:
    """It changes whenever a process in a holder's namespaces runs. Empty if there are none, or it is not known."""
    with suppress(OSError):
        files = sorted(Path(f"/proc/{holder}/root/proc").glob("[0-9]*/task/*/schedstat"))
        counts = [f"{file.parent.name} {file.read_text()}" for file in files]
        return counts if len(counts) > 1 and not any(count.endswith(" 0 0 0\n") for count in counts) else []
    return []


def socket_files(table: str = "/proc/net/unix") -> list[str]:
    rows = (line.split(maxsplit=7) for line in Path(table).read_text(errors="surrogateescape").splitlines()[1:])
    return [fields[7] for fields in rows if len(fields) == 8]


def check_sandbox() -> None:
    """Fails, with the remedy, unless a command can be confined here."""
    namespaces = Namespaces()
    try:
        namespaces.try_out()
    finally:
        namespaces.close()
