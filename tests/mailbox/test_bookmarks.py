"""Mail is seen once and whole, whatever becomes of the inbox file and however full the conversation is."""

import os
import re
import signal
from threading import Event

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from swarm import Team
from swarm.testing import fail, say
from swarm_mailbox import inbox
from world import until

ECHO = b'{"from":"user","text":"%b"}\n'


def echo(path, text):
    with open(path, "ab") as file:
        file.write(ECHO % text.encode())


def drop_last_line(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


def fix(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


def remove_first_line(path):
    path.write_bytes(path.read_bytes().partition(b"\n")[2])


EDITS = [drop_last_line, fix(b"<2>", b"<2> and longer"), fix(b"text <2>", b""), remove_first_line]


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("edit", EDITS, ids=["dropped", "longer", "shorter", "removed"])
def test_an_agent_keeps_its_place_in_an_inbox_that_changed(world, edit, is_running):
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    path = world.folder / "inboxes/alice.jsonl"
    for number in range(5):
        world.team.send("alice", f"text <{number}>")
    echo(path, "text <5>")
    world.settle()
    if not is_running:
        world.reboot()
    edit(path)
    assert world.member("alice").unread == 0
    echo(path, "text <6>")  # as long as the line that was dropped
    if not is_running:
        world.swarm("resume")
    world.team.send("alice", "text <7>")
    until(lambda: "7>" in world.model.seen("alice")[-1].text)
    assert re.findall(r"&lt;(\d)>", world.model.seen("alice")[-1].text) == list("01234567")


def test_a_line_that_an_agent_has_taken_survives_a_power_cut(world):
    disk = world.disk()
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    echo(world.folder / "inboxes/alice.jsonl", "Unsynced")
    world.calls("alice")
    world.reboot(disk)
    assert [message["text"] for message in world.mail("alice")] == ["Unsynced"]


def test_a_reading_and_a_used_id_survive_a_power_cut(world):
    disk = world.disk()
    team = Team.create()
    team.send("user", "Once", id="key")
    assert len(list(team.receive())) == 1
    world.reboot(disk)
    assert team.send("user", "Once", id="key").outcome == "duplicate"
    assert list(team.receive()) == []


def test_a_used_id_is_known_after_its_line_has_moved(team):
    team.send("ben", "tpyo")
    team.send("ben", "Once", id="key")
    fix(b"tpyo", b"no typo")(team.path / "inboxes/ben.jsonl")
    assert team.send("ben", "Once", id="key").outcome == "duplicate"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.sampled_from(["send", "send", "echo", "same", "read", "read", "fix", "drop"]), max_size=25))
def test_a_script_reads_each_message_once_through_any_edits(team, monkeypatch, steps):
    monkeypatch.setattr(inbox, "_SAVING_TAKES", 0)
    path = team.path / "inboxes/ben.jsonl"
    team.send("ben", "first")
    list(team.receive("ben"))
    unread, may_drop = [], False
    for number, step in enumerate([*steps, "read"]):
        text = "ping" if step == "same" else f"text {number} {path.stat().st_size}"
        if step == "read":
            assert [message.text for message in team.receive("ben")] == unread
            unread = []
        elif step == "fix":
            path.write_bytes(path.read_bytes().replace(b"first", b"first!", 1))
        elif step == "drop" and may_drop:
            drop_last_line(path)
            unread, may_drop = unread[:-1], False
        elif step != "drop":
            team.send("ben", text) if step == "send" else echo(path, text)
            unread.append(text)
            may_drop = step == "echo"


@pytest.mark.parametrize(("is_by_hand", "kept"), [(False, slice(4)), (True, slice(1, None))])
def test_a_trimmed_inbox_repeats_nothing(team, is_by_hand, kept):
    path = team.path / "inboxes/ben.jsonl"
    for number in range(30):
        echo(path, f"text {number}") if is_by_hand else team.send("ben", f"text {number}")
    list(team.receive("ben"))
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[kept]))
    team.send("ben", "new")
    assert [message.text for message in team.receive("ben")] == ["new"]


def test_wait_sees_new_mail_in_an_inbox_that_was_emptied(world):
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "A long first message " * 50)
    world.settle()
    os.kill(world.member("alice").pid, signal.SIGSTOP)
    (world.folder / "inboxes/alice.jsonl").write_bytes(ECHO % b"new")
    assert "alice" in world.error("wait", "--timeout", "0", status=124)


def test_a_follower_shows_nothing_twice_after_an_edit(world, team):
    team.send("ben", "tpyo")
    following = world.background("log", "--follow", "--json")
    assert "tpyo" in following.stdout.readline()
    fix(b"tpyo", b"no typo")(team.path / "inboxes/ben.jsonl")
    team.send("ben", "next")
    assert "next" in following.stdout.readline()


BACKLOG = ["A" * 16_000, "DO-NOT-DEPLOY", "B" * 16_000]


def arrivals(world):
    """The long and the capital texts that each ordinary request brought."""
    requests = [request for request in world.model.seen("alice") if not request.wants_summary]
    return [text for request in requests for text in re.findall(r"^(A+|B+|DO-NOT-DEPLOY)$", request.new, re.M)]


def test_mail_that_meets_a_compaction_comes_whole_and_in_order(world):
    world.model.window = 100_000
    world.model.script("alice", say("Full").but(usage={"input_tokens": 82_000, "output_tokens": 1}))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.settle()
    with open(world.folder / "inboxes/alice.jsonl", "ab") as file:
        file.write(b"".join(ECHO % text.encode() for text in BACKLOG))
    world.settle()
    assert any(request.wants_summary for request in world.model.requests)
    assert arrivals(world) == BACKLOG


def test_a_backlog_that_does_not_fit_comes_over_several_rounds(world):
    world.model.window = 16_000
    world.model.default = say("Noted")
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    with open(world.folder / "inboxes/alice.jsonl", "ab") as file:
        file.write(b"".join(ECHO % text.encode() for text in BACKLOG * 3))
    world.settle()
    assert arrivals(world) == BACKLOG * 3
    assert "More mail is waiting" in world.calls("alice").new


def test_mail_that_waits_for_room_is_unread_and_outlives_a_crash(world):
    world.model.window = 16_000
    world.model.default = say("Noted")
    world.model.script("alice", say("Never").but(after=Event()))
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    with open(world.folder / "inboxes/alice.jsonl", "ab") as file:
        file.write(b"".join(ECHO % text.encode() for text in BACKLOG * 2))
    world.calls("alice")
    assert [entry["taken"] for entry in world.json("log", "--member", "alice")] == [True] + [False] * 5
    world.model.requests.clear()
    world.kill("alice")
    world.settle()
    assert arrivals(world) == BACKLOG * 2


def test_a_backlog_does_not_spin_on_an_error_that_stays(world):
    world.model.default = fail(401, "authentication_error")
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "A" * 200_000)
    world.settle()
    world.team.send("alice", "DO-NOT-DEPLOY")
    world.settle()
    assert len(world.model.requests) == 2
