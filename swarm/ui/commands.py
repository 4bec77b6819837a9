"""What a line typed into a pane does. Each calls the operation that the command line does."""

from collections.abc import Callable

from swarm.permissions.modes import MODES
from swarm.team import shutdown
from swarm.team.consent import answers, policy
from swarm.team.mail import routing
from swarm.team.members import hiring
from swarm.team.members.terms import Hire
from swarm.team.work import task_control
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store

KEYS = """@NAME TEXT, @all TEXT: send mail
y, a, n [REASON]: answer the request that the console shows: yes, always, no
Esc: interrupt · Ctrl-G: move the running task to the background
Ctrl-C twice: stop this member · Alt-Enter: new line"""


def _split(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest)


def _send(store: Store, to: str, text: str) -> str:
    return "\n".join(map(str, routing.send(store, store.read().person, to, text)))


def _answer(approve: bool, *, always: bool = False) -> Callable[[Store, str], str]:
    def command(store: Store, rest: str) -> str:
        id, reason = _split(rest)
        person = store.read().person
        return str(answers.answer(store, person, id, approve=approve, reason=reason or None, always=always))

    return command


def _spawn(store: Store, rest: str) -> str:
    name, prompt = _split(rest)
    return f"{hiring.hire(store, store.read().person, Hire(name, prompt)).name} has started."


def _mode(store: Store, rest: str) -> str:
    mode, name = _split(rest)
    if mode not in MODES:
        raise SwarmError(f"The modes are: {', '.join(MODES)}.")
    policy.set_mode(store, store.read().person, mode, name or None)
    return f"{name or 'The team'} is now in mode {mode}."


def _shutdown(store: Store, rest: str) -> str:
    outcome = shutdown.shut_down(store, store.read().person, rest.split(), timeout=0)
    return f"Asked {', '.join(outcome.working + outcome.stopped) or 'everyone'} to shut down."


def _background(store: Store, name: str) -> str:
    return f"Now in the background: {', '.join(task_control.move_to_background(store, store.read().person, name))}."


def _help(_store: Store, _rest: str) -> str:
    return "\n".join([*(f"/{name} {usage}" for name, (usage, _) in COMMANDS.items()), KEYS])


COMMANDS: dict[str, tuple[str, Callable[[Store, str], str]]] = {
    "approve": ("ID", _answer(True)),
    "always": ("ID", _answer(True, always=True)),
    "deny": ("ID [REASON]", _answer(False)),
    "spawn": ("NAME [PROMPT]", _spawn),
    "mode": ("MODE [NAME]", _mode),
    "shutdown": ("[NAME...]", _shutdown),
    "background": ("NAME", _background),
    "help": ("", _help),
}


def run_line(store: Store, owner: str, line: str) -> str:
    """Plain text goes to the pane's owner. Gives what to tell the person."""
    word, rest = _split(line)
    if word.startswith("@"):
        return _send(store, word[1:].rstrip(":,"), rest)
    if word.startswith("/") and word[1:].isalpha():
        if word[1:] not in COMMANDS:
            raise SwarmError(f"There is no command {word}. See /help.")
        usage, command = COMMANDS[word[1:]]
        if usage[:1].isalpha() and not rest:
            raise SwarmError(f"Write {word} {usage}")
        return command(store, rest)
    if owner == USER:
        raise SwarmError("Say who it is for: @NAME TEXT, or @all TEXT. See /help.")
    (receipt,) = routing.send(store, store.read().person, owner, line)
    return "" if receipt.outcome == "woke" else str(receipt)
