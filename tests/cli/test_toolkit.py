import json
import subprocess
import sys

import pytest

from world import BIN


@pytest.fixture
def made(world):
    """What `create` printed, on a machine with no tmux and no key. The script ci has joined."""
    world.env |= {"PATH": str(BIN), "ANTHROPIC_API_KEY": None}
    made = world.json("create", "--no-console")
    world.swarm("join", "ci")
    return made


def test_a_team_is_made_and_deleted_with_no_tmux_and_no_key(world, made):
    assert made["mode"] == "default"
    assert made["inboxes"] == str(world.folder / "inboxes")
    world.swarm("delete")
    assert world.json("teams") == []


def test_mail_from_the_command_line_needs_no_tmux_and_no_key(world, made):
    assert world.json("send", "lead", "-", "--as", "ci", input="\ufeffred\nbuild\r\n")["to"] == "user"
    world.swarm("broadcast", "hello", "--summary", "greeting", env={"SWARM_MEMBER": "ci"})
    assert [member["unread"] for member in world.json("status")["members"]] == [2, 0]
    assert [message["text"] for message in world.json("inbox")] == ["red\nbuild", "hello"]


def test_mail_that_was_read_is_shown_again_only_with_all(world, team):
    team.send("user", "hello", sender="ann")
    world.swarm("inbox")
    assert world.json("inbox") == []
    assert len(world.json("inbox", "--all")) == 1
    assert "No mail came" in world.error("inbox", "--wait", "0.05", status=124)


def test_follow_prints_mail_as_it_comes(world, team):
    follower = world.background("inbox", "--as", "ben", "--follow", "--json")
    for text in ("one", "two"):
        team.send("ben", text)
        assert json.loads(follower.stdout.readline())["text"] == text


def test_mail_cannot_control_the_terminal(world, team):
    team.send("user", "\x1b]0;owned\x07\x1b[2J\u202egnp.exe\n2027-01-01 00:00:00 ben → user", sender="ann")
    printed = world.swarm("inbox", "--all").stdout
    assert "\x1b" not in printed
    assert "\u202e" not in printed
    assert "\\x1b[2J\\u202e" in printed
    assert len([line for line in printed.splitlines() if not line.startswith("  ")]) == 1


def test_bad_input_gets_a_short_error(world, team):
    assert "1 MiB" in world.error("send", "ben", "-", input="é" * 600_000)
    assert "UTF-8" in world.error("send", "ben", "-", input="caf\udce9")
    assert "No request 'r123' is open" in world.error("approve", "r123")
    assert "not an agent" in world.error("shutdown", "ben")
    assert "needs a terminal" in world.error("attach")
    assert "plan" in world.error("mode", "yolo", status=2)
    assert "budget" in world.error("create", "x", "--budget", "nan", status=2)
    assert world.mail("ben") == []


def test_without_tmux_or_a_key_nothing_is_made(world):
    assert "apt install tmux" in world.error("create", env={"PATH": str(BIN)})
    for command in ("start", "run"):
        assert "ANTHROPIC_API_KEY" in world.error(command, "Go", env={"ANTHROPIC_API_KEY": None})
    assert "http://" in world.error("start", "Go", env={"ANTHROPIC_BASE_URL": "nonsense"})
    assert world.json("teams") == []
    assert world.panes() == {}


def test_version_and_module_form(world):
    printed = subprocess.run([sys.executable, "-m", "swarm", "--version"], capture_output=True, text=True).stdout
    assert printed == world.swarm("--version").stdout
    assert printed.startswith("swarm 0.")


@pytest.mark.cold
def test_send_loads_nothing_heavy(world, team):
    loaded = world.swarm("send", "ben", "x", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "swarm.state.mail" in loaded
    for heavy in ("anthropic", "libtmux", "watchdog", "rich", "prompt_toolkit", "psutil", "tree_sitter"):
        assert f" {heavy}\n" not in loaded


def test_doctor_is_not_put_off_by_processes_that_it_cannot_look_into(world):
    found = {finding["check"]: finding["detail"] for finding in world.json("doctor")}
    assert "/proc" not in found["inotify"]
    assert found["tmux"] == ""
