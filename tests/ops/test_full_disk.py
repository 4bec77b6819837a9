"""A full disk is a pause."""

import os
import signal
from threading import Event

import pytest

from swarm.testing import call, say
from world import until

LONG = "word " * 2000  # more than is left in a file's last block

pytestmark = pytest.mark.slow


def paused_team(world, *names):
    """The disk fills while each agent's call to the model is in flight."""
    disk, go = world.disk(), Event()
    world.swarm("create", "--mode", "bypassPermissions")
    for name in names:
        work = call("Bash", command="echo ran >> log; seq 3000") + call("SendMessage", to="user", message=LONG)
        world.model.script(
            name, call("Bash", command="env -i HOME=$HOME sleep 600 &"), (say(LONG) + work).but(after=go)
        )
        world.model.script(name, say("Finished"))
        world.team.spawn(name, "Go")
        world.calls(name, 2)
    disk.fill()
    go.set()
    until(lambda: world.team.status().disk_full)
    return disk


def test_the_team_waits_says_so_and_goes_on(world):
    disk = paused_team(world, "alice", "bob")
    pids = [world.member("alice").pid, world.launcher().pid]
    for pane in ("alice", "user"):
        world.shows(pane, "the disk is full")
    assert "Paused: the disk is full" in world.swarm("status").stdout
    assert "full disk" in world.error("wait", "--timeout", "0.5", status=124)
    assert "is full" in next(f for f in world.json("doctor", status=1) if f["check"] == "disk")["detail"]
    assert "Free some space" in world.error("send", "alice", LONG)

    disk.free()
    world.swarm("wait")
    assert [world.member("alice").pid, world.launcher().pid] == pids
    assert (world.project / "log").read_text() == "ran\n" * 2
    assert sorted(m["text"] for m in world.mail("user") if m["type"] != "notice") == ["Finished"] * 2 + [LONG] * 2
    assert ["The disk was full" in notice["text"] for notice in world.mail("user", "notice")] == [True]


def test_the_attention_hook_runs_while_the_disk_is_full(world):
    disk, go = world.disk(), Event()
    (disk.folder / "config.toml").write_text(f'hooks.needs_attention = "cat > {world.root}/told"')
    world.env["TMPDIR"] = str(disk.folder)
    world.model.script("alice", say(LONG).but(after=go))
    world.swarm("create", "--no-console")
    world.swarm("spawn", "alice", "Go")
    world.calls("alice")
    disk.fill()
    go.set()
    until(lambda: (world.root / "told").exists() and "disk_full" in (world.root / "told").read_text())


def test_a_commands_output_waits_too_and_its_timeout_does_not_run_meanwhile(world):
    disk = world.disk()
    command = f"touch begun; until [ -e {world.root}/go ]; do sleep 0.01; done; seq 50000"
    world.model.script("alice", call("Bash", command=command, timeout=4000))
    world.swarm("create", "--no-console", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    until((world.project / "begun").exists)
    disk.fill()
    (world.root / "go").touch()
    world.error("wait", "--timeout", "4.5", status=124)
    disk.free()
    (result,) = world.calls("alice", 2).results
    assert not result.get("is_error")
    assert result["content"].endswith("50000")
    assert next(world.folder.glob("tasks/b*.out")).read_text().split() == [str(n) for n in range(1, 50001)]


def test_an_edit_waits_for_room_in_the_project(world):
    disk = world.disk("project")
    world.write({"a": "old"})
    disk.fill()
    world.model.script("alice", call("Edit", file_path="a", old_string="old", new_string=LONG))
    world.swarm("create", "--no-console", "--mode", "acceptEdits")
    world.team.spawn("alice", "Go")
    until(lambda: world.team.status().disk_full)
    assert (world.project / "a").read_text() == "old"
    disk.free()
    assert world.calls("alice", 2).new == "Updated a."
    assert (world.project / "a").read_text() == LONG


def test_an_edit_that_waits_holds_nobody_else_up_and_can_be_interrupted(world):
    disk = world.disk("project")
    disk.fill()
    world.model.script("alice", call("Write", file_path="a", content=LONG))
    world.model.script("bob", call("Write", file_path=str(world.folder / "scratch/b"), content="b"))
    world.swarm("create", "--no-console", "--mode", "acceptEdits")
    world.team.spawn("alice", "Go")
    until(lambda: str(world.project / "a") in world.team.status().disk_full)
    assert str(world.project / "a") in world.swarm("doctor", status=1).stdout
    world.team.spawn("bob", "Go")
    assert world.calls("bob", 2).new.startswith("Created")
    world.team.send("alice", "Leave it", interrupt=True)
    assert "Leave it" in world.calls("alice", 2).new
    assert not (world.project / "a").exists()


def test_a_worktree_waits_for_room(world):
    disk = world.disk()
    world.repository({"big": os.urandom(3_000_000)})
    world.model.script("alice", call("Agent", prompt="Go", isolation="worktree"))
    world.swarm("create", "--no-console")
    disk.fill(leaving=1_000_000)
    world.team.spawn("alice", "Go")
    until(lambda: world.team.status().disk_full)
    disk.free()
    assert not world.calls("alice", 2).results[0].get("is_error")
    assert len(world.git("branch").splitlines()) == 2


def test_force_stops_the_team_and_it_resumes_when_there_is_room(world):
    disk = paused_team(world, "alice")
    assert "--force` works even so" in world.error("shutdown")
    assert world.json("shutdown", "--force")["killed"] == ["alice"]
    until(lambda: not world.processes(), what=world.processes)
    assert world.member("alice").state == "stopped"
    assert world.json("status")["closed"]
    disk.free()
    world.swarm("resume")
    world.swarm("wait")
    assert world.mail("user")[-1]["text"] == "Finished"


def test_force_stops_one_member(world):
    disk = paused_team(world, "alice", "bob")
    outcome = world.json("shutdown", "alice", "--force", "--timeout", "0")
    assert outcome["killed"] == ["alice"], outcome
    disk.free()
    world.swarm("wait")
    assert [world.member(name).state for name in ("alice", "bob")] == ["stopped", "idle"]


def test_force_ends_the_processes_even_if_nothing_can_be_recorded(world):
    disk = paused_team(world, "alice")
    os.link(disk.folder / "reserve", disk.folder / "another-name")
    assert "show as crashed" in world.swarm("shutdown", "--force").stdout
    until(lambda: not world.processes(), what=world.processes)


@pytest.mark.parametrize("force", [True, False])
def test_delete_frees_the_disk(world, force):
    disk = paused_team(world, "alice")
    if not force:
        world.reboot()
    os.link(disk.folder / "reserve", disk.folder / "another-name")
    world.swarm("delete", *["--force"] * force)
    assert list((disk.folder / "teams").iterdir()) == []
    until(lambda: not world.processes(), what=world.processes)


def test_a_run_that_waits_for_room_can_be_stopped(world):
    disk, go = world.disk(), Event()
    world.model.script("lead", call("Bash", command="sleep 600 &"), say(LONG).but(after=go))
    running = world.background("run", "Go", "--mode", "bypassPermissions")
    world.calls("lead", 2)
    disk.fill()
    go.set()
    until(lambda: "the disk is full" in running.stderr.readline())
    running.send_signal(signal.SIGINT)
    assert "disk was full" in running.communicate(timeout=40)[1]
    assert running.returncode == 1
    until(lambda: not world.processes(), what=world.processes)


def test_wait_fails_when_a_whole_team_has_died_at_work(world):
    world.model.script("alice", say("Never").but(after=Event()))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.team.spawn("idler")
    world.calls("alice")
    world.reboot()
    assert "but alice crashed with unfinished work" in world.error("wait")
    world.swarm("resume")
    world.swarm("wait")
