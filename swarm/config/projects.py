"""Where the files of a Claude Code set-up are looked for, and which of them may be read."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from swarm.permissions.access import Policy, Roots, Target
from swarm.permissions.paths import PathJudge, is_secret
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import folders_up_to_git_root
from swarm_teamfiles.text import decoded

MAX_FILE = 100_000  # characters


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


@dataclass(frozen=True)
class Project:
    """The repository that an agent works in, and the person's own set-up beside it."""

    roots: Roots
    policy: Policy
    with_persons: bool = True

    @cached_property
    def folders(self) -> list[Path]:
        """From the top of the repository down to the working folder."""
        return folders_up_to_git_root(self.roots.cwd)[::-1]

    @property
    def top(self) -> Path:
        return self.folders[0]

    @cached_property
    def checkout(self) -> Path:
        """The top of the person's own copy, if this is a worktree."""
        return folders_up_to_git_root(self.roots.project or self.roots.cwd)[-1]

    def find(self, path: Path) -> Path | None:
        """A worktree lacks what git does not hold, such as CLAUDE.local.md. That comes from the checkout."""
        if os.path.lexists(path):
            return path
        is_in_worktree = self.checkout != self.top and path.is_relative_to(self.top)
        return (
            other if is_in_worktree and os.path.lexists(other := self.checkout / path.relative_to(self.top)) else None
        )

    def markdown_in(self, folder: Path) -> dict[str, Path]:
        """By their paths within the folder. Links to folders are followed, since people share rules that way."""
        sources = [folder]
        if self.checkout != self.top and folder.is_relative_to(self.top):
            sources.insert(0, self.checkout / folder.relative_to(self.top))
        found: dict[str, Path] = {}
        for source in sources:
            visited = set()
            for parent, folders, names in os.walk(source, followlinks=True):
                visited.add(os.path.realpath(parent))
                folders[:] = [name for name in folders if os.path.realpath(f"{parent}/{name}") not in visited]
                found |= {
                    os.path.relpath(f"{parent}/{name}", source): Path(parent, name)
                    for name in names
                    if name.endswith(".md")
                }
                if len(visited) > 500:  # a link has led into some large tree
                    break
        return dict(sorted(found.items()))

    def show(self, path: Path) -> str:
        """The same in each worktree, so that their agents share the prompt cache."""
        for top in (self.top, self.checkout):
            if path.is_relative_to(top):
                return os.path.relpath(self.top / path.relative_to(top), self.roots.cwd)
        return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)

    def read(self, path: Path, *, is_persons: bool) -> str:
        """The text, or an error that says why not. It may be one character over MAX_FILE, and is cut there."""
        target = Target.of(path, self.roots.cwd)
        if reason := self._objection(target, is_persons):
            raise SwarmError(reason)
        if not os.path.isfile(target.real):
            raise SwarmError("it is a folder" if os.path.isdir(target.real) else "there is no such file")
        try:
            with open(target.real, "rb") as file:
                text = decoded(file.read(4 * MAX_FILE))
        except OSError as error:
            raise SwarmError(f"it cannot be read ({error.strerror})") from None
        if text is None:
            raise SwarmError("it is not text")
        return text.replace("\r\n", "\n").replace("\r", "\n")[: MAX_FILE + 1]

    def _objection(self, target: Target, is_persons: bool) -> str:
        """A project's file is judged as an agent's read would be. The person's own may be anywhere, but no secret."""
        top = (
            self.checkout
            if target.real.is_relative_to(self.checkout) and not target.real.is_relative_to(self.top)
            else self.top
        )
        verdict = PathJudge(self.policy, replace(self.roots, cwd=top)).read("Read", target)
        by_own_rules = PathJudge(self.policy, self.roots)
        if denial := by_own_rules.denial("Read", target) or (verdict if verdict.outcome == "deny" else None):
            return f"{denial.by} denies it"
        if by_own_rules.with_ask_rules_denying.denial("Read", target, by_path_only=True):
            return "an ask rule covers it"
        if verdict.outcome == "allow" or (is_persons and not (is_secret(target.real) or is_secret(target.given))):
            return ""
        return verdict.reason + "".join(f". The rule {rule} would allow it" for rule in verdict.rules)
