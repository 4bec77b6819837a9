"""One agent's sandbox, from its first command to the agent's end."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from swarm.permissions.access import Connects, Policy, Roots, Verdict
from swarm.permissions.judge import judge
from swarm.permissions.paths import PathJudge, is_secret
from swarm.permissions.trust import known_entries
from swarm.workspace.processes import MARKER, Launch, run_to_end, script
from swarm.workspace.sandbox import environment, explain
from swarm.workspace.sandbox.bubblewrap import Namespaces
from swarm.workspace.sandbox.guard import Guard, SetAside
from swarm.workspace.sandbox.layout import Layout, Needs
from swarm.workspace.sandbox.mounts import View
from swarm.workspace.sandbox.proxy import Proxy
from swarm.workspace.sandbox.scan import Findings
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.errors import explain as explain_error
from swarm_teamfiles.programs import sandboxed_folders
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import some_of, storable

_FULL_PATH = re.compile(r"""(?<![\w.])~?/[^\s'";|&<>()]+""")
_SHORTEST_PAUSE = 0.2  # between two looks at the folder, while processes run in it


@dataclass
class Confined:
    """A command that is ready to start. Whoever runs it fills in how it ended, and then finds the notes."""

    launch: Launch
    failure: str | None = None  # the end of its output, if it failed
    notes: list[str] = field(default_factory=list)
    refused: dict[Connects, Verdict] = field(default_factory=dict)

    @property
    def notes_text(self) -> str:
        return storable(f"\n[The sandbox: {' '.join(self.notes)}]\n") if self.notes else ""


class Sandbox:
    """Its commands share a /tmp, a cache, a loopback and a process table. Nothing is started until the first."""

    def __init__(
        self, own: Path, roots: Roots, policy: Callable[[], Policy], tree: Worktree | None, tell: Callable[[str], None]
    ) -> None:
        """`own` is a folder for the agent's files. `tell` reaches the person."""
        self._roots, self._policy, self._tell = roots, policy, tell
        self._layout = Layout(own, roots, tree)
        self._guard = Guard(self._layout.protection)
        self.decide: Callable[[Connects], Verdict] = lambda access: judge(access, policy(), roots)
        self.how_to_ask = ""  # what follows the causes of a failure
        self._lock = threading.RLock()
        self._namespaces: Namespaces | None = None
        self._proxy: Proxy | None = None
        self._running: list[Confined] = []
        self._set_aside: list[SetAside] = []  # that the agent has not heard of
        self._watcher: threading.Thread | None = None

    def warm_up(self) -> None:
        """The first look at a large folder is slow."""
        with self._lock, suppress(SwarmError, OSError):
            self._layout.use(PathJudge(self._policy(), self._roots))
            self._layout.scan()

    @contextmanager
    def confine(self, argv: list[str], env: Mapping[str, str], needs: Needs) -> Iterator[Confined]:
        """`env` is filtered. It blocks, on entering and on leaving."""
        with self._lock:
            namespaces, port = self._start()
            policy = self._policy()
            self._layout.use(PathJudge(policy, self._roots))
            findings, moved = self._guard.begin(self._layout.scan, namespaces.pid)
            self._note(moved)
            self._running.append(confined := Confined(Launch([], {})))
        try:
            with self._lock:
                self._watch()
                view, denied_in_git = self._layout.view(findings, env, needs, namespaces)
                inner = environment.sandbox_variables(env, policy.sandbox_env, port) | dict(needs.variables)
                words = view.words(pins_can_hide=namespaces.forbids_nesting)
                self._update_repository(confined, view, words, inner, is_starting=True, is_hidden=bool(denied_in_git))
                repository = self._layout.repository if needs.read_only and not denied_in_git else None
                closed = ["--remount-ro", str(repository.place)] if repository else []
                self._guard.note_start()
                confined.launch = namespaces.launch(words + closed, argv, self._roots.cwd, inner, view.marks)
            owner = {name: env[name] for name in (MARKER, "HOME") if name in env}
            confined.launch = replace(confined.launch, env=owner)
            yield confined
        finally:
            with self._lock:
                for fd in confined.launch.fds:
                    os.close(fd)
                self._running.remove(confined)
                if confined.launch.argv and namespaces.is_alive:
                    self._update_repository(
                        confined, view, words, inner, is_starting=False, is_hidden=bool(denied_in_git)
                    )
                self._layout.note_made(findings, self._sweep())
                confined.notes += self._news()
        confined.notes += [_refusal(access, verdict) for access, verdict in confined.refused.items()]
        if confined.failure is not None:
            withheld = environment.withheld_variables(env, policy.sandbox_env)
            found = explain.causes(view, self._roots.cwd, f"{argv[-1]}\n{confined.failure}", withheld, denied_in_git)
            confined.notes += [*found, self.how_to_ask] if found and self.how_to_ask else found

    def run_script(
        self, command: str, timeout: float, payload: str, cwd: str, env: Mapping[str, str], owner: str | None
    ) -> tuple[int | None, str]:
        """Run a hook or a set-up, which may read the files that it names, and then close."""
        needs = Needs(readable=named_files(command))
        try:
            with self.confine(script(command), env, needs) as confined:
                status, printed = run_to_end(confined.launch, timeout, payload, cwd, owner)
                confined.failure = printed if status else None
        finally:
            self.close()
        return status, (printed + confined.notes_text).strip()

    def is_contested(self, path: Path) -> bool:
        """Whether a sandboxed command of any agent's may be changing what is at a path that this one can see."""
        folders = sandboxed_folders() if path.is_relative_to(self._roots.scratch) else []
        if path.is_relative_to(self._layout.folder):
            folders.append(self._layout.folder)
        return self._policy().sandbox and any(known_entries(folder) is not None for folder in folders)

    def recover(self) -> None:
        """After the agent was killed, perhaps before it had looked at what its command made."""
        if known_entries(self._layout.folder) is not None:
            self._layout.use(PathJudge(self._policy(), self._roots))
            self._sweep()

    def close(self) -> None:
        with self._lock:
            if self._namespaces and self._proxy:
                self._proxy.close()
                self._namespaces.close()
                self._namespaces = self._proxy = None
                self._sweep()

    def _start(self) -> tuple[Namespaces, int]:
        if self._namespaces and not self._namespaces.is_alive:
            self.close()
        if not (self._namespaces and self._proxy):
            namespaces = Namespaces()
            try:
                self._proxy = Proxy(namespaces.listen(), self._judge_connection)
            except BaseException:
                namespaces.close()
                raise
            self._namespaces = namespaces
        return self._namespaces, self._proxy.port

    def _judge_connection(self, access: Connects) -> Verdict:
        try:
            verdict = self.decide(access)
        except SwarmError as error:
            verdict = Verdict("deny", "swarm", str(error))
        for confined in self._running[:] if verdict.outcome != "allow" else ():
            confined.refused[access] = verdict
        return verdict

    def _update_repository(
        self,
        confined: Confined,
        view: View,
        words: list[str],
        env: dict[str, str],
        *,
        is_starting: bool,
        is_hidden: bool,
    ) -> None:
        def run_inside(script: str, arguments: list[str], given: bytes) -> bytes:
            assert self._namespaces
            argv, own = ["sh", "-c", script, "sh", *arguments], {"PATH": os.defpath + ":" + env.get("PATH", "")}
            launch = self._namespaces.launch(words, argv, self._roots.cwd, own, view.marks)
            try:
                done = subprocess.run(
                    launch.argv, env={}, pass_fds=launch.fds, input=given, capture_output=True, timeout=600, check=False
                )
            finally:
                os.close(*launch.fds)
            if done.returncode:
                raise SwarmError(done.stderr.decode(errors="replace").strip()[-500:])
            return done.stdout

        if self._layout.repository and not is_hidden:
            try:
                self._layout.repository.update(run_inside, is_starting=is_starting)
            except (SwarmError, OSError, subprocess.TimeoutExpired) as error:
                note = f"Your commits could not be taken out of it ({explain_error(error)}). Your files can still land."
                confined.notes += [] if note in confined.notes else [note]

    def _is_in_use(self) -> bool:
        return bool(self._namespaces and (self._running or self._namespaces.has_processes()))

    def _sweep(self) -> Findings:
        findings, moved = self._guard.sweep(self._layout.scan, is_over=not self._is_in_use())
        self._note(moved)
        return findings

    def _note(self, moved: list[SetAside]) -> None:
        self._set_aside += moved
        if moved:
            lines = [f"{one.path} is now {one.kept_in}" for one in moved[:20]]
            self._tell(
                "Configuration, which can make something run later, appeared while a sandboxed command ran. It has "
                "been moved out of the project. If it is yours, move it back, and it will stay.\n"
                + storable("\n".join(lines))
            )

    def _news(self) -> list[str]:
        names = list(dict.fromkeys(one.path.removeprefix(f"{self._roots.cwd}/") for one in self._set_aside))
        self._set_aside = []
        if not names:
            return []
        return [
            f"A command may not make or change configuration, or make a repository, so that was taken back: "
            f"{some_of(names)}. Write asks the person for such a file. Clone repositories into /tmp."
        ]

    def _should_wait(self) -> bool:
        """git may be half-way through a file. In a worktree, nobody else meets what a running command has made."""
        return self._layout.is_being_checked_out() or (bool(self._running) and not self._layout.protection.is_shared)

    def _watch(self) -> None:
        def keep_sweeping() -> None:
            pause = _SHORTEST_PAUSE
            while self._watcher:
                time.sleep(pause)
                with self._lock, suppress(SwarmError, OSError):  # the team is being deleted, or the disk is full
                    began = time.monotonic()
                    if not self._is_in_use():
                        self._watcher = None
                    if self._guard.is_active and not (self._watcher and self._should_wait()):
                        self._sweep()
                    pause = min(max(_SHORTEST_PAUSE, 50 * (time.monotonic() - began)), 10)
                    if not self._watcher:
                        return

        if not self._watcher:
            self._watcher = threading.Thread(target=keep_sweeping, daemon=True)
            self._watcher.start()


def _refusal(access: Connects, verdict: Verdict) -> str:
    is_askable = verdict.outcome == "ask" and verdict.rules
    how = f"The rule {verdict.rules[0]} would allow it." if is_askable else verdict.refusal
    return f"The connection to {access.subject} was refused. {how}"


def named_files(command: str) -> list[Path]:
    """Those that a command of the person's gives the full path of."""
    words = _FULL_PATH.findall(os.path.expandvars(command.replace('"', "")))
    named = (Path(os.path.expanduser(word)) for word in words)
    return [path for path in named if os.path.isfile(path) and not is_secret(path)]


def confined_by(
    sandbox: Sandbox | None, argv: list[str], env: Mapping[str, str], needs: Needs
) -> AbstractContextManager[Confined]:
    """With no sandbox, the command runs as it is."""
    if sandbox:
        return sandbox.confine(argv, env, needs)
    return nullcontext(Confined(Launch(argv, {**env, **needs.variables})))
