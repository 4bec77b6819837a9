import shutil
from pathlib import Path
from threading import Event

import pytest

from swarm.testing import call, say
from swarm.web.pages import PAGES, View
from swarm_teamfiles.schema import AgentMember
from swarm_teamfiles.store import find_team
from world import SILENCE, until


def test_a_killed_idle_teammate_is_reported_once_and_cleared_up(world):
    world.model.script("alice", call("Bash", command="setsid sleep 600 &"), say("Started"))
    world.swarm("start", "Go", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    world.team.spawn("bob")
    world.settle()
    world.kill("alice")
    assert [(m.state, bool(m.pid)) for m in map(world.member, ("alice", "bob"))] == [("crashed", False), ("idle", True)]
    world.settle()
    assert world.model.seen("lead")[-1].text.count("alice crashed: it was killed by SIGKILL") == 1
    assert not world.runs("sleep")
    until(lambda: sorted(world.panes()) == ["bob", "lead"])
    world.team.send("alice", "Wake up")
    world.calls("alice", 3)
    assert len(world.mail("lead", "member_left")) == 1


def test_a_direct_message_restarts_a_killed_teammate_with_its_history(world):
    world.model.script("alice", say("I remember 42"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    world.kill("alice")
    until(lambda: world.mail("user", "member_left") and "alice" not in world.panes())
    assert "only a direct message" in world.swarm("broadcast", "For all").stdout
    assert "Restarted alice" in world.swarm("send", "alice", "Wake up").stdout
    restarted = world.calls("alice", 2)
    assert "I remember 42" in restarted.text
    assert "For all" in restarted.new
    assert "Wake up" in restarted.new
    world.shows("alice", "I remember 42")


def test_with_work_in_hand_it_restarts_three_times_and_never_reruns_a_command(world):
    world.model.script("alice", call("Bash", command="echo ran >> log; sleep 600"))
    world.model.default = say("x").but(after=Event())
    world.swarm("create", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    until((world.project / "log").exists)
    world.swarm("shutdown", "alice", "--timeout", "0", status=124)  # this binds only the run that is about to end
    for count in (2, 3, 4):
        world.kill("alice")
        assert "interrupted, outcome unknown" in world.calls("alice", count).text
    world.kill("alice")
    assert "alice crashed with unfinished work" in world.error("wait")
    assert world.member("alice").state == "crashed"
    assert "3 times" in world.mail("user")[-1]["text"]
    assert (world.project / "log").read_text() == "ran\n"
    assert "shutdown_request" not in world.calls("alice", 4).text
    assert world.team.send("alice", "New mail").outcome == "restarted"


def test_a_call_that_was_only_waiting_goes_on_waiting(world):
    world.model.script("alice", call("Bash", command="touch made"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    request = world.request()
    world.kill("alice")
    world.reaches("alice", "waiting")
    assert world.team.requests() == [request]
    world.team.approve(request.id)
    assert not world.calls("alice", 2).results[0].get("is_error")
    assert (world.project / "made").exists()
    assert len(world.mail("user", "permission_request")) == 1


def test_a_pane_closed_by_hand_is_an_orderly_stop_that_only_the_person_undoes(world):
    world.model.script("alice", say("x").but(after=Event()))
    world.swarm("create")
    world.team.join("ci")
    world.team.spawn("alice", "Go")
    world.calls("alice")
    world.tmux("kill-pane", "-t", world.panes()["alice"])
    world.reaches("alice", "stopped")
    assert "only they can restart" in world.swarm("send", "alice", "From a script", "--as", "ci").stdout
    world.swarm("wait")
    assert world.member("alice").state == "stopped"
    assert len(world.mail("user", "member_left")) == 1
    assert world.json("send", "alice", "From the person")["outcome"] == "restarted"
    assert "From a script" in world.calls("alice", 2).new


def test_agents_outlive_the_launcher_and_restart_it(world):
    world.swarm("create")
    for name in ("alice", "bob"):
        world.team.spawn(name)
    (first := world.launcher()).kill()
    world.team.send("alice", "Still there?")
    world.calls("alice")
    until(lambda: world.launcher() not in (None, first))
    world.kill("bob")
    until(lambda: world.mail("user", "member_left"))
    assert "Restarted" in world.swarm("send", "bob", "Hello", env={"ANTHROPIC_API_KEY": None}).stdout
    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)


def test_resume_after_a_reboot_starts_those_that_ran_and_only_once(world):
    world.swarm("start", "Go")
    world.team.spawn("alice")
    world.team.spawn("gone")
    world.swarm("spawn", "inner", "--in-process")
    world.swarm("shutdown", "gone")
    world.settle()
    world.reboot()
    world.swarm("resume")
    lead, alice, inner, gone = (world.member(name).pid for name in ("lead", "alice", "inner", "gone"))
    assert lead == inner
    assert alice != lead
    assert gone is None
    assert world.json("resume")["resumed"] == []
    assert sorted(world.panes()) == ["alice", "lead"]


def test_mail_that_finds_no_key_after_a_reboot_is_read_once_on_resume(world):
    world.model.script("lead", say("The lead remembers"))
    world.swarm("start", "Go")
    world.team.spawn("alice")
    world.settle()
    world.reboot()
    keyless = {"ANTHROPIC_API_KEY": None}
    assert "No model credentials" in world.swarm("send", "lead", "A late reply", "--as", "alice", env=keyless).stdout
    assert "No model credentials" in world.error("resume", env=keyless)
    world.swarm("resume")
    world.settle()
    text = world.model.seen("lead")[-1].text
    assert text.count("A late reply") == 1
    assert text.count("The lead remembers") == 1


def test_a_teammate_that_was_asking_goes_on_as_it_was_after_a_reboot(world):
    world.model.script("asker", call("Bash", command="date > made"))
    world.swarm("start", "Go", "--mode", "acceptEdits", "--deny", "Bash(rm *)")
    world.team.spawn("asker", "Go", model="claude-haiku-5-5")
    request = world.request()
    world.reboot()
    world.swarm("resume")
    world.reaches("asker", "waiting")
    assert world.team.requests() == [request]
    world.team.approve(request.id)
    assert world.calls("asker", 2).body["model"] == "claude-haiku-5-5"
    assert world.member("asker").mode == "acceptEdits"


def test_cost_is_the_exact_sum_across_restarts_and_continue_keeps_it(world):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "cache_read_input_tokens": 7000,
        "cache_creation_input_tokens": 2000,
    }
    each = (1000 * 2 + 100 * 10 + 7000 * 0.1 + 2000 * 2.5) / 1e6
    world.model.default = say("Old words").but(usage=usage)
    world.model.summary = say("The gist").but(usage=usage)
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.team.spawn("local", "Go", model="my-own-model")
    world.settle()
    world.tmux("kill-server")
    world.reaches("alice", "stopped")
    world.reaches("local", "stopped")
    world.swarm("resume", "--continue")
    world.team.send("alice", "Again")
    world.settle()
    assert "The gist" in world.calls("alice", 3).text
    assert "Old words" not in world.calls("alice", 3).text
    assert "Old words" in (world.folder / "transcripts/alice.jsonl").read_text()
    cost = world.json("cost")
    alice, local = cost["members"]
    assert round(alice["cost_usd"], 12) == round(3 * each, 12)
    assert alice["cost_usd"] == world.json("status")["cost_usd"]
    assert local["cost_usd"] is None
    assert local["input_tokens"] == 2000
    assert cost["cache_hit_rate"] == 0.7
    assert "price unknown" in world.swarm("cost").stdout.splitlines()[2]


@pytest.fixture
def format_1(world):
    shutil.copytree(Path(__file__).with_name("format_1"), world.folder)
    for folder in ("requests", "sent", "outputs", "scratch"):  # git keeps no empty folder
        (world.folder / folder).mkdir(exist_ok=True)
    file = world.folder / "team.json"
    file.write_text(file.read_text().replace("/stored/project", str(world.project)))


def test_a_team_stored_in_format_1_shows_its_history(world, format_1):
    assert "Stored goal" in world.swarm("peek", "lead").stdout


def test_a_format_1_team_has_a_report_and_every_page(world, format_1):
    report = world.json("report")
    assert report["spent_usd"] == report["cost_usd"] > 0
    assert list(report["last_words"]) == ["lead"]  # the history begins at a compaction, and alice has been silent since
    for page in PAGES:
        parts = dict(View(f"/team/{world.name}/{page}/lead").update()["parts"])
        assert "Not available" not in parts["main"]


def test_the_history_of_a_format_1_team_stays_once_it_has_events(world, format_1):
    world.swarm("resume")
    world.team.send("lead", "Newer mail")
    world.shows("lead", "Newer mail")
    shown = world.swarm("peek", "lead", "-n", "100").stdout
    assert shown.index("Stored goal") < shown.index("Newer mail")


def test_a_team_stored_in_format_1_resumes(world, format_1):
    world.model.default = lambda request: say("Carrying on") if request.agent == "alice" else SILENCE
    spent = world.json("cost")
    assert sorted(world.json("resume")["resumed"]) == ["alice", "bob", "lead"]
    request = world.request("bob")
    assert "touch approved" in request.text
    world.team.approve(request.id)
    world.settle()
    assert (world.project / "approved").exists()
    assert world.member("carol").state == "stopped"
    assert "Stored summary" in world.calls("alice").text
    assert world.calls("alice").text.count("Unread mail") == 1
    assert "Stored goal" in world.calls("lead").text
    assert world.json("rules")[0]["rule"] == "Bash(rm *)"
    assert spent["calls"] > 0
    assert world.json("cost")["calls"] == spent["calls"] + len(world.model.requests)


def test_mail_reaches_an_inbox_that_was_emptied(world):
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    (world.folder / "inboxes/alice.jsonl").write_text("")
    world.team.send("alice", "Longer than all before " * 20)
    assert "Longer than" in world.calls("alice", 2).new


def test_a_member_whose_spawn_was_cut_off_before_it_had_a_task_is_started(world):
    world.swarm("create")
    with find_team().edit() as team:  # as a spawn that died a while ago left it
        team.add(AgentMember(name="orphan", role="teammate", joined="2020-01-01T00:00:00.000Z"))
    world.reaches("orphan", "idle")


def test_everything_ends_when_the_teams_folder_is_removed(world):
    world.model.script("alice", call("Bash", command="setsid sleep 600 &"))
    world.swarm("create", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    world.settle()
    world.folder.rename(world.root / "removed")
    until(lambda: not world.processes(), what=world.processes)


def test_resume_names_who_is_still_leaving(world):
    go = Event()
    world.model.script("alice", say("Done").but(after=go))
    world.swarm("create")
    world.team.spawn("alice", "Work")
    world.calls("alice")
    world.error("shutdown", "--timeout", "0", status=124)
    assert "Still under the shutdown request: alice" in world.swarm("resume").stdout
    go.set()
    world.reaches("alice", "stopped")


def test_create_and_resume_name_the_other_teams_of_the_folder(world):
    world.swarm("create")
    world.team.spawn("alice")
    world.swarm("shutdown")
    assert "swarm resume -t project" in world.swarm("create", "newer", "--no-console").stdout
    assert "swarm resume -t project" in world.swarm("resume").stdout
