"""Unified diffs, for people to read."""

import difflib
import re
from operator import eq

_CONTEXT = 3  # as many lines as difflib shows around a change


def diff(before: str | None, after: str | None, name: str) -> str:
    """difflib is given only the stretch that differs, since it is slow on a long file."""
    old, new = _lines(before), _lines(after)
    head = max(_shared_start(old, new) - _CONTEXT, 0)
    old, new = old[head:], new[head:]
    tail = max(_shared_start(old[: _CONTEXT - 1 : -1], new[: _CONTEXT - 1 : -1]) - _CONTEXT, 0)
    old_name, new_name = ("/dev/null" if text is None else name for text in (before, after))
    lines = difflib.unified_diff(old[: len(old) - tail], new[: len(new) - tail], old_name, new_name, lineterm="")
    return "\n".join(_shifted(line, head) if line.startswith("@@") else line for line in lines)


def _lines(text: str | None) -> list[str]:
    return text.removesuffix("\n").removesuffix("\r").replace("\r\n", "\n").split("\n") if text else []


def _shared_start(old: list[str], new: list[str]) -> int:
    return next((at for at, same in enumerate(map(eq, old, new)) if not same), min(len(old), len(new)))


def _shifted(hunk_header: str, lines: int) -> str:
    return re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + lines), hunk_header)
