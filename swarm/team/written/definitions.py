"""The Markdown agent definitions in `.claude/agents/`, of the project and of the home folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import cast, get_args

from swarm.permissions.modes import MODES
from swarm.team.written.checking import read_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import fold
from swarm_teamfiles.paths import folders_up_to_git_root
from swarm_teamfiles.schema import Effort, Mode
from swarm_teamfiles.text import headline

_OTHER_NAMES = {"Task": "Agent", "MultiEdit": "Edit", "LS": "Glob", "BashOutput": "TaskOutput", "KillShell": "TaskStop"}


@dataclass(frozen=True)
class Definition:
    name: str
    description: str = ""
    instructions: str = ""
    tools: list[str] | None = None
    without: list[str] = field(default_factory=list)
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    worktree: bool = False
    is_projects: bool = False


_BUILT_IN = [
    Definition("general-purpose", "Any job, with all the working tools."),
    Definition("Explore", "Finds and reads code, and changes nothing.", mode="plan"),
    Definition("Plan", "Works out how to make a change, and changes nothing.", mode="plan"),
]


def _tool_names(value: object) -> list[str]:
    """An entry such as `Bash(git *)` names the tool, and grants nothing."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value or "")
    names = re.findall(r"[\w*-]+", re.sub(r"\([^)]*\)", "", text))
    return [_OTHER_NAMES.get(name, name) for name in names if name != "-"]


def _load(path: Path, *, is_projects: bool) -> Definition:
    parts = re.match(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", read_text(path), re.DOTALL | re.MULTILINE)
    if parts is None:
        raise SwarmError(f"{path} is not an agent definition: it must begin with a block between two `---` lines.")
    # Loaded here, so that a team with no definitions does not carry a YAML parser.
    fields: dict[str, object] = import_module("swarm.team.written.front_matter").read_front_matter(parts[1])
    text = {key: value.strip() for key, value in fields.items() if isinstance(value, str)}
    tools = fields.get("tools")
    everything = tools in (None, "") or str(tools).lower() in ("*", "all", "all tools", "inherit")
    return Definition(
        name=text.get("name") or path.stem,
        description=text.get("description", ""),
        instructions=parts[2].strip(),
        tools=None if everything else _tool_names(tools),
        without=_tool_names(fields.get("disallowedTools")),
        model=text.get("model") or None,
        effort=cast(Effort, text["effort"]) if text.get("effort") in get_args(Effort) else None,
        mode=next((mode for mode in MODES if mode == text.get("permissionMode")), None),
        worktree=text.get("isolation") == "worktree",
        is_projects=is_projects,
    )


def _files(cwd: Path) -> Iterator[tuple[Path, bool]]:
    for folder in dict.fromkeys([*folders_up_to_git_root(cwd), Path.home()]):
        for path in sorted(folder.glob(".claude/agents/**/*.md")):
            if path.is_file():
                yield path, folder != Path.home()


def definitions(cwd: Path) -> list[Definition]:
    """The nearest of each name. A file that is broken is reported when it is asked for."""
    found: dict[str, Definition] = {}
    for path, is_projects in _files(cwd):
        with suppress(SwarmError, OSError):
            definition = _load(path, is_projects=is_projects)
            found.setdefault(fold(definition.name), definition)
    return [*found.values(), *(built_in for built_in in _BUILT_IN if fold(built_in.name) not in found)]


def find_definition(name: str, cwd: Path, *, may_be_path: bool = False) -> Definition:
    if may_be_path and name.endswith(".md") and Path(name).is_file():
        return _load(Path(name), is_projects=not Path(name).resolve().is_relative_to(Path.home().resolve() / ".claude"))
    known = definitions(cwd)
    if definition := next((one for one in known if fold(one.name) == fold(name)), None):
        return definition
    for path, is_projects in _files(cwd):
        if fold(path.stem) == fold(name):
            return _load(path, is_projects=is_projects)
    raise SwarmError(
        f"There is no agent definition {headline(name, 60)!r}. There are: {', '.join(d.name for d in known)}."
    )
