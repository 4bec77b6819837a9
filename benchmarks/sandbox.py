"""What the sandbox and the checkpoints add to a command, in a small repository and in a large one."""

import asyncio
import os
import time
from statistics import median

from benchmarks.measuring import duration, fresh_world, timed
from swarm.ops import worktrees
from swarm.permissions.access import Verdict
from swarm.runtime.runner import workspace_of
from swarm.workspace.checkpoints import Checkpoints
from swarm_teamfiles.store import find_team

ROUNDS = 21
RULES = ["Read(**/*.vault)", "Read(./config/prod/**)"]


def project(world, files):
    """Ten files in a folder, with some that are protected."""
    sources = {f"src/p{n // 1000}/d{n // 10}/f{n}.py": os.urandom(100).hex() for n in range(files)}
    tracked = {"AGENTS.md": "", ".github/workflows/ci.yml": "", "tests/cert.pem": "", ".gitignore": ".env\nprod\n"}
    world.repository(sources | tracked)
    world.write({".env": "", "config/prod/db.yml": ""})
    time.sleep(1)  # git reads a file again if it is as new as the index
    world.git("status")
    os.sync()


async def run_times(workspace, command, *, sandboxed):
    samples = []
    for number in range(ROUNDS):
        start = time.perf_counter()
        ended = await workspace.run(command.format(number), Verdict("allow", "", sandboxed=sandboxed), {}, print)
        samples.append(time.perf_counter() - start)
        assert not ended.status
    return samples


async def added_by_sandbox(store, name, command="true"):
    """To the first command, and to a later one."""
    workspace = workspace_of(store, name, "lbench", dict)
    workspace.checkpoints = None
    plain = median(await run_times(workspace, command.replace("{}", "x{}"), sandboxed=False))
    first, *later = await run_times(workspace, command, sandboxed=True)
    await workspace.close()
    return first - plain, median(later) - plain


def measure(files):
    with fresh_world() as world:
        project(world, files)
        world.swarm("create", "--sandbox", "--no-console")
        world.stopped_teammate("alice")
        world.worktree("bob")
        store = find_team()
        yield "the sandbox", duration(asyncio.run(added_by_sandbox(store, "alice"))[1])
        world.team.change_rules({"deny": RULES}, [])
        first, later = asyncio.run(added_by_sandbox(store, "alice"))
        yield "with two deny rules", duration(later)
        yield "the first command with those rules", duration(first)
        yield "in a worktree, with those rules", duration(asyncio.run(added_by_sandbox(store, "bob"))[1])
        commit = "git commit -q --allow-empty -m {}"
        yield "and `git commit` there", duration(asyncio.run(added_by_sandbox(store, "bob", commit))[1])

        checkpoints = Checkpoints(worktrees.edit_log(store), world.project)

        def around(change):
            with checkpoints.around("alice", None):
                change()

        def edit():
            (world.project / "src/p0/d0/f0.py").write_text(os.urandom(100).hex())

        yield "the first checkpoint", duration(timed(lambda: around(str)))
        time.sleep(1)
        yield "`git status`, for comparison", duration(timed(lambda: world.git("status"), ROUNDS))
        yield "a checkpoint", duration(timed(lambda: around(str), ROUNDS) / 2)
        yield "a checkpoint, around a change to one file", duration(timed(lambda: around(edit), ROUNDS) / 2)
        world.swarm("undo", "alice")
        around(lambda: os.system("rm -r src/p0"))
        yield "`undo` of 1,000 removed files", duration(timed(lambda: world.swarm("undo", "alice")))


def rows():
    yield "figure", "1,000 files", "100,000 files"
    for (figure, small), (_, large) in zip([*measure(1000)], [*measure(100_000)], strict=True):
        yield figure, small, large
