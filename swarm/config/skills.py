"""Skills and commands: Markdown that an agent loads with the Skill tool, or that the person names as `/name`."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from swarm.config.front_matter import as_written, plain_key, split_front_matter
from swarm.config.projects import MAX_FILE, Project, claude_folder
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import fold
from swarm_teamfiles.text import headline, some_of

_APPLIED = ("name", "description", "whentouse", "argumenthint", "arguments", "disablemodelinvocation", "userinvocable")
_ONLY_INFORMS = ("license", "metadata", "version", "author", "tags", "compatibility", "category")
RESTRICTING = ("disallowedtools", "hooks")
_COMMAND = re.compile(r"^[ \t]*```![ \t]*\n(?P<block>(?s:.*?))\n[ \t]*```|(?<!\S)!`(?P<inline>[^`\n]+)`", re.MULTILINE)
_PLACEHOLDER = re.compile(
    r"\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<place>\d)(?![\d.,]?\d)|\{(?P<braced>\w+)\}|(?P<name>[A-Za-z_]\w*))"
)
_INVOCATION = re.compile(r"\s*/(?P<name>[\w][\w:.-]*)(?:\s+(?P<arguments>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Command:
    """What a skill wants run. Its output takes its place."""

    text: str


@dataclass(frozen=True)
class Skill:
    name: str
    path: Path
    is_persons: bool
    is_command: bool  # a single file in `commands`
    aliases: tuple[str, ...] = ()
    description: str = ""
    hint: str = ""
    parameters: tuple[str, ...] = ()
    body: str = ""
    for_model: bool = True
    for_person: bool = True
    unapplied: list[str] = field(default_factory=list)
    error: str = ""  # why it cannot be used

    @property
    def is_plain_text(self) -> bool:
        return not (
            _COMMAND.search(self.body) or {"allowedtools", "hooks", "context"} & set(map(plain_key, self.unapplied))
        )

    def expand(self, arguments: str, project_folder: Path) -> list[str | Command]:
        """Commands are found first, so an argument cannot add one. In a command, an argument is quoted."""
        values = _Values(self, arguments, project_folder)
        parts: list[str | Command] = [] if self.is_command else [f"This skill's files are in {self.path.parent}\n\n"]
        position = 0
        for found in _COMMAND.finditer(self.body):
            parts.append(values.fill(self.body[position : found.start()]))
            command = found["block"] or found["inline"] or "true"
            try:
                parts.append(Command(values.fill(command, in_shell=True)))
            except SwarmError as error:
                parts.append(f"[`{command}` was not run: {error}]")
            position = found.end()
        parts.append(values.fill(self.body[position:]))
        return [*parts, f"\n\nARGUMENTS: {arguments}"] if arguments and not values.has_used_arguments else parts


class _Values:
    def __init__(self, skill: Skill, arguments: str, project_folder: Path) -> None:
        try:
            self._words = shlex.split(arguments)
        except ValueError:  # an apostrophe in a sentence
            self._words = arguments.split()
        self._arguments, self._parameters = arguments, skill.parameters
        # Claude Code has counted from 1, and counts from 0 now. A file that has $0 is of the newer kind.
        self._first = 0 if re.search(r"\$0(?![\d.,]?\d)", skill.body) else 1
        self._folders = {"CLAUDE_SKILL_DIR": str(skill.path.parent), "CLAUDE_PROJECT_DIR": str(project_folder)}
        self.has_used_arguments = False

    def fill(self, text: str, *, in_shell: bool = False) -> str:
        def value(found: re.Match[str]) -> str:
            if (words := self._words_for(found)) is None:
                return found[0]
            is_whole = "ARGUMENTS" in (found["name"], found["braced"])
            plain = self._arguments if is_whole else " ".join(words)
            return _quoted(plain, words, text[: found.start()]) if in_shell else plain

        return _PLACEHOLDER.sub(value, text)

    def _words_for(self, found: re.Match[str]) -> list[str] | None:
        name = found["name"] or found["braced"]
        if name in self._folders:
            return [self._folders[name]]
        if name == "ARGUMENTS":
            words = self._words
        elif name in self._parameters:
            words = self._words[self._parameters.index(name) :][:1]
        elif found["index"]:
            words = self._words[int(found["index"]) :][:1]
        elif found["place"] and int(found["place"]) - self._first < len(self._words):
            words = [self._words[int(found["place"]) - self._first]]
        else:
            return None  # a price, or a variable of some script
        self.has_used_arguments = True
        return words


def _quoted(plain: str, words: list[str], before: str) -> str:
    """As the shell needs it at the end of `before`."""
    if re.search(r"\$[({'\[]|`|<<|#|\(\(", before) and not re.fullmatch(r"[\w ./:=@%+,-]*", plain):
        raise SwarmError("an argument with special characters cannot be quoted at that place in it.")
    open_quote = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"]""", "", before, flags=re.DOTALL)[:1]
    return f"{open_quote}{shlex.quote(plain)}{open_quote}" if open_quote else shlex.join(words)


def skill_folders(project: Project) -> list[tuple[Path, bool]]:
    """Each with whether it is the person's own. Theirs come first, so a clone cannot take the place of one."""
    persons = [claude_folder() / "skills", Path.home() / ".agents/skills"] if project.with_persons else []
    projects = [folder / name for folder in reversed(project.folders) for name in (".claude/skills", ".agents/skills")]
    return [(folder, folder in persons) for folder in dict.fromkeys(persons + projects)]


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []


def _candidates(project: Project) -> Iterator[Skill]:
    for folder, is_persons in skill_folders(project):
        twin = project.checkout / folder.relative_to(project.top) if folder.is_relative_to(project.top) else folder
        for name in sorted({name for one in (folder, twin) for name in _names_in(one)}):
            if (entry := project.find(folder / name)) and not name.startswith(".") and name.lower() != "readme.md":
                spellings = (entry / spelling for spelling in ("SKILL.md", "skill.md", "Skill.md"))
                yield Skill(name, next(filter(os.path.lexists, spellings), entry), is_persons, is_command=False)
    persons = [claude_folder() / "commands"] if project.with_persons else []
    for folder in dict.fromkeys([*persons, *(one / ".claude/commands" for one in reversed(project.folders))]):
        for inside, path in project.markdown_in(folder).items():
            yield Skill(inside.removesuffix(".md").replace("/", ":"), path, folder in persons, True, (path.stem,))


def _load(skill: Skill, project: Project) -> Skill:
    if not skill.is_command and skill.path.name.lower() != "skill.md":
        raise SwarmError(
            "it is a link to nothing" if not os.path.exists(skill.path) else "a skill is a folder with a SKILL.md"
        )
    text = project.read(skill.path, is_persons=skill.is_persons)
    if len(text) > MAX_FILE:
        raise SwarmError(f"it is over the limit of {MAX_FILE:,} characters")
    fields, body = split_front_matter(text)

    def said(key: str) -> str:
        value = fields.get(key, [""])[0]
        return " ".join(f"[{', '.join(map(str, value))}]".split() if isinstance(value, list) else str(value).split())

    description = " ".join(filter(None, [said("description"), said("whentouse")]))
    return replace(
        skill,
        name=re.sub(r"\s+", "-", skill.name),
        aliases=(*skill.aliases, said("name")),
        description=description or headline(body.lstrip().lstrip("# "), 200).removesuffix("…"),
        hint=said("argumenthint"),
        parameters=tuple(re.findall(r"[A-Za-z_]\w*", said("arguments"))),
        body=body.strip(),
        for_model=said("disablemodelinvocation").lower() not in ("true", "yes"),
        for_person=said("userinvocable").lower() not in ("false", "no"),
        unapplied=[as_written(key, text) for key in fields if key not in _APPLIED + _ONLY_INFORMS],
    )


def all_skills(project: Project) -> list[Skill]:
    """Also those that cannot be used, each with its error. A link to one, or a copy of it, is left out."""
    by_name: dict[str, Skill] = {}
    found, places = [], set()
    for candidate in sorted(_candidates(project), key=lambda one: not one.is_persons):
        if (place := (candidate.name, os.path.realpath(candidate.path))) in places:
            continue
        places.add(place)
        try:
            skill = _load(candidate, project)
        except SwarmError as error:
            found.append(replace(candidate, error=str(error)))
            continue
        first = by_name.setdefault(fold(skill.name), skill)
        if first is skill:
            found.append(skill)
        elif first.body != skill.body:  # many projects keep a copy for each tool
            found.append(replace(skill, error=f"{project.show(first.path)} has its name"))
    return found


def match_skill(skills: list[Skill], name: str) -> Skill | None:
    wanted = fold(name.strip().removeprefix("/"))
    usable = [skill for skill in skills if not skill.error]
    by_alias = (skill for skill in usable if wanted and wanted in map(fold, skill.aliases))
    return next((skill for skill in usable if fold(skill.name) == wanted), None) or next(by_alias, None)


def find_skill(skills: list[Skill], name: str) -> Skill:
    if skill := match_skill(skills, name):
        return skill
    if broken := next((skill for skill in skills if fold(skill.name) == fold(name)), None):
        raise SwarmError(f"{broken.path} cannot be used: {broken.error}.")
    names = [skill.name for skill in skills if not skill.error]
    near = get_close_matches(name, names, 3) or names
    raise SwarmError(f"There is no skill {headline(name, 60)!r}." + (f" There are: {some_of(near)}." if near else ""))


def invocation_in(text: str) -> tuple[str, str] | None:
    """The name and the arguments, if the text has the form `/name arguments`."""
    found = _INVOCATION.fullmatch(text)
    return (found["name"], (found["arguments"] or "").strip()) if found else None
