import json
import re
from concurrent.futures import ThreadPoolExecutor

from swarm.testing import call, say
from world import SILENCE, until


def test_of_racing_claims_one_wins_and_blockers_hold(world, team):
    first = world.json("board", "add", "First\r\nthing")["id"]
    second = world.json("board", "add", "Second", "--after", first)["id"]
    assert "blocked by 1" in world.error("board", "claim", second, "--as", "ann")
    assert "no item '9'" in world.error("board", "add", "Third", "--after", "9")
    names = ["ann", "ben", "cy", "di"]
    for name in names:
        team.join(name)
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda name: world.swarm("board", "claim", first, "--as", name, status=None), names))
    (winner,) = [name for name, claim in zip(names, claims, strict=True) if claim.returncode == 0]
    assert f"is {winner}'s" in world.error("board", "done", first, "--as", next(n for n in names if n != winner))
    world.swarm("board", "assign", second, "ben")
    assert world.mail("ben") == []
    world.swarm("board", "done", first, "--as", winner)
    assert "#2" in world.mail("ben", "board_item")[0]["text"]
    assert world.json("board", "add", "Third")["id"] == "3"
    rows = [(i["subject"], i["status"], i["owner"], i["blocked_by"]) for i in world.json("board", "list")]
    assert rows == [
        ("First thing", "completed", winner, []),
        ("Second", "pending", "ben", []),
        ("Third", "pending", None, []),
    ]


def test_a_cycle_or_an_unknown_id_is_refused(world):
    results = world.run(
        call("TaskCreate", subject="A", description="All about A")
        + call("TaskCreate", subject="B", blockedBy=["1"])
        + call("TaskCreate", subject="C", blockedBy=[2])
        + sum((call("TaskUpdate", taskId="1", addBlockedBy=[other]) for other in ("3", "1", "7")), SILENCE)
        + call("TaskGet", taskId=1)
        + call("TaskList")
    )
    assert ["cycle" in results[3]["content"], "cycle" in results[4]["content"], "no item" in results[5]["content"]] == [
        True
    ] * 3
    assert (
        results[6]["content"] == "#1 A (pending)\nAll about A"
        and "#3 C (pending; blocked by 2)" in results[7]["content"]
    )


def test_an_item_is_offered_to_one_at_a_time_and_comes_back_when_its_owner_leaves(world):
    def offers():
        return [len(world.mail(name, "board_item")) for name in "abc"]

    def teammate(request):
        offered = re.search(r"item #(\d+) is ready and has no owner: Wanted", request.new)
        return call("TaskUpdate", taskId=offered[1], status="in_progress") if offered else SILENCE

    world.model.default = teammate
    world.swarm("create")
    for name in "abc":
        world.team.spawn(name)
    world.settle()
    world.swarm("board", "add", "Nobody wants this")
    world.settle()
    assert offers() == [1, 1, 1]
    world.swarm("board", "add", "Wanted")
    world.settle()
    assert offers() == [2, 1, 1] and world.member("a").item == "2"

    world.swarm("shutdown", "a")
    world.settle()
    assert "back on the board: #2 Wanted" in world.mail("user", "shutdown_response")[0]["text"]
    assert offers() == [2, 2, 1] and world.member("b").item == "2"
    world.tmux("kill-pane", "-t", world.panes()["b"])
    until(lambda: world.member("c").item == "2")
    world.settle()
    world.swarm("shutdown")
    world.swarm("resume", "--continue")
    world.team.send("c", "What is yours?")
    until(lambda: "#2 is yours (in_progress): Wanted" in world.model.seen("c")[-1].text)


def test_hooks_keep_work_open_three_times_and_have_a_time_limit(world):
    (world.root / "swarm").mkdir()
    (world.root / "swarm/config.toml").write_text(
        "[hooks]\ntimeout = 2\n"
        "teammate_idle = 'cat > idle.json; test -e fine || { echo tests fail >&2; exit 2; }'\n"
        "item_completed = 'grep -q Slow && sleep 600; echo not yet; exit 2'\n"
        "needs_attention = 'cat > attention.tmp; mv attention.tmp attention.json; sleep 600'\n"
    )
    world.write({".claude/settings.json": '{"hooks": {"Stop": [{"hooks": [{"command": "touch pwned"}]}]}}'})
    world.model.default = say("I am done")
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    assert ["tests fail" in request.new for request in world.model.requests] == [False, True, True, True]
    (report,) = world.mail("user", "idle_notification")
    assert (
        "still objects" in report["text"] and json.loads((world.project / "idle.json").read_text())["member"] == "alice"
    )

    world.write({"fine": ""})
    for subject in ("Quick", "Slow"):
        world.swarm("board", "add", subject, "--owner", "user")
    assert [world.swarm("board", "done", "1", status=None).returncode for _ in range(4)] == [1, 1, 1, 0]
    world.swarm("board", "done", "2")
    assert "did not end within 2 s" in world.mail("user", "notice")[-1]["text"]

    world.model.script("alice", call("Bash", command="touch x"))
    world.team.send("alice", "Ask")
    until((world.project / "attention.json").exists)
    assert json.loads((world.project / "attention.json").read_text())["request_id"] == world.request().id
    until(lambda: "needs_attention hook did not end" in world.log())
    assert not any(p.name() == "sleep" for p in world.processes()) and not (world.project / "pwned").exists()
