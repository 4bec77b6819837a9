"""Finding the programs that swarm runs on its own account, where no sandboxed command can have put them.

A project's `node_modules/.bin` or `.venv/bin` is often first on the PATH. So each folder that a sandbox has let
commands write is noted under SWARM_HOME, and stays noted for as long as it exists: so does whatever they left in it.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.paths import passes_through, swarm_home

_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "NODE_PATH")


def sandbox_record(folder: Path, kind: str) -> Path:
    """One of the files that are kept about a sandboxed folder."""
    return swarm_home() / "sandboxed" / f"{derived_id('', str(folder), length=16)}.{kind}"


def note_sandboxed(folder: Path) -> None:
    if (record := sandbox_record(folder, "folder")).exists():
        return
    make_private_folder(record.parent)
    for gone in (other for other in sandboxed_folders() if not other.exists()):
        for file in record.parent.glob(sandbox_record(gone, "*").name):
            file.unlink(missing_ok=True)
    replace_file(record, os.fsencode(folder))


@cache
def _folder_in(record: str) -> Path:
    return Path(os.fsdecode(Path(record).read_bytes()))


def sandboxed_folders() -> list[Path]:
    found = []
    with suppress(FileNotFoundError), os.scandir(swarm_home() / "sandboxed") as records:
        for record in records:
            with suppress(FileNotFoundError):
                if record.name.endswith(".folder"):
                    found.append(_folder_in(record.path))
    return found


def sandboxed_folders_around(path: Path) -> list[Path]:
    return [folder for folder in sandboxed_folders() if path.is_relative_to(folder)]


def leads_through(path: str | Path, folders: list[Path]) -> bool:
    """Whether following a path passes through one of the folders, so that a link there could send it anywhere."""
    starts = tuple(f"{str(folder).rstrip('/')}/" for folder in folders)
    return bool(starts) and passes_through("/", str(path), lambda step: f"{step}/".startswith(starts))


def trusted_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Without the sandboxed folders in any search path."""
    trusted, folders = dict(env), sandboxed_folders()
    for name in _SEARCH_PATHS if folders else ():
        entries = trusted.pop(name, "").split(os.pathsep)
        if kept := [entry for entry in entries if os.path.isabs(entry) and not leads_through(entry, folders)]:
            trusted[name] = os.pathsep.join(kept)
    return trusted


def find_program(name: str) -> str | None:
    search = {"PATH": os.environ.get("PATH", os.defpath)}
    return shutil.which(name, path=trusted_environment(search).get("PATH", os.defpath))
