"""Merge, with which the lead lands the work of an agent that has a worktree."""

import asyncio
import re
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.ops import check, merge, worktrees
from swarm.permissions.access import Policy, Target, Uses, Verdict
from swarm.permissions.paths import is_configuration
from swarm.runtime.context import ToolContext
from swarm.state.merges import find_merge
from swarm.tools.files import MAX_WHOLE_FILE
from swarm.workspace.base import Action, Output
from swarm.workspace.edits import digest
from swarm.workspace.git import raw_output
from swarm.workspace.merge import target_branch
from swarm.workspace.sandbox.scan import runs_later
from swarm.workspace.work import Work, changed_files, commit_lines, has_landed, passing_files, read_work
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import AgentMember, Worktree
from swarm_teamfiles.text import some_of

_MARKED_STRETCH = re.compile(r"(?:^.*\n){0,3}^<{7} (?s:.*?)^>{7} .*\n?(?:.*\n){0,3}", re.MULTILINE)
_SHOWN_CONFLICTS = 6000


class Merge(Arguments):
    """Land the work of an agent that has a worktree. Its commits are replayed onto your branch, with no merge commit,
    and what it has not committed becomes one more. Each gains a `Swarm-Agent:` trailer. They land only if the team's
    check passes on the result.

    A conflict or a failed check lands nothing, and goes back to the agent with the output. Merge again when it has
    reported: only what is new in its work needs approval again. Several calls in one reply land in their order.
    For an idle agent with nothing to land, this brings its worktree up to date with your branch.
    """

    name: str
    preview: bool = Field(False, description="Only show the diff that would land, for review. It needs no approval.")
    message: str | None = Field(
        None,
        description="The commit message for uncommitted work, or for a squash, in the project's style. Otherwise it "
        "is taken from the agent's report.",
    )
    squash: bool = Field(False, description="Land all of it as one commit.")
    into: str | None = Field(None, description="Another existing branch to land on. Your checkout is left alone.")
    resolve_myself: bool = Field(
        False,
        description="For a small conflict, such as in a changelog: you are shown it, and the agent is not woken. "
        "Edit the files in its worktree, and merge again.",
    )


@dataclass(frozen=True)
class _Review:
    """The work as it stood when the call was made."""

    member: AgentMember
    tree: Worktree
    patches: dict[str, str]
    new: list[str]  # the files whose change has not been approved
    heading: str
    configuration: list[str]  # the new files that Write would have asked about, and did not write


def _review(arguments: Merge, context: ToolContext) -> _Review:
    store = context.store
    member, tree = merge.author_of(store, context.member, arguments.name)
    merge.require_resolved(store, member, tree)
    branch, work = target_branch(tree, arguments.into), read_work(tree)
    changed, paths = {} if has_landed(work) else changed_files(work), context.workspace.paths()
    passing = passing_files(work, changed)
    patches = changed | passing
    for file in patches:
        if denial := paths.denial("Edit", Target.of(file, Path(tree.checkout)), by_path_only=True):
            raise SwarmError(f"Permission denied by {denial.by}: the work changes {file}.")
    earlier = find_merge(store, member.name)
    approved = earlier.approved if earlier and earlier.branch == str(branch) else {}
    new = [
        name
        for name, entry in zip(patches, merge.digests(patches).items(), strict=True)
        if entry not in approved.items()
    ]
    heading = f"It lands on {branch}."
    if required := check.requirements(store, tree, arguments.into).names:
        where = "in the sandbox" if store.read().sandbox else "with no sandbox"
        heading = f"It lands on {branch} if it passes {' and '.join(required)}, which runs this code {where}."
    if same := [name for name in patches if name not in new]:
        heading += f" These are as you approved them: {some_of(same)}."
    if passing:
        heading += f" These are changed back by later work, but stay in the history: {some_of(list(passing))}."
    return _Review(
        member,
        tree,
        patches,
        new,
        "\n".join([heading, *commit_lines(work)]),
        _unseen_configuration(context, tree, work, new),
    )


def _unseen_configuration(context: ToolContext, tree: Worktree, work: Work, names: list[str]) -> list[str]:
    """git can commit a file that the sandbox would not let a command write."""
    top, found = Path(tree.path), []
    names = [name for name in names if is_configuration(top / name, top) or runs_later(name)]
    edits = worktrees.edit_log(context.store).in_effect() if names else {}
    for name in names:
        content = raw_output(work.folder, "cat-file", "blob", f"{work.files}:{name}").decode(errors="surrogateescape")
        if not any(edit.after == digest(content) for edit in edits.get(str(top / name), ())):
            found.append(name)
    return found


def _show_conflicts(context: ToolContext, review: _Review) -> str:
    queued, shown = find_merge(context.store, review.member.name), []
    for name in queued.conflicts if queued else ():
        path = Path(review.tree.path, name)
        if path.is_file() and context.workspace.paths().may_read(path) and path.stat().st_size < 1_000_000:
            stretches = _MARKED_STRETCH.findall(path.read_text(errors="replace"))
            shown.append(f"\n\n{path}:\n" + "...\n".join(stretches).rstrip())
    text = "".join(shown)
    return text if len(text) <= _SHOWN_CONFLICTS else ""


def _preview(context: ToolContext, review: _Review) -> Action:
    async def perform(_: Verdict) -> Output:
        paths, checkout = context.workspace.paths(), Path(review.tree.checkout)
        patches = [
            f"{name} is changed too, and you may not read it." if paths.is_guarded(checkout / name) else patch
            for name, patch in review.patches.items()
        ]
        return Output(
            "\n".join([review.heading, *patches]) if patches else "There is nothing to merge.", limit=MAX_WHOLE_FILE
        )

    return Action(f"Merge({review.member.name}, preview)", Uses("Merge"), perform)


async def _merge(arguments: Merge, context: ToolContext, _: str) -> Action:
    review = await asyncio.to_thread(_review, arguments, context)
    if arguments.preview:
        return _preview(context, review)
    access, cancelled = Uses("Merge", harmless=False), threading.Event()
    options = merge.MergeOptions(
        **arguments.model_dump(exclude={"name", "preview"}),
        approved=merge.digests(review.patches),
        is_cancelled=cancelled.is_set,
    )

    async def judge(policy: Policy) -> Verdict:
        verdict = await context.workspace.judge(access, policy)
        if (
            verdict.outcome == "allow"
            and policy.sandbox
            and policy.mode != "bypassPermissions"
            and review.configuration
        ):
            reason = f"it changes configuration that you have not seen: {some_of(review.configuration)}"
            return Verdict("deny", "mode dontAsk", reason) if policy.mode == "dontAsk" else Verdict("ask", "", reason)
        if verdict.outcome == "ask" and verdict.rules and not review.new:  # an ask rule suggests none, and still asks
            return Verdict("allow", "an earlier answer", "Nothing in the work is new.")
        if verdict.outcome == "ask" and verdict.rules:
            return replace(verdict, reason="it changes your branch")
        return verdict

    def land() -> Output:
        (merged,) = merge.merge_work(context.store, context.member, [review.member.name], options)
        if merged.error:
            conflicts = _show_conflicts(context, review) if arguments.resolve_myself else ""
            return Output(merged.error + conflicts, is_error=True)
        return Output(str(merged), note=worktrees.left_behind(context.store, review.tree))

    async def perform(_: Verdict) -> Output:
        landing = asyncio.create_task(asyncio.to_thread(land))
        try:
            return await asyncio.shield(landing)
        except asyncio.CancelledError:  # a check is stopped, and a step that moves the branch is seen through
            cancelled.set()
            await asyncio.gather(landing, return_exceptions=True)
            raise

    def detail() -> str:
        return "\n".join([review.heading, *(review.patches[name] for name in review.new or review.patches)])

    return Action(f"Merge({review.member.name})", access, perform, detail, judge)


MERGE = Tool(Merge, _merge)
