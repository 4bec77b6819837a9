import json
import os
import random
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from swarm import SwarmError, Team
from swarm_mailbox import watch
from world import until


def texts(team, name="ben", **options):
    return [message.text for message in team.receive(name, **options)]


def program(source, **options):
    prelude = "from swarm import Team, SwarmError\nimport resource, os, sys\nteam = Team.open()\n"
    return subprocess.Popen([sys.executable, "-c", prelude + source], stdout=subprocess.PIPE, text=True, **options)


def append(team, data):
    with open(team.path / "inboxes/ben.jsonl", "ab") as file:
        file.write(data)


def test_a_message_is_one_readable_line(team):
    team.send("BEN", "naïve 日本語\nsecond", sender="ann", summary="hi")
    (line,) = (team.path / "inboxes/ben.jsonl").read_text().splitlines()
    assert "naïve 日本語" in line
    message = json.loads(line)
    assert list(message) == ["id", "from", "to", "type", "text", "summary", "timestamp", "color"]
    assert message["from"] == "ann"
    assert message["to"] == "ben"
    assert message["type"] == "message"
    assert len(message["timestamp"]) == len("2027-01-02T09:15:04.120Z")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.text(min_size=1).filter(str.strip), max_size=4))
def test_any_text_arrives_unchanged(team, sent):
    for text in sent:
        team.send("ben", text)
    assert texts(team) == sent


def test_a_message_is_read_only_once_the_loop_moves_past_it(team):
    for text in "abc":
        team.send("ben", text)
    for message in team.receive("ben"):
        if message.text == "b":
            break
    held = team.receive("ben")
    assert next(held).text == "b"
    assert texts(team) == ["b", "c"]
    assert texts(team) == []


def test_message_survives_killed_reader(team):
    team.send("ben", "keep me")
    assert program("for m in team.receive('ben'): os.kill(os.getpid(), 9)").wait() == -9
    assert texts(team) == ["keep me"]


def test_many_writers_and_two_readers_lose_and_repeat_nothing(team):
    writers = [program(f"for i in range(250): team.send('ben', f'{w} {{i}}')") for w in range(4)]
    seen = [[], []]

    def read(into):
        while sum(map(len, seen)) < 1000:
            into.extend(texts(team, timeout=0.1))

    readers = [threading.Thread(target=read, args=(into,)) for into in seen]
    for reader in readers:
        reader.start()
    assert [writer.wait() for writer in writers] == [0] * 4
    for reader in readers:
        reader.join()
    assert sorted(seen[0] + seen[1]) == sorted(f"{w} {i}" for w in range(4) for i in range(250))
    stored = texts(team) + [json.loads(line)["text"] for line in open(team.path / "inboxes/ben.jsonl")]  # noqa: SIM115
    for w in range(4):
        assert [text for text in stored if text.startswith(f"{w} ")] == [f"{w} {i}" for i in range(250)]


def test_what_a_killed_writer_acknowledged_is_there(team):
    chance = random.Random(1)
    acknowledged = []
    for round in range(3):
        source = f"for i in range(9999):\n team.send('ben', f'{round}.{{i}} ' + 'x' * 200000)\n print(i, flush=True)"
        writer = program(source)
        acknowledged += [f"{round}.{writer.stdout.readline().strip()}" for _ in range(chance.randint(1, 9))]
        writer.kill()
        writer.wait()
    team.send("ben", "after")
    got = [text.split()[0] for text in texts(team)]
    assert set(acknowledged) <= set(got)
    assert len(set(got)) == len(got)
    assert got[-1] == "after"


def test_a_full_disk_is_reported_and_leaves_old_mail_whole(team):
    team.send("ben", "old")
    before = (team.path / "inboxes/ben.jsonl").read_bytes()
    source = """resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try: team.send('ben', 'x' * 5000, id='k')
except SwarmError as error: print(error)"""
    assert "Could not write" in program(source).communicate()[0]
    assert (team.path / "inboxes/ben.jsonl").read_bytes() == before
    team.send("ben", "other")
    assert team.send("ben", "again", id="k").outcome == "delivered"
    assert texts(team) == ["old", "other", "again"]


@pytest.mark.slow
def test_ten_thousand_sends_leak_no_descriptor(team):
    source = """resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
for i in range(10000): team.send('ben', 'x')
for i in range(200): list(team.receive('ann', timeout=0.001))"""
    assert program(source).wait() == 0
    assert len(texts(team)) == 10_000


def test_a_repeated_id_is_dropped_for_its_sender_only(team):
    assert team.send("ben", "one", id="build-7").outcome == "delivered"
    assert team.send("ben", "two", id="build-7").outcome == "duplicate"
    assert team.send("ben", "three", id="build-7", sender="ann").outcome == "delivered"
    assert texts(team) == ["one", "three"]


@pytest.mark.parametrize("damage", [b'{"from":"ann","te', b"not json\n", b"\xff\xfe\n", b"[1]\n", b'{"text":"x"}\n'])
def test_a_bad_line_is_reported_once_and_blocks_nothing(team, damage, caplog):
    team.send("ben", "before")
    append(team, damage)
    team.send("ben", "after")
    assert texts(team) == ["before", "after"]
    assert texts(team) == []
    assert len([record for record in caplog.records if "malformed" in record.message]) == 1


@pytest.mark.parametrize("form", [b"%b\n", b"%b\r\n", b"\xef\xbb\xbf%b\n", b"\n\n  %b  \n\n", b"%b"])
def test_a_line_written_by_hand_is_mail(team, form, caplog):
    append(team, form % '{"from":"user","text":"hé"}'.encode())
    (message,) = team.receive("ben")
    assert message.sender == "user"
    assert message.to == "ben"
    assert message.type == "message"
    assert message.text == "hé"
    team.send("ben", "next")
    assert texts(team) == ["next"]
    assert not caplog.records


def test_an_inbox_emptied_by_hand_starts_again(team):
    team.send("ben", "a long first message")
    texts(team)
    (team.path / "inboxes/ben.jsonl").write_text('{"from":"user","text":"new"}\n')
    assert texts(team) == ["new"]


def test_receive_waits_for_the_first_message(team):
    threading.Timer(0.1, team.send, ("ben", "late")).start()
    assert texts(team, timeout=30) == ["late"]
    started = time.monotonic()
    assert texts(team, timeout=0.05) == []
    assert time.monotonic() - started >= 0.05


def test_mail_arrives_when_no_watch_can_be_had(team, monkeypatch):
    def exhausted(*_):
        raise OSError(24, "inotify instance limit reached")

    monkeypatch.setattr(watch._Hub, "add", exhausted)
    got = []
    reader = threading.Thread(target=lambda: got.extend(texts(team, timeout=30)))
    reader.start()
    threading.Timer(0.1, team.send, ("ben", "anyway")).start()
    assert until(lambda: got) == ["anyway"]


def test_a_broadcast_reaches_everyone_else(team):
    assert [receipt.to for receipt in team.broadcast("all hands", sender="ann")] == ["user", "ben"]
    assert texts(team) == texts(team, "user") == ["all hands"]
    assert texts(team, "ann") == []


def test_bad_mail_is_refused_and_changes_nothing(team):
    with pytest.raises(SwarmError, match=r"no member 'bem'\. Its members are: user, ann, ben"):
        team.send("bem", "hello")
    for text, complaint in (("é" * 524_289, "1 MiB"), (" \n", "empty"), ("\udcff", "UTF-8")):
        with pytest.raises(SwarmError, match=complaint):
            team.send("ben", text)
    with pytest.raises(SwarmError, match="no member 'ghost'"):
        team.send("ben", "hello", sender="ghost")
    assert sorted(os.listdir(team.path / "inboxes")) == ["ann.jsonl", "ben.jsonl", "user.jsonl"]
    team.send("ben", "é" * 524_288)
    assert texts(Team.open("PROJECT")) == ["é" * 524_288]
