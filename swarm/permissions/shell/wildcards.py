"""What the wildcard of an allow rule may stand for: ordinary arguments, and paths in the working folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from swarm.permissions.access import Target
from swarm.permissions.paths import PathJudge
from swarm.permissions.rules import Rule
from swarm.permissions.sensitive import is_configuration
from swarm.permissions.shell.denying import changes_its_files
from swarm.permissions.shell.expansion import expand
from swarm.permissions.shell.programs import Program, read_arguments
from swarm.permissions.shell.syntax import NotPlain, Part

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
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), r"--(config\.)?(scr|node-o|she|pre|eval|req|import|userc)|-[re]$"),
    **dict.fromkeys(("jest", "vitest", "eslint"), r"--(config=?\{|globalSetup|testRunner|runner|rulesdir|parser)|\{"),
}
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
        if any(re.match(_RUNS_MORE[tool], argument) for argument in free):
            raise NotPlain
    writes = changes_its_files(words)
    for spelling in {spelling for argument in free for spelling in _possible_paths(argument)}:
        target = Target.of(os.path.expanduser(spelling), folder)
        # What begins like no folder here is a pattern or a route, such as /api/users, unless it may be made.
        is_path = Path(*target.real.parts[:2]).exists() or (writes and words[0] not in ("sed", "perl"))
        if is_path and not _is_open(target, paths, writes=writes):
            raise NotPlain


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
    if target.real == Path(os.devnull):
        return True
    if paths.is_in_working_folder(target.real):
        is_delicate = any(is_configuration(path, paths.place.cwd) for path in (target.given, target.real))
        return paths.read("Read", target).outcome == "allow" and not (
            writes and is_delicate and _asks_to_write(target, paths)
        )
    # Scratch is free to write, so a command that takes a file from there could be made to run anything.
    verdict = paths.write("Edit", target) if writes else paths.read("Read", target)
    return verdict.outcome == "allow" and not paths.is_inside(target.real)


def _asks_to_write(target: Target, paths: PathJudge) -> bool:
    return paths.write("Edit", target).outcome != "allow"
