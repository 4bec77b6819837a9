"""Turning an agent's commits, with whatever merges are among them, into a straight line on top of the branch."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from swarm.workspace.git import attempt, git
from swarm.workspace.trees import merge_trees, tree_of, with_files_from
from swarm.workspace.work import Work, without_copies
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import some_of

LONGEST_SUBJECT = 72
_FILLER = re.compile(
    r"(?i)^(?:(?:all )?done|finished|completed?|ok(?:ay)?|summary|outcome|report|result)\b(?:[.!:,]|$| [-—])\s*"
)
_SENTENCE_END = re.compile(r"(?<=[^\s.]{2})[.!:;] |[:.]$| — ")


@dataclass(frozen=True)
class Commit:
    tree: str
    message: str
    author: dict[str, str]  # as git's variables; empty for whoever commits
    is_draft: bool  # swarm made it of uncommitted work, and chose its message
    original: str = ""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def message_from_report(report: str) -> str:
    """Its first sentence as the subject, and the rest of that paragraph as the body. Empty if it says nothing."""
    for paragraph in re.split(r"\n\s*\n", report[:5000].replace("\0", "")):
        lines = [re.sub(r"^#+ |^[-*>] |\*\*", "", line.strip()) for line in paragraph.strip().splitlines()]
        lines = [line for line in (_FILLER.sub("", line) for line in lines) if line and not line.startswith("```")]
        if not lines:
            continue
        subject = lines[0].removesuffix(".").removesuffix(":")
        body = lines[1:]
        if len(subject) > LONGEST_SUBJECT or ". " in subject:
            subject, body = _SENTENCE_END.split(lines[0])[0], lines
        if len(subject) > LONGEST_SUBJECT:
            subject = subject[: LONGEST_SUBJECT + 1].rsplit(" ", 1)[0][:LONGEST_SUBJECT].rstrip(",")
        return "\n\n".join(filter(None, [subject, "\n".join(body)]))
    return ""


def message_from_files(folder: Path) -> str:
    """For what is staged, when nobody has said what it is."""
    fields = git(folder, "diff", "--cached", "--name-status", "--no-renames", "-z").split("\0")[:-1]
    kinds = set(fields[::2])
    verb = "Add" if kinds == {"A"} else "Remove" if kinds == {"D"} else "Update"
    return f"{verb} {some_of(fields[1::2], 3)}".strip()


def _read(folder: Path, ids: list[str], drafts: Collection[str]) -> list[Commit]:
    if not ids:
        return []
    log = ("log", "--no-walk=unsorted", "--stdin", "--no-show-signature", "--encoding=UTF-8", "--date=raw", "-z")
    records = git(folder, *log, "--format=%H%n%T%n%an%n%ae%n%ad%n%B", stdin="\n".join(ids)).split("\0")[:-1]
    commits = []
    for id, tree, name, email, date, message in (record.split("\n", 5) for record in records):
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": f"@{date}"}
        commits.append(Commit(tree, message.strip(), author, id in drafts, id))
    return commits


def replay(tree: Worktree, work: Work, onto: str, merged: str, drafts: Collection[str]) -> list[Commit]:
    """The work's commits as they would be on top of a commit. The last has the tree `merged`.

    Any conflict has been resolved in that tree, so none is raised again.
    """
    folder, originals = work.folder, _read(work.folder, work.commits, drafts)
    line: list[Commit] = []
    files = start = tree_of(folder, onto)
    for commit in originals:
        before = tree_of(folder, f"{commit.original}^")
        if commit is originals[-1]:
            new = merged
        elif before == files:
            new = commit.tree
        else:
            new = _pick(folder, commit, files, originals[-1], merged)
        new = without_copies(tree, folder, onto, new)
        if commit.is_draft and line and line[-1].is_draft:  # a fix to uncommitted work is part of that work
            line[-1] = replace(line[-1], tree=new)
        elif new != files or commit.tree == before:
            line.append(replace(commit, tree=new))
        files = new
    if not originals and (new := without_copies(tree, folder, onto, merged)) != start:
        line.append(Commit(new, "Resolve a merge", {}, is_draft=True))  # all that it changed, it changed in a merge
    return line


def _pick(folder: Path, commit: Commit, files: str, last: Commit, merged: str) -> str:
    """A file that conflicts is taken from the resolved end, with the later commits' changes undone if they can be."""
    picked, conflicts = merge_trees(folder, f"{commit.original}^", files, commit.tree)
    if not conflicts:
        return picked
    undone, stuck = merge_trees(folder, last.original, merged, commit.tree)
    return with_files_from(folder, picked, with_files_from(folder, undone, merged, stuck), conflicts)


def squashed(line: list[Commit], trailer: str) -> list[Commit]:
    """One commit, with the first one's message and a list of the others."""
    if len(line) < 2:
        return line
    first = line[0].message.removesuffix(trailer).strip()
    others = "\n".join(f"- {commit.subject}" for commit in line[1:])
    return [replace(line[0], tree=line[-1].tree, message=f"{first}\n\n{others}", is_draft=True)]


def with_trailer(folder: Path, commit: Commit, trailer: str) -> Commit:
    adding = ("interpret-trailers", "--no-divider", "--where=end", "--if-exists=addIfDifferent", "--if-missing=add")
    return replace(commit, message=git(folder, *adding, "--trailer", trailer, stdin=f"{commit.message}\n").strip())


def write_commits(checkout: Path, line: list[Commit], onto: str, identity: dict[str, str]) -> list[str]:
    """They are signed if the person's own commits would be."""
    signs = attempt(checkout, "config", "--type=bool", "commit.gpgsign").stdout.strip() == "true"
    command = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--gpg-sign" if signs else "--no-gpg-sign")
    ids = [onto]
    for commit in line:
        env = identity | commit.author
        ids.append(git(checkout, *command, commit.tree, "-p", ids[-1], stdin=f"{commit.message}\n", env=env))
    return ids[1:]
