"""Landing a worktree's work on a branch, without ever leaving a conflict, or half a merge, in the checkout.

The branch is first merged into the worktree, so that is where a conflict stays, with its markers, and where the author
can run what the check runs. The work is then replayed on top of the branch. The branch itself only ever moves forward.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from swarm.workspace import checkouts, replay, submodules
from swarm.workspace.git import (
    attempt,
    current_branch,
    git,
    git_path,
    identity_for,
    is_ancestor,
    is_rebasing,
    listing,
    succeeds,
)
from swarm.workspace.replay import Commit
from swarm.workspace.trees import helper_commit, tree_of
from swarm.workspace.work import Landing, Work, add_all, editing_notes, read_notes, read_work
from swarm.workspace.worktree import require_own_branch
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import headline, some_of

_MARKER = re.compile(rb"(?m)^<{7} ")


class Conflict(SwarmError):
    def __init__(self, files: list[str]) -> None:
        super().__init__(f"These files conflict: {some_of(files, 50)}.")
        self.files = files


@dataclass(frozen=True)
class Branch:
    """The one that work lands on."""

    checkout: Path
    name: str  # empty for the checkout's detached head

    def __str__(self) -> str:
        return self.name or "the detached head"

    def tip(self) -> str:
        return git(self.checkout, "rev-parse", "--verify", f"refs/heads/{self.name}" if self.name else "HEAD")

    def is_current(self) -> bool:
        return current_branch(self.checkout) == self.name


def target_branch(tree: Worktree, into: str | None) -> Branch:
    """The named branch, or else the checkout's, unless the person seems to have left the right one."""
    checkout = Path(tree.checkout)
    if into is not None:
        if not succeeds(checkout, "show-ref", "--verify", f"refs/heads/{into}"):
            raise SwarmError(f"There is no branch {headline(into)!r}. Make it with `git branch`, or name another.")
        return Branch(checkout, into)
    branch = Branch(checkout, current_branch(checkout))
    if not branch.name and is_rebasing(checkout):
        raise SwarmError(f"A rebase is under way in {checkout}. Finish it first.")
    if branch.name != tree.checkout_branch and not is_ancestor(checkout, tree.start, "HEAD"):
        raise SwarmError(
            f"The work began at {tree.start[:12]}, which your current branch does not have. Switch back, or say "
            "where it should land with --into."
        )
    return branch


def check_can_move(branch: Branch) -> None:
    """A branch that moved under another checkout would make that one's files look like a change that undoes it."""
    if branch.is_current():
        return
    if not branch.name:
        raise SwarmError(f"{branch.checkout} has left its detached head meanwhile. Merge again.")
    if path := git(branch.checkout, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch.name}"):
        raise SwarmError(f"{branch} is checked out in {path}. Switch that to another branch first.")


def has_markers(path: Path) -> bool:
    return path.is_file() and bool(_MARKER.search(path.read_bytes()))


def _is_merging(folder: Path) -> bool:
    return git_path(folder, "MERGE_HEAD").exists()


def _unmerged(folder: Path) -> list[str]:
    return listing(folder, "diff", "--name-only", "--diff-filter=U", "-z")


def _unresolved(folder: Path) -> list[Path]:
    """A binary or deleted file has no markers, so what shows a decision is that it was touched."""
    if not _is_merging(folder):
        return []
    began, unmerged = git_path(folder, "MERGE_HEAD").stat().st_ctime_ns, _unmerged(folder)
    untouched = {name for name in unmerged if (folder / name).is_file() and (folder / name).stat().st_ctime_ns <= began}
    names = dict.fromkeys(listing(folder, "diff", "HEAD", "--name-only", "-z", "--") + unmerged)
    return [folder / name for name in names if name in untouched or has_markers(folder / name)]


def is_resolving(tree: Worktree) -> bool:
    return any(_is_merging(folder) for folder, _ in submodules.repositories(Path(tree.path), Path(tree.checkout)))


def unresolved_files(tree: Worktree, conflicted: Collection[str]) -> list[str]:
    """`conflicted` are those of the last try, in case the agent has committed their markers."""
    top = Path(tree.path)
    paths = [path for folder, _ in submodules.repositories(top, Path(tree.checkout)) for path in _unresolved(folder)]
    paths += [top / name for name in conflicted if has_markers(top / name)]
    return [str(path.relative_to(top)) for path in dict.fromkeys(paths)]


def _stage_all(folder: Path, source: Path, start: str) -> None:
    """A nested repository is refused. git would store a pointer to it, and its files would go with the worktree."""
    git(folder, *add_all(folder))
    if not (links := submodules.staged_links(folder)):
        return
    listed = attempt(folder, "config", "--file", ".gitmodules", "--list").stdout
    known = submodules.links(folder, start) | (
        submodules.links(source, "HEAD") if submodules.is_checked_out(source) else {}
    )
    for path in links.keys() - known.keys():
        if f".path={path}\n" not in listed:
            git(folder, "update-index", "--force-remove", "--", path)
            raise SwarmError(
                f"{folder}/{path} is a git repository of its own. Remove its .git, or make it a submodule."
            )


@dataclass
class Merge:
    """One try at landing a worktree's work. Its steps are the public methods."""

    tree: Worktree
    trailer: str
    message: str | None  # for uncommitted work or a squash, if one was given
    reported: str  # otherwise, the one that the agent's report gives
    top: Path = field(init=False)
    identity: dict[str, str] = field(init=False)
    _head: str = field(init=False)  # where the last step left the worktree

    def __post_init__(self) -> None:
        self.top, self.identity = Path(self.tree.path), identity_for(self.tree.checkout)

    def commit_work(self, *, allow_markers: bool = False) -> Work:
        """Commit whatever is uncommitted, on the worktree's own branch."""
        checkout = Path(self.tree.checkout)
        require_own_branch(self.tree)
        self._commit_work(self.top, checkout, allow_markers)
        return read_work(self.tree, committed="HEAD")

    def catch_up(self, work: Work, onto: str) -> bool:
        """In place of the other steps, for a worktree with no work. Says whether it has moved."""
        if work.base == onto or not is_ancestor(self.top, "HEAD", onto):
            return False
        with editing_notes(self.tree) as notes:
            notes.bases.append(onto)
        self._bring_in(self.top, Path(self.tree.checkout), onto)
        return True

    def rebase(self, work: Work, onto: str) -> list[Commit]:
        """Bring the branch into the worktree, and give the commits that would put the work on top of it."""
        other = onto
        if work.base != onto and not is_ancestor(self.top, work.base, onto):  # or git would merge from further back
            other = helper_commit(self.top, f"{onto}^{{tree}}", work.base, onto, durable=True)
        if work.base != onto:
            with editing_notes(self.tree) as notes:
                notes.bases += {onto, other} - set(notes.bases)
            self._bring_in(self.top, Path(self.tree.checkout), other)
        self._head = git(self.top, "rev-parse", "HEAD")
        line = replay.replay(self.tree, work, onto, tree_of(self.top, self._head), read_notes(self.tree).drafts)
        return self._with_messages(line)

    def squash(self, line: list[Commit]) -> list[Commit]:
        return self._with_messages([replace(commit, is_draft=True) for commit in replay.squashed(line, self.trailer)])

    def _with_messages(self, line: list[Commit]) -> list[Commit]:
        drafts = [number for number, commit in enumerate(line) if commit.is_draft]
        if self.message and drafts:
            line[drafts[-1]] = replace(line[drafts[-1]], message=self.message)
        return [replay.with_trailer(self.top, commit, self.trailer) for commit in line]

    def write(self, line: list[Commit], onto: str) -> list[str]:
        """Make the commits. No branch has them yet."""
        ids = replay.write_commits(Path(self.tree.checkout), line, onto, self.identity)
        if drafts := [id for id, commit in zip(ids, line, strict=True) if commit.is_draft]:
            with editing_notes(self.tree) as notes:
                notes.drafts += drafts
        return ids

    def adopt(self, commit: str) -> None:
        """Put the worktree's branch on a commit that has the same files, unless the agent has committed meanwhile."""
        last, self._head = self._head, commit
        if commit != last:
            attempt(self.top, "update-ref", "-m", "replayed", f"refs/heads/{self.tree.branch}", commit, last)

    def land(self, branch: Branch, onto: str, commit: str) -> None:
        """The branch must still be at `onto`."""
        check_can_move(branch)
        with editing_notes(self.tree) as notes:
            notes.landings.append(Landing(branch=branch.name, before=onto, after=commit))
        try:
            moves = submodules.hand_over(self.top, branch.checkout, onto, commit, self.tree.branch)
            if not branch.is_current():
                git(branch.checkout, "update-ref", "-m", "swarm merge", f"refs/heads/{branch.name}", commit, onto)
                return
            plainly = ("--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-squash")
            checkouts.move(branch.checkout, commit, "merge", "--quiet", "--ff-only", *plainly)
        except SwarmError as error:
            raise SwarmError(f"Nothing was merged, and your checkout is as it was. {error}") from error
        for submodule, at in moves:
            try:
                submodules.advance(submodule, at)
            except SwarmError as error:
                raise SwarmError(
                    f"The work is merged as {commit[:12]}, but {submodule} still needs `git submodule update`. {error}"
                ) from error

    # Each of the following is given a repository and its counterpart in the checkout, and does its submodules first.

    def _commit_work(self, folder: Path, source: Path, allow_markers: bool) -> None:
        checkouts.recover(folder)
        if links := submodules.staged_links(folder):
            submodules.check_out(folder, source)
            if stray := submodules.stray_files(folder):
                raise SwarmError(
                    f"These files are in a submodule that your checkout lacks: {some_of(self._names(stray))}. "
                    f"Run `git submodule update --init` in {source}, and merge again."
                )
        clones = {name: at for name, at in links.items() if submodules.is_checked_out(folder / name)}
        for name, staged in clones.items():
            self._commit_work(folder / name, source / name, allow_markers)
            placed = attempt(folder / name, "rev-parse", "--verify", submodules.PLACED).stdout.strip()
            if placed not in ("", staged):  # the agent has pulled in a newer pointer, and git left the clone behind
                self._bring_in(folder / name, source / name, staged)
        if unresolved := self._names(_unresolved(folder)):
            if not allow_markers:
                raise Conflict(unresolved)
            self.message = f"Unresolved conflict in {some_of(unresolved)}"
        _stage_all(folder, source, self.tree.start if folder == self.top else "HEAD")
        self._commit(folder, list(clones))

    def _commit(self, folder: Path, clones: list[str]) -> None:
        if clones:
            git(folder, "update-index", "--", *clones)  # whatever .gitmodules says about ignoring them
        if not _is_merging(folder) and succeeds(folder, "diff", "--cached", "--quiet", "--ignore-submodules=none"):
            return
        message = f"{self.message or self.reported or replay.message_from_files(folder)}\n\n{self.trailer}"
        command = ("commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-", *self._signing(folder))
        git(folder, *command, stdin=message, env=self.identity)
        if folder == self.top:
            with editing_notes(self.tree) as notes:
                notes.drafts.append(git(folder, "rev-parse", "HEAD"))

    def _signing(self, folder: Path) -> list[str]:
        """Only a submodule's commits land as they are."""
        return ["--no-gpg-sign"] if folder == self.top else []

    def _bring_in(self, folder: Path, source: Path, target: str) -> None:
        """Merge a commit of the checkout's. A conflict stays here, with its markers."""
        if folder != self.top:
            submodules.fetch(folder, source, target)
        if is_ancestor(folder, target, "HEAD"):
            return
        base = git(folder, "merge-base", "HEAD", target)
        moved, both_moved = submodules.moved(folder, base, target), []
        ours = submodules.links(folder, "HEAD") if moved else {}
        for name, (before, theirs) in moved.items():
            if name in ours and submodules.is_checked_out(folder / name):
                submodules.fetch(folder / name, source / name, theirs)
                if ours[name] != before:
                    self._bring_in(folder / name, source / name, theirs)
                    both_moved.append(name)
        if both_moved:
            self._commit(folder, both_moved)
        plainly = ("--no-edit", "--ff", "--commit", "--no-squash", "--no-verify-signatures", *self._signing(folder))
        with checkouts.all_or_nothing(folder, base, target):
            try:
                git(folder, "merge", "--quiet", *plainly, target, env=self.identity)
            except SwarmError:
                if not _unmerged(folder):
                    attempt(folder, "merge", "--quit")
                    raise
        if moved:
            submodules.follow_index(folder, source)
        if _is_merging(folder) and (unmerged := _unmerged(folder)):
            raise Conflict(self._names([folder / name for name in unmerged]))

    def _names(self, paths: list[Path]) -> list[str]:
        return [str(path.relative_to(self.top)) for path in paths]
