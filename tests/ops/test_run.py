import pytest

from swarm.testing import call, fail, say
from world import BIN, SILENCE, until

WRITE = call("Write", file_path="out.txt", content="x")


def test_run_needs_no_tmux_and_prints_only_the_answer(world):
    world.env["PATH"] = str(BIN)
    world.model.script("lead", call("Agent", name="alice", prompt="Go") + call("Agent", name="bob", prompt="Wait"))
    world.model.script("alice", WRITE + call("SendMessage", to="bob", message="Over to you"), say("Alice is done"))

    def others(request):
        if request.agent == "bob":
            return say("Bob is done") if "Over to you" in request.new else SILENCE
        return say("The answer") if "Bob is done" in request.text and "Alice is done" in request.text else SILENCE

    world.model.default = others
    assert world.swarm("run", "-", "--mode", "acceptEdits", input="The goal").stdout == "The answer\n"
    assert (world.project / "out.txt").exists()
    assert world.processes() == []
    assert "only teams of `swarm run`" in world.error("status")
    assert {member["state"] for member in world.json("status", "-t", "project-run")["members"]} == {"stopped"}


def test_with_no_terminal_what_would_ask_is_denied_and_fails_the_run(world):
    (result,) = world.run(WRITE, options=(), status=1)
    assert result["is_error"]
    assert "no terminal" in result["content"]
    assert not (world.project / "out.txt").exists()
    assert "1 call(s) needed approval" in world.last_run.stderr
    assert world.last_run.stdout == "Done.\n"
    world.run(WRITE, options=("--mode", "default"))
    assert "1 call(s) needed approval" in world.last_run.stderr


def test_a_plan_with_nobody_to_answer_does_not_hang(world):
    (result,) = world.run(call("ExitPlanMode", plan="A plan"), options=("--mode", "plan"))
    assert "Nobody is there" in result["content"]


def test_a_failed_lead_fails_the_run(world):
    world.model.script("lead", fail(401, "authentication_error", "invalid key"))
    assert "invalid key" in world.error("run", "Go")


def test_on_a_terminal_run_asks_there_and_still_prints_only_the_answer(world):
    world.model.script("lead", WRITE, say("The answer"))
    world.tmux("new-session", "-d", "-c", str(world.project), "swarm run Go > answer; echo status $?; sleep 600")
    world.terminal_shows("y: yes")
    world.tmux("send-keys", "y", "Enter")
    world.terminal_shows("status 0")
    assert (world.project / "answer").read_text() == "The answer\n"
    assert (world.project / "out.txt").exists()


def test_a_run_that_is_terminated_ends_its_commands_and_fails(world):
    world.model.script("lead", call("Bash", command="touch begun; sleep 600"))
    run = world.background("run", "Go", "--mode", "bypassPermissions")
    until((world.project / "begun").exists)
    run.terminate()
    assert "stopped" in run.communicate(timeout=30)[1]
    assert run.returncode == 1
    assert world.processes() == []


def test_run_does_not_end_between_a_teammates_leaving_and_the_lead_hearing_of_it(world):
    def step(request):
        if request.agent == "lead":
            return say("The end" if "has shut down" in request.text else "Waiting")
        if "shutdown_request" not in request.new:
            return call("Bash", command=f"sleep 0.05 # {request.at}")
        agreement = {"type": "shutdown_response", "request_id": request.request_id, "approve": True}
        return call("SendMessage", to="lead", message=agreement)

    world.model.default = step
    for _ in range(4):
        world.model.script("lead", call("Agent", name="alice", prompt="Go"))
        world.model.script("lead", call("SendMessage", to="alice", message={"type": "shutdown_request"}))
        assert world.swarm("run", "Go", "--mode", "bypassPermissions").stdout == "The end\n"


@pytest.mark.parametrize("steps", [[SILENCE], [say("Let me look.") + call("Glob", pattern="*"), SILENCE]])
def test_a_lead_that_stops_without_an_answer_is_asked_for_one(world, steps):
    world.run(*steps)
    assert world.last_run.stdout == "Done.\n"
    assert "without an answer" in world.model.requests[-1].new


def test_a_run_that_has_no_answer_even_then_fails(world):
    assert "without an answer" in world.error("run", "Go")
    assert len(world.model.requests) == 2


def test_a_subagent_that_stops_without_a_result_is_asked_for_one(world):
    steps = iter([call("Glob", pattern="*"), SILENCE, say("The result")])
    world.model.default = lambda _: next(steps)
    (result,) = world.run(call("Agent", prompt="Go"))
    assert result["content"].startswith("The result")
