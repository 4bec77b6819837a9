"""A short team run on the hosted API, with your credentials and a budget of one dollar."""

import os

CREDENTIALS = {name: value for name, value in os.environ.items() if name.startswith("ANTHROPIC_")}
GOAL = (
    "Hire exactly two teammates: one fixes add() in add.py, the other fixes sub() in sub.py. "
    "When both have reported, read both files, shut the teammates down, and say what changed."
)


def test_a_real_model_leads_a_team(world):
    assert CREDENTIALS.keys() & {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}, "Export ANTHROPIC_API_KEY first."
    world.env |= {"ANTHROPIC_BASE_URL": None, "ANTHROPIC_API_KEY": None} | CREDENTIALS
    world.write({"add.py": "def add(a, b):\n    return a - b\n", "sub.py": "def sub(a, b):\n    return a + b\n"})
    run = world.json("run", GOAL, "--mode", "acceptEdits", "--budget", "1", "--effort", "low", timeout=800)
    assert "a + b" in (world.project / "add.py").read_text() and "a - b" in (world.project / "sub.py").read_text()
    cost = world.json("cost", "-t", run["team"])
    assert run["answer"] and len(cost["members"]) >= 3 and cost["cache_read_tokens"] > 0
