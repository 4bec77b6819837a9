"""The Workspace interface, and the workspace on this machine, with or without the sandbox. ssh.py has the other."""

import asyncio
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from swarm.config.instructions import Instructions
from swarm.config.projects import Project
from swarm.permissions.access import Access, Policy, Reads, Roots, Runs, Verdict, Writes
from swarm.permissions.judge import judge
from swarm.permissions.paths import PathJudge
from swarm.providers.base import Block
from swarm.workspace import processes
from swarm.workspace.checkpoints import Checkpoints
from swarm.workspace.commands import Exit, run_command
from swarm.workspace.edits import Edit, EditLog, digest
from swarm.workspace.processes import Launch, bash, command_environment
from swarm.workspace.sandbox.guard import admitting_all
from swarm.workspace.sandbox.layout import Needs
from swarm.workspace.sandbox.session import Confined, Sandbox, named_files
from swarm_teamfiles.errors import SwarmError

_KEPT_OUTPUT = 8000  # bytes, in which the causes of a failure are looked for
_SOUNDS_LIKE_FAILURE = re.compile(
    r"Permission denied|Read-only file system|resource busy|No such file|fatal: |E[A-Z]{4,5}\b"
)
Value = TypeVar("Value")


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    images: list[Block] = field(default_factory=list)
    saw: dict[str, str] = field(default_factory=dict)
    is_wait: bool = False  # it waited for something that is still under way, so a repeat is no loop
    note: str = ""  # for the model, after the text
    diff: str = ""  # for the person; the model does not get it
    limit: int | None = None  # characters, if it is not the usual limit of a result
    instructions: dict[str, str] = field(default_factory=dict)  # by name, those for the place where it worked


@dataclass(frozen=True)
class Action:
    """A call that has been checked but not yet allowed. Making one must change nothing."""

    title: str
    access: Access
    perform: Callable[[Verdict], Awaitable[Output]]
    detail: Callable[[], str] = str  # what the person is shown when asked
    judge: Callable[[Policy], Awaitable[Verdict]] | None = None  # for an access that must be judged elsewhere


# What a file tool does with its arguments. It is run on the machine that has the files.
FileOperation = Callable[[Any, "LocalWorkspace"], Action]


class Workspace(ABC):
    """One agent's files and commands. A tool does not know whether they are local, sandboxed or remote."""

    roots: Roots
    policy: Callable[[], Policy]  # read anew each time, since modes and rules change while the agent runs
    has_persons_setup: bool = True

    def paths(self) -> PathJudge:
        return PathJudge(self.policy(), self.roots)

    def project(self) -> Project:
        return Project(self.roots, self.policy(), self.has_persons_setup)

    @abstractmethod
    def environment(self) -> dict[str, str]:
        """For a command or a hook that runs on this machine."""

    @abstractmethod
    async def prepare(self, operation: FileOperation, arguments: BaseModel) -> Action:
        """Check a call of a file tool, and change nothing yet."""

    @abstractmethod
    async def judge(self, access: Access, policy: Policy) -> Verdict: ...

    @abstractmethod
    async def run(self, command: str, verdict: Verdict, env: Mapping[str, str], write: Callable[[bytes], None]) -> Exit:
        """Run a command that was allowed, in the way that its verdict prescribes, with `env` added."""

    @abstractmethod
    def instructions(self) -> list[str]:
        """The person's and the project's, for an agent's system prompt."""

    @abstractmethod
    def instructions_near(self, paths: Iterable[Path]) -> dict[str, str]:
        """By name, the further ones for work on these files or in these folders."""

    @abstractmethod
    async def run_hook(
        self, command: str, timeout: float, payload: str, folder: Path, scripts: list[Path]
    ) -> processes.ScriptResult:
        """Run a hook on this machine, for the project in `folder`."""

    @abstractmethod
    def owner_variables(self) -> dict[str, str]:
        """For any process that is started here: by these it finds its team, and is found by `close`."""

    @abstractmethod
    async def close(self) -> None:
        """End whatever was started."""


@dataclass
class LocalWorkspace(Workspace):
    agent: str
    roots: Roots
    policy: Callable[[], Policy]
    seen: Callable[[], Mapping[str, str]]  # by path, a digest of the content that the agent knows
    log: EditLog
    variables: dict[str, str]
    sandbox: Sandbox
    checkpoints: Checkpoints | None = None  # None in a worktree, where git has it all
    on_behalf_of: str | None = None  # the teammate or lead whose subagent this is
    on_change: Callable[[], None] = lambda: None
    inherited: Callable[[], Mapping[str, str]] = lambda: os.environ  # what of the person's variables a command gets
    has_persons_setup: bool = True
    _instructions: Instructions | None = None
    _reading_instructions: threading.Lock = field(default_factory=threading.Lock)
    _has_processes: bool = False  # looking for them takes milliseconds, and most subagents start none
    _survivors: set[asyncio.Task[None]] = field(default_factory=set)

    def environment(self) -> dict[str, str]:
        return command_environment(self.inherited()) | self.owner_variables()

    async def prepare(self, operation: FileOperation, arguments: BaseModel) -> Action:
        action = operation(arguments, self)

        async def perform(verdict: Verdict) -> Output:
            output, access = await action.perform(verdict), action.access
            places = [access.target.real] if isinstance(access, Reads | Writes) else []
            return replace(output, instructions=await asyncio.to_thread(self.instructions_near, places))

        return replace(action, perform=perform)

    async def judge(self, access: Access, policy: Policy) -> Verdict:
        if isinstance(access, Runs):  # its proof may walk a whole tree, or ask git
            return await asyncio.to_thread(judge, access, policy, self.roots)
        return judge(access, policy, self.roots)

    async def run(self, command: str, verdict: Verdict, env: Mapping[str, str], write: Callable[[bytes], None]) -> Exit:
        ending = bytearray()

        def write_and_keep(data: bytes) -> None:
            ending[:] = (ending + data[-_KEPT_OUTPUT:])[-_KEPT_OUTPUT:]
            write(data)

        needs = Needs(read_only=verdict.read_only, only_git=verdict.only_git, variables=env)
        async with AsyncExitStack() as stack:
            notes = [] if verdict.read_only else await stack.enter_async_context(self.checkpointed())
            if not (verdict.sandboxed or verdict.read_only):
                stack.enter_context(admitting_all(self.roots.cwd))
            launching = self.launching(bash(verdict.command or command), needs, is_sandboxed=verdict.sandboxed)
            confined = await stack.enter_async_context(launching)
            ended, group = await run_command(confined.launch, self.roots.cwd, write_and_keep)
            # A pipe or an `echo` at the end hides a failure, so the output is looked at in any case.
            text = ending.decode(errors="replace")
            confined.failure = text if ended.status or _SOUNDS_LIKE_FAILURE.search(text) else None
        if self.checkpoints and not verdict.read_only and processes.has_members(group):
            self._survivors.add(task := asyncio.create_task(self._cover_survivors(group)))
            task.add_done_callback(self._survivors.discard)
        if told := confined.notes_text + "".join(f"\n[{note}]" for note in notes):
            write(told.encode())
        return replace(
            ended, wanted=tuple(host for host, answer in confined.refused.items() if answer.outcome == "ask")
        )

    async def _cover_survivors(self, group: int) -> None:
        """What a command has left running with `&` may go on writing."""
        with suppress(SwarmError, OSError):  # the team is being deleted
            async with self.checkpointed(has_begun=True):
                while processes.has_members(group):
                    await asyncio.sleep(1)

    def launching(self, argv: list[str], needs: Needs, *, is_sandboxed: bool) -> AbstractAsyncContextManager[Confined]:
        if is_sandboxed:
            return _in_thread(self.sandbox.confine(argv, self.environment(), needs))
        return nullcontext(Confined(Launch(argv, self.environment() | dict(needs.variables))))

    def checkpointed(self, *, has_begun: bool = False) -> AbstractAsyncContextManager[list[str]]:
        """Around anything that may write in the folder. See `Checkpoints.around`."""
        if self.checkpoints is None:
            return nullcontext([])
        return _in_thread(self.checkpoints.around(self.agent, self.on_behalf_of, has_begun=has_begun))

    def instructions(self) -> list[str]:
        self._instructions = Instructions(self.project())
        return self._instructions.for_system_prompt()

    def instructions_near(self, paths: Iterable[Path]) -> dict[str, str]:
        with self._reading_instructions, suppress(SwarmError):  # the call itself may have broken a file of rules
            project = self.project()
            if self._instructions is None or self._instructions.policy != project.policy:
                self._instructions = Instructions(project)
            return {name: text for path in paths for name, text in self._instructions.near(path).items()}
        return {}

    async def run_hook(
        self, command: str, timeout: float, payload: str, folder: Path, scripts: list[Path]
    ) -> processes.ScriptResult:
        """In a sandboxed team it runs in the sandbox, since it may load what an agent wrote."""
        needs = Needs(readable=[*scripts, *named_files(command)], variables={"CLAUDE_PROJECT_DIR": str(folder)})
        launching = self.launching(
            processes.in_folder(folder, bash(command)), needs, is_sandboxed=self.policy().sandbox
        )
        async with self.checkpointed(), launching as confined:  # a formatter's changes count as the agent's
            return await processes.run_with_input(
                confined.launch, timeout, payload, self.roots.cwd, self.variables[processes.MARKER]
            )

    def owner_variables(self) -> dict[str, str]:
        self._has_processes = True
        return self.variables

    async def close(self) -> None:
        if self._has_processes:
            await asyncio.to_thread(processes.end_descendants, self.variables[processes.MARKER])
            for task in self._survivors:
                task.cancel()
            await asyncio.gather(*self._survivors, return_exceptions=True)
            with suppress(SwarmError, OSError):  # the team has been deleted
                await asyncio.to_thread(self.sandbox.close)

    def edit_of(self, path: Path, before: str | None, after: str | None) -> Edit:
        return Edit(
            agent=self.agent, on_behalf_of=self.on_behalf_of, path=str(path), before=digest(before), after=digest(after)
        )


@asynccontextmanager
async def _in_thread(manager: AbstractContextManager[Value]) -> AsyncIterator[Value]:
    """Enter and leave one that blocks. Each step is seen through, even if the caller is cancelled."""
    stack = ExitStack()
    entering = asyncio.create_task(asyncio.to_thread(stack.enter_context, manager))

    async def leave() -> None:
        await asyncio.wait([entering])
        await asyncio.to_thread(stack.close)

    try:
        yield await asyncio.shield(entering)
    finally:
        leaving = asyncio.create_task(leave())
        try:
            await asyncio.shield(leaving)
        finally:
            await asyncio.wait([leaving])
