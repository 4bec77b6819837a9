"""Files that list MCP servers, as Claude Code, VS Code, Cursor, Zed, Gemini CLI and OpenCode write them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from swarm.config.settings import read_json
from swarm_teamfiles.errors import SwarmError, problems

_LISTS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp.servers", "mcp")
_OTHER_NAMES = {
    **dict.fromkeys(("serverUrl", "httpUrl", "baseUrl"), "url"),
    **dict.fromkeys(("transport", "transportType"), "type"),
    **dict.fromkeys(("includeTools", "enabledTools", "tools"), "only"),
    **dict.fromkeys(("excludeTools", "disabledTools"), "without"),
    "environment": "env",
}
_ONLY_INFORMS = re.compile(r"description|name|notes?|comments?|source|version|gallery|[_$/#].*")
_VARIABLE = re.compile(
    r"\$\{(?:(?P<kind>env|input):)?(?P<name>[\w.-]+)(?::-(?P<default>[^}]*))?\}|\{env:(?P<bare>\w+)\}"
)


class McpServer(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    only: list[str] | None = None  # of its tools
    without: list[str] = []

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self

    @property
    def command_line(self) -> str:
        return shlex.join([self.command, *self.args]) if self.command else ""

    def offers(self, tool: str) -> bool:
        return tool not in self.without and (self.only is None or any(fnmatchcase(tool, one) for one in self.only))


@dataclass
class McpFile:
    path: Path
    servers: dict[str, McpServer] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)  # of servers that cannot be used
    unapplied: list[str] = field(default_factory=list)


def read_mcp_file(path: Path) -> McpFile:
    found = McpFile(path)
    for name, entry in _entries(read_json(path), path).items():
        if _ONLY_INFORMS.fullmatch(name) and not _is_server(entry):
            continue
        if not isinstance(entry, dict):
            found.errors.append(f"{name}: it must be an object")
        elif _is_true(entry.get("disabled")) or entry.get("enabled") is False:
            found.unapplied.append(f"the server {name}, which is disabled")
        else:
            _add(found, name, entry)
    return found


def load_mcp_servers(path: Path) -> dict[str, McpServer]:
    """For a file that the person has named, all of whose servers they expect."""
    found = read_mcp_file(path)
    if found.errors:
        raise SwarmError(f"{path}: {'; '.join(f'mcpServers.{error}' for error in found.errors[:3])}.")
    return found.servers


def _is_true(value: object) -> bool:
    return str(value).lower() == "true"


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and bool(entry.keys() & {"command", "url", "serverUrl", "httpUrl"})


def _entries(document: object, path: Path) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise SwarmError(f'{path} must hold an object, such as {{"mcpServers": {{}}}}.')
    lists = [document[key] for key in _LISTS if key in document and not _is_server(document[key])]
    if (
        not lists
        and all(not isinstance(entry, dict) for entry in document.values())
        and document.keys() - {"$schema", "inputs"}
    ):
        raise SwarmError(f"{path} has no mcpServers.")
    entries: dict[str, Any] = {} if lists else {key: one for key, one in document.items() if isinstance(one, dict)}
    for listed in filter(None, reversed(lists)):
        if isinstance(listed, list) and all(isinstance(one, dict) and "name" in one for one in listed):
            entries |= {str(one["name"]): one for one in listed}
        elif isinstance(listed, dict) and isinstance(listed.get("servers"), dict) and not _is_server(listed["servers"]):
            entries |= listed["servers"]
        elif isinstance(listed, dict):
            entries |= listed
        else:
            raise SwarmError(f"{path}: mcpServers must be an object, with a server under each name.")
    return entries


def _add(found: McpFile, name: str, entry: dict[str, Any]) -> None:
    fields = _in_our_words(entry)
    unknown = [key for key in fields if key not in (*McpServer.model_fields, "disabled", "enabled")]
    found.unapplied += [f"{key} of the server {name}" for key in unknown if not _ONLY_INFORMS.fullmatch(key)]
    try:
        server = McpServer.model_validate(fields)
    except ValidationError as error:
        found.errors.append(f"{name}: {problems(error)}")
        return
    if asked := re.search(r"\$\{input:[^}]*\}", server.model_dump_json()):
        found.errors.append(f"{name}: only VS Code can ask for {asked[0]}. Write ${{NAME}} for a variable instead")
    else:
        found.servers[name] = server


def _in_our_words(entry: dict[str, Any]) -> dict[str, Any]:
    for key in ("transport", "command"):  # some keep the rest inside one of these
        if isinstance(inner := entry.get(key), dict):
            entry = {name: value for name, value in entry.items() if name != key} | inner
            entry["command"] = entry.pop("path", entry.get("command"))
    fields = {
        _OTHER_NAMES.get(key, key): value for key, value in entry.items() if value or _OTHER_NAMES.get(key) == "only"
    }
    if isinstance(fields.get("args"), str):
        fields["args"] = _words(fields["args"])
    command = fields.get("command")
    if isinstance(command, str) and "args" not in fields and not Path(command).is_absolute():
        command = _words(command)
    if isinstance(command, list) and command:
        fields["command"], fields["args"] = command[0], [*command[1:], *fields.get("args", ())]
    if "type" in fields:
        kind = re.sub("[^a-z]", "", str(fields["type"]).lower())
        fields["type"] = {"local": "stdio", "streamablehttp": "http", "remote": "http", "url": "http"}.get(kind, kind)
    for key in ("env", "headers"):
        if isinstance(values := fields.get(key), dict):
            fields[key] = {
                name: str(one).lower() if isinstance(one, bool) else one
                for name, one in values.items()
                if one is not None
            }
    return fields


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line) if " " in line.strip() else [line.strip()]
    except ValueError:
        return line.split()


def expand_variables(text: str, env: Mapping[str, str], folder: Path) -> str:
    """`${NAME}` and `${NAME:-default}`, and the editors' names for a variable and for the project's folder."""
    own = dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "PWD"), str(folder))
    known = {**env, **own, "workspaceFolderBasename": folder.name, "userHome": str(Path.home())}

    def value(found: re.Match[str]) -> str:
        name = found["name"] or found["bare"]
        if name not in known and found["default"] is None:
            raise SwarmError(f"the variable {name} is not set")
        return known.get(name) or found["default"] or ""

    return _VARIABLE.sub(value, text)
