"""A clean machine for one test or benchmark: its own HOME, SWARM_HOME, tmux server and scripted model."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import warm
from swarm import SpawnSpec, Team
from swarm.launcher.client import address, peer_address
from swarm.ops import lifecycle, shutdown, spawn
from swarm.testing import Reply, ScriptedServer, call, say
from swarm_teamfiles.store import find_team

BIN = Path(sys.executable).parent


def until(condition, timeout=40, what=None):
    """Wait on a condition, and give its first true value."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < timeout, f"Timed out waiting for {what() if what else condition}"
        time.sleep(min(0.01 + waited / 20, 0.05))
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_running(pid):
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


class Result(str):
    """The text of a tool call's result."""

    def __new__(cls, block):
        self = super().__new__(cls, block["content"])
        self.failed = bool(block.get("is_error"))
        return self


class World:
    def __init__(self, warm_server=None):
        self._warm_server = warm_server
        # Not pytest's tmp_path: tmux's socket needs a short path.
        self.root = Path(tempfile.mkdtemp(prefix="sw")).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        for folder in (self.home, self.project, self.root / "tmux", self.root / "tmp"):
            folder.mkdir()
        self.model = ScriptedServer().__enter__()
        self.env = self.model.env | {
            "PATH": f"{BIN}:{os.defpath}:/usr/local/bin:/opt/homebrew/bin",
            "HOME": str(self.home),
            "SWARM_HOME": str(self.root / "swarm"),
            "TMUX_TMPDIR": str(self.root / "tmux"),
            "TMPDIR": str(self.root / "tmp"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
        }
        if warm_server:
            self.env["WARM_SERVER"] = warm_server
        self.name = "project"
        self._owned = []
        self._disks = []

    def own(self, process):
        """For a server that hides its environment, by which the others are found."""
        self._owned.append(process)
        return process

    def disk(self, folder="swarm", megabytes=32):
        """Put one of the world's folders on a disk of its own. By default that is SWARM_HOME."""
        from disk import Disk

        self._disks.append(Disk(self.root / folder, self.root / f"{folder}.img", megabytes))
        os.chdir(self.root if folder == "project" else self.project)
        return self._disks[-1]

    def reboot(self, disk=None):
        """With a disk, it is a power cut: what was not synced is lost."""
        tmux = int(self.tmux("display-message", "-p", "#{pid}") or 0)
        # tmux goes last: its end hangs up the panes, which wakes an agent and lets it leave in good order.
        while processes := sorted(self.processes(), key=lambda process: process.pid == tmux):
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
            until(lambda: not any(is_running(process.pid) for process in processes))
        shutil.rmtree(self.root / f"tmux/tmux-{os.getuid()}", ignore_errors=True)
        if disk:
            disk.cut_power()
            disk.power_on()

    def environment(self, changes=None):
        return {key: value for key, value in (self.env | (changes or {})).items() if value is not None}

    def swarm(self, *arguments, status=0, env=None, input=None, cwd=None, timeout=120):
        argv, given = [BIN / "swarm", *arguments], (input or "").encode(errors="surrogateescape")
        options = {"cwd": cwd or self.project, "env": self.environment(env)}
        if self._warm_server:
            done = warm.run(self._warm_server, argv, given, timeout, **options)
        else:
            done = subprocess.run(argv, input=given, capture_output=True, timeout=timeout, **options)
        done.stdout, done.stderr = (data.decode(errors="surrogateescape") for data in (done.stdout, done.stderr))
        assert "Traceback" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, f"{arguments}: {done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.swarm(*arguments, "--json", **options).stdout)

    def error(self, *arguments, status=1, **options):
        return self.swarm(*arguments, status=status, **options).stderr

    def python(self, code):
        """Run code that calls swarm's entry point, in a process of its own."""
        argv, options = [sys.executable, "-c", code], {"cwd": self.project, "env": self.environment()}
        if self._warm_server:
            return warm.run(self._warm_server, argv, b"", 120, **options)
        return subprocess.run(argv, input=b"", capture_output=True, timeout=120, **options)

    def background(self, *arguments):
        if self._warm_server:
            return warm.Background(self._warm_server, [BIN / "swarm", *arguments], cwd=self.project, env=self.env)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BIN / "swarm", *arguments], cwd=self.project, env=self.env, text=True, **pipes)

    def tmux(self, *arguments):
        return subprocess.run(["tmux", "-u", *arguments], env=self.env, capture_output=True, text=True).stdout

    def git(self, *arguments, cwd=None):
        options = {"cwd": cwd or self.project, "env": self.env, "capture_output": True, "text": True}
        return subprocess.run(["git", *arguments], check=True, **options).stdout

    def write(self, files):
        for name, content in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def configure(self, text):
        (self.root / "swarm").mkdir(exist_ok=True)
        (self.root / "swarm/config.toml").write_text(text)

    def repository(self, files):
        self.write(files)
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "First")

    def stopped_teammate(self, name, **options):
        """A teammate that the person has shut down. No process is started: its one run was a lease."""
        if not self.folder.exists():
            Team.create(cwd=self.project, mode="bypassPermissions")
        store = find_team(self.name)
        member = spawn.add_member(store, store.read().person, SpawnSpec(name, **options))
        lease = lifecycle.begin_run(store, name, self.env)
        shutdown.request_shutdown(store, store.read().person, member, force=True)
        lease.release()
        lifecycle.reconcile_all(store)
        return member

    def worktree(self, name, command="true", **options):
        """The worktree of a stopped teammate, after a command has run in it. No agent is started."""
        member = self.stopped_teammate(name, worktree=True, **options)
        done = subprocess.run(["bash", "-c", command], cwd=member.cwd, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return Path(member.cwd)

    def run(self, *steps, options=("--mode", "bypassPermissions"), status=0):
        """Have a lead take these steps under `swarm run`, and give the results of its tool calls."""
        self.model.script("lead", *steps, say("Done."))
        self.last_run = self.swarm("run", "Go", *options, status=status)
        return self.results("lead")

    def commands(self, name, *commands, **options):
        """Have a teammate run these, and give each one's output. It is spawned, with the options, if it is new."""
        before = len(self.model.seen(name))
        calls = [call("Bash", command=one) if isinstance(one, str) else one for one in commands]
        self.model.script(name, sum(calls, SILENCE), say("Done"))
        if self.team.info.find(name):
            self.team.send(name, "Go on")
        else:
            self.team.spawn(name, "Go", **options)
        results = self.calls(name, before + 2).results
        self.reaches(name, "idle")
        return [Result(result) for result in results]

    def results(self, agent):
        blocks = (block for message in self.model.seen(agent)[-1].body["messages"] for block in message["content"])
        return [block for block in blocks if block["type"] == "tool_result"]

    @property
    def folder(self):
        return self.root / "swarm/teams" / self.name

    @property
    def team(self):
        """For looking, where a command in a loop would be slow."""
        return Team.open(self.name)

    def member(self, name):
        return next((member for member in self.team.status().members if member.name == name), None)

    def reaches(self, name, state):
        def check():
            return (member := self.member(name)) and member.state == state and member

        return until(check, what=lambda: f"{name} to be {state}: {self.member(name)}\n{self.log()}")

    def settle(self):
        self.team.wait(60)

    def request(self, sender=None, count=1):
        """Wait for open requests, and give the first."""

        def check():
            found = [request for request in self.team.requests() if sender in (None, request.sender)]
            return len(found) >= count and found[0]

        return until(check, what=lambda: f"a request from {sender}\n{self.log()}")

    def calls(self, agent, count=1):
        """Wait until an agent has called the model so often, and give that request."""
        until(lambda: len(self.model.seen(agent)) >= count, what=lambda: f"call {count} of {agent}\n{self.log()}")
        return self.model.seen(agent)[count - 1]

    def mail(self, name, type=None):
        lines = (self.folder / f"inboxes/{name}.jsonl").read_bytes().splitlines()
        return [message for message in map(json.loads, lines) if type in (None, message.get("type"))]

    def panes(self):
        lines = self.tmux("list-panes", "-a", "-F", "#{@swarm_member} #{pane_id}").splitlines()
        return dict(line.split() for line in lines if not line.startswith(" "))

    def screen(self, name, *options):
        return self.tmux("capture-pane", "-p", "-J", "-t", self.panes().get(name, "none"), *options)

    def shows(self, name, text):
        until(lambda: text in self.screen(name), what=lambda: f"{text!r} in:\n{self.screen(name)}\n{self.log()}")

    def terminal_shows(self, text, *server, timeout=40):
        """Wait for a text on the terminal that a test runs swarm in, and give that screen."""

        def screen():
            return self.tmux(*server, "capture-pane", "-p")

        return until(lambda: text in (shown := screen()) and shown, timeout, screen)

    def type(self, name, *keys):
        self.tmux("send-keys", "-t", self.panes()[name], *keys)

    def log(self):
        return "".join(path.read_text() for path in self.root.glob("swarm/teams/*/errors.log"))

    def processes(self):
        """Whatever was started in this world: each has its HOME, or was forked for it."""
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if pid != os.getpid() and self._has(pid):
                    found.append(psutil.Process(pid))
        return found

    def runs(self, program):
        def is_it(process):
            with suppress(psutil.Error):  # it has ended meanwhile
                return process.name() == program

        return any(map(is_it, self.processes()))

    def _has(self, pid):
        if self._warm_server and resource.prlimit(pid, warm.TAG)[0] == warm.tag_of(self.home):
            return is_running(pid)
        if sys.platform != "linux":
            return psutil.Process(pid).environ().get("HOME") == str(self.home)
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as environment:  # psutil would parse it, which is slow
            return b"HOME=" + bytes(self.home) in environment.read().split(b"\0")

    def launcher(self):
        def is_launcher(process):
            with suppress(psutil.Error):
                return any(file.path.endswith("launcher.lease") and file.mode != "r" for file in process.open_files())

        return min(filter(is_launcher, self.processes()), key=psutil.Process.create_time, default=None)

    def kill(self, name):
        pid = self.member(name).pid
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_running(pid))

    def close(self):
        for process in self._owned:
            process.terminate()
            process.wait()
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)
        self.model.__exit__()
        for team in self.root.glob("swarm/teams/*"):
            for host in [None, *(path.stem for path in team.glob("members/*.lease"))]:
                address(team, host).unlink(missing_ok=True)
            peer_address(team).unlink(missing_ok=True)
        for disk in self._disks:
            disk.remove()
        shutil.rmtree(self.root, ignore_errors=True)


SILENCE = Reply()
