import re
from itertools import count

import pytest

from swarm.testing import call, say
from world import SILENCE, until

DOLLAR = {"input_tokens": 0, "output_tokens": 100_000}


def endless(usage=None):
    numbers = count()
    return lambda _: call("Glob", pattern=f"{next(numbers)}").but(usage=usage)


def over_budget(world, *options):
    world.model.default = endless(DOLLAR)
    world.swarm("create", "--budget", "3", *options)
    world.team.spawn("alice", "Go", model="unpriced")
    world.reaches("alice", "waiting")
    return world.request()


def test_a_spent_budget_pauses_the_team_on_one_request(world):
    over_budget(world, "--max-agents", "2")
    world.team.spawn("bob", "Go")
    world.reaches("bob", "waiting")
    assert "--max-agents" in world.error("spawn", "carol")
    (request,) = world.team.requests()
    assert len(world.model.requests) == 3
    assert "$3.00" in request.text
    world.team.shutdown("bob")
    assert world.team.requests() == [request]


def test_an_approval_grants_the_budget_once_more(world):
    request = over_budget(world)
    world.team.approve(request.id)
    assert world.request().id != request.id
    assert len(world.model.requests) == 6


def test_a_denied_budget_stops_the_work_until_the_person_writes(world):
    request = over_budget(world)
    world.team.deny(request.id)
    world.settle()
    assert "budget" in world.mail("user")[-1]["text"]
    assert len(world.model.requests) == 3
    world.team.send("alice", "I have changed my mind")
    world.team.approve(world.request().id)
    assert "changed my mind" in world.calls("alice", 4).text


def test_run_stops_at_its_budget(world):
    world.model.default = endless(DOLLAR)
    assert "budget" in world.swarm("run", "Go", "--budget", "2", "--mode", "dontAsk", status=1).stderr
    assert len(world.model.requests) == 2


def test_one_call_with_one_result_stops_at_twenty(world):
    world.model.default = call("Glob", pattern="*")
    assert "repeated one call" in world.swarm("run", "Go", "--mode", "dontAsk", status=1).stderr
    assert len(world.model.requests) == 20


@pytest.mark.parametrize("by_sleeping", [False, True])
def test_waiting_for_a_running_build_is_no_loop(world, by_sleeping):
    def wait(request):
        task = re.search(r"as task (\w+)", request.text)[1]
        return call("Bash", command="sleep 0.01") if by_sleeping else call("TaskOutput", task_id=task, timeout=10)

    build = call("Bash", command="until [ -e go ]; do sleep 0.05; done", run_in_background=True)
    world.run(build, *[wait] * 25, call("Bash", command="touch go"))
    assert world.last_run.stdout == "Done.\n"


def talk(world, rounds):
    """The lead writes to a silent teammate without end, and takes other steps in some rounds."""
    numbers = count(1)

    def step(request):
        if request.agent != "lead":
            return SILENCE
        number = next(numbers)
        return call("SendMessage", to="bob", message=f"Word {number}") + rounds.get(number, SILENCE)

    world.model.script("lead", call("Agent", name="bob", prompt="Listen"))
    world.model.default = step


@pytest.mark.slow
def test_talk_without_progress_stops_at_a_hundred(world):
    talk(world, {30: call("Write", file_path="a", content="a"), 60: call("Bash", command="touch b")})
    assert "100 messages" in world.swarm("run", "Go", "--mode", "bypassPermissions", status=1).stderr
    world.name = "project-run"
    assert len(world.mail("bob", "message")) == 1 + 30 + 100 + 100


@pytest.mark.slow
def test_a_word_from_the_person_lifts_the_pause_on_talk(world):
    talk(world, {})
    world.swarm("start", "Go")
    assert "100 messages" in world.request().text
    world.model.default = say("Stopping")
    world.team.send("lead", "Enough")
    until(lambda: world.mail("user", "idle_notification"))
    assert world.team.requests() == []
