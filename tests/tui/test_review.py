"""`swarm review` on a real terminal, and as a popup over the team."""

import re
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.display.diffs import diff_lines
from swarm.testing import call, say
from swarm.tui.document import Document
from swarm.workspace.diffs import diff
from terminal import Terminal
from world import until

PLAN = "# Move the types\n" + "".join(f"{number}. Take **step** {number}\n" for number in range(1, 80))


def touch(name):
    return call("Bash", command=f"touch {name}")


def asks(world, name, step, **options):
    world.model.script(name, step, say("Done"))
    world.team.spawn(name, "Go", **options)
    return world.request(name)


def decisions(world, name):
    return [(message["approve"], message.get("reason") or message.get("feedback")) for message in answers(world, name)]


def answers(world, name):
    return [message for message in world.mail(name) if "approve" in message]


@pytest.fixture
def team(world):
    world.swarm("create")


def test_ten_requests_of_mixed_kinds_take_twelve_keys_from_a_teammates_pane(world, team):
    names = [f"m{number}" for number in range(10)]
    for number, name in enumerate(names):
        if number % 3 == 1:
            asks(world, name, call("ExitPlanMode", plan=PLAN), mode="plan")
        else:
            asks(world, name, call("Write", file_path=f"{name}.py", content="x = 1\n") if number % 3 else touch(name))
    terminal = Terminal(world, "swarm attach")
    terminal.shows("10 waiting")
    world.tmux("select-pane", "-t", world.panes()["m0"])
    terminal.press("C-q")
    for name, key in zip(names, "yyadyyaddy", strict=True):
        terminal.answer(name, key)
    terminal.shows("Nothing waits for you")
    terminal.press("q")
    terminal.shows("user>")
    until(lambda: not world.team.requests())
    assert [decisions(world, name)[0][0] for name in names] == [key != "d" for key in "yyadyyaddy"]
    assert [rule["rule"] for rule in world.json("rules")] == ["Edit(./m2.py)", "Bash(touch m6)"]


def test_a_long_plan_is_rendered_can_be_read_to_its_end_and_hides_no_other_request(world, team):
    asks(world, "alice", call("ExitPlanMode", plan=PLAN), mode="plan")
    asks(world, "bob", touch("one"))
    terminal = Terminal(world, "swarm review")
    screen = terminal.shows("Take step 1", "Bash(touch one)")
    assert "**" not in screen
    terminal.press("G")
    terminal.shows("Take step 79", "the end")
    terminal.press("s")
    terminal.answer("bob", "y")
    terminal.answer("alice", "no, put it under docs/types", "Enter")
    assert until(lambda: decisions(world, "alice")) == [(False, "put it under docs/types")]
    assert decisions(world, "bob") == [(True, None)]


def test_a_diff_has_line_numbers_and_syntax_colour_and_obeys_nothing(world, team):
    asks(world, "alice", call("Write", file_path="a.py", content="def f():\n    return '\x1b[2J[bold]'\n"))
    terminal = Terminal(world, "swarm review")
    terminal.shows("1+ def f():", "2+     return '\\x1b[2J[bold]'")
    assert re.search(r"\x1b\[\d+mdef\x1b", terminal.screen("-e"))


@pytest.mark.parametrize("keys", [["y", "y", "y"], ["actually wait, you may"]], ids=["a held key", "a sentence"])
def test_keys_in_a_row_answer_nothing(world, team, keys):
    asks(world, "alice", touch("one"))
    asks(world, "bob", touch("two"))
    terminal = Terminal(world, "swarm review")
    terminal.answer("alice", *keys)
    terminal.shows("came in a row", "y yes")
    terminal.press("q")
    terminal.shows("status=0")
    assert [request.sender for request in world.team.requests()] == ["alice", "bob"]


def test_keys_typed_before_the_review_opened_answer_nothing(world, team):
    asks(world, "alice", touch("one"))
    terminal = Terminal(world, "swarm review")
    terminal.press("y")
    terminal.shows("too soon")
    assert len(world.team.requests()) == 1


def test_a_request_that_takes_the_place_of_one_answered_elsewhere_is_not_answerable_at_once(world, team):
    first, _ = asks(world, "alice", touch("one")), asks(world, "bob", touch("two"))
    terminal = Terminal(world, "swarm review")
    terminal.answer("alice")
    world.team.deny(first.id)
    until(lambda: "Requests (1)" in (screen := terminal.screen()) and screen, what=terminal.screen)
    terminal.press("y")
    terminal.shows("too soon")
    assert not answers(world, "bob")


def test_a_new_request_does_not_take_the_selection(world, team):
    hold = Event()
    world.model.script("alice", touch("one").but(after=hold))
    world.team.spawn("alice", "Go")
    asks(world, "bob", touch("two"))
    terminal = Terminal(world, "swarm review")
    terminal.answer("bob")
    hold.set()
    terminal.shows("Requests (2)")
    terminal.answer("bob", "y")
    until((world.project / "two").exists)
    assert not answers(world, "alice")


def test_a_comment_on_a_line_goes_to_its_author(world):
    world.repository({"a.py": "one = 1\ntwo = 2\n"})
    world.worktree("alice", "echo 'three = 4' >> a.py")
    terminal = Terminal(world, "swarm review")
    terminal.shows("Nothing waits")
    terminal.press("2")
    terminal.shows("a.py · in its worktree", "3+ three = 4")
    terminal.press("G", "c", "Should be 3", "Enter")
    until(lambda: world.mail("alice", "message"))
    assert world.mail("alice", "message")[0]["text"] == "A comment on a.py, line 3:\n> three = 4\nShould be 3"


def test_the_merge_queue_shows_a_failed_checks_output_and_merges_when_told_twice(world):
    world.repository({"a.py": "one = 1\n"})
    world.worktree("alice", "echo 'two = 2' >> a.py && git commit -qam 'Add two'")
    world.swarm("merge", "alice", "--check", "echo 3 of 7 broke; false", status=1)
    world.settle()
    terminal = Terminal(world, "swarm review")
    terminal.shows("Nothing waits")
    terminal.press("3")
    terminal.shows("failed", "The check's output", "2+ two = 2")
    assert re.search(r"^ ?3 of 7 broke", terminal.screen(), re.M)
    terminal.press("m")
    terminal.shows("Merge all of alice's work?")
    terminal.press("Enter")
    terminal.shows("Nothing was merged")
    terminal.press("m", "y", "Enter")
    terminal.shows("Merged the work of alice")
    assert world.git("log", "-1", "--format=%s") == "Add two\n"


def test_the_review_is_for_the_person_at_a_terminal(world, team):
    assert "needs a terminal" in world.error("review")
    assert "Only the person" in world.error("review", env={"SWARM_LIFE": "x", "SWARM_MEMBER": "alice"})


def test_the_review_ends_with_a_word_when_the_team_is_deleted(world, team):
    terminal = Terminal(world, "swarm review")
    terminal.shows("Nothing waits")
    world.swarm("delete", "--force")
    assert "Traceback" not in terminal.shows("status=1")


LINES = st.lists(st.sampled_from(["a", "b", "", "-- x", "++ y", "@@ -1 +1 @@", "日本語 " * 9, "z" * 70]), max_size=12)


@given(LINES, LINES, st.integers(12, 60))
def test_each_line_of_a_diff_has_its_true_number_and_is_wrapped_whole(old, new, width):
    lines = diff_lines(diff("".join(f"{one}\n" for one in old), "".join(f"{one}\n" for one in new), "a.py"), "a.py")
    assert all(line.text == (old if line.sign == "-" else new)[line.number - 1] for line in lines if line.sign)
    document = Document(lines, width)
    rows = [document.row(number) for number in range(len(document))]
    assert all(row.cell_len <= width for row in rows)
    for letter in "z日":
        assert sum(row.plain.count(letter) for row in rows) == sum(line.text.count(letter) for line in lines)
