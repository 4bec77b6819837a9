"""Merging a worktree without ever leaving a conflict, or half a merge, in the checkout."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.workspace import checkouts, submodules, worktree
from swarm.workspace.git import attempt, git, git_path, identity_for, is_ancestor, listing, succeeds
from swarm.workspace.worktree import base_of, require_own_branch, snapshot
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import some_of


class Conflict(SwarmError):
    def __init__(self, files: list[str]) -> None:
        super().__init__(f"These files conflict: {', '.join(files)}.")


def _refuse_nested_repositories(folder: Path, base: str) -> None:
    """git would bring in a pointer to one and not its files, and deleting the worktree would then lose them."""
    listed = attempt(folder, "config", "--file", ".gitmodules", "--list").stdout
    for path in submodules.links(folder, snapshot(folder)).keys() - submodules.links(folder, base).keys():
        if f".path={path}\n" not in listed:
            raise SwarmError(
                f"{folder}/{path} is a git repository of its own. Remove its .git, or make it a submodule."
            )


def _is_unresolved(path: Path, since: int) -> bool:
    """A binary or deleted file has no markers, so what shows a decision is that it was touched."""
    if not path.is_file():
        return False
    return bool(re.search(rb"(?m)^<{7} ", path.read_bytes())) or path.stat().st_ctime_ns <= since


def _is_merging(folder: Path) -> bool:
    return succeeds(folder, "rev-parse", "--verify", "MERGE_HEAD")


def is_resolving(tree: Worktree) -> bool:
    return any(_is_merging(folder) for folder, _ in submodules.repositories(Path(tree.path), Path(tree.checkout)))


def _unmerged(folder: Path) -> list[str]:
    return listing(folder, "diff", "--name-only", "--diff-filter=U", "-z")


@dataclass(frozen=True)
class _Merge:
    """The steps in the worktree. Each is given a repository and its counterpart, and does its submodules first."""

    top: Path
    message: tuple[str, ...]
    identity: dict[str, str]

    def commit_work(self, folder: Path, source: Path) -> None:
        checkouts.recover(folder)
        if stray := worktree.in_empty_submodules(folder):
            raise SwarmError(
                f"These files are in a submodule that your checkout lacks: {some_of(self._names(stray))}. "
                f"Run `git submodule update --init` in {source}, and merge again."
            )
        clones = {name: at for name, at in submodules.staged_links(folder).items() if (folder / name / ".git").exists()}
        for name, staged in clones.items():
            _refuse_nested_repositories(folder / name, "HEAD")
            self.commit_work(folder / name, source / name)
            placed = attempt(folder / name, "rev-parse", "--verify", submodules.PLACED).stdout.strip()
            if placed not in ("", staged):  # the agent has pulled in a newer pointer, and git left the clone behind
                self.bring_in(folder / name, source / name, staged)
        if _is_merging(folder):
            began = git_path(folder, "MERGE_HEAD").stat().st_ctime_ns
            since = dict.fromkeys(listing(folder, "diff", "HEAD", "--name-only", "-z"), 0)
            since |= dict.fromkeys(_unmerged(folder), began)
            if unresolved := [folder / name for name in since if _is_unresolved(folder / name, since[name])]:
                raise Conflict(self._names(unresolved))
        git(folder, "add", "--all")
        self._commit(folder, list(clones))

    def _commit(self, folder: Path, clones: list[str]) -> None:
        if clones:
            git(folder, "update-index", "--", *clones)  # whatever .gitmodules says about ignoring them
        if _is_merging(folder) or not succeeds(folder, "diff", "--cached", "--quiet", "--ignore-submodules=none"):
            git(folder, "commit", "--quiet", "--allow-empty", *self.message, env=self.identity)

    def bring_in(self, folder: Path, source: Path, target: str) -> None:
        """Merge a commit of the checkout's. A conflict stays here, with its markers."""
        if folder != self.top:
            submodules.fetch(folder, source, target)
        if is_ancestor(folder, target, "HEAD"):
            return
        base = git(folder, "merge-base", "HEAD", target)
        before, ours, both_moved = submodules.links(folder, base), submodules.links(folder, "HEAD"), []
        for name, theirs in submodules.links(folder, target).items():
            if theirs != before.get(name) and name in ours and submodules.is_checked_out(folder / name):
                submodules.fetch(folder / name, source / name, theirs)
                if ours[name] != before.get(name):
                    self.bring_in(folder / name, source / name, theirs)
                    both_moved.append(name)
        self._commit(folder, both_moved)
        with checkouts.all_or_nothing(folder, base, target):
            try:
                git(folder, "merge", "--quiet", "--no-edit", "--ff", target, env=self.identity)
            except SwarmError:
                if not _unmerged(folder):
                    attempt(folder, "merge", "--quit")
                    raise
        submodules.follow_index(folder, source)
        if unmerged := _unmerged(folder):
            raise Conflict(self._names([folder / name for name in unmerged]))

    def _names(self, paths: list[Path]) -> list[str]:
        return [str(path.relative_to(self.top)) for path in paths]


def merge(tree: Worktree, subject: str, trailer: str) -> str | None:
    """Give the new commit, or None if there was nothing to bring in.

    The checkout's commit is first merged into the worktree, so that is where a conflict stays, with its markers,
    for the owner to resolve. The checkout itself only ever moves forward.
    """
    folder, checkout = Path(tree.path), Path(tree.checkout)
    steps = _Merge(folder, ("-m", subject, "-m", trailer), identity_for(checkout))
    checkouts.recover(checkout)
    require_own_branch(tree)
    submodules.check_out(folder, checkout)
    _refuse_nested_repositories(folder, base_of(tree))
    steps.commit_work(folder, checkout)
    target, work = git(checkout, "rev-parse", "HEAD"), git(folder, "rev-parse", "HEAD")
    if is_ancestor(checkout, work, target):
        return None
    if not is_ancestor(checkout, tree.start, target):
        raise SwarmError(
            f"The work began at {tree.start[:12]}, which your current branch does not have. Switch back, or take "
            f"the commits from {tree.branch} with git."
        )
    steps.bring_in(folder, checkout, target)
    merged = git(folder, "rev-parse", "HEAD^{tree}")
    message = ("-m", f"Merge {tree.branch}: {subject}", "-m", trailer)
    commit = git(checkout, "commit-tree", merged, "-p", target, "-p", work, *message, env=steps.identity)
    try:
        moves = submodules.hand_over(folder, checkout, target, commit, tree.branch)
        checkouts.move(checkout, commit, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore")
    except SwarmError as error:
        with suppress(SwarmError):  # it only spares the history a merge commit
            checkouts.move(folder, work, "reset", "--quiet", "--keep")
            submodules.follow_index(folder, checkout)
        raise SwarmError(f"Nothing was merged, and your checkout is as it was. {error}") from error
    git(folder, "reset", "--quiet", "--soft", commit)
    for submodule, at in moves:
        try:
            submodules.advance(submodule, at)
        except SwarmError as error:
            raise SwarmError(
                f"The work is merged as {commit[:12]}, but {submodule} still needs `git submodule update`. {error}"
            ) from error
    return commit
