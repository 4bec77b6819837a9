"""Rules such as `Bash(npm test *)` and `Edit(src/**)`."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from wcmatch import glob

from swarm.tools import TOOL_NAMES
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import storable

READERS = ("Read", "Glob", "Grep")
WRITERS = ("Edit", "Write")

# A `claude` member has these besides. Rules can name them, and swarm's own agents have nothing that they cover.
CLAUDE_TOOLS = (
    *("WebFetch", "WebSearch", "TodoWrite", "TodoRead", "ToolSearch", "AskUserQuestion"),
    *("EnterPlanMode", "EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList", "ScheduleWakeup"),
    *("Monitor", "ListAgents", "ReportFindings", "LSP", "PowerShell", "ListMcpResourcesTool", "ReadMcpResourceTool"),
    *("TeamCreate", "TeamDelete"),
)
OTHER_NAMES = {
    "Task": "Agent",
    "MultiEdit": "Edit",
    "NotebookEdit": "Edit",
    "NotebookRead": "Read",
    "SlashCommand": "Skill",
    "LS": "Glob",
    "BashOutput": "TaskOutput",
    "KillShell": "TaskStop",
    "KillBash": "TaskStop",
}
KNOWN_NAMES = {name.lower(): name for name in ("Network", *TOOL_NAMES, *CLAUDE_TOOLS, *OTHER_NAMES)}
_ARGUMENTS = {
    "Agent": "model|isolation|mode|name|run_in_background",
    "Bash": "run_in_background|dangerously\\w+|timeout",
}
_HOST = re.compile(
    r"(?P<host>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?", re.I | re.A
)
_TAKE_PATTERNS = ("Network", "Bash", "SendMessage", "Agent", "Skill", *READERS, *WRITERS, *CLAUDE_TOOLS)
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

    def opens(self, tool: str) -> bool:
        """As an allow rule. One for listing or searching a folder does not let its files be read."""
        return self.names(tool) and (self.tool == tool or self.tool not in ("Glob", "Grep"))

    @property
    def has_wildcard(self) -> bool:
        return "*" in re.findall(r"\\[*\\]|.", self.pattern or "")

    def matches_subject(self, subject: str) -> bool:
        """`Agent(a, b)` names two kinds of agent."""
        if self.pattern is None or not subject:
            return self.pattern is None
        if self.tool == "SendMessage":
            return self.matches_command(subject)
        return any(_command_pattern(one.strip().lower()).fullmatch(subject.lower()) for one in self.pattern.split(","))

    def matches_host(self, host: str, port: int) -> bool:
        """`*.example.com` covers the names below that domain, and not the domain itself."""
        parts = _HOST.fullmatch(self.pattern or "*")
        assert parts
        name = parts["host"].lower().strip("[]").rstrip(".")
        return fnmatchcase(host, name) and int(parts["port"] or port) == port

    def matches_command(self, command: str) -> bool:
        return self.pattern is None or _command_pattern(self.pattern).fullmatch(command) is not None

    def matches_path(self, path: Path, cwd: Path) -> bool:
        """As an allow rule."""
        assert self.pattern is not None
        return bool(_path_matcher((_anchored(self.pattern, cwd),), _FLAGS).match(str(path)))

    def denied_paths(self, folders: Iterable[Path]) -> re.Pattern[str]:
        """A deny rule is read generously: in any case, through links, and `/x` as absolute too. See `composed`."""
        assert self.pattern is not None
        patterns = dict.fromkeys(reading for cwd in folders for reading in _generous_patterns(self.pattern, cwd))
        return _path_matcher(tuple(patterns), _FLAGS | glob.IGNORECASE)

    def fixed_start(self, cwd: Path) -> Path:
        """The part of the pattern's path that comes before any wildcard."""
        return _anchored(self.pattern or "**", cwd)[0]


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> Rule:
    parts = re.fullmatch(r"([A-Za-z][\w*-]*)\s*(?:\((.*)\))?", text.strip(), re.DOTALL)
    if parts is None:
        raise BadRule("write a tool's name, or Tool(pattern) as in Bash(npm test *)")
    tool, pattern = parts[1], parts[2] and parts[2].strip()
    if tool not in KNOWN_NAMES.values() and not tool.startswith("mcp__"):
        if spelt := KNOWN_NAMES.get(tool.lower()):
            raise BadRule(f"the tool is spelt {spelt}")
        raise UnknownTool(f"there is no tool {tool}; rules usually name Bash, Read, Edit or mcp__server__tool")
    if tool.startswith("Notebook") and pattern is None:
        pattern = "*.ipynb"
    tool = OTHER_NAMES.get(tool, tool)
    if tool == "Bash" and pattern:
        pattern = pattern.replace("\u00a0", " ")  # as pasted from a web page
    if tool == "Skill" and pattern:
        pattern = pattern.removeprefix("/")
    if pattern == "*" and tool not in (*READERS, *WRITERS, "SendMessage"):
        pattern = None
    if pattern is not None and tool not in _TAKE_PATTERNS:
        raise UnknownTool(f"{tool} takes no pattern")
    if re.match(rf"({_ARGUMENTS.get(tool, '(?!)')}):(?!\*$)", pattern or ""):
        raise UnknownTool(f"a pattern cannot name one of {tool}'s arguments")
    if pattern == "":
        raise BadRule(f"the pattern is empty; {tool} alone means every call")
    if pattern and re.match(r"[^()]*\)\s*,?\s*(Bash|Read|Edit|Write)\(", pattern):
        raise BadRule("it holds several rules; give each separately")
    if storable(text) != text or "\0" in text:
        raise BadRule("it is not valid text")
    if pattern and tool == "Network" and not _HOST.fullmatch(pattern):
        raise BadRule("write Network(HOST), Network(*.HOST) or Network(HOST:PORT), with no scheme or path")
    if pattern and tool in (*READERS, *WRITERS):
        compile_glob(pattern, BadRule)
    return Rule(text.strip(), tool, pattern)


def compile_glob(pattern: str, error_type: type[SwarmError] = SwarmError) -> "glob.WcMatcher[str]":
    try:
        return glob.compile(pattern, flags=_FLAGS, limit=100)
    except Exception as error:  # wcmatch keeps its exception's class private
        raise error_type(f"the pattern cannot be used ({error})") from error


def check_rule(text: str, source: str) -> str:
    try:
        return parse_rule(text).text
    except BadRule as error:
        raise type(error)(f"The rule {text!r} from {source} is malformed: {error}.") from None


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


def composed(text: str) -> str:
    """A path is put in this Unicode form before a deny rule is tried on it."""
    return unicodedata.normalize("NFC", text)


def _generous_patterns(pattern: str, cwd: Path) -> tuple[tuple[Path, str], ...]:
    readings = [_anchored(pattern, cwd)]
    if pattern.startswith("/"):
        readings.append(_anchored("/" + pattern, cwd))
    readings += [(Path(os.path.realpath(base)), rest) for base, rest in readings]
    return tuple((Path(composed(str(base))), composed(rest)) for base, rest in readings)


@lru_cache(maxsize=4096)
def _path_matcher(patterns: tuple[tuple[Path, str], ...], flags: int) -> re.Pattern[str]:
    """A pattern that matches a folder covers what is in it, and `folder/**` covers the folder."""
    whole = [f"{glob.escape(str(base).rstrip('/'))}/{rest}".removesuffix("/**").rstrip("/") for base, rest in patterns]
    expressions, _ = glob.translate([*filter(None, whole), *(f"{pattern}/**" for pattern in whole)], flags=flags)
    return re.compile("|".join(expressions))
