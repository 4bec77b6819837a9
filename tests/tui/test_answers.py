"""Answering requests: in plain words in a pane, and by a member's name from a shell."""

import pytest

from swarm.testing import call, say
from swarm.tui.answers import Answer, answer_in
from world import until

YES, NO = Answer(approve=True), Answer(approve=False)


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        *((line, YES) for line in ("y", "Y", " yes ", "Yes.", "ok", "yes please", "yes, go ahead!", "lgtm")),
        *((line, NO) for line in ("n", "No", "no.", "nope!", "no,")),
        *((line, Answer(approve=True, always=True)) for line in ("a", "always", "yes, always")),
        *((f"{no}use tabs", Answer(approve=False, reason="use tabs")) for no in ("n ", "no, ", "No. ", "no - ")),
        ("no tests in there", Answer(approve=False, reason="no tests in there")),
        *((line, None) for line in ("yes and only in /tmp", "ok, then don't run it", "no need to ask bob")),
        *((line, None) for line in ("yes, but not that", "a test is missing", "not now", "no-op it", "no problem")),
        *((line, None) for line in ("always use tabs", "ok so what now", "yesterday's", "n/a", "yes?", "ok?")),
    ],
)
def test_what_counts_as_an_answer(line, answer):
    assert answer_in(line) == answer


@pytest.fixture
def asking(world):
    world.model.script("alice", call("Bash", command="touch one"), say("Done"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    for pane in ("user", "alice"):
        world.shows(pane, "y: yes")


@pytest.mark.parametrize("pane", ["user", "alice"])
@pytest.mark.parametrize("line", ["no, put it under docs/types instead", "/deny put it under docs/types instead"])
def test_a_no_in_words_denies_with_that_reason(world, asking, pane, line):
    world.type(pane, line, "Enter")
    assert "put it under docs/types instead" in world.calls("alice", 2).results[0]["content"]
    assert [message["text"] for message in world.mail("alice", "message")] == ["Go"]


@pytest.mark.parametrize("line", ["y", "/approve", "/approve alice"])
def test_a_yes_in_the_pane_that_waits_approves(world, asking, line):
    world.type("alice", line, "Enter")
    until((world.project / "one").exists)


def test_a_yes_with_a_condition_neither_approves_nor_is_mailed(world, asking):
    world.type("alice", "yes, but call it two", "Enter")
    world.shows("alice", "Nothing was sent")
    assert len(world.team.requests()) == 1
    assert len(world.mail("alice", "message")) == 1


def test_a_request_that_has_just_replaced_another_in_the_console_is_not_answered(world, asking):
    world.model.script("bob", call("Bash", command="touch two"))
    world.team.spawn("bob", "Go")
    world.shows("user", "(1 of 2)")
    world.team.deny(world.request("alice").id)
    world.shows("user", "bob asks")
    world.type("user", "y", "Enter")
    world.shows("user", "Read it, and answer again")
    assert world.request().sender == "bob"


def test_a_yes_that_may_be_for_the_leads_question_answers_no_request(world):
    world.model.script("lead", say("Shall I update the changelog too?"))
    world.model.script("alice", call("Bash", command="touch one"))
    world.swarm("start", "Go")
    world.team.spawn("alice", "Go")
    world.shows("lead", "changelog too?")
    world.shows("lead", "y: yes")
    world.type("lead", "yes please", "Enter")
    world.shows("lead", "Nothing was sent")
    assert world.team.requests()
    world.type("lead", "y", "Enter")
    until((world.project / "one").exists)


def test_a_spare_y_costs_no_model_call(world, asking):
    world.team.approve(world.request().id)
    world.shows("alice", "Done")
    world.type("alice", "y", "Enter")
    world.shows("alice", "Nothing here waits")
    assert len(world.mail("alice", "message")) == 1


def test_a_yes_to_a_question_in_prose_is_mail(world):
    world.swarm("create")
    world.team.spawn("alice")
    world.type("alice", "yes", "Enter")
    assert ">\nyes\n<" in world.calls("alice").new


def test_an_answered_request_is_not_unread_mail(world, asking):
    world.swarm("approve", "--from", "alice")
    world.settle()
    assert world.member("user").unread == 1
    assert [entry["taken"] for entry in world.json("log", "--type", "permission_request")] == [True]
    assert [message["type"] for message in world.json("inbox")] == ["idle_notification"]
    assert world.json("inbox", "--all")[0]["type"] == "permission_request"


def test_an_open_request_is_still_in_the_inbox(world, asking):
    assert [message["type"] for message in world.json("inbox")] == ["permission_request"]


def test_from_refuses_unless_that_member_has_exactly_one_request(world, asking):
    request, folder = world.request(), world.folder / "requests"
    assert "user has no open request" in world.error("deny", "--from", "user")
    assert "or --from" in world.error("approve", status=2)
    assert "or --from" in world.error("approve", request.id, "--from", "alice", status=2)
    (folder / "rsecond.json").write_text(request.model_copy(update={"id": "rsecond"}).model_dump_json())
    assert "several open requests" in world.error("approve", "--from", "alice")
    (folder / "rsecond.json").unlink()
    assert world.json("deny", "--from", "ALICE", "--reason", "No")[0]["id"] == request.id
