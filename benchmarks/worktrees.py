"""Making a worktree and landing its work, in a small repository and in a large one."""

import os
import subprocess
import sys
from itertools import count
from statistics import median

from benchmarks.measuring import duration, fresh_world, timed
from swarm import MergeOptions, Team
from swarm.ops import reports, worktrees
from swarm.testing import say
from swarm_teamfiles.store import find_team

PACKAGES = ("numpy", "pandas", "pytest")  # about 200 MB
ROUNDS = 5


def project(world, files, pip_environment):
    sources = {f"src/d{number % 200}/f{number}.py": os.urandom(1500).hex() for number in range(files)}
    world.repository(sources | {".gitignore": ".venv/\n"})
    subprocess.run([sys.executable, "-m", "venv", ".venv"], check=True)
    subprocess.run([".venv/bin/pip", "install", "--quiet", *PACKAGES], env=pip_environment, check=True)
    sizes = [path.lstat().st_size for path in (world.project / ".venv").rglob("*") if path.is_file()]
    os.sync()
    return f"{sum(sizes) / 1e6:.0f} MB in {len(sizes):,} files"


def measure(files, pip_environment):
    with fresh_world() as world:
        yield "the virtualenv", project(world, files, pip_environment)
        team, numbers = Team.create(), count()
        store = find_team()
        with store.edit() as settings:
            settings.check = "true"
        plain, ours = [], []
        for number in range(ROUNDS):
            plain.append(timed(lambda n=number: world.git("worktree", "add", "-qd", str(world.root / f"plain{n}"))))
            os.sync()
            ours.append(timed(lambda n=number: worktrees.create_worktree(store, f"w{n}", world.project, None, None)))
            os.sync()
        yield "`git worktree add`", duration(median(plain))
        yield "a worktree is ready", duration(median(ours))
        world.model.default = say("Ready")
        world.swarm("spawn", "first")
        yield "`spawn --worktree`", duration(timed(lambda: world.swarm("spawn", f"s{next(numbers)}", "--worktree"), 3))

        names = ("alice", "bob")
        folders = [world.worktree(name) for name in names]

        def rounds(action):
            """Each works while the other lands, so the branch has always moved."""
            samples = []
            for _ in range(ROUNDS):
                for name, folder in zip(names, folders, strict=True):
                    (folder / f"src/d0/{name}.py").write_text(f"{next(numbers)}\n")
                    reports.describe_work(store, store.read().agent(name), "Change a file")
                    samples.append(timed(lambda name=name: action(name)))
            return duration(median(samples))

        def land(name):
            (merged,) = team.merge([name], MergeOptions())
            assert merged.commits, merged

        yield "landing, with the check `true`", rounds(land)
        yield "`merge`", rounds(lambda name: world.swarm("merge", name))
        yield (
            "a report, beside four other worktrees",
            rounds(lambda name: reports.describe_work(store, store.read().agent(name), "Change a file")),
        )
        yield "`changes alice`", duration(timed(lambda: world.swarm("changes", "alice"), 3))


def rows():
    yield "figure", "1,000 files", "10,000 files"
    own = dict(os.environ)  # pip needs its index
    for (figure, small), (_, large) in zip([*measure(1000, own)], [*measure(10_000, own)], strict=True):
        yield figure, small, large
