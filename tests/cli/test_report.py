"""Catching up from a shell: report, log, peek, teams and the help."""

import json
import re
import time
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.cli import COMMANDS, GROUPS
from swarm.state.usage import team_total, totals_at
from swarm.testing import call, fail, say
from swarm_teamfiles.clock import age, parse_time, timestamp
from swarm_teamfiles.store import find_team
from terminal import Terminal


@pytest.fixture
def day(world):
    """bob's work has landed, carol's has not, dave has crashed, and alice waits."""
    world.repository({"a.py": "x = 1\n"})
    world.swarm("create", "--mode", "bypassPermissions", "--ask", "Bash(touch *)")
    world.commands("bob", "echo y > b.py && git add -A && git commit -qm 'Add b'", worktree=True)
    world.swarm("merge", "bob")
    world.commands("carol", "echo z >> a.py", worktree=True)
    world.team.update_item(world.team.add_item("Write b", owner="bob").id, status="completed")
    world.model.script("alice", say("I need one file.\n\x1b[2J") + call("Bash", command="touch one"))
    world.team.spawn("alice", "Go")
    world.team.spawn("dave")
    world.kill("dave")
    world.shows("user", "dave crashed")
    world.request()


def test_the_report_tells_what_happened_and_calls_no_model(world, day):
    calls = len(world.model.requests)
    report = world.swarm("report").stdout
    for line in (
        r"Waiting for you.*\n  alice +\d+s +Bash\(touch one\)",
        r"dave +\d+s +crashed: it was killed by SIGKILL",
        r"alice +waiting +\d+s +I need one file\. \\x1b\[2J",
        r"bob +\d+s +\w{7} Add b \(on main\)",
        r"bob +\d+s +#1 Write b",
        r"carol +\+1 -0 +1 file, not merged: a\.py",
        r"Cost: (\$[\d.]+) in this time, \1 of \$25\.00 in all",
    ):
        assert re.search(line, report), report
    assert len(world.model.requests) == calls


def test_a_second_report_has_only_what_is_new_and_what_still_waits(world, day):
    assert len(world.json("report")["journal"]) == 3  # a script's look is not the person's
    assert "Add b" in world.swarm("report").stdout
    second = world.swarm("report").stdout
    assert "Add b" not in second
    assert "$0.00 in this time" in second
    assert "touch one" in second
    assert "Add b" in world.swarm("report", "--since", "1h").stdout


def test_the_report_fits_a_small_terminal_and_says_what_it_left_out(world, day):
    screen = Terminal(world, "swarm report", 80, 15).shows("status=0")
    assert "All of it: swarm report --since" in screen
    assert "Bash(touch one)" in screen
    assert re.search(r"\(\d of \d shown\)", screen)


def test_teams_shows_what_waits_the_errors_and_the_cost(world, day):
    (team,) = world.json("teams")
    assert (team["waiting"], team["errors"], team["cost_usd"]) == (1, 1, world.json("cost")["cost_usd"])
    assert re.search(r"project +live +3 +1 +1 +\$0\.\d+", world.swarm("teams").stdout)


def test_a_failed_turn_is_in_the_report_and_a_summary_is_no_last_word(world):
    world.model.script("alice", say("All done."), say("A summary."))
    world.model.script("bob", fail(401, "authentication_error"))
    world.swarm("create")
    for name in ("alice", "bob"):
        world.team.spawn(name, "Go")
    world.settle()
    world.swarm("compact", "alice")
    report = world.json("report")
    assert report["last_words"]["alice"]["text"] == "All done."
    assert [(entry["kind"], entry["agent"]) for entry in report["journal"]] == [("failed", "bob")]
    assert list(report["troubles"]) == ["bob"]


def test_the_ledger_gives_the_total_at_any_time_also_with_lines_that_have_none(world):
    world.swarm("create")
    store, times = find_team("project"), [timestamp(second * 10**9) for second in range(1, 14)]

    @given(st.lists(st.sampled_from(["al", "sal", "al-2"]), max_size=12), st.integers(0, 12))
    def check(names, cut):
        changes = [f"@{times[at]}\n{name} {at + 2} .\n" for at, name in enumerate(names)]
        store.paths.ledger.write_text("al 1 .\n" + "".join(changes))
        totals = {"al": 1} | {name: at + 2 for at, name in enumerate(names[:cut])}
        assert totals_at(store, ["al", "sal", "al-2"], times)[cut] == {"sal": 0, "al-2": 0} | totals

    check()
    store.paths.ledger.write_text(f"al 1 .\n@{times[0]}\nbo 2.5 .\n")
    assert team_total(store) == Decimal("3.5")


@pytest.mark.parametrize(
    ("typed", "seconds"), [("90s", 90), ("30m", 1800), ("1h30m", 5400), ("2 Hours ago", 7200), ("1.5d", 129_600)]
)
def test_a_span_of_time_as_people_write_it(typed, seconds):
    before = time.time()
    assert seconds - 0.01 <= age(parse_time(typed)) <= seconds + time.time() - before + 0.01


def test_a_time_of_day_is_the_last_time_that_the_clock_showed_it():
    soon = (datetime.now() + timedelta(hours=2)).replace(second=0, microsecond=0)
    for typed in (soon.strftime("%H:%M"), soon.strftime("%I:%M %p")):
        assert datetime.fromisoformat(parse_time(typed)).timestamp() == (soon - timedelta(days=1)).timestamp()


def test_log_takes_a_local_time_and_a_pattern(world):
    world.swarm("create", "--no-console")
    lines = [{"from": "user", "text": f"old {n}", "timestamp": "2026-01-01T10:00:00.000Z"} for n in range(300)]
    lines.insert(250, {"from": "user", "text": "Fix total() now", "timestamp": "2026-01-01T12:30:00.000Z"})
    (world.folder / "inboxes/user.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def texts(*options):
        return [message["text"] for message in world.json("log", *options, env={"TZ": "EST5"})]

    assert texts("--since", "2026-01-01 07:00") == ["Fix total() now"]
    assert texts("--since", "2026-01-01 08:00") == []
    assert texts("--grep", "TOTAL() now") == texts("--grep", "total(") == ["Fix total() now"]
    assert texts("--grep", "^old 29[89]$") == ["old 298", "old 299"]
    assert "2026-01-01 07:30:00" in world.swarm("log", "--grep", "fix", env={"TZ": "EST5"}).stdout
    for typed in ("last week-ish", "25:00", "5", ""):
        assert "is not a time" in world.error("log", "--since", typed, status=2)


def test_peek_shows_the_end_of_a_commands_output_and_full_shows_all(world):
    world.run(call("Bash", command="seq -f line%g 50"))
    brief, full = (world.swarm("peek", "lead", "-t", "project-run", *options).stdout for options in ([], ["--full"]))
    assert re.findall(r"line(\d+)", brief) == ["48", "49", "50"]
    assert re.findall(r"line(\d+)", full) == [str(number) for number in range(1, 51)]


def test_money_reads_well_when_a_price_is_unknown(world):
    world.swarm("create", "--model", "claude-unheard-of")
    world.commands("alice", "pwd")
    assert re.search(r"· price unknown \(the budget counts \$0\.\d+ of \$25\.00\)\n", world.swarm("status").stdout)


def test_the_help_has_each_command_in_one_group_and_six_for_a_newcomer_first(world):
    assert sorted(" ".join(GROUPS.values()).split()) == sorted(" ".join(COMMANDS.values()).split())
    first = world.swarm("--help").stdout.partition("Start here:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in first.split("\n")] == [
        "demo",
        "start",
        "attach",
        "review",
        "report",
        "shutdown",
    ]
