"""What the Claude settings and a project's `.mcp.json` would grant and run, and whether the person has agreed to that.

Trust is given to one file's content: its allow rules, hooks or servers, and the project's scripts that those name.
"""

import hashlib
import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from swarm.config.claude_settings import SettingsFile, ToolHook, settings_files, settings_paths
from swarm.config.mcp_servers import McpServer, read_mcp_file
from swarm.ops.authority import in_agents_command
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.paths import folders_up_to_git_root, swarm_home
from swarm_teamfiles.schema import TeamFile
from swarm_teamfiles.text import storable

State = Literal["trusted", "changed", "untrusted"]
_PROJECT_FOLDER = re.compile(
    r"\$\{?(CLAUDE_PROJECT_DIR|workspaceFolder|PWD)(:-[^}]*)?\}?|\$\((git rev-parse --show-toplevel|pwd)\)|`pwd`"
)
_NOT_CODE = (".log", ".jsonl", ".db", ".sqlite", ".sqlite3", ".txt", ".md", ".json", ".csv")  # which it may well write


@dataclass(frozen=True)
class Grants:
    """Those of one file."""

    path: Path
    root: Path  # the project's folder
    allow: list[str] = field(default_factory=list)  # as seen from the working folder
    as_written: list[str] = field(default_factory=list)
    hooks: list[ToolHook] = field(default_factory=list)
    servers: dict[str, McpServer] = field(default_factory=dict)
    scripts: dict[str, str] = field(default_factory=dict)  # the project's files that they name, each with a digest

    @property
    def digest(self) -> str:
        servers = {name: server.model_dump() for name, server in self.servers.items()}
        content = [self.as_written, [astuple(hook) for hook in self.hooks], servers]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @property
    def state(self) -> State:
        if (record := _record_of(self.path)) is None:
            return "untrusted"
        is_same = record.digest == self.digest and record.scripts.get(str(self.root), {}) == self.scripts
        return "trusted" if is_same else "changed"

    @property
    def public(self) -> dict[str, object]:
        return {
            "file": str(self.path),
            "state": self.state,
            "allow": self.as_written,
            "hooks": [{"event": hook.event, "matcher": hook.matcher, "command": hook.command} for hook in self.hooks],
            "servers": {name: server.model_dump(exclude_defaults=True) for name, server in self.servers.items()},
            "scripts": list(self.scripts),
        }

    def folder_to_run_in(self, cwd: Path) -> Path | None:
        """An agent's own copy of the project, unless its scripts are not the trusted ones. Then the person's copy."""
        top, checkout = folders_up_to_git_root(cwd)[-1], folders_up_to_git_root(self.root)[-1]
        for folder in (top / self.root.relative_to(checkout), self.root):
            if all(_digest_of(folder / name) == digest for name, digest in self.scripts.items()):
                return folder
        return None


class _Record(BaseModel):
    """What was trusted."""

    model_config = ConfigDict(defer_build=True)

    file: str
    digest: str
    scripts: dict[str, dict[str, str]] = {}  # by project, since the person's own hooks run in each
    guards: list[ToolHook] = []


def _record_path(path: Path) -> Path:
    return swarm_home() / "trust" / f"{derived_id('', str(path), length=16)}.json"


def _record_of(path: Path) -> _Record | None:
    with suppress(FileNotFoundError, ValidationError):
        record = _Record.model_validate_json(_record_path(path).read_bytes())
        return record if record.file == storable(str(path)) else None
    return None


@lru_cache(maxsize=256)
def _hash(path: Path, *_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest_of(path: Path) -> str:
    with suppress(OSError):
        status = path.stat()
        return _hash(path, status.st_ino, status.st_size, status.st_ctime_ns) if path.is_file() else ""
    return ""


def scripts_named(commands: list[str], root: Path) -> dict[str, str]:
    """An agent can edit these, so they are part of what is trusted. What they go on to load is not known."""
    text = re.sub(
        r"\$\{?HOME\}?|(?<![\w/])~(?=/)", lambda _: str(Path.home()), _PROJECT_FOLDER.sub(".", "\n".join(commands))
    )
    text = text.replace(f"{root}/", "./")
    words = set(re.findall(r"[\w./@+-]{1,200}", re.sub("[\"']", "", text)))
    with suppress(ValueError):  # for names with spaces
        words.update(word for word in shlex.split(text) if len(word) < 200)
    for module in re.findall(r"-m\s+([\w.]+)", text):
        words.update(module.replace(".", "/") + ending for ending in (".py", "/__main__.py", "/__init__.py"))
    words = {word for word in words if not word.startswith("/") and "\0" not in word}
    folders = {".", *sorted(word for word in words if os.path.isdir(root / word))[:10]}  # which it may `cd` to
    names = {os.path.normpath(f"{folder}/{word}") for folder in folders for word in words}
    digests = {name: _digest_of(root / name) for name in sorted(names) if not name.endswith(_NOT_CODE)}
    return {name: digest for name, digest in digests.items() if digest}


def scripts_of(server: McpServer, root: Path) -> dict[str, str]:
    return scripts_named([server.command_line, shlex.quote(server.cwd or "."), *server.env.values()], root)


def of_settings(files: list[SettingsFile]) -> list[Grants]:
    """A project cannot switch the person's own hooks off."""
    found = []
    for file in files:
        is_off = any(other.disables_hooks and (other.is_persons or not file.is_persons) for other in files)
        hooks = [] if is_off else file.hooks
        scripts = scripts_named([hook.command for hook in hooks], file.root)
        if file.allow or hooks:
            found.append(Grants(file.path, file.root, file.allow, file.as_written, hooks, scripts=scripts))
    return found


def mcp_files(cwd: Path) -> list[Path]:
    return [folder / ".mcp.json" for folder in folders_up_to_git_root(cwd) if (folder / ".mcp.json").is_file()]


def of_mcp_files(cwd: Path) -> list[Grants]:
    """One that cannot be read grants nothing. `swarm doctor` and the start of a team say what is wrong with it."""
    found = []
    for path in mcp_files(cwd):
        with suppress(SwarmError, OSError):
            disabled = [name for file in settings_files(cwd) for name in file.disabled_servers]
            servers = {name: server for name, server in read_mcp_file(path).servers.items() if name not in disabled}
            scripts = {
                name: digest for one in servers.values() for name, digest in scripts_of(one, path.parent).items()
            }
            found += [Grants(path, path.parent, servers=servers, scripts=scripts)] if servers else []
    return found


def grants_in(cwd: Path) -> list[Grants]:
    """With an empty one for each file whose trusted guards are gone, so that the person can agree to that too."""
    found = of_settings(list(settings_files(cwd)))
    emptied = {path for path, _ in lapsed_guards(cwd)} - {grants.path for grants in found}
    return [*found, *(Grants(path, cwd) for path in sorted(emptied)), *of_mcp_files(cwd)]


def trusted_servers(team: TeamFile, folder: str | None = None) -> dict[str, Grants]:
    """By each server's name, the file that it is from. The nearest file wins."""
    files = [] if team.kind == "demo" else of_mcp_files(Path(folder or team.cwd))
    return {name: grants for grants in reversed(files) if grants.state == "trusted" for name in grants.servers}


def lapsed_guards(cwd: Path) -> list[tuple[Path, ToolHook]]:
    """The PreToolUse hooks that the person trusted and that no longer run: changed, removed or turned off."""
    guards = [(path, hook) for path in settings_paths(cwd) if (record := _record_of(path)) for hook in record.guards]
    intact = [one.path for one in of_settings(list(settings_files(cwd))) if one.state == "trusted"] if guards else []
    return [(path, hook) for path, hook in guards if path not in intact]


def _require_person() -> None:
    if in_agents_command():
        raise SwarmError("An agent's command cannot give or take trust. Only the person can, from their own shell.")


def give(shown: list[Grants]) -> None:
    """For the content that was shown, whatever the files hold by now."""
    _require_person()
    for grants in shown:
        record, path = _record_of(grants.path), _record_path(grants.path)
        if not (record and record.digest == grants.digest):
            guards = [hook for hook in grants.hooks if hook.event == "PreToolUse"]
            record = _Record(file=storable(str(grants.path)), digest=grants.digest, guards=guards)
        record.scripts[str(grants.root)] = grants.scripts
        make_private_folder(path.parent)
        replace_file(path, record.model_dump_json(indent=2))


def revoke(cwd: Path) -> list[Path]:
    """Also for files that are gone or broken by now. Gives those that were trusted."""
    _require_person()
    paths = [*settings_paths(cwd), *(folder / ".mcp.json" for folder in folders_up_to_git_root(cwd))]
    trusted = [path for path in paths if _record_of(path)]
    for path in trusted:
        _record_path(path).unlink()
    return trusted
