"""What the Claude settings and a project's `.mcp.json` would grant and run, and whether the person has agreed to that.

Trust is given to one file's content: its allow rules, hooks or servers, and the project's scripts that those name.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from swarm.config.claude_settings import SettingsFile, ToolHook, settings_files
from swarm.config.mcp_servers import McpServer, read_mcp_file
from swarm.config.projects import claude_folder
from swarm.ops.authority import in_agents_command
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.paths import folders_up_to_git_root, swarm_home
from swarm_teamfiles.schema import TeamFile

State = Literal["trusted", "changed", "untrusted"]
_PROJECT_FOLDER = re.compile(
    r"\$\{?(CLAUDE_PROJECT_DIR|workspaceFolder|PWD)(:-[^}]*)?\}?|\$\(git rev-parse --show-toplevel\)"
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
        content = [self.as_written, [astuple(hook) for hook in self.hooks], servers, self.scripts]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @property
    def state(self) -> State:
        known = _record_of(self.path).get("digest")
        return "trusted" if known == self.digest else "changed" if known else "untrusted"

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


def _record_path(path: Path) -> Path:
    return swarm_home() / "trust" / f"{derived_id('', str(path), length=16)}.json"


def _record_of(path: Path) -> dict[str, object]:
    with suppress(FileNotFoundError, ValueError):
        record = dict(json.loads(_record_path(path).read_bytes()))
        return record if record.get("file") == str(path) else {}
    return {}


@lru_cache(maxsize=256)
def _hash(path: Path, *_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest_of(path: Path) -> str:
    with suppress(OSError):
        status = path.stat()
        return _hash(path, status.st_ino, status.st_size, status.st_ctime_ns) if path.is_file() else ""
    return ""


def _scripts(commands: list[str], root: Path) -> dict[str, str]:
    """An agent can edit these, so they are part of what is trusted. What they go on to load is not known."""
    text = _PROJECT_FOLDER.sub(".", re.sub("[\"']", "", "\n".join(commands))).replace(f"{root}/", "./")
    names = {
        os.path.normpath(word) for word in re.findall(r"[\w./~@+-]{1,200}", text) if not word.startswith(("/", "~"))
    }
    digests = {name: _digest_of(root / name) for name in sorted(names) if not name.endswith(_NOT_CODE)}
    return {name: digest for name, digest in digests.items() if digest}


def of_settings(files: list[SettingsFile]) -> list[Grants]:
    """A project cannot switch the person's own hooks off."""
    found = []
    for file in files:
        is_off = any(other.disables_hooks and (other.is_persons or not file.is_persons) for other in files)
        hooks = [] if is_off else file.hooks
        scripts = {} if file.is_persons else _scripts([hook.command for hook in hooks], file.root)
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
            scripts = _scripts([server.command_line for server in servers.values()], path.parent)
            found += [Grants(path, path.parent, servers=servers, scripts=scripts)] if servers else []
    return found


def grants_in(cwd: Path) -> list[Grants]:
    return [*of_settings(list(settings_files(cwd))), *of_mcp_files(cwd)]


def trusted_servers(team: TeamFile, folder: str | None = None) -> dict[str, Grants]:
    """By each server's name, the file that it is from. The nearest file wins."""
    files = [] if team.kind == "demo" else of_mcp_files(Path(folder or team.cwd))
    return {name: grants for grants in reversed(files) if grants.state == "trusted" for name in grants.servers}


def lapsed_guards(cwd: Path) -> list[tuple[Path, ToolHook]]:
    """The PreToolUse hooks that the person trusted, and that no longer run because their file or script has changed."""
    files = list(settings_files(cwd))
    current = {grants.path: grants.state for grants in of_settings(files)}
    guards = []
    for path in (file.path for file in files if current.get(file.path) == "changed"):
        for matcher, command, condition in _record_of(path).get("guards") or ():  # type: ignore[attr-defined]
            guards.append((path, ToolHook("PreToolUse", matcher, command, condition=condition)))
    return guards


def _require_person() -> None:
    if in_agents_command():
        raise SwarmError("An agent's command cannot give or take trust. Only the person can, from their own shell.")


def give(shown: list[Grants]) -> None:
    """For the content that was shown, whatever the files hold by now."""
    _require_person()
    for grants in shown:
        guards = [(hook.matcher, hook.command, hook.condition) for hook in grants.hooks if hook.event == "PreToolUse"]
        make_private_folder(_record_path(grants.path).parent)
        record = {"file": str(grants.path), "digest": grants.digest, "guards": guards}
        replace_file(_record_path(grants.path), json.dumps(record, indent=2))


def revoke(cwd: Path) -> list[Path]:
    """Also for files that are gone or broken by now. Gives those that were trusted."""
    _require_person()
    folders = folders_up_to_git_root(cwd)
    settings = [claude_folder(), *(folder / ".claude" for folder in folders)]
    paths = [folder / name for folder in dict.fromkeys(settings) for name in ("settings.json", "settings.local.json")]
    trusted = [path for path in [*paths, *(folder / ".mcp.json" for folder in folders)] if _record_of(path)]
    for path in trusted:
        _record_path(path).unlink()
    return trusted
