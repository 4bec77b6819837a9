"""Keeping swarm's own git, which runs outside the sandbox, from obeying a repository that a command has made."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from swarm.permissions.paths import PACKAGE_FOLDERS
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id, new_id
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.programs import sandbox_record, sandboxed_folders, sandboxed_folders_around, trusted_environment

_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# git has no switch for this. It asks each nested repository for its status, which runs that repository's filters.
_NO_NESTED_STATUS = '#!/bin/sh\n[ "$1" = status ] && exit 0\nexec {} "$@"\n'


def known_entries(folder: Path) -> dict[str, str] | None:
    """The protected entries that a folder had before the commands that now run in it. None if none are running.

    The sandbox's guard keeps this.
    """
    with suppress(FileNotFoundError):
        return dict(json.loads(sandbox_record(folder, "known").read_bytes()))
    return None


def is_planted(path: Path) -> bool:
    """Whether a `.git` may be the work of a sandboxed command."""
    for folder in sandboxed_folders_around(path):
        is_in_package = any(step in PACKAGE_FOLDERS for step in path.relative_to(folder).parts)
        is_unwatched = path.parent.resolve() != path.parent or is_in_package
        if is_unwatched or ((known := known_entries(folder)) is not None and str(path) not in known):
            return True
    return False


def repository_top(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if is_repository(top)), None)


def is_repository(folder: Path) -> bool:
    return (folder / ".git").exists() and not is_planted(folder / ".git")


@cache
def _git_on(search_path: str) -> str | None:
    return shutil.which("git", path=search_path)


@cache
def _helpers_of(git: str) -> str:
    return os.fsdecode(subprocess.run([git, "--exec-path"], capture_output=True, check=False).stdout).strip()


def git_environment(cwd: str | Path) -> dict[str, str]:
    env = {name: value for name, value in trusted_environment(os.environ).items() if name not in _NOT_INHERITED}
    cwd, start = Path(cwd), f"{cwd}/"
    is_sandboxed = any(start.startswith(f"{one}/") or f"{one}/".startswith(start) for one in sandboxed_folders())
    if not (is_sandboxed and (git := _git_on(env.get("PATH", os.defpath)))):
        return env
    script = _NO_NESTED_STATUS.format(shlex.quote(git))
    if not (wrapper := swarm_home() / "sandboxed" / derived_id("", script) / "git").exists():
        make_private_folder(wrapper.parent)
        replace_file(draft := wrapper.with_name(new_id(".draft-")), script)
        draft.chmod(0o700)
        draft.replace(wrapper)
    env |= {"GIT_EXEC_PATH": str(wrapper.parent), "PATH": f"{env.get('PATH', os.defpath)}:{_helpers_of(git)}"}
    nearest = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None)
    return env | {"GIT_DIR": os.devnull} if nearest and is_planted(nearest / ".git") else env
