"""Claude Code's settings files, of the person and of the project: what they restrict, and what they would grant."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from swarm.config.projects import claude_folder
from swarm.config.settings import parse_json, read_text
from swarm.permissions.rules import READERS, WRITERS, BadRule, UnknownTool, check_rule, parse_rule
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import folders_up_to_git_root
from swarm_teamfiles.text import headline, storable

Effect = Literal["deny", "ask"]
HookEvent = Literal["PreToolUse", "PostToolUse"]
_EFFECTS: tuple[Effect, ...] = ("deny", "ask")
_EVENTS: tuple[HookEvent, ...] = ("PreToolUse", "PostToolUse")
_GRANTS = ("additionalDirectories", "defaultMode")
_APPLIED = ("$schema", "permissions", "hooks", "disableAllHooks", "disabledMcpjsonServers", "sandbox")
_CHOOSES_A_PROVIDER = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE)|ANTHROPIC_BASE_URL")
HOOK_TIMEOUT = 600.0


@dataclass(frozen=True)
class ToolHook:
    event: HookEvent
    matcher: str
    command: str
    timeout: float = HOOK_TIMEOUT
    condition: str | None = None  # a rule that the call must match too
    is_advisory: bool = False  # it is marked `async`, so its answer decides nothing

    def matches(self, tool: str) -> bool:
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher, re.ASCII):
            names = re.findall(r"[\w-]+", self.matcher)
            return tool in names or (tool == "Agent" and "Task" in names)
        return bool(re.search(self.matcher, tool))


@dataclass
class SettingsFile:
    """Rules have their paths as seen from the working folder."""

    path: Path
    root: Path  # the project that its hooks run for
    rules: list[tuple[Effect, str]] = field(default_factory=list)
    allow: list[str] = field(default_factory=list)
    as_written: list[str] = field(default_factory=list)  # the allow rules, the same from any folder
    hooks: list[ToolHook] = field(default_factory=list)
    disables_hooks: bool = False
    disabled_servers: list[str] = field(default_factory=list)
    unapplied: list[str] = field(default_factory=list)  # restrictions that swarm's own agents do not obey
    ignored: list[str] = field(default_factory=list)  # everything else that swarm makes no use of

    @property
    def is_persons(self) -> bool:
        return self.path.parent == claude_folder()


def settings_paths(cwd: Path, *, with_persons: bool = True) -> dict[Path, Path]:
    """Where a file may be, each with the project that it is for."""
    roots: dict[Path, Path] = {claude_folder(): cwd} if with_persons else {}
    roots |= {folder / ".claude": folder for folder in folders_up_to_git_root(cwd) if folder / ".claude" not in roots}
    return {folder / name: root for folder, root in roots.items() for name in ("settings.json", "settings.local.json")}


def settings_files(cwd: Path, *, with_persons: bool = True) -> Iterator[SettingsFile]:
    for path, root in settings_paths(cwd, with_persons=with_persons).items():
        if path.is_file():
            yield _parse(read_text(path), path, root, cwd)


@lru_cache(maxsize=16)
def _parse(text: str, path: Path, root: Path, cwd: Path) -> SettingsFile:
    """Rules are read for every call, and a file may hold hundreds."""
    settings, start = parse_json(text, path, "so its deny rules cannot be read"), os.path.relpath(root, cwd)
    if not isinstance(settings, dict) or not isinstance(permissions := settings.get("permissions") or {}, dict):
        raise SwarmError(f"{path}: permissions must be an object, with lists of rules.")
    found = SettingsFile(path, root, disables_hooks=settings.get("disableAllHooks") is True)
    for effect in _EFFECTS:
        texts = permissions.get(effect) or []
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise SwarmError(f"{path}: permissions.{effect} must be a list of rules.")
        for text in texts:
            try:
                found.rules += [(effect, rule) for rule in _rooted(check_rule(text, str(path)), start, path.parent)]
            except UnknownTool:
                found.unapplied.append(f"the {effect} rule {text}")
    for text in map(str, _listed(permissions.get("allow"))):
        try:
            found.allow.append(_rooted(parse_rule(text).text, start, path.parent)[0])
            found.as_written.append(text)
        except BadRule as error:
            found.ignored.append(f"the allow rule {headline(text, 60)} ({error})")
    found.disabled_servers = list(map(str, _listed(settings.get("disabledMcpjsonServers"))))
    _read_hooks(found, settings.get("hooks") or {})
    _note_the_rest(found, settings, permissions)
    return found


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _note_the_rest(found: SettingsFile, settings: dict[str, Any], permissions: dict[str, Any]) -> None:
    for key in (key for key, value in permissions.items() if value and key not in (*_EFFECTS, "allow")):
        if key == "defaultMode":
            restricts = permissions[key] in ("plan", "dontAsk")
            (found.unapplied if restricts else found.ignored).append(f"defaultMode {permissions[key]} (use --mode)")
        else:
            (found.ignored if key in _GRANTS else found.unapplied).append(f"permissions.{key}")
    if isinstance(sandbox := settings.get("sandbox"), dict) and sandbox.get("enabled"):
        found.unapplied.append("its sandbox (use --sandbox)")
    for name in settings["env"] if isinstance(settings.get("env"), dict) else ():
        if _CHOOSES_A_PROVIDER.fullmatch(name) and name not in os.environ:  # or the work would go somewhere else
            found.unapplied.append(f"env.{name} (export it)")
    found.ignored += [key for key in settings if key not in _APPLIED]


def _read_hooks(found: SettingsFile, hooks: object) -> None:
    if not isinstance(hooks, dict):
        found.unapplied.append("its hooks, which are not an object")
        return
    found.ignored += [f"its {event} hooks" for event, groups in hooks.items() if groups and event not in _EVENTS]
    for event in _EVENTS:
        left_out = found.unapplied if event == "PreToolUse" else found.ignored
        for group in _listed(hooks.get(event)):
            group = group if isinstance(group, dict) else {}
            for entry in _listed(group.get("hooks", group or "?")):
                try:
                    found.hooks.append(_hook(event, group.get("matcher") or "", entry))
                except (
                    ValueError,
                    TypeError,
                    AttributeError,
                    OverflowError,
                    RecursionError,
                    BadRule,
                    re.error,
                ) as error:
                    left_out.append(f"a {event} hook ({error})")


def _hook(event: HookEvent, matcher: object, entry: object) -> ToolHook:
    if not isinstance(entry, dict) or not isinstance(matcher, str):
        raise TypeError("it is not in Claude Code's format")
    if entry.get("type", "command") != "command":
        raise ValueError(f"its type is {entry['type']}, and only commands are run")
    if not isinstance(command := entry.get("command"), str) or not command.strip() or "\0" in command:
        raise ValueError("it has no command")
    if entry.get("shell", "bash") != "bash":
        raise ValueError(f"its shell is {entry['shell']}")
    if "args" in entry:  # they are not for a shell, so only the project's folder is filled in
        command = shlex.join([command, *map(str, _listed(entry["args"]))])
        command = command.replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
    if matcher != "*":
        re.compile(matcher)
    condition = parse_rule(entry["if"]).text if entry.get("if") else None
    timeout = min(float(entry.get("timeout") or HOOK_TIMEOUT), 86_400)
    return ToolHook(event, storable(matcher), storable(command), timeout, condition, bool(entry.get("async")))


def _rooted(text: str, root: str, folder: Path) -> list[str]:
    """A path in a parent folder's settings starts at that folder, and a name alone matches at any depth below it.

    The first reading is the one that is meant. A restriction covers the others too.
    """
    rule = parse_rule(text)
    pattern = rule.pattern
    if rule.tool not in READERS + WRITERS or pattern is None or pattern.startswith(("//", "~/")):
        return [text]
    if folder == claude_folder() and pattern.startswith("/"):
        return [f"{rule.tool}(/{folder}{pattern})", text]
    if root == ".":
        return [text]
    below = pattern.removeprefix("./").lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    return [f"{rule.tool}({root}/{below})", *([f"{rule.tool}(/{pattern})"] if pattern.startswith("/") else [])]
