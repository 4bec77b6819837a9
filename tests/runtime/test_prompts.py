"""What an agent is told is true of its folder, its mode and its tools."""

import shutil
import threading

import pytest

from swarm.testing import call, say
from world import SILENCE


def test_each_agent_is_told_about_its_own_folder_and_the_lead_where_they_work(world):
    world.repository({"a": ""})
    hires = call("Agent", name="apart", prompt="Go", isolation="worktree") + call("Agent", name="near", prompt="Go")
    results = world.run(hires, options=("--mode", "bypassPermissions", "--check", "make test"))
    apart, near = (world.model.seen(name)[0].system for name in ("apart", "near"))
    assert "on the branch swarm/project-run/apart" in apart
    assert "if `make test` passes" in apart
    assert "same folder" not in apart
    assert "commit only if" not in apart
    assert "same folder" in near
    assert "worktrees/project-run/apart, on the branch swarm/project-run/apart" in results[0]["content"]
    assert "works in your folder" in results[1]["content"]
    assert "The team's check is `make test`" in world.model.seen("lead")[0].new


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_sandboxed_agent_is_told_that_it_can_commit_and_not_that_commands_wait(world):
    world.repository({"a": ""})
    world.run(call("Agent", name="alice", prompt="Go", isolation="worktree"), options=("--sandbox",))
    request = world.model.seen("alice")[0]
    assert "commands run at once, in a sandbox" in request.new
    assert "other commands wait" not in request.new.lower()
    assert "git works as usual on your own branch" in request.new


def test_a_teammate_is_offered_only_what_it_can_use(world):
    world.run(call("Agent", name="alice", prompt="Go"))
    tools = {tool["name"]: tool["input_schema"]["properties"] for tool in world.model.seen("alice")[0].body["tools"]}
    assert not {"Merge", "ExitPlanMode"} & tools.keys()
    assert not {"name", "isolation"} & tools["Agent"].keys()


def test_an_agent_that_is_put_in_plan_mode_gets_the_tool_to_leave_it(world):
    world.swarm("create")
    world.model.script("alice", say("Early words"), call("ExitPlanMode", plan="The plan"))
    world.swarm("spawn", "alice", "Hello")
    world.settle()
    world.swarm("mode", "plan", "alice")
    world.swarm("send", "alice", "Now plan")
    request = world.calls("alice", 2)
    assert "ExitPlanMode" in request.tools
    assert [request.text.count(text) for text in ("Hello", "Early words", "Now plan")] == [1, 1, 1]
    assert world.request().text == "The plan"


def test_board_mail_comes_from_the_board_with_the_description(world):
    world.swarm("create")
    world.swarm("spawn", "alice")
    world.team.add_item("Parse", "Dates too.", owner="alice")
    mail = world.calls("alice").new
    assert (
        '<message from="board" type="board_item">\nBoard item #1 is yours, and ready to start: Parse\nDates too.'
        in mail
    )


def test_the_lead_hears_of_its_item_only_after_the_report_that_it_waits_for(world):
    plan = call("Agent", name="alice", prompt="Go") + call("TaskCreate", subject="Build", owner="alice")
    world.model.script("lead", plan + call("TaskCreate", subject="Land", owner="lead", blockedBy=["1"]))
    planned, finishing = threading.Event(), threading.Event()
    complete = call("TaskUpdate", taskId="1", status="completed").but(after=planned)
    world.model.script("alice", complete, say("Built").but(after=finishing))
    world.swarm("start", "Go")
    world.calls("lead", 2)
    planned.set()
    world.calls("alice", 2)
    assert world.mail("lead", "board_item") == []
    finishing.set()
    world.settle()
    assert [message["type"] for message in world.mail("lead")[1:]] == ["idle_notification", "board_item"]


def test_an_agents_broadcast_does_not_reach_the_person(world):
    world.swarm("create")
    world.swarm("spawn", "bob")
    world.model.script("alice", call("SendMessage", to="*", message="Renamed it"), SILENCE)
    world.swarm("spawn", "alice", "Go")
    world.settle()
    assert world.mail("bob", "message")[0]["text"] == "Renamed it"
    assert world.mail("user", "message") == []


def test_read_shows_a_usual_file_whole_and_gives_the_length_of_a_longer_one(world):
    world.write({"usual": f"{'x' * 45}\n" * 830, "long": f"{'x' * 45}\n" * 1830})
    usual, long = (
        result["content"] for result in world.run(call("Read", file_path="usual") + call("Read", file_path="long"))
    )
    assert usual.splitlines()[-1].startswith("   830\t")
    assert "the file has 1830 lines. Go on with offset=" in long


def test_a_commands_result_has_no_colour_codes(world):
    (result,) = world.run(call("Bash", command=r"printf '\033[1;32m3 passed\033[0m'"))
    assert result["content"] == "3 passed"
