"""Allow rules for commands: which to suggest for "always", and what a wildcard in one may stand for."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from swarm.permissions.access import Target
from swarm.permissions.paths import PathJudge, is_configuration
from swarm.permissions.rules import Rule, escape_command
from swarm.permissions.shell.deny_rules import changes_its_files
from swarm.permissions.shell.programs import PROGRAMS, Program, read_arguments
from swarm.permissions.shell.syntax import NotPlain, Part, expand

# Only these are widened to other arguments. For the rest, other arguments could do something else entirely.
_ROUTINE = re.compile(
    r"""( (uv\ run\ |poetry\ run\ |python3?\ -m\ )? (pytest|unittest|mypy|pyright|ruff\ (check|format))
        | (npm|pnpm|yarn|bun)\ (test|run\ [\w:-]+)
        | (cargo|go|dotnet)\ (test|build|check|vet|clippy|fmt)
        | git\ (add|commit)
        | (npx\ )? (tsc|eslint|jest|vitest) ) (?=\ |$)""",
    re.VERBOSE,
)


def exact_rule(command: str) -> str:
    return f"Bash({escape_command(command.strip())})"


def is_routine(part: Part) -> bool:
    return bool(_ROUTINE.match(part.text))


def rules_for(part: Part) -> list[str]:
    """The most useful first."""
    routine = _ROUTINE.match(part.text)
    return [f"Bash({routine[0]} *)", exact_rule(part.text)] if routine else [exact_rule(part.text)]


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
    for tool in _RUNS_MORE.keys() & words[:4]:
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
