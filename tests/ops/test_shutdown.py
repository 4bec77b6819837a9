import os
import signal
import threading
import time

from swarm.testing import call, say
from world import SILENCE, until


def answer(approve, reason=None):
    def step(request):
        response = {"type": "shutdown_response", "request_id": request.request_id, "approve": approve}
        return call("SendMessage", to="lead", message=response | ({"reason": reason} if reason else {}))

    return step


def busy(world, name, *steps):
    """Start a teammate that is held in its first model call, and give what lets it go."""
    hold = threading.Event()
    world.model.script(name, call("Glob", pattern="*").but(after=hold), *steps)
    world.team.spawn(name, "Go")
    world.calls(name)
    return hold


def asked(world, name):
    until(lambda: world.mail(name, "shutdown_request"))


def sleepers(world):
    return [process for process in world.processes() if process.name() == "sleep"]


def test_a_busy_teammate_may_refuse_agree_or_just_finish(world):
    world.swarm("create")
    holds = [
        busy(world, "refuser", answer(False, "half-way through a rename"), say("Still here.")),
        busy(world, "agreer", answer(True)),
        busy(world, "finisher", say("My report.")),
    ]
    shutdown = world.background("shutdown")
    asked(world, "finisher")
    assert "shut down" in world.error("spawn", "late")
    for hold in holds:
        hold.set()
    _, error = shutdown.communicate()
    assert shutdown.returncode == 1
    assert "refuser refused: half-way through a rename" in error
    assert sorted(world.panes()) == ["refuser", "user"]
    assert len(world.model.seen("agreer")) == 2
    assert "My report." in [m["text"] for m in world.mail("user")]
    world.swarm("spawn", "late")  # the refusal reopened the team


def test_at_the_timeout_the_request_stands(world):
    world.swarm("create")
    hold = busy(world, "alice", say("Finished late."))
    assert "Still working after 0.1 s: alice" in world.error("shutdown", "--timeout", "0.1", status=124)
    hold.set()
    world.reaches("alice", "stopped")
    until(lambda: not world.processes(), what=world.processes)


def test_ten_teammates_go_in_one_grace_period_and_leave_nothing(world):
    world.swarm("create", "--mode", "bypassPermissions")
    stubborn = "setsid sleep 600 & (trap '' TERM; nohup sleep 600 &); sleep 600"
    for number in range(10):
        world.model.script(f"m{number}", call("Bash", command=stubborn) if number < 3 else SILENCE)
        world.team.spawn(f"m{number}", "Go")
    until(lambda: len(sleepers(world)) == 9)
    world.reaches("m9", "idle")
    os.kill(world.reaches("m8", "idle").pid, signal.SIGSTOP)
    started = time.monotonic()
    outcome = world.json("shutdown", "--timeout", "5", "--force")
    assert time.monotonic() - started < 4 * 5  # what the four who linger would take one after another
    assert outcome["killed"] == ["m0", "m1", "m2", "m8"]
    assert len(outcome["stopped"]) == 6
    assert sleepers(world) == []
    assert world.panes() == {}
    assert {member.state for member in world.team.status().members} == {"stopped"}
    until(lambda: not world.processes(), what=world.processes)


def test_force_kills_a_refuser(world):
    world.swarm("create")
    hold = busy(world, "alice", answer(False, "no"), say("x").but(after=threading.Event()))
    shutdown = world.background("shutdown", "alice", "--force")
    asked(world, "alice")
    hold.set()
    assert "Killed: alice" in shutdown.communicate()[0]
    assert shutdown.returncode == 0
    world.swarm("wait")
    assert world.member("alice").state == "stopped"
    assert list(world.panes()) == ["user"]


def test_old_mail_does_not_restart_a_teammate_that_was_forced_to_stop(world):
    world.swarm("create")
    busy(world, "bob")
    world.team.send("bob", "Unread when it is stopped")
    world.swarm("shutdown", "bob", "--force", "--timeout", "0")
    world.swarm("wait")
    assert world.member("bob").state == "stopped"
    assert world.member("bob").unread >= 1
    assert list(world.panes()) == ["user"]


def test_those_who_wait_go_at_once_and_ask_anew_on_resume(world):
    world.model.script("planner", call("ExitPlanMode", plan="The plan"))
    world.model.script("asker", call("Bash", command="touch made"))
    world.swarm("create")
    world.team.spawn("planner", "Go", mode="plan")
    world.team.spawn("asker", "Go")
    world.request(count=2)
    world.swarm("shutdown", "--timeout", "20")
    assert world.json("requests") == []
    assert len(world.model.requests) == 2

    world.swarm("resume")
    world.request(count=2)
    assert len(world.model.requests) == 2
    world.swarm("approve", world.request("asker").id)
    until((world.project / "made").exists)


def test_a_lead_shuts_a_teammate_down_and_hears_once(world):
    def lead(request):
        if "A is done" in request.new:
            return call("SendMessage", to="alice", message={"type": "shutdown_request", "reason": "Done"})
        return SILENCE

    world.model.script("lead", call("Agent", name="alice", prompt="Go"))
    world.model.script("alice", say("A is done"))
    world.model.default = lead
    world.swarm("start", "Go")
    world.reaches("alice", "stopped")
    world.settle()
    assert [(m["type"], m.get("approve")) for m in world.mail("lead")][2:] == [("shutdown_response", True)]
    assert len(world.model.seen("alice")) == 1
    assert "Only the person can stop the lead" in world.error("shutdown", "lead", "--as", "alice")
