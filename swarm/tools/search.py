"""Glob and Grep, which run ripgrep."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field
from wcmatch import glob

from swarm.agent.dispatch import Arguments
from swarm.permissions.access import Reads, Target, Verdict
from swarm.permissions.rules import compile_glob
from swarm.tools.files import FileTool, check_unmoved, target_of
from swarm.workspace.base import Action, LocalWorkspace, Output
from swarm.workspace.nearest import nearest_path
from swarm.workspace.processes import Launch, in_folder
from swarm.workspace.sandbox.layout import Needs
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.programs import find_program

MAX_BYTES = 16 * 1024 * 1024
_ALWAYS = ("--no-config", "--hidden", "--null", "--color=never", "--no-require-git")


class Glob(Arguments):
    """List the files whose path matches a pattern such as `src/**/*.{ts,tsx}`. What git ignores is left out."""

    pattern: str = Field(min_length=1)
    path: str = Field(".", description="The folder to look in. The working folder if not given.")


class Grep(Arguments):
    """Search file contents with a ripgrep regular expression. Gives `path:line:text`.

    What git ignores, and files that may hold secrets, are passed over.
    """

    pattern: str = Field(min_length=1)
    path: str = Field(".", description="A file or folder. The working folder if not given.")
    glob: str | None = Field(None, description="Only files that match, such as `*.py`.")
    type: str | None = Field(None, description="Only files of this ripgrep type, such as `rust`.")
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    ignore_case: bool = Field(False, alias="-i")
    numbered: bool = Field(True, alias="-n", description="Lines are always numbered.")
    after: int = Field(0, ge=0, alias="-A", description="Lines to show after each match.")
    before: int = Field(0, ge=0, alias="-B", description="Lines to show before each match.")
    around: int = Field(0, ge=0, alias="-C", description="Lines to show around each match.")
    multiline: bool = False
    head_limit: int = Field(0, ge=0, description="Give only so many lines.")


def _glob(arguments: Glob, workspace: LocalWorkspace) -> Action:
    folder, pattern = split_pattern(Path(arguments.path), arguments.pattern)
    target, shown = target_of(str(folder), workspace)

    async def perform(_: Verdict) -> Output:
        check_unmoved(target)
        paths = workspace.paths()

        def listable(path: Path) -> bool:
            return not (paths.hides_files and paths.denial("Glob", Target(path, path)))

        return Output(await find_files(target.real, pattern, workspace, listable))

    title = f"Glob({pattern if shown == '.' else f'{shown}/{pattern}'})"
    return Action(title, Reads("Glob", target), perform)


def _grep(arguments: Grep, workspace: LocalWorkspace) -> Action:
    target, shown = target_of(arguments.path, workspace)
    switches = {
        f"--glob={arguments.glob}": arguments.glob,
        f"--type={arguments.type}": arguments.type,
        "--files-with-matches": arguments.output_mode == "files_with_matches",
        "--count": arguments.output_mode == "count",
        "--ignore-case": arguments.ignore_case,
        "--multiline": arguments.multiline,
        f"--after-context={arguments.after or arguments.around}": arguments.after or arguments.around,
        f"--before-context={arguments.before or arguments.around}": arguments.before or arguments.around,
    }
    options = [f"--regexp={arguments.pattern}", *(switch for switch, wanted in switches.items() if wanted)]

    async def perform(_: Verdict) -> Output:
        check_unmoved(target)
        paths = workspace.paths().once_approved("Grep", target)

        def readable(path: Path) -> bool:
            return path == target.real or not paths.is_guarded(path, "Grep")

        lines = await find_text(options, target.real, workspace, readable)
        if 0 < arguments.head_limit < len(lines):
            lines[arguments.head_limit :] = [f"[{len(lines) - arguments.head_limit} more lines]"]
        return Output("\n".join(lines) or "No matches.")

    return Action(f"Grep({arguments.pattern}{'' if shown == '.' else f' in {shown}'})", Reads("Grep", target), perform)


async def _ripgrep(arguments: list[str], target: Path, workspace: LocalWorkspace) -> tuple[str, bool]:
    """What it printed, and whether that is all.

    Where a sandboxed command is running, it could swap a link in under the search, so that runs in the sandbox too.
    """
    program = find_program("rg")
    if program is None:
        raise SwarmError("ripgrep is not installed (`apt install ripgrep`, `brew install ripgrep`).")
    if not (target.is_dir() or target.is_file()):
        nearest = await asyncio.to_thread(nearest_path, target, workspace.roots.cwd, workspace.paths().may_read)
        raise SwarmError(f"There is no file or folder {target}. {nearest}".strip())
    folder, argv = target if target.is_dir() else workspace.roots.cwd, [program, *_ALWAYS, "--no-messages", *arguments]
    argv += ["--glob=!.git", "--", str(target)]
    if not (workspace.sandbox.is_contested(target) and not workspace.paths().is_guarded(target)):
        return await _read_search(Launch(argv, dict(os.environ)), folder)
    argv = in_folder(folder, argv)
    async with workspace.launching(argv, Needs(read_only=True), is_sandboxed=True) as confined:
        return await _read_search(confined.launch, folder)


async def _read_search(launch: Launch, folder: Path) -> tuple[str, bool]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *launch.argv,
        cwd=folder,
        env=launch.env,
        pass_fds=launch.fds,
        start_new_session=True,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
    )
    assert process.stdout
    try:
        printed, whole = await process.stdout.readexactly(MAX_BYTES), False
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    except asyncio.IncompleteReadError as end:
        printed, whole = end.partial, True
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    _, complaint = await process.communicate()
    if complaint and not printed and process.returncode == 2:
        raise SwarmError(complaint.decode(errors="replace"))
    return os.fsdecode(printed), whole


def split_pattern(folder: Path, pattern: str) -> tuple[Path, str]:
    """Move a pattern's fixed start into the folder, so that the folder is all that must be judged."""
    parts = Path(os.path.expanduser(pattern) if pattern.startswith("~/") else pattern).parts
    fixed = next((i for i, part in enumerate(parts) if glob.is_magic(part, flags=glob.BRACE)), len(parts) - 1)
    return folder.joinpath(*parts[:fixed]), "/".join(parts[fixed:])


def _shown(path: str, cwd: Path) -> str:
    return path.removeprefix(f"{cwd}/")


async def find_files(folder: Path, pattern: str, workspace: LocalWorkspace, listable: Callable[[Path], bool]) -> str:
    printed, whole = await _ripgrep(["--files"], folder, workspace) if folder.exists() else ("", True)
    return await asyncio.to_thread(_matching_files, printed, whole, folder, pattern, workspace.roots.cwd, listable)


def _matching_files(
    printed: str, whole: bool, folder: Path, pattern: str, cwd: Path, listable: Callable[[Path], bool]
) -> str:
    within = printed.replace(f"\0{folder}/", "\0").removeprefix(f"{folder}/").split("\0")[:-1]
    found = [os.path.join(folder, path) for path in compile_glob(pattern).filter(within)]
    lines = sorted(_shown(path, cwd) for path in found if listable(Path(path)))
    return "\n".join(lines if whole else [*lines, "[There are more files. Narrow the path.]"]) or "No files found."


async def find_text(
    options: list[str], target: Path, workspace: LocalWorkspace, readable: Callable[[Path], bool]
) -> list[str]:
    """Lines of `path:number:text`, or of paths. Files that may not be read leave no trace."""
    layout = ["--with-filename", "--no-heading", "--line-number", "--no-context-separator"]
    printed, whole = await _ripgrep(
        [*layout, "--max-columns=500", "--max-columns-preview", *options], target, workspace
    )
    if "--files-with-matches" in options:
        printed = printed.replace("\0", "\0\n")
    return await asyncio.to_thread(_readable_lines, printed, whole, target, workspace.roots.cwd, readable)


def _readable_lines(printed: str, whole: bool, target: Path, cwd: Path, readable: Callable[[Path], bool]) -> list[str]:
    may_show = cache(lambda path: path.startswith(str(target)) and readable(Path(path)))
    rows = [row.partition("\0") for row in printed.split("\n") if "\0" in row]
    lines = [
        f"{_shown(path, cwd)}:{rest.removesuffix(chr(13))}" if rest else _shown(path, cwd)
        for path, _, rest in sorted(rows, key=lambda row: row[0])
        if may_show(path)
    ]
    return lines if whole else [*lines, "[There is more. Narrow the pattern or the path.]"]


GLOB = FileTool(Glob, _glob, parallel=True)

GREP = FileTool(Grep, _grep, parallel=True)
