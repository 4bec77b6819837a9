"""Running the person's commit hooks and their check on work that is about to land.

They run in a worktree of their own, which holds exactly the commit: no file that the author forgot to add, and none
that it has changed since.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from swarm.workspace import copying, environments, submodules, virtualenvs
from swarm.workspace.git import attempt, common_folder, git, git_path, hooks_folder
from swarm.workspace.processes import bash, end_of, in_folder, run_tethered
from swarm.workspace.replay import Commit
from swarm.workspace.sandbox.layout import Needs
from swarm.workspace.sandbox.session import Sandbox, confined_by
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import open_to_append, size_of
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import some_of

TIMEOUT = 3600
MAX_OUTPUT = 256 * 1024 * 1024
_HOOKS = ("pre-commit", "commit-msg")


class CheckFailed(SwarmError):
    pass


def commit_hooks(checkout: Path) -> dict[str, Path]:
    """As the checkout has them, so that work cannot change the hooks that judge it."""
    folder = hooks_folder(checkout)
    return {name: folder / name for name in _HOOKS if (folder / name).is_file() and os.access(folder / name, os.X_OK)}


def check_out(tree: Worktree, kept: list[str], commit: str, author: Worktree) -> None:
    """Put the check's worktree at a commit. Of untracked files only `kept` stay, and caches that say what they are."""
    folder = Path(tree.path)
    git_path(folder, "index.lock").unlink(missing_ok=True)  # nobody else runs git here, so it is from a kill
    git(folder, "checkout", "--quiet", "--force", "--detach", commit, "--")
    for name in environments.untracked(folder):
        is_kept = any(Path(name).is_relative_to(other) for other in kept) and "__pycache__" not in name
        holds_kept = any(Path(other).is_relative_to(name) and other != name for other in kept)
        is_environment = environments.find(folder, [name], follow_links=False)
        if not (is_kept or holds_kept or is_environment or os.path.exists(folder / name / "CACHEDIR.TAG")):
            copying.remove(folder / name)
    if submodules.links(folder, commit):
        for clone, _ in list(submodules.repositories(folder, Path(author.path)))[1:]:
            git(clone, "reset", "--quiet", "--hard")
            git(clone, "clean", "--quiet", "-dx", "--force")
        submodules.follow_index(folder, Path(author.path))


def update_packages(tree: Worktree, author: Worktree, donor: Worktree | None, *, has_new_packages: bool) -> None:
    """Each environment is the author's if its work needs that, else the donor's, else the checkout's.

    The donor is the worktree whose work last brought new packages to the branch.
    """
    folder, originals = Path(tree.path), environments.originals(tree)
    own, donated = environments.of_worktree(author), environments.of_worktree(donor) if donor else {}
    for name in own.keys() | donated.keys() | originals.keys():
        if name in originals:
            is_changed = name in own and environments.packages_in(own[name]) != environments.packages_in(
                originals[name]
            )
            needs_own = is_changed and (has_new_packages or bool(_frozen(originals[name], tree)))
        else:
            needs_own = name in own and (
                has_new_packages or not (name in donated or (tree.setup and (folder / name).exists()))
            )
        if needs_own:
            environments.replace_environment(folder, name, own[name], {author.path: tree.path}, may_share=False)
        elif donor and name in donated:
            environments.replace_environment(folder, name, donated[name], {donor.path: tree.path}, may_share=False)
        elif name in originals:
            environments.replace_environment(folder, name, originals[name], tree.moved, may_share=True)


def _frozen(environment: Path, tree: Worktree) -> list[str]:
    sites = virtualenvs.site_packages(environment)
    return [name for top in (tree.checkout, tree.path) for name in virtualenvs.frozen_installs(sites, Path(top))]


def doubts(tree: Worktree) -> list[str]:
    """Why a check that passes there may prove nothing."""
    return [
        f"Warning: the check may not have tested this work, since {name} has {some_of(frozen)} installed as a copy."
        for name in tree.environments
        if (frozen := _frozen(Path(tree.path, name), tree))
    ]


@dataclass(frozen=True)
class Checker:
    """Runs commands in the check's worktree, once that is at the commit."""

    folder: Path
    cwd: Path  # of the check
    env: dict[str, str]
    log: Path  # which holds the output of the last command
    doubts: list[str]
    sandbox: Sandbox | None
    is_cancelled: Callable[[], bool]

    def run_check(self, command: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self._run(f"The check, `{command}`,", bash(command), self.cwd, self.env, Path(scratch).resolve(), [])

    def run_hooks(
        self, hooks: dict[str, Path], line: list[Commit], branch: str, onto: str, commit: str
    ) -> list[Commit]:
        """pre-commit sees all the work as one staged change. Gives the commits as commit-msg has left them."""
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name).resolve()
            env = self.env | self._repository_for_hooks(scratch / "git", branch, onto)
            folders = [path.parent for hook in hooks.values() for path in (hook, hook.resolve())]
            readable = [folder.parent if folder.name == "_" else folder for folder in folders]  # husky's are above
            if hook := hooks.get("pre-commit"):
                self._run("The pre-commit hook", [str(hook)], self.folder, env, scratch, readable)
                self._refuse_changes(commit)
            if not (hook := hooks.get("commit-msg")):
                return line
            checked, file = [], scratch / "COMMIT_EDITMSG"
            for one in line:
                copying.remove(file)
                file.write_bytes(os.fsencode(f"{one.message}\n"))
                what = f"The commit-msg hook, on {one.subject!r},"
                self._run(what, [str(hook), str(file)], self.folder, env, scratch, readable)
                checked.append(
                    one if file.is_symlink() else replace(one, message=os.fsdecode(file.read_bytes()).strip())
                )
            return checked

    def _repository_for_hooks(self, own: Path, branch: str, onto: str) -> dict[str, str]:
        """A throwaway one, on the branch and with the work staged. Hook managers stash, also in the sandbox."""
        common = common_folder(self.folder)
        git(self.folder, "clone", "--quiet", "--mirror", "--shared", "--template=", "--", str(common), str(own))
        env = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(self.folder)}
        git(self.folder, "config", "core.bare", "false", env=env)
        git(self.folder, "config", "include.path", f"{common}/config", env=env)
        if branch:
            git(self.folder, "symbolic-ref", "HEAD", f"refs/heads/{branch}", env=env)
        git(self.folder, "update-ref", *([] if branch else ["--no-deref"]), "HEAD", onto, env=env)
        for index in git_path(self.folder, "").glob("*index*"):
            shutil.copy2(index, own)
        return env

    def _refuse_changes(self, commit: str) -> None:
        """What a formatter made of the work has been neither approved nor tested, so its author must take it over."""
        changes = attempt(
            self.folder, "diff", "--no-ext-diff", "--no-color", "--ignore-submodules", commit, "--"
        ).stdout
        if changes:
            self.log.write_bytes(os.fsencode(changes))
            raise CheckFailed("The pre-commit hook changed files. The same changes must be made in the work.")

    def _run(
        self, what: str, argv: list[str], cwd: Path, env: dict[str, str], scratch: Path, readable: list[Path]
    ) -> None:
        argv = in_folder(cwd, argv)
        deadline = time.monotonic() + TIMEOUT

        def must_stop() -> bool:
            return self.is_cancelled() or time.monotonic() > deadline or size_of(self.log) > MAX_OUTPUT

        self.log.unlink(missing_ok=True)
        with open_to_append(self.log) as output:
            with confined_by(self.sandbox, argv, env, Needs(readable=readable, writable=[scratch])) as command:
                status = run_tethered(command.launch, self.folder, output, must_stop)
                command.failure = end_of(self.log) if status else None
            output.write(command.notes_text.encode())
        if self.is_cancelled():
            raise SwarmError("The merge was interrupted, and nothing has landed.")
        if status is None:
            raise CheckFailed(f"{what} was stopped: it may take an hour, and print 256 MB.")
        if status:
            raise CheckFailed(f"{what} failed with status {status}.")
