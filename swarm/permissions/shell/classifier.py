"""Judging a whole command, part by part."""

import os
import re
from pathlib import Path

from swarm.permissions.access import Target, Verdict
from swarm.permissions.paths import PathJudge
from swarm.permissions.rules import BadRule, Rule, parse_rule
from swarm.permissions.shell import allow_rules, git, read_only
from swarm.permissions.shell.allow_rules import exact_rule, rules_for
from swarm.permissions.shell.syntax import NotPlain, Part, ReachesGuarded, Word, expand, parse_plain

CLASSIFIER = "the classifier"
_UNPROVEN = "it is not provably read-only"
_MAY_CHANGE_FOLDER = ("cd", "time", "pushd", "popd", "builtin", "command", "eval")
_CHANGE_THE_SHELL = (*_MAY_CHANGE_FOLDER, *"source . set shopt alias exec trap umask read hash enable printf".split())
_SHOWS_ONLY_NAMES = re.compile(r"(ls|git status|git branch)( .*)?|git log --oneline( -[0-9]+| -n ?[0-9]+)?")
_SEARCHES_FOLDERS = re.compile(r"rg( .*)?|[ef]?grep( .*)? (-\w*[rRd]|--(rec|dir|der)).*", re.DOTALL)


def judge_command(command: str, paths: PathJudge, *, use_rules: bool) -> Verdict:
    """Allow if each part is proven to read only, or has a rule. Denials are looked for elsewhere."""
    rules = [rule for rule in paths.allow if rule.tool == "Bash" and use_rules]
    whole = next((rule for rule in rules if rule.pattern is None or rule.text == exact_rule(command)), None)
    try:
        verdict = _Parts(_with_file_filters_first(command), paths, rules).judge()
    except NotPlain as error:
        verdict = Verdict("ask", "", str(error) or _UNPROVEN, rules=(exact_rule(command),))
    return Verdict("allow", f"the rule {whole.text}") if whole and verdict.outcome == "ask" else verdict


def _with_file_filters_first(command: str) -> str:
    """`grep -r x . --include=*.py` is run with the filter in front, where every grep takes it for one."""
    if "clude" not in command:
        return command
    source = command.encode()
    for name, *words in (part.words for part in reversed(parse_plain(command))):
        if name.raw not in ("grep", "egrep", "fgrep") or any(word.value in ("--", "-e", "--regexp") for word in words):
            continue
        filters = [word for word in words if re.match(r"--(include|exclude|exclude-dir)=", word.raw)]
        for word in reversed(filters):
            source = source[: word.start] + source[word.start + len(word.raw.encode()) :]
        after_name = name.start + len(name.raw)
        source = source[:after_name] + "".join(f" {word.raw}" for word in filters).encode() + source[after_name:]
    return source.decode()


def stays_within(command: str, rules: list[Rule], paths: PathJudge) -> bool:
    """Whether each part is one that the rules name, or a filter of what such a part prints."""

    def is_named(part: Part) -> bool:
        if part.outputs:
            return False
        if part.words[0].raw == "cd" or any(rule.matches_command(part.text) for rule in rules):
            return True
        return part.after == "|" and not part.inputs and not read_only.ReadOnlyProof(paths, paths.roots.cwd).prove(part)

    try:
        return any(rule.text == exact_rule(command) for rule in rules) or all(map(is_named, parse_plain(command)))
    except NotPlain:
        return False


class _Parts:
    def __init__(self, command: str, paths: PathJudge, rules: list[Rule]) -> None:
        self._command, self._paths, self._rules = command, paths, rules
        self._granted_by: list[str] = []
        self._missing: list[str] = []
        self._gits: list[Word] = []
        self._files_may_differ = False  # an earlier part may have changed what a proof would look at
        self._folder_is_unknown = False
        self._why = ""  # a rule that names a part does not cover it

    def judge(self) -> Verdict:
        parts = parse_plain(self._command)
        # A cd may be skipped or fail, so a part is judged in every folder that it could run in.
        here = anywhere = {self._paths.roots.cwd}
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
                anywhere = there if certain and not (part.outputs or self._files_may_differ) else anywhere | there
                here = anywhere if part.after == "||" else there
        if self._missing:
            return Verdict("ask", "", self._why or _UNPROVEN, rules=tuple(dict.fromkeys(self._missing)))
        return Verdict("allow", " and ".join(dict.fromkeys(self._granted_by)) or CLASSIFIER, command=self._hardened())

    def _part(self, part: Part, folders: set[Path]) -> None:
        try:
            looks_at_files = any([read_only.ReadOnlyProof(self._paths, folder).prove(part) for folder in folders])  # noqa: C419
        except NotPlain as error:
            # No wildcard stands for the secrets in a folder that is searched, or in a patch that is printed.
            is_risky = isinstance(error, ReachesGuarded) or bool(_SEARCHES_FOLDERS.fullmatch(part.text))
            self._why = self._why or ("it would read a protected file" if isinstance(error, ReachesGuarded) else "")
            self._by_rule(part, folders, may_suggest=True, by_wildcard=not is_risky)
            self._files_may_differ = True
            self._folder_is_unknown |= part.words[0].value in _MAY_CHANGE_FOLDER
            return
        if looks_at_files and self._files_may_differ:
            if not (self._missing or any(self._covers(rule, part, folders) for rule in self._rules)):
                self._why = self._why or f"`{part.text}` reads files that the part before it may change"
            self._by_rule(part, folders, may_suggest=bool(_SHOWS_ONLY_NAMES.fullmatch(part.text)))
        self._gits += [word for word in part.words[:1] if word.raw == "git"]
        self._files_may_differ |= bool(part.outputs)

    def _by_rule(self, part: Part, folders: set[Path], *, may_suggest: bool, by_wildcard: bool = True) -> None:
        """A part gets a rule of its own only if it would mean the same alone. Otherwise the whole command gets one."""
        rules = [rule for rule in self._rules if by_wildcard or not rule.has_wildcard]
        if rule := next((rule for rule in rules if self._covers(rule, part, folders)), None):
            self._granted_by.append(f"the rule {rule.text}")
        elif may_suggest and self._stands_alone(part, folders) and part.words[0].value not in _CHANGE_THE_SHELL:
            fitting = (text for text in rules_for(part) if self._covers(_parsed(text), part, folders))
            self._missing.append(next(fitting, exact_rule(part.text)))
        else:
            raise NotPlain(self._why)

    def _stands_alone(self, part: Part, folders: set[Path]) -> bool:
        return (
            part.after != "|" and not part.inputs and folders == {self._paths.roots.cwd} and not self._folder_is_unknown
        )

    def _covers(self, rule: Rule, part: Part, folders: set[Path]) -> bool:
        if not rule.matches_command(part.text):
            return False
        if rule.pattern is None:
            return True
        if not rule.has_wildcard:
            return self._stands_alone(part, folders)
        try:
            for folder in folders:
                allow_rules.check_arguments(rule, part, folder, self._paths)
        except NotPlain as error:
            if rule in self._rules:
                self._why = self._why or str(error) or f"{rule.text} does not cover all of its arguments"
            return False
        return not self._folder_is_unknown

    def _redirects(self, part: Part, folders: set[Path]) -> None:
        if part.inputs and self._files_may_differ:
            raise NotPlain
        for folder in folders:
            for word in part.inputs:
                files = [Target.of(file, folder) for file in expand(word, folder)]
                if not all(self._paths.read("Read", file).outcome == "allow" for file in files):
                    raise NotPlain
            for word in part.outputs:
                verdicts = [self._paths.write("Edit", Target.of(file, folder)) for file in expand(word, folder)]
                # Writing is never the classifier's to allow: it takes a rule for the command, and a free file.
                ruled = any(rule.matches_command(part.text) for rule in self._rules)
                if not (ruled and all(verdict.outcome == "allow" for verdict in verdicts)):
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
        return read_only.PREAMBLE + git.PREAMBLE * bool(self._gits) + source.decode()


def _parsed(suggestion: str) -> Rule:
    try:
        return parse_rule(suggestion)
    except BadRule:
        raise NotPlain from None
