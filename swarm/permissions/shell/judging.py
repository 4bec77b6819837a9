"""Judging a whole command, part by part."""

import os
from pathlib import Path

from swarm.permissions.access import Target, Verdict
from swarm.permissions.paths import PathJudge
from swarm.permissions.shell import git, reading
from swarm.permissions.shell.expansion import expand
from swarm.permissions.shell.suggesting import exact_rule, rule_for
from swarm.permissions.shell.syntax import NotPlain, Part, Word, parse_plain

CLASSIFIER = "the classifier"
_UNPROVEN = "it is not provably read-only"


def judge_command(command: str, paths: PathJudge, *, use_rules: bool) -> Verdict:
    """Allow if each part is proven to read only, or has a rule. Denials are looked for elsewhere."""
    rules = [rule for rule in paths.allow if rule.tool == "Bash" and use_rules]
    whole = next((rule for rule in rules if rule.pattern is None or rule.text == exact_rule(command)), None)
    try:
        verdict = _Parts(command, paths, use_rules).judge()
    except NotPlain:
        verdict = Verdict("ask", "", _UNPROVEN, rules=(exact_rule(command),))
    return Verdict("allow", f"the rule {whole.text}") if whole and verdict.outcome == "ask" else verdict


class _Parts:
    def __init__(self, command: str, paths: PathJudge, use_rules: bool) -> None:
        self._command, self._paths, self._use_rules = command, paths, use_rules
        self._granted_by: list[str] = []
        self._missing: list[str] = []
        self._gits: list[Word] = []

    def judge(self) -> Verdict:
        parts = parse_plain(self._command)
        # A cd may be skipped or fail, so a part is judged in every folder that it could run in.
        here = anywhere = {self._paths.place.cwd}
        for part, following in zip(parts, [*parts[1:], Part(";")], strict=True):
            if part.after in (";", "||"):
                here = anywhere
            self._redirects(part, here)
            if part.words[0].raw != "cd":
                self._part(part, here)
            elif "|" in (part.after, following.after) or len(anywhere) > 8:
                raise NotPlain
            else:
                there = {self._destination(part, folder) for folder in here}
                certain = part.after == ";" and not part.inputs and all(os.access(f, os.X_OK) for f in there)
                anywhere = there if certain and not part.outputs else anywhere | there
                here = anywhere if part.after == "||" else there
        if self._missing:
            return Verdict("ask", "", _UNPROVEN, rules=tuple(dict.fromkeys(self._missing)))
        return Verdict("allow", " and ".join(dict.fromkeys(self._granted_by)) or CLASSIFIER, command=self._hardened())

    def _part(self, part: Part, folders: set[Path]) -> None:
        try:
            for folder in folders:
                reading.Reading(self._paths, folder).prove(part)
            self._gits += [word for word in part.words[:1] if word.raw == "git"]
        except NotPlain:
            rules = (rule for rule in self._paths.allow if rule.tool == "Bash" and self._use_rules)
            if rule := next((rule for rule in rules if rule.matches_command(part.text)), None):
                self._granted_by.append(f"the rule {rule.text}")
            else:
                self._missing.append(rule_for(part))

    def _redirects(self, part: Part, folders: set[Path]) -> None:
        for folder in folders:
            for word in part.inputs:
                if not all(self._paths.may_read(Path(file), folder) for file in expand(word, folder)):
                    raise NotPlain
            for word in part.outputs:
                verdicts = [self._paths.write("Edit", Target.of(file, folder)) for file in expand(word, folder)]
                # Writing is never the classifier's to allow: it takes a rule for the command, and a free file.
                ruled = any(rule.tool == "Bash" and rule.matches_command(part.text) for rule in self._paths.allow)
                if not (self._use_rules and ruled and all(verdict.outcome == "allow" for verdict in verdicts)):
                    raise NotPlain
                self._granted_by += [verdict.by for verdict in verdicts]

    def _destination(self, part: Part, folder: Path) -> Path:
        arguments = [argument for word in part.words[1:] for argument in expand(word, folder)]
        if len(arguments) != 1 or arguments[0].startswith("-"):
            raise NotPlain
        target = Target.of(arguments[0], folder)
        # bash takes `..` after a link back along the link, which the kernel does not.
        if target.given != target.real or not target.real.is_dir() or not self._paths.is_inside(target.real):
            raise NotPlain
        return target.real

    def _hardened(self) -> str:
        source = self._command.encode()
        for word in reversed(self._gits):
            source = source[: word.start] + git.STAND_IN.encode() + source[word.start + len("git") :]
        return reading.PREAMBLE + git.PREAMBLE * bool(self._gits) + source.decode()
