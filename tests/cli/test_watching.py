import json
import os
import pty
import re
import subprocess

import pytest

from swarm.testing import call, say
from world import BIN


def on_terminal(world, *arguments, env=None):
    ours, theirs = pty.openpty()
    subprocess.run([BIN / "swarm", *arguments], stdin=theirs, stdout=theirs, env=world.environment(env), check=True)
    return os.read(ours, 1 << 16).decode()


@pytest.fixture
def three_messages(team):
    team.send("ben", "first", sender="ann")
    list(team.receive("ben"))
    team.send("user", "second", sender="ben")
    team.send("ann", "third")


def test_log_says_what_was_taken(world, three_messages):
    assert [(m["text"], m["taken"]) for m in world.json("log")] == [
        ("first", True),
        ("second", False),
        ("third", False),
    ]


def test_log_filters_by_member_and_type(world, three_messages):
    assert [m["text"] for m in world.json("log", "--member", "BEN", "--type", "message")] == ["first", "second"]
    assert world.json("log", "--type", "member_left") == []
    assert "no type" in world.error("log", "--type", "x", status=2)


def test_log_follows_new_mail_after_the_old(world, team, three_messages):
    follower = world.background("log", "--follow", "--member", "user")
    team.send("user", "fourth", sender="ann")
    assert [follower.stdout.readline().strip() for _ in range(6)][1::2] == ["second", "third", "fourth"]


def test_status_watch_prints_each_change(world, team):
    watcher = world.background("status", "--watch", "--json")
    assert json.loads(watcher.stdout.readline())["members"][2]["unread"] == 0
    team.send("ben", "x")
    assert json.loads(watcher.stdout.readline())["members"][2]["unread"] == 1


def test_only_a_terminal_gets_colour(world, team):
    assert "\x1b[" in on_terminal(world, "status")
    assert "\x1b" not in world.swarm("status").stdout


def test_a_table_obeys_no_color_and_fits_a_narrow_terminal(world, team):
    narrow = on_terminal(world, "teams", env={"NO_COLOR": "1", "COLUMNS": "30"})
    assert "\x1b" not in narrow
    assert max(map(len, narrow.splitlines())) <= 30


def test_peek_shows_the_latest_work(world):
    world.run(say("Looking \x1b[2J") + call("Glob", pattern="*.md"))
    shown = world.swarm("peek", "lead", "-t", "project-run").stdout
    day, *lines = re.sub(r"\d\d:\d\d:\d\d", "12:00:00", shown).split("\n")
    assert re.fullmatch(r"── \w+day \d{4}-\d\d-\d\d", day)
    assert lines == [
        "12:00:00 ✉ user",
        "           Go",
        "12:00:00 Looking \\x1b[2J",
        "12:00:00 ● Glob(*.md) No files found.",
        "12:00:00 Done.",
        "lead is stopped.",
        "",
    ]


def test_doctor_finds_nothing_wrong_with_a_sound_team(world, team):
    assert {finding["level"] for finding in world.json("doctor") if finding["check"] not in ("sandbox", "inotify")} == {
        "ok"
    }


def test_doctor_names_each_problem_with_its_fix(world, team):
    (team.path / "inboxes/ben.jsonl").write_text("garbage\n")
    report = world.swarm("doctor", env={"PATH": str(BIN), "ANTHROPIC_API_KEY": None}, status=1).stdout
    for remedy in (
        "apt install tmux",
        "apt install ripgrep",
        "apt install bubblewrap",
        "Export ANTHROPIC_API_KEY",
        "ben.jsonl",
    ):
        assert remedy in report


def test_the_shell_completes_teams_members_and_requests(world, team):
    def complete(line):
        env = {"_SWARM_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return world.swarm(env=env).stdout.split()

    request = {"id": "r12345678", "type": "permission_request", "sender": "ann", "text": "May I?"}
    (team.path / "requests/r12345678.json").write_text(json.dumps(request))
    assert complete("swarm status -t pro") == ["project"]
    assert complete("swarm send b") == ["ben"]
    assert complete("swarm approve r") == ["r12345678"]
    assert complete("swarm broad") == ["broadcast"]
