"""Rules such as `Bash(npm test *)` and `Edit(src/**)`."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from wcmatch import glob

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import storable

READERS = ("Read", "Glob", "Grep")
WRITERS = ("Edit", "Write")
_PLAIN_TOOLS = (
    *("Agent", "SendMessage", "ExitPlanMode", "TaskOutput", "TaskStop", "Workflow", "ListPeers", "Merge"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
)
TOOLS = ("Bash", *READERS, *WRITERS, *_PLAIN_TOOLS)
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE


class BadRule(SwarmError):
    pass


class UnknownTool(BadRule):
    pass


@dataclass(frozen=True)
class Rule:
    text: str
    tool: str
    pattern: str | None

    def names(self, tool: str) -> bool:
        """Whether the rule is about this tool."""
        if self.tool.startswith("mcp__"):
            return fnmatchcase(tool, self.tool) or tool.startswith(self.tool + "__")
        family = READERS if tool in READERS else WRITERS if tool in WRITERS else (tool,)
        return self.tool == tool or (self.tool in family and (self.tool == family[0] or self.pattern is not None))

    def matches_command(self, command: str) -> bool:
        return self.pattern is None or _command_pattern(self.pattern).fullmatch(command) is not None

    def matches_path(self, path: Path, cwd: Path, *, generously: bool) -> bool:
        """A deny rule is read generously: in any case, through links, and `/x` as absolute too."""
        assert self.pattern is not None
        if generously:
            patterns = _generous_patterns(self.pattern, cwd)
            return _path_matcher(patterns, _FLAGS | glob.IGNORECASE).match(str(path))
        return _path_matcher((_anchored(self.pattern, cwd),), _FLAGS).match(str(path))

    def fixed_start(self, cwd: Path) -> Path:
        """The part of the pattern's path that comes before any wildcard."""
        return _anchored(self.pattern or "**", cwd)[0]


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> Rule:
    parts = re.fullmatch(r"([A-Za-z][\w*-]*)\s*(?:\((.*)\))?", text.strip(), re.DOTALL)
    if parts is None:
        raise BadRule("write a tool's name, or Tool(pattern) as in Bash(npm test *)")
    tool, pattern = parts[1], parts[2] and parts[2].strip()
    takes_pattern = ("Bash", "SendMessage", *READERS, *WRITERS)
    if tool not in TOOLS and not tool.startswith("mcp__"):
        spelt = next((known for known in TOOLS if known.lower() == tool.lower()), None)
        if spelt:
            raise BadRule(f"the tool is spelt {spelt}")
        raise UnknownTool(f"there is no tool {tool}; rules usually name Bash, Read, Edit or mcp__server__tool")
    if pattern is not None and tool not in takes_pattern:
        raise UnknownTool(f"{tool} takes no pattern")
    if pattern == "":
        raise BadRule(f"the pattern is empty; {tool} alone means every call")
    if pattern and re.search(r"\)\s*,?\s*(Bash|Read|Edit|Write)\(", pattern):
        raise BadRule("it holds several rules; give each separately")
    if storable(text) != text or "\0" in text:
        raise BadRule("it is not valid text")
    if pattern and tool in (*READERS, *WRITERS):
        compile_glob(pattern, BadRule)
    return Rule(text.strip(), tool, None if pattern == "*" and tool == "Bash" else pattern)


def compile_glob(pattern: str, fault: type[SwarmError] = SwarmError) -> "glob.WcMatcher[str]":
    try:
        return glob.compile(pattern, flags=_FLAGS, limit=100)
    except Exception as error:  # wcmatch keeps its exception's class private
        raise fault(f"the pattern cannot be used ({error})") from error


def check_rule(text: str, source: str) -> str:
    try:
        return parse_rule(text).text
    except BadRule as fault:
        raise type(fault)(f"The rule {text!r} from {source} is malformed: {fault}.") from None


def escape_command(command: str) -> str:
    return re.sub(r"([*\\])", r"\\\1", command)


@lru_cache(maxsize=4096)
def _command_pattern(pattern: str) -> re.Pattern[str]:
    ending = ""
    if pattern.endswith((" *", ":*")):
        # Both mean "and any arguments"; the colon also continues a name, as in `npm run test:unit`.
        pattern, ending = pattern[:-2].rstrip(), r"(?: .*)?" if pattern[-2] == " " else r"(?:[ :].*)?"
    pieces = [""]
    for token in re.findall(r"\\[*\\]|.", pattern, re.DOTALL):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += re.escape(token[-1])
    first, *rest = pieces
    # Atomic groups keep a rule with many stars from backtracking without end.
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else "") + ending, re.DOTALL)


@lru_cache(maxsize=4096)
def _anchored(pattern: str, cwd: Path) -> tuple[Path, str]:
    """A path pattern as a fixed folder and what follows it. A name alone matches at any depth."""
    if pattern.startswith("//"):
        base = Path("/")
    elif pattern.startswith("~/"):
        base, pattern = Path.home().resolve(), pattern[2:]
    else:
        base, pattern = cwd, pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"
    parts = [part for part in pattern.split("/") if part]
    while parts and not glob.is_magic(parts[0], flags=_FLAGS):
        base /= parts.pop(0)
    return Path(os.path.normpath(base)), "/".join(parts)


def _generous_patterns(pattern: str, cwd: Path) -> tuple[tuple[Path, str], ...]:
    readings = [_anchored(pattern, cwd)]
    if pattern.startswith("/"):
        readings.append(_anchored("/" + pattern, cwd))
    return (*readings, *((Path(os.path.realpath(base)), rest) for base, rest in readings))


@lru_cache(maxsize=4096)
def _path_matcher(patterns: tuple[tuple[Path, str], ...], flags: int) -> "glob.WcMatcher[str]":
    """A pattern that matches a folder covers what is in it, and `folder/**` covers the folder."""
    whole = [f"{glob.escape(str(base).rstrip('/'))}/{rest}".removesuffix("/**").rstrip("/") for base, rest in patterns]
    return glob.compile([*filter(None, whole), *(f"{pattern}/**" for pattern in whole)], flags=flags)
