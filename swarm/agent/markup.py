"""The tags around what enters a conversation. Text inside cannot open or close one."""

import html
import re
from pathlib import Path

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import new_id

MAX_RESULT = 30_000


def escape(text: str) -> str:
    """Only what must be, so that code in a message stays readable."""
    return re.sub(r"&(?=lt;|amp;)", "&amp;", text).replace("<", "&lt;")


def tagged(tag: str, text: str, attributes: dict[str, str | None] | None = None) -> str:
    shown = "".join(f' {name}="{html.escape(value)}"' for name, value in (attributes or {}).items() if value)
    return f"<{tag}{shown}>\n{escape(text)}\n</{tag}>"


def notice(text: str) -> str:
    return tagged("notice", text)


def abridge(text: str, whole: Path | str, limit: int = MAX_RESULT) -> str:
    """The start and the end of a text, and where the whole is."""
    gap = f"\n\n[... cut to {limit:,} characters. The whole is in {whole} ...]\n\n"
    room = max(limit - len(gap), 2) // 2
    return text[:room] + gap + text[-room:]


def bounded(text: str, folder: Path, limit: int = MAX_RESULT) -> str:
    """A text within a limit. The whole of a longer one goes to a file."""
    if len(text) <= limit:
        return text
    path = folder / f"{new_id('o')}.txt"
    try:
        replace_file(path, text)
    except SwarmError as error:
        return abridge(text, f"no file ({error})", limit)
    return abridge(text, path, limit)
