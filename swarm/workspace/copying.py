"""Copying folders to another place, so that the links and paths in them lead to that place too."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from swarm.workspace import holding

_ABSOLUTE_PATH = re.compile(r"""(?:(?<=#!)|(?<=file://)|(?<![\w./!-]))/[^\r\n"':]+""")
_LARGEST_SCRIPT = 1_000_000


class Relocation:
    """Where each of some folders has gone, and with it all that is in it."""

    def __init__(self, moves: Mapping[str, str]) -> None:
        self._moves = moves
        self._real: dict[str, str] = {}

    def of(self, path: str) -> str:
        """The innermost folder that has moved decides. It may be spelt through a link."""
        folder = path
        while folder.startswith("/") and folder.strip("/"):
            if folder not in self._real:
                self._real[folder] = os.path.realpath(folder)
            is_link_to_it = folder == path and os.path.islink(folder)  # which moves with its own folder
            if new := self._moves.get(folder) or (not is_link_to_it and self._moves.get(self._real[folder])):
                return new + path[len(folder) :]
            folder = os.path.dirname(folder)
        return path

    def of_link(self, link: str) -> str:
        """What the copy of a link should hold. A relative one stays so if it still leads to the right place."""
        target = os.readlink(link)
        wanted = self.of(os.path.normpath(os.path.join(os.path.dirname(link), target)))
        reached = os.path.normpath(os.path.join(self.of(os.path.dirname(link)), target))
        return target if reached == wanted else wanted

    def rewrite(self, file: Path) -> None:
        """Change the paths in a script or another text file."""
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _LARGEST_SCRIPT:
            return
        text = os.fsdecode(file.read_bytes())
        if "\0" not in text and (changed := _ABSOLUTE_PATH.sub(lambda found: self.of(found[0]), text)) != text:
            mode = file.stat().st_mode
            file.unlink()  # it may be read-only
            file.write_bytes(os.fsencode(changed))
            file.chmod(mode)


def _never(_: object) -> bool:
    return False


def copy(
    source: str,
    destination: str,
    relocation: Relocation,
    *,
    is_shared: Callable[[os.DirEntry[str]], bool] = _never,
    is_left_out: Callable[[str], bool] = _never,
) -> None:
    """Copy a file, a link or a folder, and follow no link. A shared file becomes a link to its original."""
    parent, name = os.path.split(source)
    copy_file = holding.copy_file if holding.is_exposed(Path(source)) else shutil.copyfile
    pending = [(entry, destination) for entry in os.scandir(parent) if entry.name == name]
    while pending:
        entry, new = pending.pop()
        if is_left_out(entry.path):
            continue
        if entry.is_symlink():
            os.symlink(relocation.of_link(entry.path), new)
        elif entry.is_dir():
            os.mkdir(new)
            pending += [(child, f"{new}/{child.name}") for child in os.scandir(entry.path)]
        elif is_shared(entry):
            os.symlink(entry.path, new)
        elif entry.is_file():
            status = entry.stat()
            copy_file(entry.path, new)
            os.chmod(new, status.st_mode)
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))  # by which compiled code is known to be current


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
