"""Proving that mkdir, touch, cp or mv changes only what the mode acceptEdits lets an agent edit."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from swarm.permissions.access import Target
from swarm.permissions.paths import PathJudge
from swarm.permissions.shell.programs import Program, read_arguments
from swarm.permissions.shell.read_only import check_program
from swarm.permissions.shell.syntax import MAX_MATCHES, NotPlain, Part, expand

FILE_COMMANDS = {
    "mkdir": Program("names", "-pv --parents --verbose"),
    "touch": Program("names", "-c --no-create"),
    "cp": Program("names", "-afnprRv --archive --force --no-clobber --recursive --verbose"),
    "mv": Program("names", "-fnv --force --no-clobber --verbose"),
}


def prove(part: Part, cwd: Path, paths: PathJudge, *, is_first_change: bool) -> None:
    """Raises NotPlain where the proof fails.

    No link is ever made or moved, so each path still leads to the same place when a later part runs. Only the first
    change may take a folder or a glob, since what those hold is known only until then.
    """
    name, *words = part.words
    check_program(name.raw, cwd, paths)
    expanded = [expand(word, cwd) for word in words]
    arguments = [argument for matches in expanded for argument in matches]
    operands = read_arguments(FILE_COMMANDS[name.raw], arguments).operands
    if operands != read_arguments(FILE_COMMANDS[name.raw], arguments, flags_come_first=True).operands:
        raise NotPlain
    globs = [word for word in words if set(word.unquoted) & set("*?")]
    if not operands or (globs and (not is_first_change or globs[-1] is words[-1])):
        raise NotPlain
    if name.raw in ("mkdir", "touch"):
        for operand in operands:
            _check_write(Path(operand), cwd, paths)
        return
    *sources, destination = operands
    for source in sources:
        if not (Path(cwd, source).is_file() or (is_first_change and Path(cwd, source).is_dir())):
            raise NotPlain
        for inner in _entries(Path(cwd, source)):
            if not paths.may_read(Path(source, inner), cwd):
                raise NotPlain
            if name.raw == "mv":
                _check_write(Path(source, inner), cwd, paths)
            # The destination may be a folder by the time that this runs.
            _check_write(Path(destination, Path(source).name, inner), cwd, paths)
            _check_write(Path(destination, inner), cwd, paths)


def _check_write(path: Path, cwd: Path, paths: PathJudge) -> None:
    target = Target.of(path, cwd)
    if not paths.is_inside(target.real) or paths.write("Edit", target).outcome != "allow":
        raise NotPlain
    if paths.with_ask_rules_denying.write_denial("Edit", target) or any(step.startswith("-") for step in path.parts):
        raise NotPlain
    if ".." in path.parts and target.given != target.real:
        raise NotPlain


def _entries(source: Path) -> list[Path]:
    """The source itself and all that is in it, each relative to it."""

    def walk(path: Path) -> Iterator[Path]:
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise NotPlain
        yield path.relative_to(source)
        for name in os.listdir(path) if path.is_dir() else ():
            yield from walk(path / name)

    try:
        found = list(islice(walk(source), MAX_MATCHES + 1))
    except (OSError, RecursionError):
        raise NotPlain from None
    if len(found) > MAX_MATCHES:
        raise NotPlain
    return found
