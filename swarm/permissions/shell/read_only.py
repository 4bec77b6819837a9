"""Proving that one simple command only reads, and only what may be read."""

import glob
import os
import shutil
import subprocess
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from swarm.permissions.access import Target
from swarm.permissions.paths import PathJudge
from swarm.permissions.shell import git, programs
from swarm.permissions.shell.programs import PROGRAMS, Invocation, Program, read_arguments
from swarm.permissions.shell.syntax import NotPlain, Part, ReachesGuarded, expand
from swarm_teamfiles.programs import trusted_environment

_RUST = ("cargo", "rustc")
QUICK_WALK = 500
LONGEST_WALK = 200_000
# Settings of the person's that would make a proven command read or run something else.
PREAMBLE = "unset RIPGREP_CONFIG_PATH GREP_OPTIONS POSIXLY_CORRECT; "


class ReadOnlyProof:
    """Each check raises NotPlain where the proof fails."""

    def __init__(self, paths: PathJudge, cwd: Path) -> None:
        self._paths, self._cwd = paths, cwd
        self._looked_at_files = False

    def prove(self, part: Part) -> bool:
        """Says whether the proof rests on any file, or holds whatever the files are."""
        name = part.words[0].raw
        expanded = [expand(word, self._cwd) for word in part.words[1:]]
        arguments = [argument for words in expanded for argument in words]
        self._looked_at_files = name in ("find", "git") or any(glob.has_magic(word.unquoted) for word in part.words)
        if name == "echo":
            pairs = zip(expanded, part.words[1:], strict=True)
            self._names([match for words, word in pairs for match in words if match != word.value])
            return self._looked_at_files
        if programs.asks_for_version(name, arguments):
            check_program(name, self._cwd, self._paths)
            _check_toolchain(name, self._cwd)
            return name in _RUST
        if name not in ("find", "git", *PROGRAMS):
            raise NotPlain
        check_program(name, self._cwd, self._paths)
        if name == "find":
            self._find(arguments)
        elif name == "git":
            git.prove(arguments, self._cwd, self._paths)
        else:
            calls = [read_arguments(PROGRAMS[name], arguments)]
            if name != "rg":  # which reads its flags alike everywhere
                calls.append(read_arguments(PROGRAMS[name], arguments, flags_come_first=True))
            for call in calls[:1] if calls[0] == calls[-1] else calls:
                # The locale decides which match of a glob comes first, so each may end up as a file.
                self._listed(name, call, [match for words in expanded if len(words) > 1 for match in words])
        return self._looked_at_files

    def _listed(self, name: str, call: Invocation, matches: list[str]) -> None:
        kind, files = PROGRAMS[name].operands, call.operands
        if name == "rg" and call.has("--files"):
            kind = "names"
        elif name in ("sed", "rg", "grep", "egrep", "fgrep"):
            scripts = call.values("-e", "--regexp", "--expression")
            if not scripts:
                scripts, files = files[:1], files[1:]
            if name == "sed" and not (scripts and all(map(programs.SED_SCRIPT.fullmatch, scripts))):
                raise NotPlain
        if kind == "names":
            self._names([*(files or ["."]), *matches])
        elif kind == "text":
            self._names(matches)
        elif kind == "contents":
            recursive = name == "rg" or (name.endswith("grep") and call.has("-r", "--recursive"))
            for file in dict.fromkeys([*(files or ["."] * recursive), *matches]):
                self._contents(name, call, file, recursive=recursive)

    def _contents(self, name: str, call: Invocation, file: str, *, recursive: bool) -> None:
        target, self._looked_at_files = Target.of(file, self._cwd), True
        if not self._paths.may_read(target.given) or not self._paths.may_read(Path(file), self._cwd):
            raise NotPlain
        if not target.real.is_dir():
            if target.real.exists() and not target.real.is_file():
                raise NotPlain
        elif name == "diff":
            raise NotPlain
        elif name == "rg":
            self._ripgrep(call, target.real, file)
        elif recursive:
            self._grep(call, target.real)

    def _names(self, files: list[str]) -> None:
        for file in files:
            target, self._looked_at_files = Target.of(file, self._cwd), True
            if self._paths.denial("Read", target) or not (
                self._paths.is_inside(target.real) or self._paths.may_read(target.real)
            ):
                raise NotPlain

    def _find(self, arguments: list[str]) -> None:
        count = next((i for i, word in enumerate(arguments) if word.startswith(("-", "(", "!"))), len(arguments))
        self._names(arguments[:count] or ["."])
        rest = iter(arguments[count:])
        for word in rest:
            if word in programs.FIND_WITH_VALUE:
                next(rest, None)
            elif word not in programs.FIND_ALONE:
                raise NotPlain

    def _grep(self, call: Invocation, folder: Path) -> None:
        def is_simple(patterns: list[str]) -> bool:
            return not any(character in "".join(patterns) for character in "[\\")

        def matches(name: str, patterns: list[str]) -> bool:
            return any(fnmatchcase(name, pattern) for pattern in patterns)

        include, exclude, pruned = (call.values(flag) for flag in ("--include", "--exclude", "--exclude-dir"))
        if not is_simple(include + exclude + pruned) or (include and exclude):  # together, their order matters
            include = exclude = pruned = []
        for path in _walk(folder, pruned, LONGEST_WALK):
            name = path.rpartition("/")[2]
            if (not include or matches(name, include)) and not matches(name, exclude):
                self._refuse_if_guarded(path)

    def _ripgrep(self, call: Invocation, folder: Path, as_given: str) -> None:
        try:
            for path in _walk(folder, [], QUICK_WALK):
                self._refuse_if_guarded(path)
        except NotPlain:
            # It may well skip that file, as hidden or ignored. Only rg can say.
            command = ["rg", "--no-config", "--files", "--null", *_choosers(call), "--", as_given]
            try:
                env = trusted_environment(os.environ)
                listing = subprocess.run(command, cwd=self._cwd, env=env, capture_output=True, timeout=5, check=False)
            except (OSError, subprocess.TimeoutExpired):
                raise NotPlain from None
            for path in os.fsdecode(listing.stdout).split("\0")[:-1]:
                self._refuse_if_guarded(f"{folder}/{path.removeprefix(as_given).lstrip('/')}")

    def _refuse_if_guarded(self, path: str) -> None:
        if self._paths.is_guarded(path):
            raise ReachesGuarded


def check_program(name: str, cwd: Path, paths: PathJudge) -> None:
    """A program in the project, which an agent can edit, is not the one that its name suggests."""
    search = os.pathsep.join(os.path.join(cwd, folder) for folder in os.get_exec_path())
    found = shutil.which(name, path=search)
    # In a worktree, the PATH names its counterpart of each folder in the project.
    editable = [paths.roots.project] if paths.roots.project and paths.roots.project != paths.roots.cwd else []
    for path in (Path(found), Path(found).resolve()) if found else ():
        if paths.is_inside(path) or any(path.is_relative_to(folder) for folder in editable):
            raise NotPlain


def _check_toolchain(name: str, cwd: Path) -> None:
    """rustup runs whatever toolchain the project names, which may be a folder in it."""
    if name in _RUST and any(any(folder.glob("rust-toolchain*")) for folder in (cwd, *cwd.parents)):
        raise NotPlain


def _choosers(call: Invocation) -> Iterator[str]:
    for flag, value in call.flags:
        try:
            Program("none", programs.RG_CHOOSERS).arity(flag)
        except NotPlain:
            continue
        yield from [flag] if value is None else [flag, value]


def _walk(folder: Path, pruned: list[str], limit: int) -> Iterator[str]:
    """The files below a folder, but for links, which neither grep -r nor rg follows."""
    pending = [str(folder)]
    while pending:
        try:
            entries = list(os.scandir(pending.pop()))
        except OSError:
            continue  # the command cannot read it either
        limit -= len(entries)
        if limit < 0:
            raise NotPlain
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not entry.path.endswith("/.git/objects") and not any(fnmatchcase(entry.name, p) for p in pruned):
                    pending.append(entry.path)
            elif not entry.is_symlink():
                yield entry.path
