"""Instructions for agents: AGENTS.md and CLAUDE.md, the rules in `.claude/rules`, and the files that they import."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from swarm.config.front_matter import split_front_matter
from swarm.config.projects import MAX_FILE, Project, claude_folder
from swarm.permissions.paths import PACKAGE_FOLDERS
from swarm.permissions.rules import compile_glob
from swarm_teamfiles.errors import SwarmError

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
MAX_IMPORT_DEPTH = 5
MAX_FILES = 500
MAX_TOTAL = 400_000  # characters
_CODE = re.compile(
    r"^[ \t]*(```+|~~~+)(?s:.*?)(?:^[ \t]*\1|\Z)|(?<!`)(`++)[^\n]*?\2|<!--(?s:.*?)(?:-->|\Z)", re.MULTILINE
)
_IMPORT = re.compile(r"(?<![^\s(\[*_])@((?:\\ |[^\s\\\0]){1,500})")
_SURELY_A_PATH = re.compile(r"^(\.\.?|~)/|\.(md|mdc|txt)$", re.IGNORECASE)
_PUNCTUATION = ".,;:!?)]*_\"'\u3002\uff0c\uff09"


@dataclass
class InstructionFile:
    path: Path
    name: str  # as it is shown
    is_persons: bool = False
    text: str = ""  # empty if it is not loaded
    status: str = ""  # how it came to be loaded, or why it need not be
    problems: list[str] = field(default_factory=list)  # what is left out
    patterns: tuple[str, ...] = ()  # a rule with these arrives when the agent works on a file that they match
    base: Path = Path()  # where the patterns start

    @property
    def for_model(self) -> str:
        whose = "The person's own instructions" if self.is_persons else "The project's instructions"
        scope = f", for {', '.join(self.patterns)}" if self.patterns else ""
        return f"# {whose}{scope}, from {self.name}\n\n{self.text}"

    def covers(self, path: Path) -> bool:
        if not path.is_relative_to(self.base):
            return False
        inside = str(path.relative_to(self.base))
        readings = (
            one.removeprefix("./").strip("/") if "/" in one.rstrip("/") else f"**/{one.rstrip('/')}"
            for one in self.patterns
        )
        return any(
            compile_glob(pattern).match(inside) or compile_glob(f"{pattern}/**").match(inside) for pattern in readings
        )


class Instructions:
    """What one agent is told. Each file is read once, and no text is given twice."""

    def __init__(self, project: Project) -> None:
        self._project, self.policy = project, project.policy
        self._by_place: dict[str, InstructionFile] = {}
        self._by_text: dict[str, InstructionFile] = {}
        self._nested: dict[Path, list[InstructionFile]] = {}
        self._room = MAX_TOTAL
        own = claude_folder()
        self.at_start = (
            [*self._load([own / "CLAUDE.md"], own / "rules", project.top, is_persons=True)]
            if project.with_persons
            else []
        )
        for folder in project.folders:
            self.at_start += self._load_folder(folder)

    def for_system_prompt(self) -> list[str]:
        return [file.for_model for file in self.at_start if file.text and not file.patterns]

    def near(self, path: Path) -> dict[str, str]:
        """By name, the further instructions for work on a file or in a folder."""
        top, nested = self._project.top, list[InstructionFile]()
        if not path.is_relative_to(top) or {*PACKAGE_FOLDERS, ".git"} & set(path.relative_to(top).parts):
            return {}
        for folder in [*reversed(path.parents), path]:
            if folder.is_relative_to(top) and folder not in self._project.folders and os.path.isdir(folder):
                nested += self.in_folder(folder)
        due = [file for file in nested if not file.patterns]
        due += [file for file in self.at_start + nested if file.patterns and file.covers(path)]
        return {file.name: file.for_model for file in due if file.text}

    def in_folder(self, folder: Path) -> list[InstructionFile]:
        """A text that another nested folder has too is given again, since the agent may never work in that one."""
        if folder not in self._nested:
            known, self._room = (dict(self._by_place), dict(self._by_text)), MAX_TOTAL
            self._nested[folder] = [] if folder.name == ".claude" else self._load_folder(folder)
            self._by_place, self._by_text = known
        return self._nested[folder]

    def _load_folder(self, folder: Path) -> list[InstructionFile]:
        return [*self._load([folder / name for name in NAMES], folder / ".claude/rules", folder, is_persons=False)]

    def _load(self, paths: list[Path], rules: Path, base: Path, *, is_persons: bool) -> Iterator[InstructionFile]:
        project = self._project
        for path in filter(None, map(project.find, paths)):
            yield from self._with_imports(InstructionFile(path, project.show(path), is_persons), 0)
        for path in project.markdown_in(rules).values():
            yield from self._with_imports(
                InstructionFile(path, project.show(path), is_persons, base=base), 0, is_rule=True
            )

    def _with_imports(self, file: InstructionFile, depth: int, *, is_rule: bool = False) -> Iterator[InstructionFile]:
        place = os.path.realpath(file.path)
        if (known := self._by_place.get(place)) and known.patterns in ((), file.patterns):
            if known.name != file.name and not depth:
                file.status = f"the same as {known.name}"
                yield file
            return
        self._by_place[place] = file
        try:
            self._read(file, is_rule)
        except SwarmError as error:
            file.problems.append(f"it is not loaded: {error}")
        yield file
        for path in self._imports(file):
            if depth == MAX_IMPORT_DEPTH and os.path.realpath(path) not in self._by_place:
                file.problems.append(f"its import of {path.name} is more than {MAX_IMPORT_DEPTH} deep")
                continue
            imported = InstructionFile(
                path, self._project.show(path), file.is_persons, status=f"imported by {file.name}"
            )
            imported.patterns, imported.base = file.patterns, file.base
            yield from self._with_imports(imported, depth + 1)

    def _read(self, file: InstructionFile, is_rule: bool) -> None:
        if len(self._by_place) > MAX_FILES or self._room <= 0:
            raise SwarmError(f"the instructions are over the limit of {MAX_FILES} files or {MAX_TOTAL:,} characters")
        text = self._project.read(file.path, is_persons=file.is_persons)
        if is_rule:
            fields, text = split_front_matter(text)
            file.patterns = _patterns([*fields.get("paths", ()), *fields.get("globs", ())])
            if any(str(value).lower() == "true" for value in fields.get("alwaysapply", ())):
                file.patterns = ()
        if not (text := text.strip()):
            file.status = "empty"
        elif text in self._by_text:
            file.status = f"the same as {self._by_text[text].name}"
        elif len(text) > (most := min(MAX_FILE - 1, self._room)):
            file.problems.append(f"only its first {most + 1:,} characters are loaded")
            file.text = f"{text[: most + 1]}\n\n[Cut here. The rest is in {file.name}]"
        else:
            file.text = text
        if file.text and not file.patterns:
            self._by_text[text] = file
            self._room -= len(file.text)

    def _imports(self, file: InstructionFile) -> Iterator[Path]:
        """`@name` is also how people mention each other and npm's scopes, so what names no file is plain text."""
        for written in dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", file.text)) if "@" in file.text else ()):
            written = written.replace("\\ ", " ")
            bare = re.split(r"#|\]\(", written)[0].rstrip(_PUNCTUATION)
            starts = dict.fromkeys([file.path.parent, Path(os.path.realpath(file.path)).parent])
            if not file.is_persons:  # people also write the path from the top of the repository
                starts[self._project.top] = None
            spellings = (os.path.expanduser(one) if one.startswith("~/") else one for one in (written, bare) if one)
            candidates = (
                self._project.find(Path(os.path.normpath(start / one))) for one in spellings for start in starts
            )
            if path := next((path for path in candidates if path and not os.path.isdir(path)), None):
                yield path
            elif _SURELY_A_PATH.search(bare):
                file.problems.append(f"its import @{bare} names no file")


def _patterns(values: list[object]) -> tuple[str, ...]:
    """A list, or a line with commas. Many are not YAML, since they begin with a star."""
    lines = "\n".join(str(one) for value in values for one in (value if isinstance(value, list) else [value]))
    lines = re.sub(r"(?m)^\s*- |\s#.*$|^\[(?=[\"'*]|.*,)|(?<=[\"'*a-z])\]$", "", lines)
    found = tuple(filter(None, (one.strip(" \t\"'") for one in re.findall(r"(?:\{[^{}]*\}|[^,\n])+", lines))))
    for pattern in found:
        compile_glob(pattern)
    return () if "**" in found or "**/*" in found else found
