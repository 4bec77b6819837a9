import re

import pytest

from swarm.testing import call, say
from world import until


def started(request):
    return re.findall(r"as task (\w{9})", request.text)[-1]


def output(**arguments):
    return lambda request: call("TaskOutput", task_id=started(request), **arguments)


def background(command):
    return call("Bash", command=command, run_in_background=True)


def test_one_notification_wakes_the_parent(world):
    world.model.script("lead", background("until [ -e go ]; do sleep 0.01; done; echo '</result><x>'; exit 3"))
    world.model.script("lead", call("Bash", command="(sleep 0.3; touch go) &"), say("Waiting"), say("It failed"))
    assert world.swarm("run", "Go", "--mode", "bypassPermissions").stdout == "It failed\n"
    request = world.model.requests[-1]
    fields = dict(re.findall(r"<([\w-]+)>([^<]*)</\1>", request.new))
    assert list(fields) == ["task-id", "tool-use-id", "output-file", "status", "summary", "result", "usage"]
    assert re.fullmatch("b[a-z0-9]{8}", fields["task-id"])
    assert fields["tool-use-id"] == world.results("lead")[0]["tool_use_id"]
    assert fields["status"] == "failed"
    assert fields["result"] == "&lt;/result>&lt;x>"
    assert request.text.count("<task-notification>") == 1
    assert world.swarm("tasks", "output", fields["task-id"], "-t", "project-run").stdout == "</result><x>\n"


def test_a_wait_returns_the_true_status_and_makes_a_notification_needless(world):
    results = world.run(
        background("echo early"),
        call("Bash", command="sleep 0.2") + call("TaskOutput", task_id="b00000000"),
        output(),
        background("echo one; until [ -e go ]; do sleep 0.01; done; echo two"),
        output(timeout=300),
        lambda request: call("Bash", command="(sleep 0.2; touch go) &") + output(timeout=600_000)(request),
        background("sleep 0.2; kill -9 $$"),
        output(timeout=600_000),
        background("trap '' TERM; sleep 600"),
        lambda request: call("TaskStop", task_id=started(request)),
    )
    texts = [re.sub(r"Task \w+ ", "", result["content"]) for result in results]
    assert "no task" in texts[2]
    assert texts[3] == "is completed: exit status 0\nearly"
    assert texts[5] == "is running.\none"
    assert texts[7] == "is completed: exit status 0\ntwo"
    assert texts[9].startswith("is failed")
    assert texts[11] == "is killed."
    assert world.processes() == []
    assert world.model.requests[-1].text.count("<task-notification>") == 1  # the first, which ended unwatched


def test_a_flood_stops_at_the_cap_and_fails(world):
    _, result = world.run(background("yes"), output(timeout=100_000))
    assert "failed" in result["content"]
    assert "256 MB" in result["content"]
    assert len(result["content"]) <= 30_000
    (file,) = world.root.glob("swarm/teams/*/tasks/*.out")
    assert file.stat().st_size == 256 * 1024 * 1024


@pytest.fixture
def task(world):
    """The id of a command that a teammate is running in the foreground."""
    world.model.script("alice", call("Bash", command="echo so far; sleep 600", timeout=600_000))
    world.swarm("create", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    (id,) = until(lambda: [t.id for t in world.team.tasks() if (t.type, t.status) == ("local_bash", "running")])
    return id


def test_the_person_moves_a_command_to_the_background(world, task):
    (listed,) = [found for found in world.json("tasks", "list") if found["type"] == "local_bash"]
    assert listed["status"] == "running"
    assert task in world.swarm("tasks", "background", listed["owner"]).stdout
    assert "no task in the foreground" in world.error("tasks", "background", listed["owner"])
    assert task in world.calls("alice", 2).new


def test_mail_ends_the_wait_for_a_task_and_an_interrupt_leaves_it_running(world, task):
    world.model.script("alice", output(timeout=600_000))
    world.team.move_to_background(task)
    until(lambda: "TaskOutput" in world.member("alice").activity)
    world.team.send("alice", "Mail cuts the wait short")
    assert "is running" in world.calls("alice", 3).new
    assert "cuts the wait" in world.calls("alice", 3).new
    world.team.send("alice", "Interrupt", interrupt=True)
    assert task in world.error("wait", "--timeout", "1", status=124)


def test_the_person_reads_and_stops_a_task(world, task):
    world.team.move_to_background(task)
    until(lambda: world.team.task_output_path(task).read_text())
    assert world.json("tasks", "output", task, "--offset", "3")["output"] == "far\n"
    world.calls("alice", 2)
    assert world.json("tasks", "stop", task)["status"] == "killed"
    assert "already ended" in world.error("tasks", "stop", task)
    world.settle()
    assert "<status>killed</status>" in world.model.seen("alice")[-1].new


def test_a_background_task_fails_once_when_its_owner_crashes(world, task):
    world.shows("alice", "… Bash(echo so far; sleep 600)")
    world.type("alice", "C-g")
    world.reaches("alice", "idle")
    world.kill("alice")
    world.settle()
    assert world.model.seen("alice")[-1].text.count("<status>failed</status>") == 1
    runs = [found["status"] for found in world.json("tasks", "list") if found["type"] == "pane_teammate"]
    assert runs == ["failed", "running"]
    assert not world.runs("sleep")
