import json
import random
import re
import time
from threading import Barrier, Event

from swarm.ops import spawn
from swarm.ops.spawn import SpawnSpec
from swarm.testing import call, say
from swarm_teamfiles.store import find_team
from world import SILENCE, until

WRITE = call("Write", file_path="out", content="x")


def is_sub(request):
    return re.fullmatch("a[a-z0-9]{8}", request.agent)


def tasks(world, type):
    return [task for task in world.json("tasks", "list", "-t", world.name) if task["type"] == type]


def job_of(request):
    return re.search("Job .", request.text)[0]


def test_subagents_run_side_by_side_and_answer(world):
    together = Barrier(2, timeout=30)

    def subagent(request):
        together.wait()
        return say(f"Answer to {job_of(request)}")

    world.model.default = lambda request: subagent(request) if is_sub(request) else SILENCE
    first, second = world.run(call("Agent", prompt="Job 1") + call("Agent", prompt="Job 2"))
    assert first["content"].startswith("Answer to Job 1")
    assert second["content"].startswith("Answer to Job 2")
    world.name = "project-run"
    assert [task["status"] for task in tasks(world, "local_agent")] == ["completed"] * 2


def test_a_message_restarts_a_finished_subagent_as_a_new_task(world):
    def follow_up(request):
        return call("SendMessage", to=re.search(r"task_id: (\w+)", request.new)[1], message="Follow up")

    def subagent(request):
        return say(f"Still {job_of(request)}" if "Follow up" in request.new else "An answer")

    world.model.default = lambda request: subagent(request) if is_sub(request) else SILENCE
    _, sent = world.run(call("Agent", prompt="Job 1"), follow_up)
    text = world.model.seen("lead")[-1].text
    assert not sent.get("is_error")
    assert text.count("<task-notification>") == 1
    assert "<result>Still Job 1</result>" in text
    world.name = "project-run"
    found = tasks(world, "local_agent")
    assert [task["status"] for task in found] == ["completed"] * 2
    assert len({task["id"] for task in found}) == 2
    assert world.json("cost", "-t", world.name)["calls"] == len(world.model.requests)


def run_one_subagent(world):
    world.model.default = lambda request: say("An answer") if request.results else call("Glob", pattern="*")
    world.run(call("Agent", prompt="Go"))
    world.name = "project-run"


def test_a_subagents_task_shows_its_progress(world):
    run_one_subagent(world)
    progress = tasks(world, "local_agent")[0]["progress"]
    assert progress["tool_count"] == 1
    assert progress["activities"] == ["Glob(*)"]
    assert progress["input_tokens"] > 500


def test_a_subagent_takes_no_part_in_the_team(world):
    run_one_subagent(world)
    assert "SendMessage" not in next(filter(is_sub, world.model.requests)).tools
    assert [member.name for member in world.team.status().members] == ["user", "lead"]


def test_a_fork_starts_from_its_parents_conversation_byte_for_byte(world):
    world.model.default = say("Forked answer")
    (_, result) = world.run(call("Glob", pattern="*"), call("Agent", prompt="Go on", fork=True))
    parent, fork = world.calls("lead", 2).body, next(filter(is_sub, world.model.requests)).body
    assert all(json.dumps(parent[key]) == json.dumps(fork[key]) for key in ("system", "tools", "model"))
    assert json.dumps(fork["messages"][: len(parent["messages"])]) == json.dumps(parent["messages"])
    assert "Forked answer" in result["content"]
    assert world.json("cost", "-t", "project-run")["members"][1]["cache_read_tokens"] > 1000


def test_eight_huge_results_reach_the_parent_bounded(world):
    world.model.default = lambda request: say("x" * 1_000_000) if is_sub(request) else SILENCE
    world.run(sum((call("Agent", prompt="Go", run_in_background=True) for _ in range(8)), SILENCE))
    text = world.model.seen("lead")[-1].text
    assert text.count("<status>completed</status>") == 8
    assert len(text) < 100_000
    with open(re.search("<output-file>(.*)</output-file>", text)[1]) as file:
        assert len(file.read()) > 1_000_000


def test_when_every_agent_spawns_they_nest_three_deep(world):
    def breed(request):
        return say("Enough") if request.results else call("Agent", prompt="Go") + call("Agent", prompt="Go")

    world.model.default = breed
    world.swarm("run", "Go", "--mode", "dontAsk")
    assert len({request.agent for request in world.model.requests}) == 1 + 2 + 4 + 8
    assert sum("3 deep" in request.new for request in world.model.requests) == 8


def test_when_every_agent_spawns_max_agents_holds_and_nothing_is_left(world):
    world.model.default = lambda request: call("Agent", prompt=f"Go {request.at}", run_in_background=True).but(
        pause=0.001
    )
    world.swarm("start", "Go", "--max-agents", "5")
    until(lambda: sum("--max-agents" in request.new for request in world.model.requests) > 5)
    assert sum(member.pid is not None for member in world.team.status().members) <= 5
    world.swarm("shutdown", "--force", "--timeout", "0")
    until(lambda: not world.processes(), what=world.processes)


def test_finished_agents_do_not_use_up_slots(world):
    world.model.default = say("Fine")
    jobs = [call("Agent", prompt=f"Job {number}") for number in range(6)]
    assert not any(
        result.get("is_error") for result in world.run(*jobs, options=("--mode", "plan", "--max-agents", "2"))
    )


def test_a_background_subagent_cannot_ask(world):
    def subagent(request):
        return say(f"Result: {request.results[0]['content']}") if request.results else WRITE

    world.model.default = lambda request: subagent(request) if is_sub(request) else SILENCE
    world.model.script("alice", call("Agent", prompt="Go", run_in_background=True))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    assert "background agent cannot ask" in world.model.seen("alice")[-1].text
    assert world.mail("user", "permission_request") == []


def test_a_subagent_moved_to_the_background_outlasts_an_interrupt_and_a_crash(world):
    hold = Event()

    def subagent(request):
        return say(f"Result: {request.results[0]['content']}") if request.results else WRITE.but(after=hold)

    world.model.default = lambda request: subagent(request) if is_sub(request) else SILENCE
    world.model.script("alice", call("Agent", prompt="Moved") + call("Agent", prompt="Doomed"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    until(lambda: sum(bool(is_sub(request)) for request in world.model.requests) == 2)
    moved = next(task["id"] for task in tasks(world, "local_agent") if task["description"] == "Moved")
    world.swarm("tasks", "background", moved)
    world.team.send("alice", "Stop", interrupt=True)
    until(lambda: {task.description: task.status for task in world.team.tasks()}.get("Doomed") == "killed")

    world.reaches("alice", "idle")
    world.kill("alice")  # the subagent ran in that process, and carries on when it is back
    hold.set()
    world.team.approve(world.request(moved).id)
    world.settle()
    text = world.model.seen("alice")[-1].text
    assert text.count(f"<task-id>{moved}</task-id>") == 1
    assert "Created out" in text
    assert "<status>killed" not in text


def coordinate(world, *steps, options=()):
    """Have a coordinator try a write, while its worker takes these steps."""
    world.model.script("w1", *steps, say("A result"))
    world.run(call("Agent", name="w1", prompt="Go") + WRITE, options=("--coordinator", *options))
    world.name = "project-run"


def test_a_coordinator_has_only_the_tools_that_direct(world):
    coordinate(world)
    assert world.calls("lead").tools == ["Agent", "SendMessage", "TaskStop"]
    assert "no tool 'Write'" in world.calls("lead", 2).new


def test_a_worker_has_the_tools_that_its_coordinator_is_told_of(world):
    coordinate(world)
    lead, worker = world.calls("lead"), world.calls("w1")
    assert {"Bash", "Edit"} <= set(worker.tools)
    assert not {"Agent", "SendMessage"} & set(worker.tools)
    assert ", ".join(worker.tools) in lead.system
    assert str(world.folder / "scratch") in lead.system


def test_a_worker_is_bound_by_the_teams_rules(world):
    coordinate(world, call("Bash", command="rm x"), options=("--deny", "Bash(rm *)"))
    assert "Bash(rm *)" in world.calls("w1", 2).new


def test_a_coordinator_directs_workers_in_panes_and_stays_one_across_resume(world):
    world.model.script("lead", call("Agent", name="w1", prompt="Go") + call("Agent", name="w2", prompt="Go"))
    world.model.script("w1", WRITE, say("First result"), say("Second result"))
    world.model.script("w2", say("Never").but(after=Event()))
    world.swarm("start", "Go", "--coordinator")
    request = world.request("w1")
    world.calls("w2")
    assert sorted(world.panes()) == ["lead", "w1", "w2"]
    world.team.approve(request.id)
    until(lambda: "<result>First result" in world.model.seen("lead")[-1].new and "w1" not in world.panes())

    world.reaches("lead", "idle")
    world.swarm("shutdown")
    world.model.script("w2", say("Never").but(after=Event()))
    world.model.script("lead", call("SendMessage", to="w1", message="More") + call("TaskStop", task_id="w2"))
    assert sorted(world.json("resume")["resumed"]) == ["lead", "w2"]
    world.team.send("lead", "Go on")
    world.settle()
    last = world.model.seen("lead")[-1]
    assert "<result>Second result" in last.text
    assert "is killed" in last.text
    assert "First result" in world.model.seen("w1")[-1].text
    assert last.tools == ["Agent", "SendMessage", "TaskStop"]
    assert last.text.count("<task-notification>") == 2


def test_stopping_a_teammate_tells_the_team_and_sends_no_notification(world):
    world.swarm("start", "Go")
    world.swarm("spawn", "inner", "--in-process")
    world.team.spawn("bob")
    (task,) = tasks(world, "in_process_teammate")
    assert world.json("tasks", "stop", task["id"])["status"] == "killed"
    assert task["id"][0] == "t"
    assert [len(world.mail(name, "member_left")) for name in ("lead", "bob")] == [1, 1]
    assert world.mail("lead", "task_notification") == []
    assert world.member("lead").state != "stopped"
    assert world.json("send", task["id"], "By its task's id")["outcome"] == "restarted"
    assert [task["status"] for task in tasks(world, "in_process_teammate")] == ["killed", "running"]


def test_a_dream_leaves_notes_once_for_each_state_and_yields_to_work(world):
    def dreams():
        return [request for request in world.model.requests if request.agent.startswith("d")]

    def dreamer(request):
        if "Second" in request.text:
            return say("Too late").but(after=Event())
        return say("The notes") if request.results else call("Read", file_path="../outside") + WRITE

    (world.root / "swarm").mkdir()
    (world.root / "swarm/config.toml").write_text("dream_after = 0")
    world.model.default = lambda request: dreamer(request) if request.agent.startswith("d") else say("Work is done")
    world.swarm("start", "First", "--dream")
    until(lambda: [task["status"] for task in tasks(world, "dream")] == ["completed"])
    assert (world.folder / "scratch/notes.md").read_text() == "The notes\n"
    assert dreams()[0].tools == [
        "Read",
        "Glob",
        "Grep",
    ]
    assert all(result["is_error"] for result in dreams()[1].results)
    assert len(world.model.seen("lead")) == 1

    world.team.send("lead", "Second")
    assert "notes.md" in world.calls("lead", 2).new
    until(lambda: len(dreams()) == 3)
    world.swarm("wait", "--timeout", "20")  # a dream does not count as work
    world.model.script("lead", say("x").but(after=Event()))
    world.team.send("lead", "Third")
    until(lambda: [task["status"] for task in tasks(world, "dream")] == ["completed", "killed"])


def test_a_shutdown_does_not_wait_on_a_foreground_subagent_and_a_resume_goes_on(world):
    hold = Event()
    world.model.default = lambda request: say("Found it").but(after=hold) if is_sub(request) else SILENCE
    world.model.script("lead", call("Agent", prompt="Look"))
    world.swarm("start", "Go")
    until(lambda: any(map(is_sub, world.model.requests)))
    world.swarm("shutdown", "--timeout", "20")
    hold.set()
    world.swarm("resume")
    world.settle()
    assert world.model.seen("lead")[-1].text.count("<result>Found it</result>") == 1


def test_a_worker_does_not_come_back_by_itself_after_a_hang_up(world):
    world.model.script("lead", call("Agent", name="w1", prompt="Go") + call("Agent", name="w2", prompt="Go"))
    world.model.default = lambda request: SILENCE if request.agent == "lead" else say("x").but(after=Event())
    world.swarm("start", "Go", "--coordinator")
    for name in ("w1", "w2"):
        world.calls(name)
    world.tmux("kill-pane", "-t", world.panes()["w1"])
    until(lambda: "<status>killed" in world.model.seen("lead")[-1].text)
    world.tmux("kill-server")
    until(lambda: not world.processes(), what=world.processes)
    assert sorted(world.json("resume")["resumed"]) == ["lead", "w2"]


def test_a_subagent_that_had_finished_is_not_run_or_told_of_again_by_a_resume(world):
    world.model.default = lambda request: say("Found it") if is_sub(request) else SILENCE
    world.model.script("lead", call("Agent", prompt="Look", run_in_background=True))
    world.swarm("start", "Go")
    retired = until(lambda: next(world.folder.glob("members/*.retired"), None))
    world.settle()
    world.swarm("shutdown")
    team = json.loads((world.folder / "team.json").read_text())
    team["members"].append(json.loads(retired.read_text()))  # as if its host had died before setting it aside
    (world.folder / "team.json").write_text(json.dumps(team))
    assert world.json("resume")["resumed"] == ["lead"]
    world.settle()
    assert len(world.mail("lead", "task_notification")) == len(tasks(world, "local_agent")) == 1


def test_mail_that_comes_as_a_subagent_ends_is_seen_once_and_it_still_ends(world):
    world.model.default = lambda request: say("Noted") if is_sub(request) else SILENCE
    world.model.script("lead", call("Agent", prompt="Look", run_in_background=True))
    world.swarm("start", "Go")
    name = until(lambda: next(filter(is_sub, world.model.requests), None)).agent
    chance = random.Random(0)
    for number in range(40):
        world.team.send(name, f"word-{number}.")
        time.sleep(chance.random() / 25)  # not a wait: it spreads the sends over the end of a turn
    world.settle()
    assert re.findall(r"word-(\d+)\.", world.model.seen(name)[-1].text) == [str(number) for number in range(40)]
    assert {task["status"] for task in tasks(world, "local_agent")} == {"completed"}


def test_a_spawn_that_was_cut_off_before_the_start_is_finished_by_the_launcher(world):
    world.swarm("create")
    store = find_team()
    spawn.add_member(store, store.read().person, SpawnSpec("alice", "The job"))
    with store.edit() as team:
        team.member("alice").joined = "2020-01-01T00:00:00.000Z"
    assert "The job" in world.calls("alice").new
