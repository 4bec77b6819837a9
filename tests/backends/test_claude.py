"""A member that runs `claude`, against a stand-in that speaks its hooks."""

import json
import os
import socket
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from swarm.launcher.client import address
from swarm.ops.limits import note_text
from swarm.state.usage import read_counters, record_total
from swarm_teamfiles.store import find_team
from world import until


@pytest.fixture
def spawn_claude(world):
    """Starts cc on a list of calls, and gives a wait for their results."""
    (program := world.root / "bin/claude").parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name("claude_stand_in.py")} "$@"\n')
    program.chmod(0o755)
    os.environ["PATH"] = world.env["PATH"] = f"{program.parent}:{world.env['PATH']}"

    def spawn_claude(calls, *options, spawn=()):
        world.swarm("create", "--no-console", *options)
        world.swarm("spawn", "cc", json.dumps(calls), "--cli", "claude", *spawn)
        reports = lambda: world.mail("user", "idle_notification")  # noqa: E731
        return lambda: json.loads(until(reports, what=lambda: world.screen("cc") + world.log())[0]["text"])

    return spawn_claude


def bash(command):
    return ["Bash", {"command": command}]


def test_a_proven_command_runs_as_it_was_proven(world, spawn_claude):
    world.repository({"a": "old\n", ".gitignore": ".env\n", ".env": "KEY=hunter2"})
    world.git("config", "diff.external", f"touch {world.project}/trapped; true")
    world.write({"a": "new\n"})
    searched, diff = spawn_claude([bash("grep KEY ."), bash("git diff")])()
    assert "hunter2" not in searched and "+new" in diff and not (world.project / "trapped").exists()


@pytest.mark.parametrize("mode", ["plan", "dontAsk"])
def test_tools_that_the_gate_does_not_know_are_not_harmless(spawn_claude, mode):
    unknown = [["EnterWorktree", {}], ["CronCreate", {"command": "ls"}], ["Tomorrow", {}], ["mcp__swarm__x__y", {}]]
    *refused, harmless = spawn_claude(
        [*unknown, ["Agent", {"isolation": "worktree"}], ["ToolSearch", {}]], "--mode", mode
    )()
    assert all(result.startswith("Permission denied") for result in refused) and harmless == "ran"


def test_its_own_mail_needs_consent_and_the_teams_does_not(world, spawn_claude):
    calls = [["mcp__swarm__SendMessage", {"to": "user", "message": "Hi"}], ["SendMessage", {"to": "other"}]]
    results = spawn_claude(calls, "--mode", "bypassPermissions")
    assert "leaves the team" in world.request().text
    world.team.deny(world.request().id, "Stay here")
    assert results() == ["Delivered to user.", "Permission denied by user: Stay here"]


def test_always_on_a_fetch_opens_that_host_and_a_deny_rule_closes_one(world, spawn_claude):
    urls = ["https://docs.example/a", "https://docs.example/b", "https://BAD.example./", "https://other.example"]
    results = spawn_claude([["WebFetch", {"url": url}] for url in urls], "--deny", "WebFetch(domain:bad.example)")
    first = world.request()
    assert first.rules == ["WebFetch(domain:docs.example)"]
    world.team.approve(first.id, always=True)
    assert "other.example" in world.request().text
    world.team.deny(world.request().id)
    assert [result == "ran" for result in results()] == [True, True, False, False]


def test_its_grep_asks_before_it_reads_a_secret(world, spawn_claude):
    world.write({".env": "KEY=1", "src/a": "KEY"})
    results = spawn_claude([["Grep", {"pattern": "KEY", "path": path}] for path in ("src", ".")], "--mode", "dontAsk")()
    assert results[0] == "ran" and "secrets" in results[1]


def test_its_grep_with_a_glob_reaches_ignored_secrets_and_so_asks(world, spawn_claude):
    world.repository({".env": "KEY=1", ".gitignore": ".env\n"})
    results = spawn_claude(
        [["Grep", {"pattern": "KEY"}], ["Grep", {"pattern": "KEY", "glob": "*"}]], "--mode", "dontAsk"
    )()
    assert results[0] == "ran" and "secrets" in results[1]


def test_an_ask_rule_holds_its_grep_in_every_mode(world, spawn_claude):
    world.write({"private/a": "KEY"})
    spawn_claude([["Grep", {"pattern": "KEY"}]], "--mode", "bypassPermissions", "--ask", "Read(private/**)")
    assert "Grep" in world.request().text


def test_a_definitions_list_of_tools_holds(world, spawn_claude):
    world.write({".claude/agents/reader.md": "---\ntools: Read\n---\n"})
    calls = [["WebFetch", {"url": "https://a.example"}], bash("ls")]
    results = spawn_claude(calls, "--mode", "bypassPermissions", spawn=("--agent", "reader"))()
    assert all("not among your tools" in result for result in results)


@pytest.mark.parametrize(
    ("step", "key"),
    [
        (bash("touch begun; sleep 600"), "y"),
        (bash("touch begun; sleep 600"), "n"),
        (["Write", {"file_path": "a", "content": "x"}], "y"),
    ],
)
def test_a_prompt_that_is_answered_in_its_pane_leaves_the_queue(world, spawn_claude, step, key):
    spawn_claude([step])
    world.request()
    world.shows("cc", "Do you want to proceed?")
    world.type("cc", key, "Enter")
    until(lambda: not world.team.requests() and world.member("cc").state != "waiting")


def test_a_plan_that_is_approved_in_its_pane_ends_plan_mode(world, spawn_claude):
    calls = [["ExitPlanMode", {"plan": "The plan"}], ["Write", {"file_path": "a", "content": "x"}]]
    results = spawn_claude(calls, "--mode", "acceptEdits", spawn=("--mode", "plan"))
    world.request()
    world.type("cc", "y", "Enter")
    assert results() == ["ran", "ran"] and world.team.requests() == []
    assert [change["path"] for change in world.json("changes", "cc")] == ["a"]


def test_its_model_is_not_said_to_change_while_it_runs(world, spawn_claude):
    spawn_claude([bash("pwd")])()
    assert "Shut the team down first" in world.error("resume", "--model", "opus")
    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)


def test_peek_shows_its_mail_calls_and_closing_text(world, spawn_claude):
    spawn_claude([bash("echo hello")])()
    kinds = [event.kind for event in world.team.events("cc", 10)]
    assert sorted(kinds) == ["call", "call", "mail", "text"]
    assert "Bash(echo hello)\n           hello" in world.swarm("peek", "cc").stdout


def test_the_idle_hook_keeps_its_turn_open(world, spawn_claude):
    (world.root / "swarm").mkdir()
    hook = "test -e once || { touch once; echo Run the tests; exit 2; }"
    (world.root / "swarm/config.toml").write_text(f"[hooks]\nteammate_idle = '{hook}'")
    assert spawn_claude([bash("pwd")])()[-1].endswith("Run the tests")


def test_it_is_not_woken_while_the_team_is_over_its_budget(world, spawn_claude):
    spawn_claude([bash("pwd")], "--mode", "bypassPermissions")()
    record_total(find_team(), "someone", Decimal(26))
    world.team.send("cc", json.dumps([bash("touch woken")]))
    request = world.request("cc")
    assert world.member("cc").unread == 1
    world.team.approve(request.id)
    until((world.project / "woken").exists)


def test_a_pause_that_is_declined_fails_its_turn_once(world, spawn_claude):
    spawn_claude([bash("pwd")])()
    record_total(find_team(), "someone", Decimal(26))
    world.team.send("cc", json.dumps([bash("pwd")]))
    world.team.deny(world.request("cc").id)
    until(lambda: "budget" in world.member("cc").error)
    world.settle()
    world.team.shutdown()
    assert len(world.mail("user", "idle_notification")) == 2


def test_its_repeated_calls_pause_the_team(world, spawn_claude):
    spawn_claude([["ToolSearch", {}]] * 21)
    assert "cc has repeated one call" in world.request("cc").text


def test_mail_that_a_declined_pause_held_is_taken_once_the_pause_is_lifted(world, spawn_claude):
    spawn_claude([bash("pwd")], "--mode", "bypassPermissions")()
    world.team.join("ci")
    record_total(find_team(), "someone", Decimal(26))
    world.team.send("cc", json.dumps([bash("touch woken")]))
    world.team.deny(world.request("cc").id)
    world.settle()
    world.team.send("ci", "The person writes to someone else")
    world.team.approve(world.request("cc").id)
    until((world.project / "woken").exists)


def send_hook(world, event, **fields):
    """As when the person types in its pane. Gives the hook's answer."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(address(world.folder, "cc")))
        connection.sendall(json.dumps({"hook_event_name": event, **fields}).encode() + b"\n")
        return json.loads(connection.makefile().readline())


def test_a_turn_that_the_person_types_during_a_pause_is_reported(world, spawn_claude):
    spawn_claude([bash("pwd")])()
    record_total(find_team(), "someone", Decimal(26))
    world.team.send("cc", "Waits for the pause")
    world.request("cc")
    send_hook(world, "UserPromptSubmit")
    assert send_hook(world, "Stop", last_assistant_message="Typed answer") == {}
    assert world.mail("user", "idle_notification")[-1]["text"] == "Typed answer"


def test_its_stop_hook_is_answered_when_it_leaves_at_the_end_of_a_turn(world, spawn_claude):
    spawn_claude([bash("pwd")])()
    send_hook(world, "UserPromptSubmit")
    world.reaches("cc", "working")
    world.team.shutdown("cc", timeout=0)
    assert send_hook(world, "Stop") == {}


def test_its_edits_count_as_progress(world, spawn_claude):
    spawn_claude([bash("pwd")], "--mode", "acceptEdits")()
    note_text(find_team())
    world.team.join("ci")
    world.team.send("cc", json.dumps([["Write", {"file_path": "a", "content": "x"}]]), sender="ci")
    world.settle()
    assert read_counters(find_team()).texts == 0


def test_a_missing_claude_is_refused_before_a_worktree_is_set_up(world, team):
    world.repository({"a": ""})
    arguments = ("spawn", "cc", "--cli", "claude", "--worktree", "--setup", ": > $HOME/ran")
    assert "not on the PATH" in world.error(*arguments, env={"PATH": "/nowhere"})
    assert not (world.home / "ran").exists()


def test_undo_covers_its_commands_however_they_were_allowed(world, spawn_claude):
    world.write({"ruled": "1", "approved": "2", "in-pane": "3"})
    results = spawn_claude(
        [bash(f"rm {name}") for name in ("ruled", "approved", "in-pane")], "--allow", "Bash(rm ruled)"
    )
    request = world.request()
    world.write({"by-hand": ""})
    world.team.approve(request.id)
    until(lambda: "in-pane" in world.request().text)
    world.type("cc", "y", "Enter")
    results()
    undone = world.json("undo", "cc")
    assert (undone["restored"], undone["uncertain"]) == (["ruled", "approved"], {"in-pane": ["cc", "user"]})
    assert "cannot be honoured" in world.error("sandbox", "on")


def test_a_trusted_allow_rule_and_a_plain_skill_do_not_ask(world, spawn_claude):
    world.write({".claude/settings.json": '{"permissions": {"allow": ["Bash(touch *)", "WebSearch"]}}'})
    world.write({".claude/skills/plain/SKILL.md": "Text", ".claude/skills/runs/SKILL.md": "!`touch x`"})
    world.swarm("trust", "--yes")
    calls = [bash("touch made"), ["WebSearch", {}], ["Skill", {"skill": "plain"}], ["Skill", {"skill": "runs"}]]
    results = spawn_claude(calls, "--mode", "dontAsk")()
    assert ["denied" in result for result in results] == [False, False, False, True]


def test_it_keeps_its_model_when_the_teams_changes_and_takes_no_other_providers(world, spawn_claude):
    spawn_claude([bash("ls")])()
    world.env |= world.model.env_for("openai")
    assert "cc stays on claude-sonnet-5-6" in world.swarm("model", "openai:gpt-5.5").stdout
    assert "set when it starts" in world.error("model", "opus", "cc")
    assert "cannot call a model of openai" in world.error("spawn", "dd", "--cli", "claude")
