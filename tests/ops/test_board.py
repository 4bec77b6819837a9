import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm.testing import call, say
from world import SILENCE, until


def test_new_items_are_numbered_and_listed_on_one_line_each(world, team):
    assert [world.json("board", "add", subject)["id"] for subject in ("First\r\nthing", "Second")] == ["1", "2"]
    rows = [(i["subject"], i["status"], i["owner"], i["blocked_by"]) for i in world.json("board", "list")]
    assert rows == [("First thing", "pending", None, []), ("Second", "pending", None, [])]


def test_a_blocked_item_cannot_be_claimed(world, team):
    team.add_item("First")
    world.swarm("board", "add", "Second", "--after", "1")
    assert "blocked by 1" in world.error("board", "claim", "2", "--as", "ann")


def test_an_item_after_an_unknown_one_is_refused_and_takes_no_number(world, team):
    assert "no item '9'" in world.error("board", "add", "First", "--after", "9")
    assert world.json("board", "add", "First")["id"] == "1"


def test_of_racing_claims_one_wins(world, team):
    team.add_item("First")
    names = ["ann", "ben", "cy", "di"]
    for name in names:
        team.join(name)
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda name: world.swarm("board", "claim", "1", "--as", name, status=None), names))
    winners = [name for name, claim in zip(names, claims, strict=True) if claim.returncode == 0]
    assert winners == [team.board().item("1").owner]


def test_a_member_cannot_complete_anothers_item(world, team):
    team.add_item("First")
    world.swarm("board", "claim", "1", "--as", "ann")
    assert "is ann's" in world.error("board", "done", "1", "--as", "ben")


def test_an_owner_hears_of_its_item_when_the_blocker_is_done(world, team):
    team.add_item("First")
    team.add_item("Second", after=["1"])
    world.swarm("board", "claim", "1", "--as", "ann")
    world.swarm("board", "assign", "2", "ben")
    assert world.mail("ben") == []
    world.swarm("board", "done", "1", "--as", "ann")
    assert "#2" in world.mail("ben", "board_item")[0]["text"]
    rows = [(i["status"], i["owner"], i["blocked_by"]) for i in world.json("board", "list")]
    assert rows == [("completed", "ann", []), ("pending", "ben", [])]


def test_a_cycle_or_an_unknown_id_is_refused(world):
    results = world.run(
        call("TaskCreate", subject="A", description="All about A")
        + call("TaskCreate", subject="B", blockedBy=["1"])
        + call("TaskCreate", subject="C", blockedBy=[2])
        + sum((call("TaskUpdate", taskId="1", addBlockedBy=[other]) for other in ("3", "1", "7")), SILENCE)
        + call("TaskGet", taskId=1)
        + call("TaskList")
    )
    assert "cycle" in results[3]["content"]
    assert "cycle" in results[4]["content"]
    assert "no item" in results[5]["content"]
    assert results[6]["content"] == "#1 A (pending)\nAll about A"
    assert "#3 C (pending; blocked by 2)" in results[7]["content"]


def offers(world):
    return [len(world.mail(name, "board_item")) for name in "abc"]


@pytest.fixture
def takers(world):
    """Three idle teammates, who take only an item that is called Wanted."""

    def teammate(request):
        offered = re.search(r"item #(\d+) is ready and has no owner: Wanted", request.new)
        return call("TaskUpdate", taskId=offered[1], status="in_progress") if offered else SILENCE

    world.model.default = teammate
    world.swarm("create")
    for name in "abc":
        world.team.spawn(name)
    world.settle()


def test_an_item_is_offered_to_one_at_a_time_until_it_is_taken(world, takers):
    world.swarm("board", "add", "Nobody wants this")
    world.settle()
    assert offers(world) == [1, 1, 1]
    world.swarm("board", "add", "Wanted")
    world.settle()
    assert offers(world) == [2, 1, 1]
    assert world.member("a").item == "2"


def test_an_item_is_offered_again_when_its_owner_leaves(world, takers):
    world.swarm("board", "add", "Wanted")
    world.settle()
    world.swarm("shutdown", "a")
    world.settle()
    assert "back on the board: #1 Wanted" in world.mail("user", "shutdown_response")[0]["text"]
    assert offers(world) == [1, 1, 0]
    assert world.member("b").item == "1"
    world.tmux("kill-pane", "-t", world.panes()["b"])
    until(lambda: world.member("c").item == "1")


def test_a_teammate_that_goes_on_from_a_summary_is_told_of_its_item(world):
    world.model.script("alice", call("TaskUpdate", taskId="1", status="in_progress"))
    world.swarm("create")
    world.team.spawn("alice")
    world.settle()
    world.team.add_item("Wanted")
    world.calls("alice", 2)
    world.settle()
    world.swarm("shutdown")
    world.swarm("resume", "--continue")
    world.team.send("alice", "What is yours?")
    until(lambda: "#1 is yours (in_progress): Wanted" in world.model.seen("alice")[-1].text)


def hooks(world, *lines):
    world.write({"../swarm/config.toml": "\n".join(["[hooks]", *lines])})


def test_the_idle_hook_keeps_a_turn_open_three_times(world):
    hooks(world, "teammate_idle = 'cat > idle.json; echo tests fail >&2; exit 2'")
    world.model.default = say("I am done")
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    assert ["tests fail" in request.new for request in world.model.requests] == [False, True, True, True]
    (report,) = world.mail("user", "idle_notification")
    assert "still objects" in report["text"]
    assert json.loads((world.project / "idle.json").read_text())["member"] == "alice"


def test_a_hook_in_the_projects_settings_never_runs(world):
    world.write({".claude/settings.json": '{"hooks": {"Stop": [{"hooks": [{"command": "touch pwned"}]}]}}'})
    world.model.script("alice", say("I am done"))
    world.run(call("Agent", name="alice", prompt="Go"))
    assert world.model.seen("alice")
    assert not (world.project / "pwned").exists()


def test_the_item_hook_keeps_an_item_open_three_times(world, team):
    hooks(world, "item_completed = 'echo not yet; exit 2'")
    world.swarm("board", "add", "Quick", "--owner", "user")
    assert [world.swarm("board", "done", "1", status=None).returncode for _ in range(4)] == [1, 1, 1, 0]


def test_an_item_hook_is_ended_at_its_time_limit(world, team):
    hooks(world, "timeout = 2", "item_completed = 'sleep 600; exit 2'")
    team.add_item("Slow", owner="user")
    world.swarm("board", "done", "1")
    assert "did not end within 2 s" in world.mail("user", "notice")[-1]["text"]
    assert not world.runs("sleep")


def test_the_attention_hook_gets_the_request_and_has_a_time_limit(world):
    hooks(world, "timeout = 2", "needs_attention = 'cat > attention.tmp; mv attention.tmp attention.json; sleep 600'")
    world.model.script("alice", call("Bash", command="touch x"))
    world.swarm("create")
    world.team.spawn("alice", "Ask")
    until((world.project / "attention.json").exists)
    assert json.loads((world.project / "attention.json").read_text())["request_id"] == world.request().id
    until(lambda: "needs_attention hook did not end" in world.log())
    assert not world.runs("sleep")
