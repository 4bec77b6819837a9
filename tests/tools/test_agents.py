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


def test_subagents_run_side_by_side_answer_and_can_be_revived(world):
    together = Barrier(2, timeout=30)

    def subagent(request):
        if "Follow up" in request.new:
            return say(f"Still {re.search(r'Job .', request.text)[0]}")
        if not request.results:
            together.wait()
            return call("Glob", pattern="*")
        return say(f"Answer to {re.search(r'Job .', request.text)[0]}")

    def follow_up(request):
        return call("SendMessage", to=re.search(r"task_id: (\w+)", request.new)[1], message="Follow up")

    world.model.default = lambda request: subagent(request) if is_sub(request) else SILENCE
    first, second, sent = world.run(call("Agent", prompt="Job 1") + call("Agent", prompt="Job 2"), follow_up)
    assert first["content"].startswith("Answer to Job 1") and second["content"].startswith("Answer to Job 2")
    text = world.model.seen("lead")[-1].text
    assert (
        text.count("<task-notification>") == 1 and "<result>Still Job 1</result>" in text and not sent.get("is_error")
    )
    assert "SendMessage" not in next(filter(is_sub, world.model.requests)).tools
    world.name = "project-run"
    found = tasks(world, "local_agent")
    assert [task["status"] for task in found] == ["completed"] * 3 and len({task["id"] for task in found}) == 3
    progress = found[0]["progress"]
    assert (progress["tool_count"], progress["activities"]) == (1, ["Glob(*)"]) and progress["input_tokens"] > 500
    assert world.json("cost", "-t", world.name)["calls"] == len(world.model.requests)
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
    assert text.count("<status>completed</status>") == 8 and len(text) < 100_000
    with open(re.search("<output-file>(.*)</output-file>", text)[1]) as file:
        assert len(file.read()) > 1_000_000


def test_when_every_agent_spawns_the_caps_hold_and_nothing_is_left(world):
    def breed(request):
        return say("Enough") if request.results else call("Agent", prompt="Go") + call("Agent", prompt="Go")

    world.model.default = breed
    world.swarm("run", "Go", "--mode", "dontAsk")
    assert len({request.agent for request in world.model.requests}) == 1 + 2 + 4 + 8
    assert sum("3 deep" in request.new for request in world.model.requests) == 8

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


def test_who_may_ask_and_what_an_interrupt_takes_along(world):
    hold = Event()

    def subagent(request):
        if request.results:
            return say(f"Result: {request.results[0]['content']}")
        return WRITE if "Unasked" in request.text else WRITE.but(after=hold)

    world.model.default = lambda request: subagent(request) if is_sub(request) else SILENCE
    world.model.script("alice", call("Agent", prompt="Unasked", run_in_background=True))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    assert (
        "background agent cannot ask" in world.model.seen("alice")[-1].text
        and world.mail("user", "permission_request") == []
    )

    world.model.script("alice", call("Agent", prompt="Moved") + call("Agent", prompt="Doomed"))
    world.team.send("alice", "Next")
    until(lambda: sum(bool(is_sub(request)) for request in world.model.requests) == 4)
    moved = next(task["id"] for task in tasks(world, "local_agent") if task["description"] == "Moved")
    world.swarm("tasks", "background", moved)
    world.team.send("alice", "Stop", interrupt=True)
    until(lambda: {t["description"]: t["status"] for t in tasks(world, "local_agent")}.get("Doomed") == "killed")

    world.reaches("alice", "idle")
    world.kill("alice")  # the subagent ran in that process, and carries on when it is back
    hold.set()
    world.team.approve(world.request(moved).id)
    world.settle()
    text = world.model.seen("alice")[-1].text
    assert text.count(f"<task-id>{moved}</task-id>") == 1 and "Created out" in text and "<status>killed" not in text


def test_a_coordinator_directs_workers_in_panes_and_stays_one_across_resume(world):
    world.model.script("lead", call("Agent", name="w1", prompt="Go") + call("Agent", name="w2", prompt="Go") + WRITE)
    world.model.script("w1", call("Bash", command="rm x"), WRITE, say("First result"), say("Second result"))
    world.model.script("w2", say("Never").but(after=Event()))
    world.swarm("start", "Go", "--coordinator", "--deny", "Bash(rm *)")
    request = world.request("w1")
    assert sorted(world.panes()) == ["lead", "w1", "w2"]
    lead, worker = world.calls("lead"), world.calls("w1", 2)
    assert lead.tools == ["Agent", "SendMessage", "TaskStop"] and "no tool 'Write'" in world.calls("lead", 2).new
    assert {"Bash", "Edit"} <= set(worker.tools) and not {"Agent", "SendMessage"} & set(worker.tools)
    assert ", ".join(worker.tools) in lead.system and str(world.folder / "scratch") in lead.system
    assert "Bash(rm *)" in worker.new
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
    assert (
        "<result>Second result" in last.text
        and "is killed" in last.text
        and "First result" in world.model.seen("w1")[-1].text
    )
    assert last.tools == lead.tools and last.text.count("<task-notification>") == 2


def test_stopping_a_teammate_tells_the_team_and_sends_no_notification(world):
    world.swarm("start", "Go")
    world.swarm("spawn", "inner", "--in-process")
    world.team.spawn("bob")
    (task,) = tasks(world, "in_process_teammate")
    assert world.json("tasks", "stop", task["id"])["status"] == "killed" and task["id"][0] == "t"
    assert [len(world.mail(name, "member_left")) for name in ("lead", "bob")] == [1, 1]
    assert world.mail("lead", "task_notification") == [] and world.member("lead").state != "stopped"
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
    assert (world.folder / "scratch/notes.md").read_text() == "The notes\n" and dreams()[0].tools == [
        "Read",
        "Glob",
        "Grep",
    ]
    assert all(result["is_error"] for result in dreams()[1].results) and len(world.model.seen("lead")) == 1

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


def test_a_hire_that_was_cut_off_before_the_start_is_finished_by_the_launcher(world):
    world.swarm("create")
    store = find_team()
    spawn.add_member(store, store.read().person, SpawnSpec("alice", "The job"))
    with store.edit() as team:
        team.member("alice").joined = "2020-01-01T00:00:00.000Z"
    assert "The job" in world.calls("alice").new
