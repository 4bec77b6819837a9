"""Judging a whole command: each part must be proven read-only, or be covered by an allow rule."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise
from pathlib import Path

from swarm.permissions.access import Target, Verdict
from swarm.permissions.paths import PathJudge, is_configuration
from swarm.permissions.rules import BadRule, Rule, escape_command, parse_rule
from swarm.permissions.shell import file_commands, git, read_only
from swarm.permissions.shell.deny_rules import changes_its_files
from swarm.permissions.shell.programs import PROGRAMS, Program, read_arguments
from swarm.permissions.shell.syntax import NotPlain, Part, ReachesGuarded, Word, expand, parse_plain

CLASSIFIER = "the classifier"
_UNPROVEN = "it is not provably read-only"
_MAY_CHANGE_FOLDER = ("cd", "time", "pushd", "popd", "builtin", "command", "eval")
_CHANGE_THE_SHELL = (*_MAY_CHANGE_FOLDER, *"source . set shopt alias exec trap umask read hash enable printf".split())
_SHOWS_ONLY_NAMES = re.compile(r"(ls|git status|git branch)( .*)?|git log --oneline( -[0-9]+| -n ?[0-9]+)?")
_SEARCHES_FOLDERS = re.compile(r"rg( .*)?|[ef]?grep( .*)? (-\w*[rRd]|--(rec|dir|der)).*", re.DOTALL)
# Only these are widened to other arguments. For the rest, other arguments could do something else entirely.
_ROUTINE = re.compile(
    r"""( (\w+=[\w./:,-]*\ )* (timeout\ [0-9]+[smh]?\ )?
          ( ((uv|poetry|pdm|hatch)\ run\ )? ([\w./-]*bin/)? (python[0-9.]*\ -m\ )?
            (pytest|unittest|mypy|pyright|ruff\ (check|format))
          | (npm|pnpm|yarn|bun)\ (test|run\ [\w:-]+)
          | node\ --test
          | (cargo|go|dotnet)\ (test|build|check|vet|clippy|fmt)
          | (npx\ |(\./)?node_modules/\.bin/)? (tsc|eslint|jest|vitest) )
        | git\ (add|commit) ) (?=\ |$)""",
    re.VERBOSE,
)
# git has flags that stage what is ignored or print what is staged, and takes them abbreviated, so these are listed.
_GIT = {
    "add": Program("names", "-AuNnv --all --update --intent-to-add --dry-run --verbose --renormalize --chmod="),
    "commit": Program(
        "names",
        "-aqsnoi -mFC= -S=? --all --quiet --signoff --message= --file= --amend --no-edit --allow-empty --no-verify "
        "--only --author= --date= --fixup= --squash= --trailer= --reset-author --gpg-sign=? --no-gpg-sign",
    ),
}
# The flags with which a test or build tool runs some other program or module, or empties a folder.
_RUNS_MORE = {
    "go": r"--?(exec|toolexec|vettool|ldflags|gcflags|gccgoflags|overlay)\b",
    "cargo": r"--config|-Z|-C",
    "dotnet": r"[-/]+(p|property|t|target|logger|l|e|environment)\b",
    "pytest": r"-[a-z]*[po]|--(ov|pdbc|pya|base|tx|deb)",
    "node": r"-[rep]$|--(require|import|loader|experimental|eval|print|env-file|test-reporter|test-global|run|inspect)",
    "mypy": r"--(python-e|inst)",
    "pyright": r"--pythonpath",
    **dict.fromkeys(("npm", "pnpm", "yarn"), r"--(config\.)?(scr|node-o|she|userc|globalc|require)"),
    "bun": r"--(she|preload|eval|req|import)|-[re]$",
    **dict.fromkeys(("jest", "vitest", "eslint"), r"--(config=?\{|globalSetup|testRunner|runner|rulesdir|parser)|\{"),
}
_NAMES_OUTPUT = re.compile(r"-o|--?(out(put)?(-?file)?|junit-?xml|log-file|\w+profile|trace)", re.IGNORECASE)
_ONLY_READ_CONFIGURATION = PROGRAMS.keys() - {"sed", "sort", "uniq", "tree"}
_GIT_LEAVES_FILES = ("add", "commit", "diff", "log", "show", "status", "blame")
_URL = re.compile(r"\b(?!file:)[a-z][a-z+]*://\S*", re.IGNORECASE)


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
        self._made: set[Path] = set()  # the folders of a mkdir
        self._has_run_others = False  # than those that only read, and mkdir, touch, cp and mv
        self._only_git = True  # no other program looks at a file
        self._why = ""  # a rule that names a part does not cover it

    def judge(self) -> Verdict:
        parts = parse_plain(self._command)
        # A cd may be skipped or fail, so a part is judged in every folder that it could run in.
        here = anywhere = {self._paths.roots.cwd}
        for part, following in zip(parts, [*parts[1:], Part(";")], strict=True):
            if part.after in (";", "||"):
                here = anywhere
            if self._made and any(glob.has_magic(word.unquoted) for word in part.words + part.inputs + part.outputs):
                self._files_may_differ = True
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
        if self._granted_by:
            return Verdict("allow", " and ".join(dict.fromkeys(self._granted_by)), command=self._hardened())
        return Verdict("allow", CLASSIFIER, command=self._hardened(), read_only=True, only_git=self._only_git)

    def _is_accepted_edit(self, part: Part, folders: set[Path]) -> bool:
        policy = self._paths.policy
        if policy.mode != "acceptEdits" or self._paths.is_held_read_only or self._has_run_others:
            return False
        if part.words[0].raw not in file_commands.FILE_COMMANDS:
            return False
        try:
            for folder in folders:
                file_commands.prove(part, folder, self._paths, is_first_change=not self._files_may_differ)
        except NotPlain:
            return False
        return True

    def _part(self, part: Part, folders: set[Path]) -> None:
        if self._is_accepted_edit(part, folders):
            self._granted_by.append("mode acceptEdits")
            if part.words[0].raw == "mkdir":  # an empty folder changes only what a glob matches
                self._made |= {Target.of(word.value, folder).real for word in part.words[1:] for folder in folders}
            else:
                self._files_may_differ = True
            return
        try:
            looks_at_files = any([read_only.ReadOnlyProof(self._paths, folder).prove(part) for folder in folders])  # noqa: C419
        except NotPlain as error:
            # No wildcard stands for the secrets in a folder that is searched, or in a patch that is printed.
            is_risky = isinstance(error, ReachesGuarded) or bool(_SEARCHES_FOLDERS.fullmatch(part.text))
            self._why = self._why or ("it would read a protected file" if isinstance(error, ReachesGuarded) else "")
            self._by_rule(part, folders, may_suggest=True, by_wildcard=not is_risky)
            self._files_may_differ = self._has_run_others = True
            self._folder_is_unknown |= part.words[0].value in _MAY_CHANGE_FOLDER
            return
        if looks_at_files and self._files_may_differ:
            if not (self._missing or any(self._covers(rule, part, folders) for rule in self._rules)):
                self._why = self._why or f"`{part.text}` reads files that the part before it may change"
            self._by_rule(part, folders, may_suggest=bool(_SHOWS_ONLY_NAMES.fullmatch(part.text)))
        self._gits += [word for word in part.words[:1] if word.raw == "git"]
        self._files_may_differ |= bool(part.outputs)
        self._only_git &= not part.inputs and (part.words[0].raw == "git" or not looks_at_files)

    def _by_rule(self, part: Part, folders: set[Path], *, may_suggest: bool, by_wildcard: bool = True) -> None:
        """A part gets a rule of its own only if it would mean the same alone. Otherwise the whole command gets one."""
        rules = [rule for rule in self._rules if by_wildcard or not rule.has_wildcard]
        if rule := next((rule for rule in rules if self._covers(rule, part, folders)), None):
            self._granted_by.append(f"the rule {rule.text}")
        elif may_suggest and by_wildcard and (wide := self._routine_rule(part, folders)):
            self._missing.append(wide)
        elif may_suggest and self._stands_alone(part, folders) and part.words[0].value not in _CHANGE_THE_SHELL:
            fitting = (text for text in rules_for(part) if self._covers(_parsed(text), part, folders))
            self._missing.append(next(fitting, exact_rule(part.text)))
        else:
            raise NotPlain(self._why)

    def _routine_rule(self, part: Part, folders: set[Path]) -> str | None:
        """It holds in any folder of the project, so after a `cd` too."""
        rule = rules_for(part)[0]
        is_fed = part.after == "|" or bool(part.inputs)
        return rule if is_routine(part) and not is_fed and self._covers(_parsed(rule), part, folders) else None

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
                check_arguments(rule, part, folder, self._paths)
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
        if (
            target.given != target.real
            or not (target.real.is_dir() or target.real in self._made)
            or not self._paths.is_inside(target.real)
        ):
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


def exact_rule(command: str) -> str:
    return f"Bash({escape_command(command.strip())})"


def is_routine(part: Part) -> bool:
    return bool(_ROUTINE.match(part.text))


def rules_for(part: Part) -> list[str]:
    """The most useful first."""
    routine = _ROUTINE.match(part.text)
    return [f"Bash({routine[0]} *)", exact_rule(part.text)] if routine else [exact_rule(part.text)]


def check_arguments(rule: Rule, part: Part, folder: Path, paths: PathJudge) -> None:
    """Raises NotPlain if the wildcard would open something that the rule does not spell out."""
    spelt = set((rule.pattern or "").removesuffix(":*").split())
    if not paths.is_in_working_folder(folder):
        raise NotPlain
    words = [word.value for word in part.words]
    free = [argument for word in part.words if word.raw not in spelt for argument in expand(word, folder)]
    if words[0] == "git" and words[1:2] in (["add"], ["commit"]):
        call = read_arguments(
            _GIT[words[1]], [word for word in words[2:] if word not in spelt or _is_known(words[1], word)]
        )
        texts = call.values("-m", "--message", "--author", "--trailer")
        free = [word for word in free if not word.startswith("-") and word not in texts]
        free += call.operands + call.values("-F", "--file")
    program = [os.path.basename(word) for word in dropwhile(lambda word: "=" in word, words)]
    for tool in _RUNS_MORE.keys() & program[:7]:
        if flag := next((argument for argument in free if re.match(_RUNS_MORE[tool], argument)), None):
            raise NotPlain(f"{rule.text} does not cover {flag}")
    leaves_files = words[0] in _ONLY_READ_CONFIGURATION or (
        words[0] == "git" and any(w in _GIT_LEAVES_FILES for w in words[1:2])
    )
    writes, outputs = changes_its_files(words), _outputs(free) if is_routine(part) else set()
    for spelling in {spelling for argument in free for spelling in _possible_paths(argument)}:
        target = Target.of(os.path.expanduser(spelling), folder)
        # A bare word that is no file is text. So is what begins like no folder here, such as the route /api/users.
        is_text = not os.path.lexists(target.given if "/" not in spelling else Path(*target.real.parts[:2]))
        is_made = spelling in outputs or (writes and words[0] not in ("sed", "perl"))
        is_delicate = any(is_configuration(path, paths.roots.cwd) for path in (target.given, target.real))
        if target.real == Path(os.devnull) or (is_text and not (is_made or is_delicate)):
            continue
        overwrites = (is_delicate and not leaves_files) or (spelling in outputs and target.real.is_file())
        if not _is_open(target, paths, writes=writes or spelling in outputs) or (
            overwrites and not _may_write(target, paths)
        ):
            raise NotPlain(f"{rule.text} does not cover {spelling}")


def _outputs(arguments: list[str]) -> set[str]:
    pieces = [piece for argument in arguments for piece in argument.split("=", 1)]
    return {value for flag, value in pairwise(pieces) if _NAMES_OUTPUT.fullmatch(flag)}


def _is_known(verb: str, word: str) -> bool:
    try:
        read_arguments(_GIT[verb], [word, "value"])
    except NotPlain:
        return False
    return True


def _possible_paths(argument: str) -> Iterator[str]:
    """The argument, and what may be a path inside it, as in `--file=x`, `-Fx`, `@x` and `x::test`."""
    yield argument
    for piece in re.split(r"""[\s=:@,;'"]+""", _URL.sub("", argument)):
        if piece.strip("/"):
            yield piece
        if flags := re.match(r"-[A-Za-z]+", piece):
            yield from filter(None, (piece[at:] for at in range(2, flags.end() + 1)))


def _is_open(target: Target, paths: PathJudge, *, writes: bool) -> bool:
    may_read = paths.read("Read", target).outcome == "allow"
    if paths.is_in_working_folder(target.real):
        return may_read
    # Scratch is free to write, so a command that takes a file from there could be made to run anything.
    return not paths.is_inside(target.real) and (_may_write(target, paths) if writes else may_read)


def _may_write(target: Target, paths: PathJudge) -> bool:
    return paths.write("Edit", target).outcome == "allow"
