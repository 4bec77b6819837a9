"""`python -m benchmarks [PART...]` prints a Markdown table for each part."""

import sys
from importlib import import_module

for part in sys.argv[1:] or ["peers", "targets", "features", "worktrees", "sandbox", "setup", "terminal", "page"]:
    print(f"\n## {part}\n")
    for number, row in enumerate(import_module(f"benchmarks.{part}").rows()):
        print(f"| {' | '.join(row)} |" + f"\n|{' --- |' * len(row)}" * (number == 0), flush=True)
