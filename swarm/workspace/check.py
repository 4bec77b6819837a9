"""Running the person's commit hooks and their check on work that is about to land.

They run in a worktree of their own, which holds exactly the commit: no file that the author forgot to add, and none
that it has changed since.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from swarm.workspace import copying, environments, submodules
from swarm.workspace.copying import Relocation
from swarm.workspace.git import attempt, common_folder, git, git_path
from swarm.workspace.processes import bash, run_tethered
from swarm.workspace.replay import Commit
from swarm.workspace.trees import differing
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import open_to_append, size_of
from swarm_teamfiles.schema import Worktree

TIMEOUT = 3600
MAX_OUTPUT = 256 * 1024 * 1024
_HOOKS = ("pre-commit", "commit-msg")
_DECLARES_PACKAGES = re.compile(
    r"(.*/)?(package\.json|.*-lock\.(json|yaml)|.*\.lock|pyproject\.toml|setup\.(py|cfg)|Pipfile|requirements.*\.(txt|in))"
)

# Given a command, its variables, a folder that it may write besides its own, and those that it must be able to read.
Confine = Callable[[list[str], dict[str, str], Path, list[Path]], list[str]]


class CheckFailed(SwarmError):
    pass


def commit_hooks(checkout: Path) -> dict[str, Path]:
    """As the checkout has them, so that work cannot change the hooks that judge it."""
    configured = git(checkout, "config", "--type=path", "--get-all", "core.hooksPath").split("\n")[:-1]  # but our own
    folder = checkout / configured[-1] if configured else Path(common_folder(checkout) or checkout, "hooks")
    return {name: folder / name for name in _HOOKS if (folder / name).is_file() and os.access(folder / name, os.X_OK)}


def check_out(tree: Worktree, kept: list[str], commit: str, author: Worktree) -> None:
    """Put the check's worktree at a commit. Of untracked files only `kept` stay, and caches that say what they are."""
    folder = Path(tree.path)
    git_path(folder, "index.lock").unlink(missing_ok=True)  # nobody else runs git here, so it is from a kill
    git(folder, "checkout", "--quiet", "--force", "--detach", commit)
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


def update_packages(tree: Worktree, commit: str, author: Worktree) -> None:
    """The checkout's packages are used, or the author's if the list of them has changed or the checkout has none."""
    folder, authors = Path(tree.path), Path(author.path)
    is_changed = any(map(_DECLARES_PACKAGES.fullmatch, differing(folder, author.start, commit)))
    originals = {name: Path(old) for old, new in tree.moved.items() if (name := os.path.relpath(new, folder)) != "."}
    for name, own in environments.find(authors, environments.untracked(authors), follow_links=False).items():
        if not is_changed and name in originals and originals[name].is_dir():
            _replace_environment(folder, name, originals[name], tree.moved, may_share=True)
        elif is_changed or not tree.setup or not (folder / name).exists():
            _replace_environment(folder, name, own, {author.path: tree.path}, may_share=False)


def _replace_environment(folder: Path, name: str, source: Path, moves: dict[str, str], *, may_share: bool) -> None:
    path = folder / name
    if path.parent.resolve() != path.parent or not path.parent.is_dir() or path.is_symlink():
        return
    if path.is_dir() and environments.packages_in(path) == environments.packages_in(source):
        return
    with environments.drafts_beside(folder) as drafts:
        environments.copy_environment(source, drafts / "new", Relocation(moves), may_share=may_share)
        if path.exists():
            path.rename(drafts / "old")
        (drafts / "new").rename(path)


@dataclass(frozen=True)
class Checker:
    """Runs commands in the check's worktree, once that is at the commit."""

    folder: Path
    cwd: Path  # of the check
    env: dict[str, str]
    log: Path  # which holds the output of the last command
    confine: Confine | None
    is_cancelled: Callable[[], bool]

    def run_check(self, command: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self._run(f"The check, `{command}`,", bash(command), self.cwd, self.env, Path(scratch).resolve(), [])

    def run_hooks(self, hooks: dict[str, Path], line: list[Commit], onto: str, commit: str) -> list[Commit]:
        """pre-commit sees all the work as one staged change. Gives the commits as commit-msg has left them."""
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name).resolve()
            env = self.env | self._writable_git(scratch)
            readable = [hook.parent.parent if hook.parent.name == "_" else hook.parent for hook in hooks.values()]
            git(self.folder, "update-ref", "--no-deref", "HEAD", onto)
            if hook := hooks.get("pre-commit"):
                self._run("The pre-commit hook", [str(hook)], self.folder, env, scratch, readable)
                self._refuse_changes(commit)
            checked = []
            for one in line:
                (file := scratch / "COMMIT_EDITMSG").write_bytes(os.fsencode(f"{one.message}\n"))
                if hook := hooks.get("commit-msg"):
                    what = f"The commit-msg hook, on {one.subject!r},"
                    self._run(what, [str(hook), str(file)], self.folder, env, scratch, readable)
                checked.append(
                    one if file.is_symlink() else replace(one, message=os.fsdecode(file.read_bytes()).strip())
                )
                copying.remove(file)
            git(self.folder, "update-ref", "--no-deref", "HEAD", commit)
        return checked

    def _writable_git(self, scratch: Path) -> dict[str, str]:
        """Hook managers write an index and objects, which the sandbox does not allow in the repository."""
        if not self.confine:
            return {}
        (scratch / "objects").mkdir()
        shutil.copy2(git_path(self.folder, "index"), scratch / "index")
        return {
            "GIT_INDEX_FILE": str(scratch / "index"),
            "GIT_OBJECT_DIRECTORY": str(scratch / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(git_path(self.folder, "objects")),
        }

    def _refuse_changes(self, commit: str) -> None:
        """What a formatter made of the work has been neither approved nor tested, so its author must take it over."""
        changes = attempt(self.folder, "diff", "--no-ext-diff", "--no-color", "--ignore-submodules", commit).stdout
        if changes:
            self.log.write_bytes(os.fsencode(changes))
            raise CheckFailed("The pre-commit hook changed files. The same changes must be made in the work.")

    def _run(
        self, what: str, argv: list[str], cwd: Path, env: dict[str, str], scratch: Path, readable: list[Path]
    ) -> None:
        argv = [*bash('cd -- "$0" && exec "$@"'), str(cwd), *argv]
        if self.confine:
            argv = self.confine(argv, env, scratch, readable)
        deadline = time.monotonic() + TIMEOUT

        def must_stop() -> bool:
            return self.is_cancelled() or time.monotonic() > deadline or size_of(self.log) > MAX_OUTPUT

        self.log.unlink(missing_ok=True)
        with open_to_append(self.log) as output:
            status = run_tethered(argv, self.folder, env, output, must_stop)
        if self.is_cancelled():
            raise SwarmError("The merge was interrupted, and nothing has landed.")
        if status is None:
            raise CheckFailed(f"{what} was stopped: it may take an hour, and print 256 MB.")
        if status:
            raise CheckFailed(f"{what} failed with status {status}.")
