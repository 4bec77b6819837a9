"""Running git on swarm's own account."""

import os
import subprocess
from pathlib import Path

from swarm.config.key_names import key_names
from swarm.permissions.trust import git_environment
from swarm.providers import without_credentials
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.text import storable

# An agent can write what hooks would run, and these commands pass no gate of their own.
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "rerere.enabled=false"),
    *("submodule.recurse=false", "core.logAllRefUpdates=true", "protocol.version=2"),
    *("core.fsync=committed,reference", "core.fsyncMethod=batch"),  # a commit that was reported survives a power cut
)
REBASING_IN_SANDBOX = "swarm-rebasing"  # in a worktree's git folder
KEPT_FROM_SANDBOX = "refs/worktree/sandbox"  # the stashes and the other branches that an agent has there
SWARM_IDENTITY = {
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "swarm"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "swarm@localhost"),
}


def _run(
    cwd: str | Path, arguments: tuple[str, ...], env: dict[str, str] | None, stdin: str | bytes, detached: bool
) -> subprocess.CompletedProcess[bytes]:
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    own = without_credentials(git_environment(cwd), ["OPENAI_*", *key_names(swarm_home())])  # it runs filters
    pipe = subprocess.PIPE
    # Not subprocess.run, which kills git on Ctrl-C, so that its locks stay.
    process = subprocess.Popen(
        command, cwd=cwd, env=own | (env or {}), stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=detached
    )
    printed, complaint = process.communicate(os.fsencode(stdin))
    return subprocess.CompletedProcess(command, process.returncode, printed, complaint)


def attempt(
    cwd: str | Path, *arguments: str, env: dict[str, str] | None = None, stdin: str | bytes = "", detached: bool = False
) -> subprocess.CompletedProcess[str]:
    done = _run(cwd, arguments, env, stdin, detached)
    return subprocess.CompletedProcess(done.args, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))


def git(
    cwd: str | Path, *arguments: str, env: dict[str, str] | None = None, stdin: str | bytes = "", detached: bool = False
) -> str:
    done = attempt(cwd, *arguments, env=env, stdin=stdin, detached=detached)
    if done.returncode:
        verb = next(word for word in arguments if not word.startswith("-") and "=" not in word)
        raise SwarmError(storable(f"git {verb} failed: {' '.join((done.stderr or done.stdout).split())}"))
    return done.stdout.removesuffix("\n")


def raw_output(cwd: str | Path, *arguments: str, env: dict[str, str] | None = None, stdin: str = "") -> bytes:
    return _run(cwd, arguments, env, stdin, detached=False).stdout


def listing(cwd: str | Path, *arguments: str) -> list[str]:
    """For a command that was given -z."""
    return git(cwd, *arguments).split("\0")[:-1]


def succeeds(cwd: str | Path, *arguments: str) -> bool:
    return attempt(cwd, *arguments).returncode == 0


def is_ancestor(cwd: str | Path, older: str, newer: str) -> bool:
    return succeeds(cwd, "merge-base", "--is-ancestor", older, newer)


def has_commit(cwd: str | Path, commit: str) -> bool:
    return succeeds(cwd, "cat-file", "-e", f"{commit}^{{commit}}")


def git_path(cwd: str | Path, name: str) -> Path:
    """A file in git's own folder for the checkout whose top this is."""
    pointer = Path(cwd, ".git")
    if pointer.is_dir():
        return pointer / name
    return Path(cwd, os.fsdecode(pointer.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n"), name)


def checkout_of(folder: Path) -> Path:
    if not succeeds(folder, "rev-parse", "--verify", "HEAD"):
        raise SwarmError(f"A worktree needs a git repository with a commit, and {folder} is not in one.")
    return Path(git(folder, "rev-parse", "--show-toplevel"))


def common_folder(folder: Path) -> Path | None:
    done = attempt(folder, "rev-parse", "--git-common-dir")
    return None if done.returncode else (folder / done.stdout.removesuffix("\n")).resolve()


def hooks_folder(checkout: Path) -> Path:
    configured = git(checkout, "config", "--type=path", "--get-all", "core.hooksPath").split("\n")[:-1]  # but our own
    return checkout / configured[-1] if configured else Path(common_folder(checkout) or checkout, "hooks")


def identity_for(cwd: str | Path) -> dict[str, str]:
    if succeeds(cwd, "var", "GIT_COMMITTER_IDENT") and succeeds(cwd, "var", "GIT_AUTHOR_IDENT"):
        return {}
    return SWARM_IDENTITY


def current_branch(cwd: str | Path) -> str:
    """Empty on a detached head."""
    return git(cwd, "branch", "--show-current")


def is_clean(cwd: str | Path) -> bool:
    return not git(cwd, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")


def is_rebasing(cwd: str | Path) -> bool:
    return any(git_path(cwd, name).exists() for name in ("rebase-merge", "rebase-apply", REBASING_IN_SANDBOX))
