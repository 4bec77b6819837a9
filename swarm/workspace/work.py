"""An agent's own work in its worktree: where it begins, what it changes, and whether it has reached the branch."""

import json
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from swarm.permissions.paths import is_secret
from swarm.workspace import diffs, files, submodules
from swarm.workspace.git import attempt, git, git_path, has_commit, is_ancestor, listing, raw_output
from swarm.workspace.trees import differing, merge_trees, tree_of, with_files_from
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import storable

_LARGEST_DIFFED = "16m"  # git takes a larger file for a binary one
SET_UP = "swarm-set-up.json"  # in the worktree's git folder: the size and time of each file that the set-up made
_NOTES = "swarm-merges.json"  # in the worktree's git folder, which a sandboxed command cannot change
_COMMITS_SEARCHED = 20  # on each side, for work that reached the branch in another form
_CONFLICT = re.compile(rb"(?ms)^<{7} [^\n]*\n(.*?)^\|{7} [^\n]*\n(.*?)^={7}\r?\n(.*?)^>{7} [^\n]*\n")


class Landing(BaseModel):
    branch: str  # empty for a detached head
    before: str
    after: str


class MergeNotes(BaseModel):
    """Each entry is written before the step that it describes, and counts only if git shows that the step was done."""

    model_config = ConfigDict(defer_build=True)

    bases: list[str] = []  # the commits that the work has been merged with, or replayed onto
    drafts: list[str] = []  # the commits that swarm made of uncommitted work
    landings: list[Landing] = []
    undone: list[str] = []  # the refs that keep what `undo` discarded, oldest first


def read_notes(tree: Worktree) -> MergeNotes:
    if Path(tree.path).is_dir() and (path := git_path(tree.path, _NOTES)).exists():
        return MergeNotes.model_validate_json(path.read_bytes())
    return MergeNotes()


@contextmanager
def editing_notes(tree: Worktree) -> Iterator[MergeNotes]:
    yield (notes := read_notes(tree))
    replace_file(git_path(tree.path, _NOTES), notes.model_dump_json())


@dataclass(frozen=True)
class Work:
    """What a worktree has that the branch does not have as commits."""

    folder: Path  # where git is run: the worktree, or the checkout if that is gone
    base: str  # the commit that it builds on
    commits: list[str]  # the agent's own, oldest first and without merges
    files: str  # the git tree of all of it, committed or not
    branches: list[str]  # the tips that it may have reached: the checkout's, and those that it has been merged into
    picked_from: str  # the commits from here to `base` are the agent's too, but a branch has them in another form
    left_out: list[str]  # the copies from the checkout that git would take along


def add_all(folder: Path) -> list[str]:
    """git's arguments to stage everything but the secrets that were brought in, even if they are no longer ignored.

    Once git had stored one, any agent could have it printed.
    """
    note = git_path(folder, SET_UP)
    secrets = [name for name in json.loads(note.read_bytes()) if is_secret(folder / name)] if note.exists() else []
    # As globs, since git objects to a literal name that is ignored.
    return ["add", "--all", "--", ".", *(f":(exclude,glob){_as_glob(name)}" for name in secrets)]


def _as_glob(name: str) -> str:
    return f"[\\{name[0]}]" + re.sub(r"[*?\[\\]", r"\\\g<0>", name[1:])


def snapshot(folder: Path, also: Sequence[str] = ()) -> str:
    """The git tree of all that is in a folder, committed or not, and of files that git would pass over.

    The folder's own index is left alone.
    """
    index = git_path(folder, "index")
    with tempfile.TemporaryDirectory() as draft:
        env = {"GIT_INDEX_FILE": f"{draft}/index"}
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        added = attempt(folder, "-c", "add.ignoreErrors=true", *add_all(folder), env=env)
        if added.returncode:
            missed = git(folder, "ls-files", "-z", "--others", "--exclude-standard", env=env).split("\0")[:-1]
            is_stale = attempt(folder, "diff-files", "--quiet", "--ignore-submodules", env=env).returncode
            if is_stale or not all(name.endswith("/") for name in missed):  # which is a repository with no commit
                raise SwarmError(storable(f"git cannot store the work in {folder}: {' '.join(added.stderr.split())}"))
        for action in ("--force-remove", "--add") if also else ():
            git(folder, "update-index", action, "-z", "--stdin", stdin="\0".join(also) + "\0", env=env)
        return git(folder, "write-tree", env=env)


def without_copies(tree: Worktree, folder: Path, base: str, files: str) -> str:
    """What was copied from the checkout is never part of the work, even if the agent has committed it."""
    copied = tree.environments + tree.included
    return with_files_from(folder, files, base, differing(folder, base, files, copied)) if copied else files


def read_work(tree: Worktree, *, committed: str | None = None) -> Work:
    """With `committed`, only the work up to that commit. Otherwise all that is in the worktree."""
    folder, notes = Path(tree.path if Path(tree.path).is_dir() else tree.checkout), read_notes(tree)
    names = dict.fromkeys(f"refs/heads/{landing.branch}" for landing in notes.landings if landing.branch)
    branches = list(dict.fromkeys(_existing(Path(tree.checkout), "HEAD", *names)))
    tips = _existing(folder, *([committed] if committed else ["HEAD", "MERGE_HEAD"]))
    others = [tree.start, *notes.bases, *branches]
    rows = git(
        folder, "rev-list", "--ignore-missing", "--topo-order", "--reverse", "--parents", *tips, "--not", *others
    )
    own = {commit: parents for commit, *parents in map(str.split, rows.splitlines())}
    below = [*tips, *(parent for parents in own.values() for parent in parents)]
    bases = list(dict.fromkeys(commit for commit in below if commit not in own)) or [tree.start]
    first = base = bases[0] if len(bases) == 1 else git(folder, "merge-base", "--independent", *bases).split()[0]
    commits = [commit for commit, parents in own.items() if len(parents) == 1]
    if len(commits) == len(own) and len(bases) == 1:
        landed = _count_landed(folder, base, commits, branches, notes.landings)
        base, commits = [base, *commits][landed], commits[landed:]
    everything = tree_of(folder, tips[0]) if committed else snapshot(folder)
    own_files = without_copies(tree, folder, base, everything)
    left_out = differing(folder, own_files, everything) if own_files != everything else []
    return Work(folder, base, commits, own_files, branches, first, left_out)


def _existing(folder: Path, *names: str) -> list[str]:
    return git(folder, "rev-list", "--ignore-missing", "--no-walk=unsorted", *names, "--").split()


def changed_files(work: Work) -> dict[str, str]:
    """Each file that the work changes, with its diff."""
    return _readable(_changed_since(work.folder, work.base, work.files, ""))


def _readable(patches: dict[str, str]) -> dict[str, str]:
    return {name: storable(patch.replace("\r\n", "\n").rstrip("\n")) for name, patch in patches.items()}


def _patches(folder: Path, old: str, new: str, prefix: str = "") -> dict[str, str]:
    plainly = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--ignore-submodules=none")
    prefixes = ("--submodule=short", f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    span = ("-c", f"core.bigFileThreshold={_LARGEST_DIFFED}", "diff", *plainly, *prefixes, old, new)
    names = listing(folder, *span, "--name-only", "-z")
    patches = re.split(r"^(?=diff --git )", git(folder, *span), flags=re.MULTILINE)[1:]
    if len(patches) != len(names):  # a file that became a link has two
        patches = [git(folder, "--literal-pathspecs", *span, "--", name) for name in names]
    return {prefix + name: patch for name, patch in zip(names, patches, strict=True)}


def _changed_since(folder: Path, base: str, now: str, prefix: str) -> dict[str, str]:
    changed = _patches(folder, base, now, prefix)
    if not submodules.links(folder, now):
        return changed
    for name, start in submodule_starts(folder, base, now).items():
        inner = _changed_since(folder / name, start, snapshot(folder / name), f"{prefix}{name}/")
        if inner and start != "HEAD":
            changed.pop(prefix + name, None)  # its files say more than its new commit does
        changed |= inner
    for path in submodules.stray_files(folder):
        name = prefix + str(path.relative_to(folder))
        changed[name] = diffs.diff(None, files.load(path), name) if path.is_file() and files.is_editable(path) else ""
    return changed


def submodule_starts(folder: Path, base: str, now: str) -> dict[str, str]:
    """For each submodule that is checked out, the commit at which the work in it begins."""
    before = submodules.links(folder, base)
    return {
        name: before[name] if name in before and has_commit(folder / name, before[name]) else "HEAD"
        for name in submodules.links(folder, now)
        if submodules.is_checked_out(folder / name)
    }


def commit_lines(work: Work, most: int = 20) -> list[str]:
    """The latest commits, each with its subject."""
    log = ("log", "--no-walk=unsorted", "--no-show-signature", "--format=  %h %s")
    lines = storable(git(work.folder, *log, *work.commits[-most:], "--")).split("\n") if work.commits else []
    return [f"  ({len(work.commits) - most} earlier commits)", *lines] if len(work.commits) > most else lines


def landed_files(tree: Worktree, work: Work) -> list[tuple[str, str]]:
    """Each file of the agent's earlier work, with its diff, for as long as a branch has that work."""
    spans = [
        (landing.before, landing.after)
        for landing in read_notes(tree).landings
        if any(is_ancestor(work.folder, landing.after, tip) for tip in work.branches)
    ]
    if work.picked_from != work.base:
        spans.append((work.picked_from, work.base))
    return [file for span in dict.fromkeys(spans) for file in _readable(_between(work.folder, *span, "")).items()]


def _between(folder: Path, old: str, new: str, prefix: str) -> dict[str, str]:
    """The diffs of two commits, with those of their submodules' files."""
    changed = _patches(folder, old, new, prefix)
    for name, (before, after) in submodules.moved(folder, old, new).items():
        clone = folder / name
        if before and submodules.is_checked_out(clone) and has_commit(clone, before) and has_commit(clone, after):
            del changed[prefix + name]
            changed |= _between(clone, before, after, f"{prefix}{name}/")
    return changed


def passing_files(work: Work, changed: Collection[str]) -> dict[str, str]:
    """Those that a commit changes and later work changes back, each with its first diff. History would keep them."""
    touched = _files_by_commit(work.folder, "--no-walk=unsorted", *work.commits) if work.commits else {}
    found: dict[str, str] = {}
    for commit, names in touched.items():
        if new := names - set(changed) - set(work.left_out) - found.keys():
            patches = _patches(work.folder, f"{commit}^", commit)
            found |= {name: patches[name] for name in sorted(new) if "\nindex " in patches[name]}
    return {name: patch for name, patch in _readable(found).items() if " 160000\n" not in patch}


def _files_by_commit(folder: Path, *commits: str) -> dict[str, set[str]]:
    log = ("log", "--no-show-signature", "--no-renames", "--diff-merges=first-parent", "--name-only", "-z")
    entries = (entry.split("\0") for entry in git(folder, *log, "--format=%x01%H", *commits, "--").split("\x01")[1:])
    return {commit: {name.lstrip("\n") for name in names} - {""} for commit, *names in entries}


def has_landed(work: Work) -> bool:
    """Whether a branch has all of it, by any route: a merge, a cherry-pick, a squash or a copy."""
    if not differing(work.folder, work.base, work.files):
        return not work.commits  # which may cancel each other out, and still be wanted
    return any(_is_on(work.folder, work.base, work.files, tip) for tip in work.branches if tip != work.base)


def _count_landed(folder: Path, base: str, commits: list[str], branches: list[str], landings: list[Landing]) -> int:
    """How many of a line of commits, from the first on, a branch has in another form."""
    began = {landing.after: landing.before for landing in landings}
    for count in range(len(commits), 0, -1):
        commit = commits[count - 1]
        for tip in (tip for tip in branches if tip != base):
            if commit in began and _stamps(folder, began[commit], commit) & _stamps(folder, began[commit], tip):
                return count  # swarm landed it, and the person has since amended or rebased that
            if len(commits) - count < _COMMITS_SEARCHED and _is_on(folder, base, f"{commit}^{{tree}}", tip):
                return count
    return 0


def _stamps(folder: Path, old: str, new: str) -> set[str]:
    """What stays of landed commits when they are rewritten: when they were written, and by which agent."""
    stamp = "--format=%at %(trailers:key=Swarm-Agent,valueonly,separator=%x20)"
    return set(git(folder, "log", "--no-show-signature", stamp, f"{old}..{new}", "--").splitlines())


def _is_on(folder: Path, base: str, files: str, tip: str) -> bool:
    """A file's change counts if any commit since the base has it, unless the file is now as it was before."""
    missing = set(differing(folder, base, files))
    if not missing or not missing <= set(differing(folder, base, tip)):
        return False
    touched = _files_by_commit(folder, f"{base}..{tip}")
    for commit in [commit for commit in touched if touched[commit] & missing][:_COMMITS_SEARCHED]:
        merged, conflicts = merge_trees(folder, base, f"{commit}^{{tree}}", files)
        missing &= {*differing(folder, commit, merged), *conflicts}
        missing -= {name for name in missing.intersection(conflicts) if _was_resolved(folder, merged, commit, name)}
        if not missing:
            return True
    return False


def _was_resolved(folder: Path, merged: str, commit: str, name: str) -> bool:
    """Whether a file conflicts only where the commit has each line that the work adds, and none that it removes."""
    marked, theirs = (raw_output(folder, "cat-file", "blob", f"{tree}:{name}") for tree in (merged, commit))
    if not (conflicts := _CONFLICT.findall(marked)) or _CONFLICT.sub(lambda found: found[1], marked) != theirs:
        return False
    for sides in conflicts:
        branch, before, work = (Counter(filter(bytes.strip, side.splitlines())) for side in sides)
        if not (work - before) <= (branch - before) or not (before - work) <= (before - branch):
            return False
    return True
