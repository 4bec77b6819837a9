"""The check, the order of merges, what goes back to whom, and what needs approval."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from swarm.testing import call, say
from world import SILENCE, is_running, until

NOT_BOTH = "if [ -e a ] && [ -e b ]; then echo 'a and b do not agree'; exit 1; fi"
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def subjects(world):
    return world.git("log", "--reverse", "--format=%s", "main").splitlines()[1:]


def queue(world):
    return [(merge.agent, merge.state) for merge in world.team.status().merges]


def team_with(world, check, *options):
    world.repository({"log": "first\n", ".gitignore": "*.local\n"})
    world.swarm("create", "--no-console", "--check", check, *options)


def held(world):
    """A check that notes its process, and passes once the test lets it."""
    return f"echo $$ >> {world.root}/checking; until [ -e {world.root}/go ]; do sleep 0.01; done"


def checks_begun(world):
    return (world.root / "checking").read_text().split() if (world.root / "checking").exists() else []


def hook(world, name, body, folder=".git/hooks"):
    world.write({f"{folder}/{name}": f"#!/bin/sh\n{body}\n"})
    (world.project / folder / name).chmod(0o755)


def test_two_changes_that_pass_alone_do_not_land_together(world):
    team_with(world, NOT_BOTH)
    for name, file in (("alice", "a"), ("bob", "b"), ("carol", "c")):
        world.worktree(name, f"touch {file}")
    world.swarm("shutdown")
    assert "a and b do not agree" in world.error("merge", "alice", "bob", "carol")
    assert subjects(world) == ["Add a", "Add c"]
    assert "a and b do not agree" in world.mail("bob", "message")[-1]["text"]
    assert "bob       main  failed  The check" in world.swarm("status").stdout


def test_a_fix_to_uncommitted_work_lands_in_the_same_commit(world):
    team_with(world, "test ! -e bad")
    tree = world.worktree("alice", "touch bad")
    world.swarm("shutdown")
    world.error("merge", "alice", "-m", "Add the feature")
    (tree / "bad").rename(tree / "good")
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add the feature"]
    assert queue(world) == []


def test_the_check_sees_only_what_lands_and_leaves_nothing(world):
    team_with(world, "test -e needed.local")
    world.worktree("alice", "touch a needed.local")
    world.worktree("bob", "touch b")
    world.swarm("shutdown")
    world.error("merge", "alice")
    litter = (
        "test ! -e litter && test ! -e x.local && test -z $(git status -s) && touch litter x.local && echo x >> log"
    )
    world.swarm("merge", "alice", "bob", "--check", litter)
    assert world.git("ls-files").split() == [".gitignore", "a", "b", "log"]
    assert world.git("status", "--porcelain", "--ignored") == ""
    world.swarm("delete", "--force")
    assert len(world.git("worktree", "list").splitlines()) == 1
    assert not (world.root / "swarm/worktrees/project").exists()


@pytest.mark.parametrize("source", ["config", "template", "resume"])
def test_the_check_may_come_from_the_config_a_template_or_a_resume(world, source):
    world.repository({"team.toml": 'check = "exit 7"' if source == "template" else ""})
    world.swarm("start", "Wait", "--from", "team.toml")
    if source == "config":
        (world.root / "swarm/config.toml").write_text('check = "exit 7"')
    if source == "resume":
        world.swarm("resume", "--check", "exit 7")
    world.worktree("alice", "touch a")
    assert "failed with status 7" in world.error("merge", "alice")
    world.settle()
    world.swarm("merge", "alice", "--check", "")


def test_merges_wait_their_turn_and_status_shows_them(world):
    team_with(world, held(world))
    merging = []
    for name in ("carol", "alice", "bob"):
        world.worktree(name, f"touch {name}")
        merging.append(world.background("merge", name))
        until(lambda: len(queue(world)) == len(merging))
    until(lambda: checks_begun(world))
    assert queue(world) == [("carol", "checking"), ("alice", "queued"), ("bob", "queued")]
    assert "already in the merge queue" in world.error("merge", "bob")
    assert "being merged" in world.error("delete", "--keep-branches")
    assert len(checks_begun(world)) == 1
    (world.root / "go").touch()
    for process in merging:
        process.communicate()
    assert subjects(world) == ["Add carol", "Add alice", "Add bob"]


def test_a_commit_of_the_persons_during_the_check_has_the_work_checked_again(world):
    team_with(world, f"{held(world)}; {NOT_BOTH}")
    world.worktree("alice", "touch a")
    world.swarm("shutdown")
    merging = world.background("merge", "alice")
    until(lambda: checks_begun(world))
    subprocess.run("touch b && git add b && git commit -qm Mine", shell=True, check=True)
    (world.root / "go").touch()
    assert "do not agree" in merging.communicate()[1]
    assert subjects(world) == ["Mine"]


def test_what_the_author_changes_during_the_check_neither_lands_nor_is_lost(world):
    team_with(world, held(world))
    tree = world.worktree("alice", "echo checked > a")
    merging = world.background("merge", "alice")
    until(lambda: checks_begun(world))
    (tree / "a").write_text("later\n")
    world.git("commit", "-qam", "Later", cwd=tree)
    (world.root / "go").touch()
    merging.communicate()
    assert (world.project / "a").read_text() == "checked\n"
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add a", "Later"]


def test_a_killed_merge_takes_its_check_along_and_holds_nobody_up(world):
    team_with(world, held(world))
    world.worktree("alice", "touch a")
    merging = world.background("merge", "alice")
    (pid,) = until(lambda: checks_begun(world))
    os.kill(merging.pid, signal.SIGKILL)
    until(lambda: not is_running(int(pid)))
    assert queue(world) == [("alice", "interrupted")]
    assert subjects(world) == []
    (world.root / "go").touch()
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add a"]


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_the_branch_as_it_was_or_fully_landed(world):
    team_with(world, "true")
    trees, chance = {name: world.worktree(name) for name in ("alice", "bob")}, random.Random(1)
    for number in range(24):
        name, before = ("alice", "bob")[number % 2], subjects(world)
        work = f"touch {number}a && git add -A && git commit -qm {number}a && touch {number}b"
        subprocess.run(work, shell=True, check=True, cwd=trees[name])
        merging = world.background("merge", name, "-m", f"{number}b")
        until(lambda merging=merging: queue(world) or not is_running(merging.pid))
        time.sleep(chance.uniform(0, 0.3))  # only to choose the moment
        if is_running(merging.pid):
            os.kill(merging.pid, signal.SIGKILL)
        merging.communicate()
        until(lambda: not world.processes())
        assert subjects(world) in (before, [*before, f"{number}a", f"{number}b"])
        world.swarm("merge", name, "-m", f"{number}b")
        assert subjects(world) == [*before, f"{number}a", f"{number}b"]
        assert world.git("status", "--porcelain") == ""


def test_the_persons_hooks_judge_the_work_as_a_staged_change(world):
    world.repository({"log": ""})
    hook(world, "pre-commit", "git diff --cached | grep TODO && exit 1; exit 0", "hooks")
    hook(
        world,
        "commit-msg",
        'grep -q ^feat: "$1" || { echo Not conventional; exit 1; }; echo Seen: yes >> "$1"',
        "hooks",
    )
    tree = world.worktree("alice", "echo TODO > a; mkdir hooks; echo exit 0 > hooks/commit-msg.new")
    world.git("config", "core.hooksPath", "hooks")
    world.swarm("shutdown")
    assert "+TODO" in world.error("merge", "alice")
    (tree / "a").write_text("done\n")
    assert "Not conventional" in world.error("merge", "alice")
    world.swarm("merge", "alice", "-m", "feat: a")
    assert world.git("log", "-1", "--format=%B").strip() == "feat: a\n\nSwarm-Agent: alice (team project)\nSeen: yes"
    world.swarm("delete")


def test_what_a_hook_rewrites_goes_back_to_the_author_unless_hooks_are_skipped(world):
    world.repository({"log": ""})
    world.worktree("alice", "echo ugly > a")
    hook(world, "pre-commit", "echo pretty > a; git add a")
    world.swarm("shutdown")
    assert "-ugly\n+pretty" in world.error("merge", "alice")
    world.swarm("merge", "alice", "--no-verify")


@pytest.mark.parametrize("options", [(), pytest.param(("--sandbox",), marks=needs_bubblewrap)])
def test_a_linked_hook_is_on_the_branch_and_may_stash(world, options):
    team_with(world, "", *options)
    hook(world, "hook", 'git stash store $(git stash create) && test "$(git branch --show-current)" = main', "scripts")
    (world.project / ".git/hooks/pre-commit").symlink_to("../../scripts/hook")
    world.worktree("alice", "touch a")
    assert "It passed the pre-commit hook" in world.swarm("merge", "alice").stdout
    assert world.git("stash", "list") == ""


def test_the_check_runs_in_the_teams_folder_wherever_the_author_works(world):
    team_with(world, "test -e log && echo 3 passed")
    (world.project / "part").mkdir()
    world.worktree("alice", "touch a", cwd=world.project / "part")
    assert "and ends: 3 passed" in world.swarm("merge", "alice").stdout


def test_the_check_gets_a_file_that_the_person_has_since_included(world):
    team_with(world, "test -e key.local")
    world.worktree("alice", "touch a")
    world.swarm("shutdown")
    world.error("merge", "alice")
    world.write({".worktreeinclude": "key.local", "key.local": ""})
    world.swarm("merge", "alice")


def test_an_agent_cannot_change_the_check(world):
    world.repository({"log": ""})
    commands = (call("Bash", command=f"swarm merge alice {option}") for option in ("--check true", "--no-verify"))
    results = world.run(call("Agent", name="alice", prompt="Wait", isolation="worktree"), sum(commands, SILENCE))
    assert all("Only the person can change what must pass" in result["content"] for result in results[1:])


@needs_bubblewrap
def test_in_a_sandboxed_team_the_check_and_the_hooks_are_confined(world):
    team_with(world, f"sh test.sh; touch {world.project}/escaped; test -e ran", "--sandbox")
    hook(
        world,
        "pre-commit",
        f"touch {world.root}/hooked; git write-tree && git diff --cached --name-only | grep test.sh",
    )
    world.worktree("alice", f"echo 'touch ran {world.root}/outside' > test.sh")
    assert "the pre-commit hook and `sh" in world.swarm("merge", "alice").stdout
    assert not any(path.exists() for path in (world.project / "escaped", world.root / "outside", world.root / "hooked"))


def write(name, content):
    return call("Write", file_path=name, content=content)


def start_with(world, work, *options):
    """A lead that waits, and teammates who have each done their work in a worktree and reported."""
    world.repository({"log": "first\n"})
    hires = (call("Agent", name=name, prompt="Go", isolation="worktree") for name in work)
    world.model.script("lead", sum(hires, SILENCE))
    for name, calls in work.items():
        world.model.script(name, calls, say(f"Do the work of {name}"))
    world.swarm("start", "Build it", "--mode", "acceptEdits", *options)
    world.settle()


def lead_does(world, *steps):
    world.model.script("lead", *steps)
    world.swarm("send", "lead", "Go on")


def append(line):
    return call("Edit", file_path="log", old_string="first\n", new_string=f"first\n{line}\n")


def test_nothing_runs_before_approval_and_a_retry_asks_only_about_what_is_new(world):
    start_with(world, {"alice": write("a", "A\n")}, "--check", f"echo ran >> {world.root}/ran; test -e b")
    lead_does(world, call("Merge", name="alice") + call("Merge", name="alice"))
    first = world.request()
    assert "which runs this code with no sandbox" in first.text
    assert not (world.root / "ran").exists()
    world.team.approve(first.id)
    world.settle()
    assert (world.root / "ran").read_text() == "ran\nran\n"

    world.model.script("alice", write("b", "B\n"))
    world.swarm("send", "alice", "Mend it")
    world.settle()
    lead_does(world, call("Merge", name="alice"))
    second = world.request()
    assert "+B" in second.text
    assert "+A" not in second.text
    world.team.approve(second.id)
    world.settle()
    assert subjects(world) == ["Do the work of alice"]


def test_approved_lines_in_another_order_ask_again(world):
    start_with(world, {"alice": write("a", "back up\nwipe\n")}, "--check", "false")
    world.error("merge", "alice")
    world.settle()
    (world.root / "swarm/worktrees/project/alice/a").write_text("wipe\nback up\n")
    lead_does(world, call("Merge", name="alice"))
    assert "+wipe\n+back up" in world.request().text


def test_a_request_shows_the_commits_and_a_file_that_only_the_history_would_have(world):
    start_with(world, {"alice": write("a", "") + write("oops", "hunter2\n")})
    history = "git add -A && git commit -qm Both && git rm -q oops && git commit -qm Tidy"
    subprocess.run(history, shell=True, check=True, cwd=world.root / "swarm/worktrees/project/alice")
    lead_does(world, call("Merge", name="alice"))
    request = world.request()
    assert all(text in request.text for text in ("stay in the history: oops", " Tidy\n", "+hunter2"))
    world.team.approve(request.id)
    world.settle()
    assert subjects(world) == ["Both", "Tidy"]


def test_work_that_changes_while_the_person_decides_does_not_land(world):
    start_with(world, {"alice": write("a", "A\n")})
    lead_does(world, call("Merge", name="alice"))
    request = world.request()
    (world.root / "swarm/worktrees/project/alice/a").write_text("something else\n")
    world.team.approve(request.id)
    world.settle()
    assert "has changed more" in world.results("lead")[-1]["content"]
    assert subjects(world) == []


def test_the_lead_resolves_a_small_conflict_with_no_new_approval(world):
    start_with(world, {"alice": append("alice"), "bob": append("bob") + write("b", "")})
    world.swarm("merge", "alice")
    tree = world.root / "swarm/worktrees/project/bob"
    resolve = (
        call("Read", file_path=f"{tree}/log") + write(f"{tree}/log", "first\nalice\nbob\n") + write(f"{tree}/x", "")
    )
    lead_does(world, call("Merge", name="bob", resolve_myself=True), resolve, call("Merge", name="bob"))
    world.team.approve(world.request().id)
    world.settle()
    conflict, _, resolved, other_file, merged = world.results("lead")[-5:]
    assert "=======\nalice\n>>>>>>>" in conflict["content"]
    assert [bool(result.get("is_error")) for result in (resolved, other_file, merged)] == [False, True, False]
    assert subjects(world) == ["Do the work of alice", "Do the work of bob"]
    assert len(world.model.seen("bob")) == 2


def test_a_preview_shows_the_diff_without_asking_but_no_secret(world):
    start_with(world, {"alice": write("a", "A\n")})
    (world.root / "swarm/worktrees/project/alice/server.key").write_text("hunter2")
    lead_does(world, call("Merge", name="alice", preview=True))
    world.settle()
    shown = world.results("lead")[-1]["content"]
    assert shown.endswith("+A\nserver.key is changed too, and you may not read it.")
    assert subjects(world) == []


def test_an_interrupt_stops_the_leads_check(world):
    start_with(world, {"alice": write("a", "")}, "--check", held(world), "--allow", "Merge")
    lead_does(world, call("Merge", name="alice"))
    (pid,) = until(lambda: checks_begun(world))
    world.swarm("send", "lead", "Stop", "--interrupt")
    world.settle()
    assert not is_running(int(pid))
    assert subjects(world) == []


def test_a_report_has_the_branch_commits_files_and_conflicts(world):
    world.repository({"log": "first\n", "other": "x\n"})
    world.swarm("create", "--mode", "bypassPermissions")
    world.worktree("bob", "echo bob >> log")
    world.worktree("carol", "touch c")
    world.worktree("idle")
    work = "echo alice >> log; git commit -qam 'Log it'; echo y > other; "
    work += f"cd {world.project}; echo z > other; git commit -qam Mine"
    world.model.script("alice", call("Bash", command=work), say("Did it"))
    world.swarm("spawn", "alice", "Go", "--worktree")
    world.settle()
    short = world.git("rev-parse", "--short", "swarm/project/alice").strip()
    assert world.mail("user", "idle_notification")[-1]["text"].splitlines() == [
        "Did it",
        "",
        f"[From swarm] alice works on the branch swarm/project/alice, in {world.root}/swarm/worktrees/project/alice.",
        "This is not merged yet:",
        f"  {short} Log it",
        "  (changes that are not committed)",
        "  +1 -0  log",
        "  +1 -1  other",
        "It merges cleanly with the work of carol.",
        "It conflicts with main, in other.",
        "It conflicts with the work of bob, in log.",
    ]
