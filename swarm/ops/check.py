"""What must pass before work lands, and running that in the check's worktree."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from swarm.config.settings import last_good_config, load_config
from swarm.ops import worktrees
from swarm.ops.models import for_commands
from swarm.ops.policy import team_policy
from swarm.ops.sandboxes import sandbox_for
from swarm.permissions.access import Policy, Roots
from swarm.workspace import check, environments
from swarm.workspace.git import git
from swarm.workspace.processes import MARKER, command_environment, end_descendants
from swarm.workspace.sandbox.session import Sandbox
from swarm.workspace.trees import differing
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, make_private_folder, read_file, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.paths import folders_up_to_git_root
from swarm_teamfiles.schema import AgentMember, Worktree
from swarm_teamfiles.store import Store


@dataclass(frozen=True)
class Requirements:
    command: str
    hooks: dict[str, Path]

    @property
    def names(self) -> list[str]:
        return [*(f"the {name} hook" for name in self.hooks), *([f"`{self.command}`"] if self.command else [])]


class _Ready(BaseModel):
    """Stored once the check's worktree is whole."""

    tree: Worktree
    kept: list[str]  # the untracked entries that it was made with
    included: str  # a digest of what .worktreeinclude named then


def team_check(store: Store, *, strictly: bool = False) -> str:
    """With `strictly`, a broken config.toml is an error."""
    team = store.read()
    if team.check is not None or team.kind == "demo":
        return team.check or ""
    return (load_config if strictly else last_good_config)(store.paths.home).check or ""


def requirements(
    store: Store, tree: Worktree, into: str | None = None, command: str | None = None, *, hooks: bool = True
) -> Requirements:
    """Work that lands in another agent's worktree is checked later, with that agent's."""
    outer = worktrees.worktree_around(store, tree.checkout)
    if outer and into is None:
        return Requirements(command or "", {})
    while outer:
        tree, outer = outer, worktrees.worktree_around(store, outer.checkout)
    found = check.commit_hooks(Path(tree.checkout)) if hooks else {}
    return Requirements((team_check(store, strictly=True) if command is None else command).strip(), found)


def _record(store: Store, tree: Worktree) -> Path:
    return store.paths.merges / f"{Path(tree.path).name}.ready"


def _lock(store: Store, tree: Worktree) -> AbstractContextManager[int]:
    make_private_folder(store.paths.merges)
    return locked(_record(store, tree).with_suffix(".lock"), worktrees.SETUP_TIMEOUT)


def _part(store: Store, member: AgentMember, author: Worktree) -> Path:
    """Where the check runs: in the team's folder, or in the member's if that is in another repository."""
    if folders_up_to_git_root(cwd := Path(store.read().cwd))[-1] == Path(author.checkout):
        return cwd.relative_to(author.checkout)
    return Path(member.cwd or author.path).relative_to(author.path)


def _included(store: Store, member: AgentMember, author: Worktree) -> str:
    checkout = Path(author.checkout)
    names = environments.wanted_files(checkout, _part(store, member, author))
    return derived_id("", [(name, (checkout / name).lstat().st_mtime_ns) for name in names])


def _make(store: Store, member: AgentMember, author: Worktree) -> _Ready:
    tree = worktrees.check_worktree_for(store, author)
    _record(store, tree).unlink(missing_ok=True)
    worktrees.remove(tree)
    tree.start = git(tree.checkout, "rev-parse", "HEAD")  # a set-up runs outside the sandbox, so on no unlanded work
    included = _included(store, member, author)
    worktrees.make(store, tree, tree.path / _part(store, member, author))
    ready = _Ready(tree=tree, kept=environments.untracked(Path(tree.path)), included=included)
    replace_file(_record(store, tree), ready.model_dump_json())
    return ready


def prepare(store: Store, member: AgentMember, author: Worktree) -> None:
    """Make the check's worktree ahead of the first merge, unless that takes a set-up, which may be slow."""
    tree = worktrees.check_worktree_for(store, author)
    if not (author.setup or Path(tree.path).exists()) and requirements(store, author).names:
        with _lock(store, tree):
            if not _record(store, tree).exists():
                _make(store, member, author)


def _at_commit(store: Store, member: AgentMember, author: Worktree, commit: str) -> Worktree:
    record = _record(store, worktrees.check_worktree_for(store, author))
    with suppress(OSError, ValidationError, SwarmError):  # it is not there yet, or an earlier check has spoilt it
        ready = _Ready.model_validate_json(read_file(record))
        if ready.included == _included(store, member, author):
            check.check_out(ready.tree, ready.kept, commit, author)
            return ready.tree
    ready = _make(store, member, author)
    check.check_out(ready.tree, ready.kept, commit, author)
    return ready.tree


@contextmanager
def checker_at(
    store: Store,
    member: AgentMember,
    author: Worktree,
    onto: str,
    commit: str,
    log: Path,
    is_cancelled: Callable[[], bool],
) -> Iterator[check.Checker]:
    with _lock(store, fresh := worktrees.check_worktree_for(store, author)):
        end_descendants(owner := worktrees.owner_of_check(fresh))  # of a merge that was killed
        tree = _at_commit(store, member, author, commit)
        folder, paths = Path(tree.path), store.paths
        has_new_packages = environments.declares_packages(differing(folder, onto, commit))
        check.update_packages(tree, author, worktrees.donor_for(store, author), has_new_packages=has_new_packages)
        own = {"SWARM_HOME": str(paths.home), "SWARM_TEAM": store.name, "SWARM_MEMBER": member.name, MARKER: owner}
        env = command_environment(for_commands(store)) | environments.variables(tree, os.environ) | own
        sandbox = _sandbox(store, member, author, tree) if store.read().sandbox else None
        try:
            yield check.Checker(
                folder, folder / _part(store, member, author), env, log, check.doubts(tree), sandbox, is_cancelled
            )
        finally:
            if sandbox:
                sandbox.close()


def _sandbox(store: Store, member: AgentMember, author: Worktree, tree: Worktree) -> Sandbox:
    """It has the author's cache and the hosts that the author may reach, so what passed there can pass here."""
    roots = Roots(Path(tree.path), store.paths.home, store.paths.scratch, project=Path(tree.checkout))

    def policy() -> Policy:
        return replace(team_policy(store, Path(tree.checkout)), hosts=tuple(member.hosts.items()))

    return sandbox_for(store, member.name, roots, tree.model_copy(update={"needs": tree.needs + author.needs}), policy)
