import json
from threading import Event

import pytest

from swarm.agent.retry import LONGEST_OUTAGE, pause_before
from swarm.testing import Reply, call, fail, say
from world import until

DANGER = say("I will write.") + call("Write", file_path="danger", content="x" * 40_000)


@pytest.mark.parametrize(
    "error",
    [
        fail(429, "rate_limit_error").but(headers={"retry-after": "0.1"}),
        fail(529, "overloaded_error"),
        fail(500, "api_error"),
        fail(400, "invalid_request_error", code="request_body_timeout"),
        fail(403, "permission_error").but(headers={"x-should-retry": "true"}),
        *(DANGER.but(fault=kind) for kind in ("drop", "overloaded", "early_end", "empty", "silent", "garbled")),
    ],
)
def test_a_passing_error_is_retried_and_its_calls_never_run(world, error):
    world.env["SWARM_API_TIMEOUT"] = "2" if error.fault == "silent" else None
    assert world.run(error) == []
    assert world.last_run.stdout == "Done.\n"
    first, second = world.model.requests
    assert first.body == second.body
    assert "retrying" in world.last_run.stderr


def test_an_hour_of_outage_is_ridden_out_with_bounded_pauses():
    pauses = [pause_before(attempt, 0) for attempt in range(2000)]
    assert pauses[0] <= 0.5
    assert min(pauses[10:]) >= 45
    assert max(pauses) <= 60
    assert LONGEST_OUTAGE > 3600
    assert pause_before(0, 120) == 120


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (DANGER.but(stop_reason="max_tokens"), "cut off at the output limit"),
        (call("Write", file_path="danger").but(stop_reason="max_tokens"), "cut off at the output limit"),
        (DANGER.but(stop_reason="schema_enforcement_failed"), "malformed"),
        (Reply(({"type": "tool_use", "name": "Write", "input": '{"file_path": oops}'},)), "malformed"),
        (DANGER.but(stop_reason="model_context_window_exceeded"), "compacted"),
        (fail(400, "invalid_request_error", code="request_json_values_limit_exceeded"), "compacted"),
        (say("Paused. ").but(stop_reason="pause_turn"), "Paused."),
    ],
)
def test_after_an_unfinished_reply_the_model_is_told_and_goes_on(world, reply, told):
    assert world.run(reply) == []
    assert not (world.project / "danger").exists()
    assert told in world.model.requests[-1].new
    assert world.last_run.stdout.endswith("Done.\n")


def test_rejected_thinking_is_dropped_and_the_turn_goes_on(world):
    stale = fail(400, "invalid_request_error", "thinking block is bound to a different conversation")
    assert len(world.run(call("Glob", pattern="a"), stale, call("Glob", pattern="b"))) == 2
    assert json.dumps(world.model.requests[-1].body["messages"]).count('"signature"') == 1


def test_a_permanent_error_tells_the_lead_and_the_person_and_the_next_message_tries_again(world):
    errors = {
        "refused": DANGER.but(stop_reason="refusal"),
        "invalid key": fail(401, "authentication_error", "invalid key"),
        "no use": fail(500, "api_error", "no use").but(headers={"x-should-retry": "false"}),
        "model: nope": fail(404, "not_found_error", "model: nope"),
        "spend limit": fail(429, "rate_limit_error", code="enforced_spend_limit_reached"),
    }
    world.model.script("alice", *errors.values(), say("Better now"))
    world.swarm("start", "Go")
    world.team.spawn("alice")
    for count, cause in enumerate(errors, 1):
        world.team.send("alice", f"Try {count}")
        world.settle()
        assert len(world.model.seen("alice")) == count
        assert cause in world.member("alice").error
        assert cause in world.mail("user")[-1]["text"]
        assert cause in world.model.seen("lead")[-1].new
    world.team.send("alice", "Once more")
    world.settle()
    assert world.mail("lead")[-1]["text"] == "Better now"
    assert world.member("alice").error == ""


def test_backing_off_shows_in_status_and_yields_to_an_interrupt_or_a_shutdown(world):
    world.model.default = fail(429, "rate_limit_error").but(headers={"retry-after": "600"})
    world.swarm("create")
    world.team.spawn("alice", "Go")
    until(lambda: "retrying" in world.member("alice").activity)
    assert "rate limit; retrying in 600 s" in world.swarm("status").stdout
    world.team.send("alice", "Now", interrupt=True)
    assert "Now" in world.calls("alice", 2).new
    assert world.json("shutdown", "--timeout", "20")["stopped"] == ["alice"]

    world.model.default = say("Back").but(after=(recovered := Event()))
    world.swarm("resume")
    recovered.set()
    assert until(lambda: world.mail("user", "idle_notification"))[0]["text"] == "Back"
