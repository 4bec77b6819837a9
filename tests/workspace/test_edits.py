import re

import pytest

from swarm.ops import changes
from swarm.testing import call, say
from swarm.workspace import edits
from swarm_teamfiles.store import find_team
from world import SILENCE


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(world):
    world.write({"shared": "one\n", "by-hand": "one\n", "unread": "precious\n"})

    def other(request):
        return say("ok") if request.results else call("Edit", file_path="shared", old_string="one", new_string="two")

    world.model.default = other
    results = world.run(
        call("Read", file_path="shared") + call("Read", file_path="by-hand"),
        call("Agent", prompt="Change it") + call("Bash", command="echo two > by-hand"),
        call("Write", file_path="shared", content="mine")
        + call("Edit", file_path="by-hand", old_string="two", new_string="mine")
        + call("Write", file_path="unread", content="mine"),
        call("Read", file_path="shared")
        + call("Write", file_path="shared", content="three\n")
        + call("Edit", file_path="shared", old_string="three", new_string="four"),
    )
    stale, by_hand, unread = (result["content"] for result in results[4:7])
    assert re.search(r"changed by a\w{8} since", stale)
    assert "by a command that lead ran" in by_hand
    assert "have not read" in unread
    assert [(world.project / name).read_text() for name in ("shared", "by-hand", "unread")] == [
        "four\n",
        "two\n",
        "precious\n",
    ]


@pytest.mark.slow
def test_agents_racing_on_one_file_lose_no_update(world):
    world.write({"count": "0"})
    wins = []

    def increment(request):
        if request.new.startswith("Updated"):
            wins.append(request.agent)
        if wins.count(request.agent) == 15:
            return SILENCE
        if read := re.match(r"\s+1\t(\d+)", request.new):
            return call("Write", file_path="count", content=str(int(read[1]) + 1))
        return call("Read", file_path="count")

    world.model.default = increment
    world.swarm("create", "--mode", "acceptEdits")
    for name in "abc":
        world.team.spawn(name)
    world.team.broadcast("Go")
    world.settle()
    assert (world.project / "count").read_text() == "45"


ORIGINAL = b"\xef\xbb\xbfone\r\ncaf\xe9\r\n"


@pytest.fixture
def edited(world):
    """Alice has changed four files. Then Bob changed `both`, and the person `later`."""
    world.write({"own": ORIGINAL, "both": "a\nb\n", "later": "x\n"})

    def edit(path, old, new):
        return call("Edit", file_path=path, old_string=old, new_string=new)

    world.model.script("alice", edit("own", "one", "1") + edit("own", "1", "uno") + edit("both", "a", "A"))
    world.model.script("alice", edit("later", "x", "y") + call("Write", file_path="new", content="n\n"), say("ok"))
    world.model.script("bob", edit("both", "b", "B"))
    world.model.default = lambda r: (
        call("Agent", name="bob", prompt="Go") if r.agent == "lead" and ">\nok" in r.new else SILENCE
    )
    world.run(call("Agent", name="alice", prompt="Go"))
    world.write({"later": "by hand\n"})
    world.env["SWARM_TEAM"] = "project-run"


def test_changes_show_who_did_what(world, edited):
    found = [(c["agent"], c["path"], c["added"], c["removed"]) for c in world.json("changes")]
    assert found == [
        ("alice", "own", 1, 1),
        ("alice", "both", 1, 1),
        ("bob", "both", 1, 1),
        ("alice", "later", 1, 1),
        ("alice", "new", 1, 0),
    ]
    shown = world.swarm("changes", "bob", "--diff").stdout
    assert "-b\n+B" in shown
    assert "uno" not in shown


def test_undo_takes_back_only_what_nobody_has_changed_since(world, edited):
    undone = world.json("undo", "alice")
    assert undone["restored"] == ["own", "new"]
    assert undone["left_alone"] == ["both", "later"]
    assert (world.project / "own").read_bytes() == ORIGINAL
    assert not (world.project / "new").exists()
    assert [(world.project / name).read_text() for name in ("both", "later")] == ["A\nB\n", "by hand\n"]


def test_a_file_that_undo_left_alone_is_restored_once_the_later_edit_is_undone(world, edited):
    world.swarm("undo", "alice")
    world.swarm("undo", "bob")
    assert world.json("undo", "alice")["restored"] == ["both"]
    assert (world.project / "both").read_text() == "a\nb\n"


def test_an_undo_that_cannot_write_can_be_tried_again(world, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    world.write({"a": "old"})
    world.run(call("Edit", file_path="a", old_string="old", new_string="new"))
    store = find_team("project-run")
    monkeypatch.setattr(edits, "save", full)
    assert changes.undo(store, store.read().member("user"), "lead").failed == ["a: No space left on device"]
    assert world.json("undo", "lead", "-t", store.name)["restored"] == ["a"]
