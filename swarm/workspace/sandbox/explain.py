"""Telling an agent which part the sandbox had in a command's failure."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from swarm.workspace.sandbox.mounts import View
from swarm_teamfiles.text import some_of

_WORD = re.compile(r"""[^\s'"`‘’:,;|&<>()\[\]=]+""")  # noqa: RUF001
_WRITE_FAILED = re.compile(r"read-only file ?system|resource busy|EROFS|EBUSY", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"could not resolve|name resolution|network is unreachable|EAI_AGAIN|ENOTFOUND|ENETUNREACH|unknown ?host",
    re.IGNORECASE,
)
_NO_SERVER = re.compile(r"connection refused|ECONNREFUSED|(failed to|could ?n.t) connect", re.IGNORECASE)
_MOST_WORDS = 1000


def causes(view: View, cwd: Path, text: str, withheld: Collection[str], denied_in_git: str) -> list[str]:
    """`text` is the command and the end of its output. Only what it mentions is named."""
    words = list(dict.fromkeys(word.rstrip(".") for word in _WORD.findall(text)))[:_MOST_WORDS]
    paths = [Path(os.path.normpath(cwd / re.sub(r"^(~|\$HOME)/", f"{Path.home()}/", word))) for word in words]
    found = []
    if hidden := [str(path) for path in dict.fromkeys(paths) if _is_hidden(view, path)]:
        found.append(f"These are hidden from it: {some_of(hidden)}.")
    if _WRITE_FAILED.search(text):
        found.append(_what_is_writable(view, words))
    if variables := [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", text)]:
        found.append(f"These variables are left out of it, since they look like credentials: {some_of(variables)}.")
    if denied_in_git and "git" in text:
        found.append(
            f"The repository is hidden from it, since it holds {denied_in_git}, which a rule protects. Plain git "
            "commands that only read still work, when they are run alone."
        )
    if _NO_NETWORK.search(text):
        found.append("It reaches other machines only through the HTTP proxy in $https_proxy, and has no DNS or SSH.")
    if _NO_SERVER.search(text):
        found.append("Its localhost is your own: it has only the servers that your commands have started.")
    return found


def _is_hidden(view: View, path: Path) -> bool:
    mount = view.mount_over(path)
    if (
        mount is None
        or view.shows(path)
        or any(other.is_relative_to(path) for other in view.mounts if other != mount.path)
    ):
        return False
    if mount.kind == "own":
        return os.path.lexists(path) and not os.path.lexists(Path(mount.source or "", path.relative_to(mount.path)))
    return mount.kind == "hide" or (path != mount.path and os.path.lexists(path))


def _what_is_writable(view: View, words: list[str]) -> str:
    if view.mounts[view.folder].kind == "read":
        return "You may not edit the project, so it is read-only there. Only /tmp and scratch can be written."
    steps = {step for word in words for step in word.split("/")}
    covered = [path.relative_to(view.folder) for path in view.mounts if view.folder in path.parents]
    named = [str(path) for path in covered if steps.intersection(path.parts)]
    protected = f" These cannot be changed, nor their folders moved: {some_of(named)}." if named else ""
    return f"Only {view.folder}, /tmp, ~/.cache and scratch can be written in it.{protected}"
