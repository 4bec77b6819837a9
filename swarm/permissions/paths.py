"""Judging a read or a write of one path."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wcmatch import glob

from swarm.permissions.access import Place, Policy, Target, Verdict
from swarm.permissions.rules import Rule, parse_rule
from swarm.permissions.sensitive import is_configuration, is_secret


def _within(path: Path | str, folder: Path) -> bool:
    return f"{path}/".startswith(f"{folder}/".replace("//", "/"))


class PathJudge:
    """Verdicts here are those of `default` and `acceptEdits`; the other modes are applied on top."""

    def __init__(self, policy: Policy, place: Place) -> None:
        self.policy, self.place = policy, place
        self.allow = [parse_rule(rule) for rule in policy.allow]
        self.deny = [parse_rule(rule) for rule in policy.deny]
        self._swarm_home = str(place.swarm_home).casefold()
        self.hides_files = any(parse_rule(rule).names("Read") for rule in policy.deny + policy.ask)

    @cached_property
    def with_ask_rules_denying(self) -> "PathJudge":
        """An ask rule covers whatever it would as a deny rule."""
        return PathJudge(replace(self.policy, deny=self.policy.ask, ask=()), self.place)

    def once_approved(self, tool: str, target: Target) -> "PathJudge":
        """For a search of a folder that an ask rule covers, which would otherwise pass over all that is in it."""
        covering = [
            rule for rule in self.policy.ask if PathJudge(Policy(deny=(rule,)), self.place).denial(tool, target)
        ]
        return PathJudge(replace(self.policy, ask=tuple(r for r in self.policy.ask if r not in covering)), self.place)

    def _must_ask(self, tool: str, target: Target) -> bool:
        return bool(self.policy.ask and self.with_ask_rules_denying.denial(tool, target, by_path_only=True))

    def is_in_working_folder(self, path: Path) -> bool:
        return _within(path, self.place.cwd) and not self.is_swarms(path) and not _within(path, self.place.scratch)

    def is_inside(self, path: Path) -> bool:
        """In the working folder or in scratch, and none of swarm's own files."""
        return _within(path, self.place.scratch) or self.is_in_working_folder(path)

    def is_swarms(self, path: Path | str) -> bool:
        place = self.place
        # In any case, which is all one on a Mac.
        if not _within(str(path).casefold(), Path(self._swarm_home)) or _within(path, place.scratch):
            return False
        return not (_within(place.cwd, place.swarm_home / "worktrees") and _within(path, place.cwd))

    def may_read(self, path: Path, cwd: Path | None = None) -> bool:
        return self.read("Read", Target.of(path, cwd or self.place.cwd)).outcome == "allow"

    def is_guarded(self, path: Path | str, tool: str = "Read") -> bool:
        """Whether a file met inside a folder that may be searched must be passed over. It is not a link."""
        if not (self.hides_files or is_secret(path) or str(path).casefold().startswith(self._swarm_home)):
            return False
        target = Target(Path(path), Path(path))
        if self.denial(tool, target) or self._must_ask(tool, target):
            return True
        return (is_secret(path) or self.is_swarms(path)) and self.read(tool, target).outcome != "allow"

    def denial(self, tool: str, target: Target, *, by_path_only: bool = False) -> Verdict | None:
        folders = {self.place.cwd, self.place.project or self.place.cwd}
        for rule in self.deny:
            if rule.names(tool) and (
                any(rule.matches_path(p, f, generously=True) for p in {target.given, target.real} for f in folders)
                if rule.pattern
                else not by_path_only
            ):
                return Verdict("deny", f"the rule {rule.text}", f"{target.given} is off limits.")
        return None

    def read(self, tool: str, target: Target) -> Verdict:
        if denial := self.denial(tool, target):
            return denial
        if self._must_ask(tool, target):
            return Verdict("ask", "", "an ask rule covers it")
        path = target.real
        if is_secret(path) or is_secret(target.given):
            return self._by_rule(tool, target, "it may hold secrets", is_secret)
        if self.is_inside(path) or any(_within(path, folder) for folder in self.place.readable):
            return Verdict("allow", "the project's bounds")
        return self._by_rule(tool, target, "it is outside the project")

    def write_denial(self, tool: str, target: Target) -> Verdict | None:
        # An edit would show the file's content in its errors, so what may not be read may not be written.
        return self.denial(tool, target) or self.denial("Read", target, by_path_only=True)

    def write(self, tool: str, target: Target) -> Verdict:
        path, cwd = target.real, self.place.cwd
        if self.is_swarms(path):
            return Verdict("deny", "swarm", f"The team's own files are not for editing. Use {self.place.scratch}.")
        if denial := self.write_denial(tool, target):
            return denial
        if _within(path, self.place.scratch):
            return Verdict("allow", "scratch")

        def is_delicate(path: Path) -> bool:
            return is_configuration(path, cwd) or is_secret(path)

        if is_delicate(path) or is_delicate(target.given):
            return self._by_rule(tool, target, "it is configuration or may hold secrets", is_delicate)
        if not _within(path, cwd):
            return self._by_rule(tool, target, "it is outside the working folder", lambda start: start != cwd)
        if self.policy.mode == "acceptEdits":
            return Verdict("allow", "mode acceptEdits")
        if self.policy.sandbox:
            return Verdict("allow", "the sandbox")
        return self._by_rule(tool, target, "it changes a file")

    def _by_rule(
        self, tool: str, target: Target, why: str, is_special: Callable[[Path], bool] | None = None
    ) -> Verdict:
        """A special path is opened only by a rule that spells its special part out, not by a wildcard."""
        cwd = self.place.cwd

        def opens(rule: Rule) -> bool:
            if not rule.opens(tool) or not (
                rule.pattern is None or rule.matches_path(target.real, cwd, generously=False)
            ):
                return False
            return is_special is None or is_special(rule.fixed_start(cwd)) or rule.pattern == target.real.name

        if rule := next(filter(opens, self.allow), None):
            return Verdict("allow", f"the rule {rule.text}")
        inside = _within(target.real, cwd) and target.real != cwd
        spelt = f"./{target.real.relative_to(cwd)}" if inside else f"/{target.real}"
        # A rule for a folder covers all that is in it, which only a search has shown to the person.
        if (target.real.is_dir() and tool not in ("Glob", "Grep")) or spelt != spelt.strip():
            return Verdict("ask", "", why)
        family = "Edit" if tool == "Write" else tool
        pattern = "".join(glob.escape(c) if c in "*?[]{}\\" else c for c in spelt)
        return Verdict("ask", "", why, rules=(f"{family}({pattern})",))
