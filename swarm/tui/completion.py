"""Tab in a pane: members' names, commands, and paths."""

import os
import re
from contextlib import suppress
from pathlib import Path

from swarm import Team
from swarm.permissions.access import MODES
from swarm.tui.commands import COMMANDS
from swarm_teamfiles.text import visible

_LAST_WORD = re.compile(r"(?:\\ |\S)*$")


def completions(team: Team, owner: str, typed: str) -> tuple[str, list[str]]:
    """The word before the cursor, and what it may become. Each that is complete ends in a space."""
    last_line = typed[-1000:].rpartition("\n")[2]
    word = next(_LAST_WORD.finditer(last_line))[0]
    is_first = typed.strip() == word
    names = [member.name for member in team.info.members if member.is_listed]
    folder, first = team.folder_of(owner), typed.split(maxsplit=1)[0] if typed.strip() else ""
    if is_first and word.startswith("/") and "/" not in word[1:]:
        skills = [skill.name for skill in team.skills(owner) if skill.for_person and not skill.error]
        found = [f"/{name} " for name in (*COMMANDS, *skills)]
    elif word.startswith("@"):
        if not is_first and first.startswith("@") and first[1:] in names:
            folder = team.folder_of(first[1:])
        found = [f"@{name} " for name in (*names, "all")] + [f"@{path}" for path in _paths(folder, word[1:])]
    elif not is_first and first.startswith("/") and first[1:] in COMMANDS:
        choices = {"/mode": [*MODES, *names], "/sandbox": ["on", "off"], "/help": [*COMMANDS, "keys", "skills"]}
        found = [f"{choice} " for choice in choices.get(first, names)]
    elif is_first and word.startswith("!"):
        found = [f"!{path}" for path in _paths(folder, word[1:])]
    else:
        found = _paths(folder, word) if word or not is_first else []
    return word, sorted({choice for choice in found if choice.lower().startswith(word.lower())})


def _paths(folder: Path, begun: str) -> list[str]:
    written, name = begun[: begun.rfind("/") + 1], begun.rpartition("/")[2]
    found = []
    with (
        suppress(OSError, ValueError),
        os.scandir(folder / os.path.expanduser(re.sub(r"\\(.)", r"\1", written))) as entries,
    ):
        for entry in entries:
            is_hidden = entry.name.startswith(".") and not name.startswith(".")
            if not is_hidden and visible(entry.name) == entry.name and "\n" not in entry.name:
                # An agent may have chosen the name, and the line may be a command.
                spelt = re.sub(r"""([\s$`"'\\;&|<>()*?!#{}\[\]])""", r"\\\1", entry.name)
                found.append(written + spelt + ("/" if entry.is_dir() else " "))
    return found
