"""The Markdown agent definitions in `.claude/agents/`, of the project and of the home folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import cast, get_args

from swarm.config.front_matter import BLOCK, as_written, read_front_matter
from swarm.config.settings import read_text
from swarm.permissions.access import MODES, narrowest
from swarm.permissions.rules import KNOWN_NAMES, OTHER_NAMES, UnknownTool, check_rule, parse_rule
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.names import fold
from swarm_teamfiles.paths import folders_up_to_git_root
from swarm_teamfiles.schema import FOR_TEAMWORK, Effort, Mode
from swarm_teamfiles.text import headline

_MODES: dict[str, Mode | None] = {"": None, "inherit": None, "auto": None, "manual": "default"}
_MODES.update((mode.lower(), mode) for mode in MODES)
_EVERY_TOOL = ("", "*", "all", "all tools", "inherit")
_NOT_APPLIED = {"hooks": "hooks", "maxturns": "maxTurns"}
_RESTRICTING = ("tools", "allowedtools", "disallowedtools", "permissionmode")
_APPLIED = ("name", "description", "model", "effort", "isolation", "readonly")
GENERAL_PURPOSE = "general-purpose"


@dataclass(frozen=True)
class Definition:
    name: str
    description: str = ""
    instructions: str = ""
    tools: list[str] | None = None
    without: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)  # rules
    limits: list[list[str]] = field(default_factory=list)  # the only calls of some tools that it gives
    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    worktree: bool = False
    is_projects: bool = False
    unapplied: list[str] = field(default_factory=list)  # restrictions that swarm does not apply
    ignored: list[str] = field(default_factory=list)  # its other fields that swarm makes no use of
    error: str = ""  # why it cannot be used


_BUILT_IN = [
    Definition(GENERAL_PURPOSE, "Any job, with all the working tools."),
    Definition("Explore", "Finds and reads code, and changes nothing.", mode="plan"),
    Definition("Plan", "Works out how to make a change, and changes nothing.", mode="plan"),
]


def _entries(value: object) -> list[tuple[str, str | None]]:
    """Each tool of a list with its pattern, if it has one. A name counts in any case."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value or "")
    found = re.findall(r"([\w*][\w*-]*)[ \t]*(?:\(((?:[^()]|\([^()]*\))*)\)|(\())?", text)
    if any(name.lower() in ("except", "but", "not", "no", "without") for name, _, _ in found):
        raise SwarmError(f"{headline(text, 60)!r} is not a list of tools. Put those to leave out under disallowedTools")
    if any(unclosed for _, _, unclosed in found):
        raise SwarmError(f"a bracket is not closed in {headline(text, 60)!r}")
    return [(KNOWN_NAMES.get(name.lower(), name), pattern.strip() or None) for name, pattern, _ in found]


def _rules(tool: str, pattern: str) -> list[str]:
    """`Bash(git add *, git status)` is two."""
    patterns = dict.fromkeys([pattern, *(re.split(r",\s*", pattern) if "{" not in pattern else ())])
    return [check_rule(f"{tool}({one})", "its list of tools") for one in patterns if one]


def _allowing(definition: Definition, value: object) -> Definition:
    """An entry such as `Bash(git *)` gives that much of the tool, and grants nothing."""
    if isinstance(value, dict):  # a switch for each tool
        return _disallowing(definition, [name for name, is_on in value.items() if str(is_on).lower() != "true"])
    if str(value).strip().lower() in _EVERY_TOOL:
        return definition
    names, whole, rules = [], set(), []
    for name, pattern in _entries(value):
        with suppress(UnknownTool):  # a tool that no member has, or a part of one that cannot be told from the rest
            parts = _rules(name, pattern) if pattern else _rules(name, "*.ipynb") if name.startswith("Notebook") else []
            names.append(tool := OTHER_NAMES.get(name, name))
            rules += parts
            if not parts or any(parse_rule(part).pattern is None for part in parts):
                whole.add(tool)
    limit = [rule for rule in rules if parse_rule(rule).tool not in whole]
    tools = [name for name in dict.fromkeys(names) if definition.tools is None or name in definition.tools]
    return replace(definition, tools=tools, limits=[*definition.limits, limit] if limit else definition.limits)


def _disallowing(definition: Definition, value: object) -> Definition:
    without, deny = list(definition.without), list(definition.deny)
    for name, pattern in _entries(value):
        if name not in KNOWN_NAMES.values() and (meant := get_close_matches(name.lower(), KNOWN_NAMES, 1, 0.75)):
            raise SwarmError(f"it disallows {name}, and there is no such tool. Is {KNOWN_NAMES[meant[0]]} meant")
        try:
            if pattern:
                deny += _rules(name, pattern)
            elif name in FOR_TEAMWORK or name.startswith("Notebook"):
                deny.append(check_rule(name, "its list of tools"))
            else:
                without.append(OTHER_NAMES.get(name, name))
        except UnknownTool:
            without.append(OTHER_NAMES.get(name, name))
    return replace(definition, without=without, deny=deny)


def _restricted(definition: Definition, fields: dict[str, list[object]]) -> Definition:
    for key in fields.keys() - set(_RESTRICTING):
        if key.startswith(("disallow", "denied", "permission")) or get_close_matches(key, _RESTRICTING, 1, 0.85):
            raise SwarmError(f"the field {key} is not known. It may mean tools, disallowedTools or permissionMode")
    if any(str(value).lower() in ("true", "yes") for value in fields.get("readonly", ())):
        definition = replace(definition, mode="plan")
    for value in [*fields.get("tools", ()), *fields.get("allowedtools", ())]:
        definition = _allowing(definition, value)
    for value in fields.get("disallowedtools", ()):
        definition = _disallowing(definition, value)
    for value in fields.get("permissionmode", ()):
        if (spelt := re.sub("[^a-z]", "", str(value).lower())) not in _MODES:
            raise SwarmError(f"there is no permissionMode {headline(str(value), 40)!r}; there are {', '.join(MODES)}")
        if mode := _MODES[spelt]:
            definition = replace(definition, mode=narrowest(mode, definition.mode or mode))
    return definition


def _load(path: Path, *, is_projects: bool) -> Definition:
    parts = BLOCK.match(read_text(path))
    if parts is None:
        raise SwarmError(f"{path} is not an agent definition: it must begin with a block between two `---` lines.")
    fields = read_front_matter(parts[1])
    text = {key: values[0].strip() for key, values in fields.items() if isinstance(values[0], str)}
    effort = text.get("effort", "").lower()
    definition = Definition(
        name=text.get("name") or path.stem,
        description=text.get("description", ""),
        instructions=parts[2].strip(),
        model=text.get("model") or None,
        effort=cast(Effort, effort) if effort in get_args(Effort) else None,
        worktree=text.get("isolation", "").lower() == "worktree",
        is_projects=is_projects,
        unapplied=[spelt for key, spelt in _NOT_APPLIED.items() if key in fields],
        ignored=[as_written(key, parts[1]) for key in fields if key not in (*_APPLIED, *_RESTRICTING, *_NOT_APPLIED)],
    )
    try:
        if parts[1].strip() and not fields:
            raise SwarmError("no field can be read in the block at its top")
        return _restricted(definition, fields)
    except SwarmError as error:  # it keeps its name, so that no wider definition of that name takes its place
        return replace(definition, error=f"The agent definition {path} cannot be used: {str(error).rstrip('.')}.")


def _files(cwd: Path) -> Iterator[tuple[Path, bool]]:
    for folder in dict.fromkeys([*folders_up_to_git_root(cwd), Path.home()]):
        for path in sorted(folder.glob(".claude/agents/**/*.md")):
            if path.is_file():
                yield path, folder != Path.home()


def definition_files(cwd: Path) -> Iterator[tuple[Path, Definition]]:
    for path, is_projects in _files(cwd):
        try:
            yield path, _load(path, is_projects=is_projects)
        except (SwarmError, OSError) as error:
            yield path, Definition(path.stem, error=explain(error))


def definitions(cwd: Path) -> list[Definition]:
    """The nearest of each name. A file that is broken is reported when it is asked for."""
    found: dict[str, Definition] = {}
    for _, definition in definition_files(cwd):
        found.setdefault(fold(definition.name), definition)
    return [*found.values(), *(built_in for built_in in _BUILT_IN if fold(built_in.name) not in found)]


def find_definition(name: str, cwd: Path, *, may_be_path: bool = False) -> Definition:
    definition = _find(name, cwd, may_be_path)
    if definition.error:
        raise SwarmError(definition.error)
    return definition


def _find(name: str, cwd: Path, may_be_path: bool) -> Definition:
    if may_be_path and name.endswith(".md") and Path(name).is_file():
        return _load(Path(name), is_projects=not Path(name).resolve().is_relative_to(Path.home().resolve() / ".claude"))
    known = definitions(cwd)
    if definition := next((one for one in known if fold(one.name) == fold(name)), None):
        return definition
    for path, is_projects in _files(cwd):
        if fold(path.stem) == fold(name):
            return _load(path, is_projects=is_projects)
    usable = ", ".join(one.name for one in known if not one.error)
    raise SwarmError(f"There is no agent definition {headline(name, 60)!r}. There are: {usable}.")
