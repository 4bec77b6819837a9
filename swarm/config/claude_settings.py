"""The restrictions in Claude Code's settings files, of the person and of the project. They never grant anything."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from swarm.config.settings import read_text
from swarm.permissions.rules import READERS, WRITERS, UnknownTool, check_rule, parse_rule
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import folders_up_to_git_root

Effect = Literal["deny", "ask"]
_EFFECTS: tuple[Effect, ...] = ("deny", "ask")
_GRANTS = ("allow", "additionalDirectories", "defaultMode")


@dataclass
class Restrictions:
    path: Path
    rules: list[tuple[Effect, str]] = field(default_factory=list)  # with paths as seen from the working folder
    unapplied: list[str] = field(default_factory=list)  # what swarm's own agents do not obey


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def restrictions(cwd: Path, *, with_persons: bool = True) -> Iterator[Restrictions]:
    roots: dict[Path, Path] = {claude_folder(): cwd} if with_persons else {}
    roots |= {folder / ".claude": folder for folder in folders_up_to_git_root(cwd) if folder / ".claude" not in roots}
    for folder, root in roots.items():
        for path in (folder / "settings.json", folder / "settings.local.json"):
            if path.is_file():
                yield _read(path, os.path.relpath(root, cwd))


def _read(path: Path, root: str) -> Restrictions:
    try:
        settings = json.loads(read_text(path).strip() or "{}")
    except ValueError as error:
        raise SwarmError(f"{path} is not valid JSON, so its deny rules cannot be read: {error}.") from None
    if not isinstance(settings, dict) or not isinstance(permissions := settings.get("permissions") or {}, dict):
        raise SwarmError(f"{path}: permissions must be an object, with lists of rules.")
    found = Restrictions(path, unapplied=[*_other_restrictions(settings, permissions)])
    for effect in _EFFECTS:
        texts = permissions.get(effect) or []
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise SwarmError(f"{path}: permissions.{effect} must be a list of rules.")
        for text in texts:
            try:
                found.rules += [(effect, rule) for rule in _rooted(check_rule(text, str(path)), root, path.parent)]
            except UnknownTool:
                found.unapplied.append(f"the {effect} rule {text}")
    return found


def _other_restrictions(settings: dict[str, Any], permissions: dict[str, Any]) -> Iterator[str]:
    yield from (f"permissions.{key}" for key, value in permissions.items() if value and key not in _EFFECTS + _GRANTS)
    if permissions.get("defaultMode") in ("plan", "dontAsk"):
        yield f"defaultMode {permissions['defaultMode']} (use --mode)"
    if isinstance(sandbox := settings.get("sandbox"), dict) and sandbox.get("enabled"):
        yield "its sandbox (use --sandbox)"
    if isinstance(hooks := settings.get("hooks"), dict) and hooks.get("PreToolUse"):
        yield "its PreToolUse hooks"


def _rooted(text: str, root: str, folder: Path) -> list[str]:
    """A path in a parent folder's settings starts at that folder, and a name alone matches at any depth below it."""
    rule = parse_rule(text)
    pattern = rule.pattern
    if rule.tool not in READERS + WRITERS or pattern is None or pattern.startswith(("//", "~/")):
        return [text]
    if folder == claude_folder() and pattern.startswith("/"):
        return [text, f"{rule.tool}(/{folder}{pattern})"]
    if root == ".":
        return [text]
    below = pattern.removeprefix("./").lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    return [f"{rule.tool}({root}/{below})", *([f"{rule.tool}(/{pattern})"] if pattern.startswith("/") else [])]
