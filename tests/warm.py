"""A server that has all of swarm loaded, and forks each command and launcher that a test starts.

Loading takes up to two seconds, which is most of what a test would cost. A forked process runs the same code from the
same entry point, with its own environment, folder and streams. A test that is marked `cold` does without this.
"""

import json
import os
import pkgutil
import resource
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from swarm.launcher import daemon

IS_AVAILABLE = sys.platform == "linux" and not os.environ.get("SWARM_TEST_COLD")
# /proc shows a forked process with the server's environment, so a world knows its own by this limit.
TAG = getattr(resource, "RLIMIT_RTTIME", None)


def tag_of(home):
    return 2**50 + zlib.crc32(os.fsencode(home))


def _memory_file():
    return open(os.memfd_create("warm"), "w+b", buffering=0)


class Process:
    """As much of Popen as the tests and `start_daemon` use. The streams are descriptors."""

    def __init__(self, address, argv, *, env, cwd, stdin, stdout, stderr, start_new_session=True):
        with (
            open(os.devnull, "r+b") as null,
            _memory_file() as job,
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection,
        ):
            connection.connect(address)
            job.write(json.dumps({"argv": [*map(str, argv)], "env": env, "cwd": str(cwd)}).encode())
            streams = [null.fileno() if fd == subprocess.DEVNULL else fd for fd in (stdin, stdout, stderr)]
            socket.send_fds(connection, [b"."], [job.fileno(), *streams])
            self.pid, self._connection = int(connection.recv(20)), connection.dup()

    def wait(self, timeout=None):
        with self._connection:
            if not select.select([self._connection], [], [], timeout)[0]:
                os.kill(self.pid, signal.SIGKILL)
                raise TimeoutError(f"The command did not end within {timeout} s")
            return int(self._connection.recv(20) or -1)


class Background(Process):
    """A command whose output the test reads while it runs."""

    def __init__(self, address, argv, **options):
        (out, stdout), (err, stderr) = os.pipe(), os.pipe()
        super().__init__(address, argv, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, **options)
        os.close(stdout)
        os.close(stderr)
        self.stdout, self.stderr = open(out), open(err)  # noqa: SIM115
        self.returncode = None

    def wait(self, timeout=None):
        if self.returncode is None:
            self.returncode = super().wait(timeout)
        return self.returncode

    def communicate(self, timeout=None):
        with self.stdout, self.stderr, ThreadPoolExecutor(2) as pool:
            readings = [pool.submit(stream.read) for stream in (self.stdout, self.stderr)]
            self.wait(timeout)
            return tuple(reading.result() for reading in readings)

    def send_signal(self, number):
        if self.returncode is None and not select.select([self._connection], [], [], 0)[0]:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def forking_from(address):
    """What stands in for the subprocess module where a launcher is started."""
    return SimpleNamespace(Popen=lambda argv, **given: Process(address, argv, **given), DEVNULL=subprocess.DEVNULL)


@contextmanager
def serving():
    """Gives the address of a server, which all of pytest's workers share."""
    with (
        tempfile.TemporaryDirectory(prefix="warm") as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen(128)
        # swarm knows a launcher by the last of these words.
        argv = [sys.executable, "-P", __file__, str(listener.fileno()), daemon.ENTRY]
        passed = {name: os.environ.get(name, "") for name in ("COVERAGE_FILE", "SWARM_TEST_CLOUDS")}
        env = {"HOME": folder, "LANG": "C.UTF-8", **passed}
        with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
            listener.close()
            yield f"{folder}/socket"


def run(address, argv, given, timeout, **options):
    with ExitStack() as stack:
        files = [stack.enter_context(_memory_file()) for _ in range(3)]
        os.pwrite(files[0].fileno(), given, 0)
        streams = dict(zip(("stdin", "stdout", "stderr"), (file.fileno() for file in files), strict=True))
        status = Process(address, argv, **streams, **options).wait(timeout)
        printed = [os.pread(file.fileno(), file.tell(), 0) for file in files[1:]]
    return subprocess.CompletedProcess(argv, status, *printed)


def measure_coverage():
    """With `make coverage`. Each process that is forked from here on writes its own counts."""
    if os.environ.get("COVERAGE_FILE"):
        import coverage

        measurement = coverage.Coverage(config_file=Path(__file__).parents[1] / "pyproject.toml")
        measurement.start()
        return measurement


def _load():
    from swarm import ops, state
    from swarm.cli import build
    from swarm.entrypoints import launcher, mcp_server  # noqa: F401
    from swarm.providers import PROVIDERS
    from swarm.tools import mcp_client, outside_members  # noqa: F401
    from swarm.web import server  # noqa: F401

    build()
    for package in (ops, state):
        for module in pkgutil.iter_modules(package.__path__):
            getattr(package, module.name)
    _build_lazy_parts()
    if os.environ.get("SWARM_TEST_CLOUDS"):
        import anthropic.lib.bedrock
        import anthropic.lib.vertex  # noqa: F401
        import boto3  # noqa: F401
    for with_mcp in (False, True):
        launcher.load_for_forking(
            [PROVIDERS[name] for name in ("anthropic", "openai", "openai-chat")], with_mcp=with_mcp
        )


def _build_lazy_parts():
    """What the libraries build on first use, which would otherwise be in every forked process."""
    import typer

    from swarm.cli import build
    from swarm.providers.anthropic_sdk import anthropic
    from swarm.providers.models import DEFAULT_MODEL
    from swarm.testing.strictness import model_info

    typer.main.get_command(build()).commands["run"].make_context("run", ["Go"])
    anthropic.types.ModelInfo.construct(**model_info(DEFAULT_MODEL, 200_000))


def _become(job, streams):
    from swarm.__main__ import main
    from swarm.entrypoints import launcher

    os.setsid()
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
    os.closerange(3, 1024)
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    time.tzset()
    resource.setrlimit(TAG, (tag_of(job["env"]["HOME"]), resource.RLIM_INFINITY))
    tempfile.tempdir = None
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = open(1, "w", closefd=False), open(2, "w", 1, closefd=False)  # noqa: SIM115
    if job["argv"][-1] == daemon.ENTRY:
        launcher.main([])
        os._exit(0)
    if job["argv"][:2] == [sys.executable, "-c"]:
        exec(job["argv"][2], {"__name__": "__main__"})
        os._exit(0)
    sys.argv = job["argv"]
    main()


def _serve(listener):
    daemon.subprocess = forking_from(listener.getsockname())
    _load()
    children = {}
    while sys.stdin not in (ready := select.select([sys.stdin, listener, *children], [], [])[0]):
        for ended in children.keys() & set(ready):
            pid, connection = children.pop(ended)
            os.close(ended)
            with connection, suppress(OSError):
                connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        if listener in ready:
            connection, _ = listener.accept()
            _, fds, _, _ = socket.recv_fds(connection, 1, 4)
            if fds and (pid := os.fork()) == 0:
                try:
                    _become(json.loads(os.pread(fds[0], os.fstat(fds[0]).st_size, 0)), fds[1:])
                finally:
                    traceback.print_exc()
                    os._exit(1)
            for fd in fds:
                os.close(fd)
            if fds:
                children[os.pidfd_open(pid)] = (pid, connection)
                with suppress(OSError):
                    connection.send(b"%d" % pid)


if __name__ == "__main__":
    measure_coverage()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
