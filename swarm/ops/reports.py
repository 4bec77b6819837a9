"""What swarm adds to the report of an agent in a worktree: its work, and what that would conflict with."""

from pathlib import Path

from swarm.ops import check, worktrees
from swarm.state import merges
from swarm.workspace.git import current_branch, git
from swarm.workspace.merge import unresolved_files
from swarm.workspace.replay import message_from_report
from swarm.workspace.trees import differing, diffstat, merge_trees, show_diffstat
from swarm.workspace.work import Work, commit_lines, has_landed, read_notes, read_work
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.schema import AgentMember, Worktree
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import some_of, storable


def describe_work(store: Store, member: AgentMember, report: str) -> str:
    """The report is also kept, as the message for work that is not committed."""
    tree = member.worktree
    if tree is None:
        return ""
    try:
        lines = _describe(store, member, tree, report)
    except (SwarmError, OSError) as error:
        lines = [f"Its work could not be looked at: {explain(error)}"]
    return storable(
        "\n".join([f"[From swarm] {member.name} works on the branch {tree.branch}, in {tree.path}.", *lines])
    )


def _describe(store: Store, member: AgentMember, tree: Worktree, report: str) -> list[str]:
    work, queued = read_work(tree), merges.find_merge(store, member.name)
    if has_landed(work):
        if queued and queued.state not in merges.UNDER_WAY:
            merges.forget_merge(store, member.name)
        return ["It has nothing to merge."]
    lines = ["This is not merged yet:", *commit_lines(work)]
    if differing(work.folder, "HEAD", work.files):
        joins_last = bool(work.commits) and work.commits[-1] in read_notes(tree).drafts
        lines.append(f"  (changes that are not committed{', which will join that commit' if joins_last else ''})")
        last, message = merges.find_report(store, member.name), message_from_report(report)
        if message and not (last and last.files == work.files):
            merges.store_report(store, member.name, merges.Reported(files=work.files, message=message))
    lines.append(show_diffstat(diffstat(work.folder, work.base, work.files)))
    if unresolved := unresolved_files(tree, queued.conflicts if queued else []):
        return [*lines, f"It still has conflicts to resolve: {some_of(unresolved)}."]
    check.prepare(store, member, tree)
    return [*lines, *_conflicts(store, member.name, tree, work)]


def _conflicts(store: Store, name: str, tree: Worktree, work: Work) -> list[str]:
    """With the checkout's branch, and with each other's work if that landed first."""
    folder, branch = work.folder, current_branch(tree.checkout) or "the checkout"
    tip = f"{git(tree.checkout, 'rev-parse', 'HEAD')}^{{tree}}"
    found = {branch: merge_trees(folder, work.base, tip, work.files)[1]}
    for other_name, other in worktrees.all_worktrees(store).items():
        if other_name == name or other.checkout != tree.checkout or not Path(other.path).is_dir():
            continue
        try:
            theirs = read_work(other)
        except SwarmError:  # it is in the middle of something, and its own report will tell
            continue
        if not has_landed(theirs):
            after_theirs, _ = merge_trees(folder, theirs.base, tip, theirs.files)
            their_files = differing(folder, theirs.base, theirs.files)
            conflicts = merge_trees(folder, work.base, after_theirs, work.files)[1]
            found[f"the work of {other_name}"] = [f for f in conflicts if f in their_files or f not in found[branch]]
    clean = [what for what, files in found.items() if not files]
    lines = [f"It merges cleanly with {', and with '.join(clean)}."] if clean else []
    return lines + [f"It conflicts with {what}, in {some_of(files)}." for what, files in found.items() if files]
