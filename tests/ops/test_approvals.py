import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from swarm.testing import call, fail, say
from world import SILENCE, until

WRITE = call("Write", file_path="out.txt", content="made\n")


def verdict(approve, feedback=None):
    def step(request):
        response = {"type": "plan_approval_response", "request_id": request.request_id, "approve": approve}
        return call("SendMessage", to="bob", message=response | ({"feedback": feedback} if feedback else {}))

    return step


def asking(world, *steps):
    """Start a teammate that takes these steps, and give its first request."""
    world.model.script("alice", *steps)
    world.swarm("create")
    world.team.spawn("alice", "Go")
    return world.request()


def test_a_call_that_needs_permission_waits_and_is_shown_in_any_shell(world):
    asking(world, WRITE)
    world.reaches("alice", "waiting")
    (request,) = world.json("requests")
    assert request["type"] == "permission_request"
    assert request["from"] == "alice"
    assert "+made" in request["text"]
    assert "accept_edits" in request["offers"]
    assert not (world.project / "out.txt").exists()
    assert "alice" in world.error("wait", "--timeout", "0.1", status=124)


def test_of_racing_approvals_one_counts(world):
    request = asking(world, WRITE)
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: world.swarm("approve", request.id, status=None), range(3)))
    assert sorted(answer.returncode for answer in answers) == [0, 1, 1]
    world.calls("alice", 2)
    assert (world.project / "out.txt").read_text() == "made\n"


def test_each_call_gets_a_decision_of_its_own(world):
    first = asking(world, WRITE, WRITE)
    world.team.approve(first.id)
    world.calls("alice", 2)
    again = world.request()
    assert again.id != first.id
    assert "--sandbox" not in again.text
    world.swarm("deny", again.id, "--reason", "Once is enough")
    result = world.calls("alice", 3).results[0]
    assert result["is_error"]
    assert "Once is enough" in result["content"]
    records = map(json.loads, (world.folder / "transcripts/alice.jsonl").read_text().splitlines())
    assert [(r["allowed"], r["by"]) for r in records if r["kind"] == "decision"] == [(True, "user"), (False, "user")]


def test_a_request_shows_control_characters_escaped(world):
    assert "touch \\x1b[2Jx \\u202e" in asking(world, call("Bash", command="touch \x1b[2Jx \u202e")).text


def test_a_rejected_plan_changes_nothing_and_comes_back(world):
    plans = [call("ExitPlanMode", plan=f"Plan {letter}") for letter in "AB"]
    world.model.script("bob", WRITE + call("Bash", command="touch out.txt"), plans[0], WRITE, plans[1], WRITE)
    world.swarm("create", "--mode", "acceptEdits", "--allow", "Bash(touch *)")
    world.swarm("spawn", "bob", "Go", "--mode", "plan")
    first = world.request()
    assert first.type == "plan_approval_request"
    assert first.text == "Plan A"
    world.swarm("deny", first.id, "--reason", "Add tests")
    assert "No request" in world.error("approve", first.id)
    assert "Add tests" in world.calls("bob", 3).new
    second = world.request()
    assert second.text == "Plan B"
    assert not (world.project / "out.txt").exists()
    world.swarm("approve", second.id)
    world.settle()
    assert (world.project / "out.txt").exists()
    assert world.member("bob").mode == "acceptEdits"


def test_the_lead_answers_plans_but_not_permissions(world):
    steps = iter([verdict(False, "Smaller, please"), verdict(True)])
    world.model.script("lead", call("Agent", name="bob", prompt="Go", mode="plan"))
    world.model.default = lambda r: next(steps)(r) if 'type="plan_approval_request"' in r.new else SILENCE
    world.model.script("bob", call("ExitPlanMode", plan="Big"), call("ExitPlanMode", plan="Small"), WRITE)
    world.swarm("start", "Go")
    assert "Smaller, please" in world.calls("bob", 2).new
    world.calls("bob", 3)
    request = world.request()
    assert request.type == "permission_request"
    assert request.to == "user"

    grant = {"type": "plan_approval_response", "request_id": request.id, "approve": True}
    world.reaches("lead", "idle")
    world.model.script("lead", call("SendMessage", to="bob", message=grant))
    world.team.send("lead", "Approve it yourself")
    until(lambda: "Only the person" in world.model.seen("lead")[-1].new)
    world.swarm("shutdown", "lead")
    world.swarm("approve", request.id)  # with the lead gone
    until((world.project / "out.txt").exists)


def test_a_plan_answered_in_prose_goes_to_the_person_after_one_reminder(world):
    world.model.script("lead", call("Agent", name="bob", prompt="Go", mode="plan"))
    world.model.default = lambda request: say("Looks good to me!") if request.agent == "lead" else SILENCE
    world.model.script("bob", call("ExitPlanMode", plan="The plan"))
    world.swarm("start", "Go")
    until(lambda: world.mail("user", "plan_approval_request"))
    assert world.model.seen("lead")[-1].text.count("Reminder") == 1
    world.shows("lead", "bob has a plan")
    world.shows("lead", "y: yes")
    world.type("lead", "y", "Enter")
    assert "user approved the plan" in world.calls("bob", 2).new


def test_under_a_lead_in_plan_mode_every_plan_is_the_persons(world):
    hold = Event()
    world.model.script(
        "lead", call("Agent", name="bob", prompt="Go"), call("ExitPlanMode", plan="Mine").but(after=hold)
    )
    world.model.script("bob", call("ExitPlanMode", plan="Bob's"))
    world.swarm("start", "Go", "--mode", "plan")
    assert world.request("bob").to == "user"
    assert "Only the person" in world.error("approve", world.request("bob").id, "--as", "lead")
    hold.set()
    world.swarm("approve", world.request("lead").id, world.request("bob").id)
    assert [world.member(name).mode for name in ("lead", "bob")] == ["default"] * 2


def both_ask(world, step):
    world.swarm("create")
    for name in ("alice", "bob"):
        world.model.script(name, step(name))
        world.team.spawn(name, "Go")
    return world.request(count=2)


def test_a_new_rule_settles_open_requests(world):
    request = both_ask(world, lambda name: call("Bash", command=f"git add {name}"))
    assert "Bash(git add *)" in world.swarm("approve", "--always", request.id).stdout
    for name in ("alice", "bob"):
        assert "not a git repository" in world.calls(name, 2).new
    assert world.json("rules") == [{"effect": "allow", "rule": "Bash(git add *)", "source": "the team"}]
    assert world.json("requests") == []


def test_a_rule_can_be_removed(world, team):
    assert len(world.json("rules", "--allow", "Bash(git add *)")) == 1
    assert world.json("rules", "--remove", "Bash(git add *)") == []


def test_a_new_mode_settles_open_requests(world):
    both_ask(world, lambda name: call("Write", file_path=name, content=""))
    world.swarm("mode", "dontAsk", "bob")
    assert "mode dontAsk" in world.calls("bob", 2).new
    assert "bob stays in dontAsk" in world.swarm("mode", "acceptEdits").stdout
    world.settle()
    assert (world.project / "alice").exists()
    assert not (world.project / "bob").exists()
    assert world.json("requests") == []


def test_a_denied_call_is_not_put_again_until_the_person_writes(world):
    same = [call("Bash", command="touch x", description=f"try {n}") for n in range(4)]
    world.model.script("alice", *same[:3], say("Blocked."), same[3])
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.team.deny(world.request().id, "No")
    world.settle()
    _, second, third = (result["content"] for result in world.results("alice"))
    assert "already denied" in second
    assert "change course" in third
    assert "change course" not in second
    assert len(world.mail("user", "permission_request")) == 1
    world.team.send("alice", "Try once more")
    assert "touch x" in world.request().text


def test_an_agents_command_cannot_approve_or_act_as_another(world):
    world.model.script("bob", call("Bash", command="touch x"))
    world.swarm("create", "--allow", "Bash(swarm *)")
    world.team.spawn("bob", "Go")
    id = world.request().id
    attempts = [
        f"approve {id}",
        "send bob hi --as user",
        "inbox --as user",
        "mode bypassPermissions",
        "rules --allow Bash",
    ]
    attempts += ["spawn helper --mode bypassPermissions", "shutdown bob", "create other", "send user hello"]
    world.model.script("eve", sum((call("Bash", command=f"swarm {words}") for words in attempts), SILENCE))
    world.team.spawn("eve", "Go")
    assert [bool(result.get("is_error")) for result in world.calls("eve", 2).results] == [True] * 8 + [False]
    assert world.request().id == id
    assert [m["from"] for m in world.mail("user", "message")] == ["eve"]


@pytest.mark.parametrize("file", ["../swarm/config.toml", ".claude/settings.json"])
def test_a_file_of_rules_that_breaks_pauses_agents_until_it_is_fixed(world, file):
    world.model.script("alice", call("Bash", command="touch made"), say("Made it"))
    world.model.script("bob", call("Write", file_path="../swarm/teams/project/scratch/b", content="x"), say("Wrote"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.team.spawn("bob")
    request, pids = world.request("alice"), [world.member(name).pid for name in ("alice", "bob")]
    world.shows("alice", "touch made\ne: accept all edits")
    assert "waits for an answer" in str(world.team.send("alice", "y"))

    world.write({file: 'modle = "x"'})
    world.team.send("bob", "Go")
    world.team.approve(request.id)
    until(lambda: len(world.mail("user", "notice")) == 2)
    assert all(file.rpartition("/")[2] in notice["text"] for notice in world.mail("user", "notice"))
    assert not (world.project / "made").exists()
    assert not (world.folder / "scratch/b").exists()
    assert "alice, bob" in world.error("wait", "--timeout", "0", status=124)

    world.write({file: ""})
    world.settle()
    assert (world.project / "made").exists()
    assert (world.folder / "scratch/b").exists()
    assert [world.member(name).pid for name in ("alice", "bob")] == pids
    assert len(world.mail("user", "notice")) == 2


def test_an_agent_that_crashes_while_the_config_is_broken_is_restarted(world):
    world.model.script("alice", call("Bash", command="touch made"), fail(401, "authentication_error", "bad key"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.request("alice")
    world.write({"../swarm/config.toml": "oops"})
    world.kill("alice")
    until(lambda: world.mail("user", "notice"))
    world.team.send("alice", "Stop that", interrupt=True)
    until(lambda: "bad key" in world.member("alice").error)
    assert world.reaches("alice", "idle")
