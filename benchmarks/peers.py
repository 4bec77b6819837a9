"""swarm beside Claude Code's agent teams and ClawTeam, in turns within one run."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import teams
from benchmarks.measuring import duration, fresh_world, timed
from claude_code import PEERS
from world import BIN

ROUNDS = 5
WORK = {
    "hire": "spawn 8, until all have called the model",
    "mail": "SendMessage to an idle teammate's next request",
    "shutdown": "shut down 8",
    "memory": "memory of a lead and 8 (PSS)",
    "cold": "cold start to the lead's first request",
    "pane": "cold start to a pane on screen",
    "send": "one send (ours synced, theirs not)",
    "writers": "8 writers, 500 messages each",
    "read": "read 2,000",
    "command": "the send command",
}


def mailboxes(product):
    programs = BIN if product == "swarm" else PEERS / "ct/bin"
    words = "send di Hello -t bench" if product == "swarm" else "inbox send bench di Hello"
    with fresh_world():
        figures = json.loads(
            subprocess.check_output([programs / "python", "-P", Path(__file__).with_name("mailbox_work.py"), product])
        )
        return figures | {"command": timed(lambda: subprocess.check_output([programs / product, *words.split()]), 7)}


def rows():
    samples = defaultdict(lambda: defaultdict(list))
    imports = []
    for _ in range(ROUNDS):
        for measure, peer in ((teams.measure, "claude"), (mailboxes, "clawteam")):
            for product in (peer, "swarm"):
                for key, value in measure(product).items():
                    samples[key][product].append(value)
        imports.append(
            timed(lambda: subprocess.run([sys.executable, "-c", "import anthropic, os; os._exit(0)"], check=True))
        )
    yield "work", "peer", "theirs", "ours", "ratio"
    for key, work in WORK.items():
        (peer, theirs), (_, ours) = ((product, median(values)) for product, values in samples[key].items())
        shown = (lambda size: f"{size:.0f} MB") if key == "memory" else duration
        yield (
            work,
            {"claude": "Claude Code", "clawteam": "ClawTeam"}[peer],
            shown(theirs),
            shown(ours),
            f"{theirs / ours:.1f}x",
        )
    yield "importing the SDK, for comparison", "", "", duration(median(imports)), ""
