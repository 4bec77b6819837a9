"""Merge."""

import asyncio
from pathlib import Path

from swarm.agent.tool import Action, Arguments, Output, Tool
from swarm.permissions.access import Target, Uses, Verdict
from swarm.runtime.seat import Seat
from swarm.team.work import worktrees
from swarm.workspace import worktree
from swarm_teamfiles.errors import SwarmError


class Merge(Arguments):
    """Bring the work of an agent that has a worktree into your checkout, as a commit. Uncommitted work comes too.

    On a conflict nothing is merged, and that agent is told what to resolve. Merge again when it has reported.
    """

    name: str


async def _merge(arguments: Merge, seat: Seat, _: str) -> Action:
    member, tree = worktrees.owner_of_worktree(seat.store, seat.member, arguments.name)
    shown = await asyncio.to_thread(worktree.changed_files, tree)
    paths = seat.desk.paths()
    for file in shown:
        if denial := paths.denial("Edit", Target.of(file, Path(tree.checkout)), by_path_only=True):
            raise SwarmError(f"Permission denied by {denial.by}: the work changes {file}.")

    async def perform(_: Verdict) -> Output:
        if await asyncio.to_thread(worktree.changed_files, tree) != shown:
            raise SwarmError(f"{member.name} has changed more since this was asked. Ask again.")
        commit = await asyncio.to_thread(worktrees.merge, seat.store, seat.member, member.name)
        left = await asyncio.to_thread(worktrees.left_behind, seat.store, tree)
        return Output(f"Merged as commit {commit}." if commit else "There was nothing to merge.", note=left)

    return Action(f"Merge({member.name})", Uses("Merge", harmless=False), perform, lambda: "\n".join(shown.values()))


MERGE = Tool(Merge, _merge)
