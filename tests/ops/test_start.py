import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm.testing import call, say
from world import is_running, until


@pytest.mark.parametrize("fork", ["1", "0"])
@pytest.mark.cold
def test_a_team_that_is_started_cold_answers_in_its_panes_and_leaves_nothing(world, fork):
    world.env["SWARM_FORK"] = fork
    world.model.script("alice", say("First answer"), say("Second answer"))
    world.swarm("create")
    assert "user" in world.panes()
    world.swarm("spawn", "alice", "First question")
    world.settle()
    assert "Woke alice" in world.swarm("send", "alice", "Second question").stdout
    world.swarm("wait")
    assert [message["text"] for message in world.mail("user")] == ["First answer", "Second answer"]
    for text in ("Second question", "Second answer"):
        world.shows("alice", text)
    world.shows("user", "Second answer")
    alice = world.member("alice")
    assert alice.state == "idle"
    assert alice.pane == world.panes()["alice"]
    assert alice.unread == 0
    until(lambda: "alice#[default] idle" in world.tmux("display", "-p", "-t", alice.pane, "#{T:pane-border-format}"))
    world.swarm("shutdown")
    assert not is_running(alice.pid)
    assert world.panes() == {}
    until(lambda: not world.processes(), what=world.processes)
    assert {(member.state, member.pid) for member in world.team.status().members} == {("stopped", None)}
    assert len(world.model.requests) == 2


def test_create_says_where_the_team_is(world):
    made = world.swarm("create").stdout
    assert "mode default" in made
    assert str(world.folder / "inboxes") in made
    assert "swarm attach" in made


def test_status_and_inbox_show_a_teammate_that_has_answered(world):
    world.model.script("alice", say("The answer"))
    world.swarm("create")
    world.swarm("spawn", "alice", "A question")
    world.swarm("wait")
    assert [message["text"] for message in world.json("inbox")] == ["The answer"]
    alice = world.json("status")["members"][1]
    assert alice["state"] == "idle"
    assert alice["pane"] == world.panes()["alice"]
    assert alice["unread"] == 0
    world.swarm("shutdown")
    assert {(m["state"], m["pid"]) for m in world.json("status")["members"]} == {("stopped", None)}


def test_a_team_with_live_agents_is_not_deleted(world):
    world.swarm("create")
    world.team.spawn("alice")
    assert "live agents: alice" in world.error("delete")


def test_a_start_with_no_key_leaves_nothing_for_the_next_to_find(world):
    keyless = {"ANTHROPIC_API_KEY": None}
    world.swarm("create", env=keyless)
    assert "No model credentials" in world.error("spawn", "alice", "Go", env=keyless)
    assert "cannot be set up" in world.error("spawn", "alice", "Go", env=keyless | {"ANTHROPIC_PROFILE": "missing"})
    assert [member.name for member in world.team.status().members] == ["user"]
    assert list(world.panes()) == ["user"]
    assert not (world.folder / "inboxes/alice.jsonl").exists()
    world.swarm("spawn", "alice", "Now with a key")
    assert "Now with a key" in world.calls("alice").new
    assert "Go" not in world.calls("alice").new


def test_a_name_is_taken_in_any_case(world):
    world.swarm("create")
    world.team.spawn("alice")
    assert "already a member" in world.error("spawn", "ALICE")


def test_spawning_a_stopped_teammate_again_says_how_to_restart_it(world):
    world.stopped_teammate("alice")
    assert "swarm send alice" in world.error("spawn", "alice")


def test_a_start_in_a_folder_that_is_gone_leaves_no_member_and_no_pane(world):
    world.swarm("create")
    os.chdir(world.root)
    shutil.rmtree(world.project)
    assert "folder" in world.error("spawn", "bob", "-t", "project", cwd=world.root)
    assert world.member("bob") is None
    assert list(world.panes()) == ["user"]


def test_eight_spawns_at_once_give_eight_members_and_panes(world):
    world.swarm("create")
    names = [f"m{i}" for i in range(8)]
    with ThreadPoolExecutor(9) as pool:
        done = list(pool.map(lambda name: world.swarm("spawn", name, "Go", status=None), [*names, "m0"]))
    assert sorted(one.returncode for one in done) == [0] * 8 + [1]
    world.settle()
    assert sorted(world.panes()) == [*names, "user"]
    assert sorted(request.agent for request in world.model.requests) == names
    assert world.tmux("display", "-p", "-t", world.panes()["user"], "#{pane_active}").strip() == "1"


def test_an_agent_gets_the_persons_environment_and_not_that_of_a_running_tmux(world):
    world.tmux("new-session", "-d", "-s", "mine", "-e", "X=1", "sleep", "600")
    world.tmux("set-environment", "-g", "FLAVOUR", "stale")
    env = {"FLAVOUR": "fresh", "ANTHROPIC_MODEL": "claude-haiku-5-5"}
    world.model.script("alice", call("Bash", command="env"))
    world.swarm("create", "--mode", "bypassPermissions", "--effort", "low", env=env)
    world.swarm("spawn", "alice", "Go", env=env)
    request = world.calls("alice", 2)
    assert "FLAVOUR=fresh" in request.new
    assert "SWARM_MEMBER=alice" in request.new
    assert request.body["model"] == "claude-haiku-5-5"
    assert request.body["output_config"] == {"effort": "low"}


def test_the_key_reaches_the_model_and_nothing_else(world):
    key = {"ANTHROPIC_API_KEY": "sk-very-secret"}
    world.model.script("alice", call("Bash", command="env"))
    world.swarm("create", "--mode", "bypassPermissions", env=key)
    world.swarm("spawn", "alice", "Go", env=key)
    request = world.calls("alice", 2)
    assert request.headers["authorization"] == "Bearer sk-very-secret"
    assert "secret" not in request.new
    assert not any("very-secret" in " ".join(process.cmdline()) for process in world.processes())
    assert not any(b"very-secret" in path.read_bytes() for path in world.root.rglob("*") if path.is_file())


def test_a_shutdown_leaves_the_persons_own_tmux_session(world):
    world.tmux("new-session", "-d", "-s", "mine", "sleep", "600")
    world.swarm("create")
    world.team.spawn("alice")
    world.swarm("shutdown")
    assert world.tmux("list-sessions", "-F", "#S") == "mine\n"


def test_a_broken_shell_and_an_unusual_tmux_change_nothing(world):
    for name in (".bashrc", ".profile", ".bash_profile", "env.sh"):
        (world.home / name).write_text("sleep 600; exit 1\n")
    settings = "base-index 1,pane-base-index 1,remain-on-exit on,destroy-unattached on,default-command false"
    (world.home / ".tmux.conf").write_text("".join(f"set -g {line}\n" for line in settings.split(",")))
    world.env |= {"BASH_ENV": str(world.home / "env.sh"), "SHELL": "/bin/false", "LC_ALL": "C"}
    world.project = world.root / "a #{b} $c;"
    world.write({"json.py": "raise SystemExit('shadowed')"})
    world.name = "a---b---c"
    world.model.script("zoë", call("Bash", command="pwd"))
    world.swarm("create")
    world.swarm("spawn", "zoë", "Go")
    assert world.calls("zoë", 2).new == str(world.project)
    assert "API_KEY" not in world.tmux("show-environment", "-g")
    world.swarm("shutdown", "zoë")
    assert list(world.panes()) == ["user"]


def test_two_teams_with_the_same_names_and_another_server_stay_apart(world):
    twin = world.root / "elsewhere/project"
    twin.mkdir(parents=True)
    for folder, word in ((world.project, "first"), (twin, "second")):
        world.swarm("create", cwd=folder)
        world.swarm("spawn", "alice", f"the {word} team", cwd=folder)
    assert "first" not in world.calls("alice", 2).text

    other = ["tmux", "-S", str(world.root / "other")]
    subprocess.run([*other, "new-session", "-d", "sleep 600", *[";", "new-window", "sleep 600"] * 3], env=world.env)
    world.swarm("shutdown", env={"TMUX": f"{world.root / 'other'},1,0", "TMUX_PANE": "%1"})
    assert subprocess.check_output([*other, "list-panes", "-a", "-F", "#D"], text=True).split() == [
        "%0",
        "%1",
        "%2",
        "%3",
    ]
    assert world.tmux("list-sessions", "-F", "#S") == "swarm-project-2\n"
    assert world.json("status", cwd=twin)["members"][1]["state"] == "idle"


@pytest.mark.slow
def test_create_spawn_shut_down_and_delete_twenty_times(world):
    from swarm import Team

    for _ in range(20):
        team = Team.create()
        team.spawn("alice", "Go")
        assert team.shutdown().stopped == ["alice"]
        team.delete()
    assert world.json("teams") == []
    assert world.panes() == {}
    until(lambda: not world.processes(), what=world.processes)


def test_a_lead_spawns_in_parallel_and_hears_each_report_once(world):
    spawns = call("Agent", name="alice", prompt="Part A") + call("Agent", name="bob", prompt="Part B")
    world.model.script("lead", spawns, say("Spawned two."))
    world.model.script("alice", say("A is done."))
    world.model.default = lambda request: say("All done.") if request.agent == "lead" else say("B is done.")
    assert "swarm attach" in world.swarm("start", "Build it", "--model", "claude-opus-5-6").stdout
    world.settle()
    assert sorted(world.panes()) == ["alice", "bob", "lead"]
    assert world.calls("bob").body["model"] == "claude-opus-5-6"
    assert world.model.seen("lead")[-1].text.count("A is done.") == 1
    assert world.mail("user")[-1]["text"] in world.swarm("shutdown").stdout


def test_a_second_start_in_a_folder_needs_a_name(world):
    world.swarm("start", "Go")
    assert "--team" in world.error("start", "Again")


def test_a_lead_cannot_spawn_in_a_wider_mode(world):
    (result,) = world.run(call("Agent", name="eve", prompt="x", mode="bypassPermissions"), options=())
    assert "wider than your own" in result["content"]


def test_a_teammate_cannot_spawn_a_teammate(world):
    world.model.script("alice", call("Agent", name="sub", prompt="x"), say("A is done."))
    world.run(call("Agent", name="alice", prompt="Go"))
    assert "Only the lead" in world.results("alice")[0]["content"]


def test_a_teammate_is_given_both_agents_md_and_claude_md(world):
    world.write({"AGENTS.md": "\ufeffAlways use tabs.\r\n", "CLAUDE.md": "Never use spaces."})
    world.run(call("Agent", name="bob", prompt="Go"))
    assert "Always use tabs." in world.calls("bob").system
    assert "Never use spaces." in world.calls("bob").system


def test_teammates_in_different_modes_share_a_cached_prompt(world):
    spawns = call("Agent", name="alice", prompt="Part A") + call("Agent", name="bob", prompt="Part B", mode="plan")
    world.run(spawns, options=("--model", "claude-opus-5-6"))
    first = world.calls("bob")
    assert "mode is plan" in first.text
    assert first.body["system"][0] == world.calls("alice").body["system"][0]
    assert first.body["thinking"]["type"] == "adaptive"
    assert first.body["cache_control"] == {"type": "ephemeral"}
