"""Running git on swarm's own account."""

import os
import subprocess
from pathlib import Path

from swarm_teamfiles.errors import SwarmError

# An agent can write what hooks would run, and these commands pass no gate of their own.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "rerere.enabled=false")


def attempt(cwd: str | Path, *arguments: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    own = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    return subprocess.run(
        command,
        cwd=cwd,
        env=own | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def git(cwd: str | Path, *arguments: str, env: dict[str, str] | None = None) -> str:
    done = attempt(cwd, *arguments, env=env)
    if done.returncode:
        raise SwarmError(f"git {arguments[0]} failed: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout.removesuffix("\n")


def succeeds(cwd: str | Path, *arguments: str) -> bool:
    return attempt(cwd, *arguments).returncode == 0


def checkout_of(folder: Path) -> Path:
    if not succeeds(folder, "rev-parse", "--verify", "HEAD"):
        raise SwarmError(f"A worktree needs a git repository with a commit, and {folder} is not in one.")
    return Path(git(folder, "rev-parse", "--show-toplevel"))


def common_folder(folder: Path) -> Path | None:
    done = attempt(folder, "rev-parse", "--git-common-dir")
    return None if done.returncode else (folder / done.stdout.removesuffix("\n")).resolve()


def identity_for(cwd: str) -> dict[str, str]:
    if succeeds(cwd, "var", "GIT_COMMITTER_IDENT") and succeeds(cwd, "var", "GIT_AUTHOR_IDENT"):
        return {}
    parts = {"NAME": "swarm", "EMAIL": "swarm@localhost"}
    return {f"GIT_{who}_{part}": value for who in ("AUTHOR", "COMMITTER") for part, value in parts.items()}
