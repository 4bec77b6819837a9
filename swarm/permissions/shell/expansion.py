"""The words that bash would make of a word."""

import glob
import os
import re
from itertools import islice
from pathlib import Path

from swarm.permissions.shell.syntax import NotPlain, Word

MAX_MATCHES = 2000


def expand(word: Word, cwd: Path) -> list[str]:
    words = _globbed(word, cwd)
    if any(_depends_on_process(str(cwd), path) for path in {word.value, *words}):
        raise NotPlain
    return words


def _depends_on_process(folder: str, path: str) -> bool:
    """A path through /proc or /dev, by any link, can lead elsewhere for the command than it does for us."""
    pending, hops = path.split("/")[::-1], 0
    folder = "/" if path.startswith("/") else folder
    while pending:
        step = os.path.normpath(os.path.join(folder, pending.pop()))
        if step in ("/proc", "/dev") or hops > 40:
            return True
        if os.path.islink(step):
            target, hops = os.readlink(step), hops + 1
            pending += target.split("/")[::-1]
            step = "/" if target.startswith("/") else folder
        folder = step
    return False


def _globbed(word: Word, cwd: Path) -> list[str]:
    """Only where Python's glob and bash's agree."""
    bare, value = word.unquoted, word.value
    if re.search(r"(^|[=:])~", bare):
        raise NotPlain
    if not glob.has_magic(bare):
        return [value]
    # bash matches `..` with `.*`, sorts ranges by locale and may count bytes for `?`.
    dotted = any(part.startswith(".") and glob.has_magic(part) for part in value.split("/"))
    if dotted or "[" in bare or (bare != word.raw and glob.has_magic(re.sub(r"[*?]", "", value))):
        raise NotPlain
    if bare.count("*") + bare.count("?") != value.count("*") + value.count("?"):
        raise NotPlain
    matches = sorted(islice(glob.iglob(value, root_dir=cwd), MAX_MATCHES + 1))
    wider = list(islice(glob.iglob(value.replace("?", "*"), root_dir=cwd), MAX_MATCHES + 1)) if "?" in value else []
    if max(len(matches), len(wider)) > MAX_MATCHES or not all(match.isascii() for match in wider):
        raise NotPlain
    # The order is the locale's, so it must not matter: no match may pass for a flag.
    if any(match.startswith("-") for match in matches):
        raise NotPlain
    return matches or [value]
