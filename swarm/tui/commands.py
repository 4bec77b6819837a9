"""The commands of a pane, such as /status."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from rich.console import RenderableType
from rich.text import Text

import swarm
from swarm import Request, Team
from swarm.display import phrases
from swarm.display.diffs import Line, diff_lines, plain_lines
from swarm.permissions.access import MODES
from swarm.providers.base import EFFORTS
from swarm.tui import render, summaries
from swarm.tui.answers import KEYS, OFFER_KEYS, Answer
from swarm.tui.document import Document
from swarm.tui.help import help_text
from swarm.tui.report import report_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import visible_output

_MOST_DIFF_LINES = 400
_REQUEST_ID = re.compile(r"r(?=[a-z]*\d)[a-z0-9]{8}")


@dataclass(frozen=True)
class Prompt:
    """Where a line was typed."""

    team: Team
    owner: str
    request: Request | None  # that was showing
    columns: int
    rows: int
    show: Callable[[Iterable[RenderableType]], None]
    clear: Callable[[], object]
    # Runs what takes long beside the lines that follow. It is given a way to ask whether Esc was pressed.
    in_background: Callable[[str, Callable[[Callable[[], bool]], str]], None]

    def show_table(self, text: str) -> str:
        self.show(map(Text.from_ansi, text.split("\n")))
        return ""

    def agent(self, name: str, command: str) -> str:
        """The one that was named, or else the pane's own."""
        if not name and self.owner == USER:
            raise SwarmError(f"Say for whom: /{command} NAME")
        return self.team.member(name or self.owner).name


@dataclass(frozen=True)
class Command:
    usage: str
    does: str
    run: Callable[[Prompt, str], str]
    takes: Literal["nothing", "name", "names", "word", "text"] = "text"


def first_word(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest)


def _answer(prompt: Prompt, rest: str, *, answer: Answer) -> str:
    word, after = first_word(rest)
    if word and not after and prompt.team.info.find(word):
        return answer.give(prompt.team, prompt.team.request_from(word).id)
    is_open = any(request.id == word for request in prompt.team.requests())
    if is_open or _REQUEST_ID.fullmatch(word) or (word and answer.approve):
        return replace(answer, reason=after or None).give(prompt.team, word)
    if prompt.request is None:
        raise SwarmError("No request is showing here. Give its id, or press Ctrl-Q.")
    return replace(answer, reason=rest or None).give(prompt.team, prompt.request.id)


def _spawn(prompt: Prompt, rest: str) -> str:
    name, text = first_word(rest)
    prompt.team.spawn(name, text)
    return f"{name} has started."


def _mode(prompt: Prompt, rest: str) -> str:
    mode, name = first_word(rest)
    if mode not in MODES:
        raise SwarmError(f"The modes are: {', '.join(MODES)}.")
    prompt.team.set_mode(mode, name or None)
    return f"{name or 'The team'} is now in mode {mode}."


def _model(prompt: Prompt, rest: str) -> str:
    team, words = prompt.team, rest.split()
    if not words:
        own = [f"{agent.name} uses {agent.model}." for agent in team.info.agents if agent.model]
        return " ".join([f"The team uses {team.info.model}.", *own])
    effort = next((level for level in EFFORTS if len(words) > 1 and words[-1] == level), None)
    model, *names = [word for word in words[: -1 if effort else None] if word != "--effort"]
    if len(names) > 1:
        raise SwarmError("Write /model MODEL [NAME] [EFFORT]")
    return str(team.set_model(model, *names, effort=effort))


def _sandbox(prompt: Prompt, state: str) -> str:
    if state not in ("on", "off"):
        raise SwarmError("Write /sandbox on or /sandbox off.")
    prompt.team.set_sandbox(state == "on")
    return "\n".join([f"The sandbox is {state}.", *prompt.team.sandbox_warnings()])


def _shutdown(prompt: Prompt, rest: str) -> str:
    outcome = prompt.team.shutdown(*rest.split(), timeout=0)
    return f"Asked {', '.join(outcome.working + outcome.stopped) or 'everyone'} to shut down."


def _background(prompt: Prompt, name: str) -> str:
    return f"Now in the background: {', '.join(prompt.team.move_to_background(prompt.agent(name, 'background')))}."


def _status(prompt: Prompt, _rest: str) -> str:
    return prompt.show_table(summaries.status_text(prompt.team.status()))


def _cost(prompt: Prompt, _rest: str) -> str:
    return prompt.show_table(summaries.cost_table(prompt.team, brief=prompt.columns < 110))


def _report(prompt: Prompt, _rest: str) -> str:
    digest = prompt.team.digest()
    prompt.team.note_seen(digest.until)
    return prompt.show_table(report_text(digest, prompt.columns, prompt.rows - 3))


def _queue(prompt: Prompt, _rest: str) -> str:
    prompt.team.open_review(prompt.owner)
    return ""


def _diff(prompt: Prompt, name: str) -> str:
    """A console shows everyone's."""
    is_console = prompt.owner in (USER, prompt.team.info.lead.name)
    changes = [one for one in prompt.team.changes(name or (None if is_console else prompt.owner)) if not one.landed]
    lines: list[Line] = []
    for change in changes:
        if len(lines) <= _MOST_DIFF_LINES:
            lines += plain_lines(f"{change.path}, by {phrases.author_of(change)}", "bold")
            lines += diff_lines(change.diff, change.path)
    document = Document(lines[:_MOST_DIFF_LINES], prompt.columns)
    prompt.show(map(document.row, range(len(document) if lines else 0)))
    prompt.show_table(summaries.changes_table(changes))
    return "That is the start of it. Ctrl-Q, then 2, shows all." if len(lines) > _MOST_DIFF_LINES else ""


def _merge(prompt: Prompt, rest: str) -> str:
    names = [prompt.agent(name, "merge") for name in rest.split() or [""]]

    def merge(is_cancelled: Callable[[], bool]) -> str:
        for merged in prompt.team.merge(names, swarm.MergeOptions(is_cancelled=is_cancelled)):
            prompt.show([Text(render.excerpt(str(merged)), "red" if merged.error else "")])
        return ""

    prompt.in_background(f"merging {', '.join(names)}", merge)
    return ""


def _undo(prompt: Prompt, name: str) -> str:
    """Without a name it only says what would go, since that is all of an agent's work and not its last turn."""
    is_named, name = bool(name), prompt.agent(name, "undo")
    if not is_named and (changes := [change for change in prompt.team.changes(name) if not change.landed]):
        prompt.show_table(summaries.changes_table(changes))
        return f"To take all of that back, type /undo {name}"
    undone = prompt.team.undo(name)
    prompt.show([Text(visible_output(phrases.undone_text(undone, name)))])
    undone.raise_failures()
    return ""


def _redo(prompt: Prompt, name: str) -> str:
    redone = prompt.team.redo(prompt.agent(name, "redo"))
    prompt.show([Text(visible_output(phrases.redone_text(redone)))])
    redone.raise_failures()
    return ""


def _compact(prompt: Prompt, rest: str) -> str:
    name, focus = first_word(rest)
    if not prompt.team.info.find(name):
        name, focus = "", rest
    name = prompt.agent(name, "compact")
    prompt.in_background("", lambda _: prompt.team.compact(name, focus=focus or None))
    return ""


def _clear(prompt: Prompt, name: str) -> str:
    name = prompt.team.member(name or prompt.owner).name
    said = prompt.team.compact(name, clear=True) if name != USER else ""
    if name == prompt.owner:
        prompt.clear()
    return said


def _help(prompt: Prompt, topic: str) -> str:
    skills = [skill.name for skill in prompt.team.skills(prompt.owner) if skill.for_person and not skill.error]
    commands = {name: (command.usage, command.does) for name, command in COMMANDS.items()}
    prompt.show(help_text(topic.removeprefix("/"), commands, skills, prompt.columns, prompt.rows))
    return ""


def _answering(usage: str, does: str, answer: Answer) -> Command:
    return Command(usage, does, partial(_answer, answer=answer))


COMMANDS = {
    "status": Command("", "what each member is doing", _status, "nothing"),
    "cost": Command("", "what each agent has cost", _cost, "nothing"),
    "report": Command("", "what happened since you looked", _report, "nothing"),
    "queue": Command("", "open the review, as Ctrl-Q does", _queue, "nothing"),
    "diff": Command("[NAME]", "changes that have not landed", _diff, "name"),
    "merge": Command("[NAME...]", "land a worktree's work", _merge, "names"),
    "undo": Command("[NAME]", "take back all its changes", _undo, "name"),
    "redo": Command("[NAME]", "bring them back", _redo, "name"),
    "compact": Command("[NAME] [FOCUS]", "summarise the conversation", _compact),
    "clear": Command("[NAME]", "forget the conversation", _clear, "name"),
    "spawn": Command("NAME [PROMPT]", "start a teammate", _spawn),
    "shutdown": Command("[NAME...]", "stop them, or the team", _shutdown, "names"),
    "mode": Command("MODE [NAME]", "what runs without asking", _mode),
    "model": Command("[MODEL [NAME] [EFFORT]]", "show or change the model", _model),
    "sandbox": Command("on|off", "switch the sandbox", _sandbox, "word"),
    "background": Command("[NAME]", "as Ctrl-G does", _background, "word"),
    "approve": _answering("[ID]", "answer yes", KEYS["y"]),
    "always": _answering("[ID]", "yes, and add its rule", KEYS["a"]),
    "deny": _answering("[ID] [REASON]", "answer no", KEYS["n"]),
    "edits": _answering("[ID]", "yes, and accept all edits", KEYS[OFFER_KEYS["accept_edits"]]),
    "sandboxed": _answering("[ID]", "yes, and turn the sandbox on", KEYS[OFFER_KEYS["sandbox"]]),
    "help": Command("[keys|skills|COMMAND]", "this", _help, "word"),
}
