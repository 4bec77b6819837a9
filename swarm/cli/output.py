"""Printing. Other people's text is shown and never obeyed."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from swarm_teamfiles.text import visible


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def say(text: str) -> None:
    print(visible(text), flush=True)


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr, flush=True)


def say_json(value: object, *, indent: int | None = 2) -> None:
    # Only control characters and their like are escaped, so that the output is safe in a terminal too.
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    print(text if visible(text) == text else json.dumps(value, indent=indent), flush=True)


def report(as_json: bool, value: object, text: str) -> None:
    if as_json:
        say_json(value)
    else:
        say(text)


@contextmanager
def wait_line() -> Iterator[Callable[[list[str]], None]]:
    """Gives a function that says, in one line on a terminal, whom a long wait is for."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda names: status.update(Text(visible(f"Waiting for {', '.join(names)}") if names else ""))
