"""Glob and Grep."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.permissions.access import Reads, Target, Verdict
from swarm.tools.files import check_unmoved, target_of
from swarm.workspace import search
from swarm.workspace.desk import AtDesk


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


async def _glob(arguments: Glob, at: AtDesk, _: str) -> Action:
    folder, pattern = search.split_pattern(Path(arguments.path), arguments.pattern)
    target, shown = target_of(str(folder), at)

    async def perform(_: Verdict) -> Output:
        check_unmoved(target)
        paths = at.desk.paths()

        def listable(path: Path) -> bool:
            return not (paths.hides_files and paths.denial("Glob", Target(path, path)))

        return Output(await search.find_files(target.real, pattern, paths.place.cwd, listable))

    title = f"Glob({pattern if shown == '.' else f'{shown}/{pattern}'})"
    return Action(title, Reads("Glob", target), perform)


async def _grep(arguments: Grep, at: AtDesk, _: str) -> Action:
    target, shown = target_of(arguments.path, at)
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
        paths = at.desk.paths().once_approved("Grep", target)

        def readable(path: Path) -> bool:
            return path == target.real or not paths.is_guarded(path, "Grep")

        lines = await search.find_text(options, target.real, paths.place.cwd, readable)
        if 0 < arguments.head_limit < len(lines):
            lines[arguments.head_limit :] = [f"[{len(lines) - arguments.head_limit} more lines]"]
        return Output("\n".join(lines) or "No matches.")

    return Action(f"Grep({arguments.pattern}{'' if shown == '.' else f' in {shown}'})", Reads("Grep", target), perform)


GLOB = Tool(Glob, _glob, parallel=True)
GREP = Tool(Grep, _grep, parallel=True)
