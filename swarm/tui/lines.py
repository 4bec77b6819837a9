"""Where a line typed into a pane goes. Text that only looks like a command or an address is sent as text."""

import os
import re
from collections.abc import Callable
from difflib import get_close_matches

from rich.text import Text

from swarm import Team
from swarm.config.skills import invocation_in, match_skill
from swarm.tui.commands import COMMANDS, Command, Prompt, first_word
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, is_everyone
from swarm_teamfiles.text import visible_output

_SHELL_LINE = re.compile(r"""! ?(?P<command>(?P<program>[\w./~$("'][^\s;|&<>]*).*)""")


def run_line(prompt: Prompt, line: str) -> str:
    """Plain text goes to the pane's owner. Gives what to tell the person."""
    team, (word, rest) = prompt.team, first_word(line)
    note = ""
    if word.startswith("@") and _is_address(prompt, to := word[1:].rstrip(":,")):
        return "\n".join(map(str, team.route(to, rest)))
    if word.startswith("/") and (command := COMMANDS.get(word[1:].lower())):
        if command.usage[:1].isalpha() and not rest:
            raise SwarmError(f"Write {word} {command.usage}")
        if not _is_prose(team, command, rest):
            return command.run(prompt, rest.strip())
        note = f"That is not how {word} is written{f' ({word} {command.usage})' if command.usage else ''}"
    elif invocation_in(line):
        _check_invocation(prompt, word, rest)
    elif shell := _SHELL_LINE.fullmatch(line.strip()):
        if re.search(r"[/=$(\"']", shell["program"]) or team.is_shell_command(shell["program"]):
            prompt.in_background(line.strip(), lambda is_cancelled: _run_shell(prompt, shell["command"], is_cancelled))
            return ""
        note = f"There is no program {shell['program']}"
    elif _SHELL_LINE.match(line.strip()):
        note = "A command has only one line"
    if prompt.owner == USER:
        raise SwarmError(f"{note}." if note else "Say who it is for: @NAME TEXT, or @all TEXT. See /help.")
    receipt = team.send(prompt.owner, line)
    if note:
        return f"{note}, so the line was sent as text."
    return "" if receipt.outcome == "woke" else str(receipt)


def _is_member(team: Team, name: str) -> bool:
    try:
        return bool(team.member(name))
    except SwarmError:
        return False


def _is_address(prompt: Prompt, word: str) -> bool:
    """A misspelt name counts, so that it is refused. `@property` and `@src/app.py` do not."""
    if is_everyone(word) or word.startswith(("uds:", "bridge:")) or _is_member(prompt.team, word):
        return True
    if os.path.exists(prompt.team.folder_of(prompt.owner) / word):
        return False
    names = [member.name.lower() for member in prompt.team.info.members]
    return prompt.owner == USER or bool(get_close_matches(word.lower(), names, cutoff=0.65))


def _is_prose(team: Team, command: Command, rest: str) -> bool:
    """As in "/status returns 500" or "/clear the cache first"."""
    words = rest.split()
    if command.takes == "text" or not words or (len(words) == 1 and command.takes != "nothing"):
        return False
    return not (command.takes == "names" and _is_member(team, words[0]))


def _check_invocation(prompt: Prompt, word: str, rest: str) -> None:
    skills = prompt.team.skills(prompt.owner)
    skill = match_skill(skills, word)
    if skill is None and word in ("/exit", "/quit") and not rest:
        raise SwarmError("To leave the team running, detach from tmux. To stop it, type /shutdown.")
    if skill is None and word[1:].isalpha() and not os.path.exists(word):
        known = [*COMMANDS, *(one.name for one in skills if not one.error)]
        if near := get_close_matches(word[1:], known, 1, cutoff=0.75):
            as_text = f" To send it as text, begin with @{prompt.owner}." if rest and prompt.owner != USER else ""
            raise SwarmError(f"There is no command {word}. Is /{near[0]} meant?{as_text}")
        if not rest:
            raise SwarmError(f"There is no command {word}. See /help.")
    if skill and not skill.for_person:
        raise SwarmError(f"{word} is a skill that only agents load.")
    if skill and prompt.owner == USER:
        raise SwarmError(f"Say who it is for: @NAME {word} ...")


def _run_shell(prompt: Prompt, command: str, is_cancelled: Callable[[], bool]) -> str:
    def show(text: str) -> None:
        prompt.show([Text(visible_output(line.rstrip("\r").rpartition("\r")[2])) for line in text.split("\n")])

    prompt.show([Text(visible_output(f"$ {command}"), "bold")])
    status = prompt.team.run_shell(command, prompt.team.folder_of(prompt.owner), show, is_cancelled)
    if status:
        raise SwarmError(f"It exited with status {status}.")
    return "Stopped." if status is None else ""
