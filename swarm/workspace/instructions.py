"""The project's own instructions for agents."""

from collections.abc import Callable
from pathlib import Path

from swarm_teamfiles.paths import folders_up_to_git_root

MAX_CHARACTERS = 100_000


def project_instructions(cwd: Path, readable: Callable[[Path, Path], bool]) -> list[tuple[Path, str]]:
    """AGENTS.md, or else CLAUDE.md, of each folder from the git root down to this one.

    `readable(file, root)` keeps a link from bringing in a file that the agent could not read unasked.
    """
    folders = folders_up_to_git_root(cwd)
    found = []
    for folder in reversed(folders):
        for path in (folder / "AGENTS.md", folder / "CLAUDE.md"):
            if path.is_file() and readable(path, folders[-1]):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    found.append((path, file.read(MAX_CHARACTERS)))
                break
    return found
