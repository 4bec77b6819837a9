"""The project's own instructions for agents."""

from dataclasses import replace

from swarm.permissions.paths import PathJudge
from swarm_teamfiles.paths import folders_up_to_git_root

MAX_CHARACTERS = 100_000


def project_instructions(paths: PathJudge) -> list[str]:
    """AGENTS.md, or else CLAUDE.md, of each folder from the git root down to the working one.

    A link does not bring in a file that could not be read unasked.
    """
    folders = folders_up_to_git_root(paths.place.cwd)
    repository = PathJudge(paths.policy, replace(paths.place, cwd=folders[-1]))
    found = []
    for folder in reversed(folders):
        for path in (folder / "AGENTS.md", folder / "CLAUDE.md"):
            if path.is_file() and repository.may_read(path):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    found.append(f"# The project's instructions, from {path}\n\n{file.read(MAX_CHARACTERS)}")
                break
    return found
