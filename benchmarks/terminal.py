"""Catching up and reviewing, with little mail and with much. Eight agents share it, and none of it has been read."""

import json
import random
from decimal import Decimal
from statistics import median

from benchmarks.measuring import duration, fresh_world, timed
from swarm.providers.usage import Usage
from swarm.state.members import store_state, stored_state
from swarm.state.requests import PermissionRequest
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.store import find_team
from terminal import Terminal


def fill(world, messages, agents=8):
    """Each message comes with an event and a model call, and all but the last hundred are old."""
    chance, names = random.Random(), [f"m{number}" for number in range(agents)]
    for name in names:
        world.stopped_teammate(name)
    lines = {}
    for number in range(messages):
        name, text = chance.choice(names), " ".join(f"{chance.getrandbits(24):x}" for _ in range(30))
        at = timestamp() if messages - number <= 100 else "2020" + timestamp()[4:]
        to = chance.choice([*names, "user"])
        mail = {"id": f"m{number}", "from": name, "to": to, "text": text, "timestamp": at}
        lines.setdefault(f"inboxes/{to}.jsonl", []).append(json.dumps(mail))
        lines.setdefault(f"events/{name}.jsonl", []).append(json.dumps({"at": at, "text": text, "kind": "text"}))
        lines.setdefault("ledger.txt", []).append(f"@{at}\n{name} 0.{number:06} .")
    for path, content in lines.items():
        (world.folder / path).write_text("\n".join(content) + "\n")
    for name in names:
        spend = Usage(calls=messages // agents, usd=Decimal(messages) / 10**6)
        store_state(find_team("project"), name, stored_state(find_team("project"), name).but(spend=spend))
    request = PermissionRequest(id="r1", sender="m0", text="Allow a command?\nmake all", created=timestamp())
    (world.folder / "requests/r1.json").write_text(request.model_dump_json())


def time_to_open_review(world):
    terminal = Terminal(world, "for round in 1 2 3 4 5; do clear; echo ready; read x; swarm review; done")
    samples = []
    for _ in range(5):
        terminal.shows("ready")
        samples.append(timed(lambda: (terminal.press("Enter"), terminal.shows("make all"))))
        terminal.press("q")
    return median(samples)


def measure(messages):
    with fresh_world() as world:
        fill(world, messages)
        yield "`review`, until a request is on screen", time_to_open_review(world)
        for command in ("report", "teams", "peek m0 --full", "log --since 1h", "log --grep needle"):
            yield f"`{command}`", timed(lambda command=command: world.swarm(*command.split()), 5)


def rows():
    yield "figure", "100 messages", "100,000 messages"
    for (figure, few), (_, many) in zip([*measure(100)], [*measure(100_000)], strict=True):
        yield figure, duration(few), duration(many)
