"""Ordinary work fits in the sandbox."""

import sys
from pathlib import Path

from swarm.testing import call
from world import until

FETCH = f"{sys.executable} -c \"import urllib.request as u; print(u.urlopen('http://localhost:8000/a').read())\""
SERVE = f"{sys.executable} -m http.server 8000 --bind 127.0.0.1"
RETRIED = f"for i in $(seq 200); do {FETCH} 2>/dev/null && break; sleep 0.05; done"


def test_an_agent_keeps_its_tmp_and_its_cache_to_itself(world):
    world.swarm("create", "--sandbox")
    look = "cat /tmp/a $TMPDIR/a ~/.cache/b $XDG_CACHE_HOME/b"
    assert world.commands("alice", "echo 1 > /tmp/a; echo 2 > ~/.cache/b", look)[1] == "1\n1\n2\n2"
    assert world.commands("bob", look)[0].failed
    world.swarm("shutdown", "alice")
    assert world.commands("alice", look) == ["1\n1\n2\n2"]


def test_a_server_answers_its_agents_next_command_and_no_other_agents(world):
    world.write({"a": "served"})
    world.swarm("create", "--sandbox")
    assert world.commands("alice", call("Bash", command=SERVE, run_in_background=True), RETRIED)[1] == "b'served'"
    (refused,) = world.commands("bob", FETCH)
    assert "Its localhost is your own" in refused
    assert world.commands("bob", f"{SERVE} &>/dev/null &", RETRIED)[1] == "b'served'"
    stopped, after = world.commands("bob", "pkill -f 'http.server 8000'", f"while {FETCH}; do :; done 2>&1 | tail -1")
    assert not stopped.failed
    assert "refused" in after
    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)


def test_a_command_that_runs_out_of_time_is_ended_with_its_children(world):
    world.swarm("create", "--sandbox")
    slow = call("Bash", command="sleep 601 & sleep 602", timeout=300)
    timed_out, left = world.commands("alice", slow, "pgrep -c sleep")
    assert "timed out" in timed_out
    assert left.startswith("0")


def test_tracked_files_with_secret_like_names_are_as_git_has_them(world):
    world.repository({".npmrc": "fund=false\n", "tests/cert.pem": "test key\n", "a": "old\n"})
    world.write({".npmrc": "_authToken=hunter2\n", "a": "new\n", "mine.pem": "hunter2"})
    world.swarm("create", "--sandbox")
    diff, read, hidden = world.commands("alice", "git diff; :", "cat .npmrc tests/cert.pem; :", "cat mine.pem; false")
    assert "+new" in diff
    assert "npmrc" not in diff
    assert read == "fund=false\ntest key"
    assert f"These are hidden from it: {world.project}/mine.pem" in hidden
    assert "dangerouslyDisableSandbox" in hidden


def test_a_key_that_a_command_generates_in_a_worktree_stays_open_until_the_person_changes_it(world):
    world.repository({"a": ""})
    world.swarm("create", "--sandbox")
    commands = ["echo 1 > .env", "echo 2 >> .env", "echo $(<.env)"]
    assert world.commands("alice", *commands, worktree=True)[2] == "1 2"
    (tree_of(world) / ".env").write_text("hunter2")
    assert "hunter2" not in world.commands("alice", "echo $(<.env)")[0]
    assert "hidden" in world.commands("bob", *commands)[1]  # in the shared folder, the person may have made it


def test_a_virtualenv_can_be_made_and_removed(world):
    world.swarm("create", "--sandbox")
    make = f"{sys.executable} -m venv --without-pip .venv && touch $(echo .venv/lib/*/site-packages)/x.pth"
    results = world.commands("alice", make, ".venv/bin/python -c 'import sys; print(sys.prefix)'", "rm -r .venv")
    assert results == ["(no output)", f"{world.project}/.venv", "(no output)"]


def test_a_failed_write_says_what_can_be_written(world):
    world.repository({"AGENTS.md": ""})
    world.swarm("create", "--sandbox")
    frozen, plain = world.commands("alice", "echo x >> AGENTS.md", "false")
    assert "These cannot be changed, nor their folders moved: AGENTS.md." in frozen
    assert plain == "[Exit status 1]"


def tree_of(world, name="alice"):
    return Path(world.team.info.agent(name).cwd)


def subjects(world, branch="main"):
    return world.git("log", "--format=%s", branch).splitlines()


def commit_on_main(world, files, subject):
    world.write(files)
    world.git("add", "-A")
    world.git("commit", "-qm", subject)


def test_in_its_worktree_an_agent_commits_stashes_and_rebases(world):
    world.repository({"a": "a\n", "AGENTS.md": "Old", ".github/workflows/ci.yml": ""})
    world.swarm("create", "--sandbox")
    first = world.commands(
        "alice", "echo b > b && git add b && git commit -qm 'Add b'", "echo c >> a; git stash -q", worktree=True
    )
    assert first == ["(no output)"] * 2
    assert subjects(world, "swarm/project/alice") == ["Add b", "First"]
    assert world.git("stash", "list") == ""
    commit_on_main(world, {"AGENTS.md": "New", ".mcp.json": "{}"}, "Guide")
    (rest,) = world.commands(
        "alice", "git rebase -q main && git stash pop -q && git commit -qam 'Add c' && git status -s"
    )
    assert rest == "(no output)"
    assert world.git("status", "--porcelain", cwd=tree_of(world)) == ""
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add c", "Add b", "Guide", "First"]
    assert world.commands("alice", "git status -s; git rev-parse HEAD") == [world.git("rev-parse", "main").strip()]
    world.swarm("shutdown")
    world.swarm("delete")


def test_nothing_that_git_does_in_the_sandbox_harms_the_repository(world):
    world.repository({"a": "a\n"})
    world.git("branch", "other")
    world.swarm("create", "--sandbox")
    world.commands("alice", "true", worktree=True)
    real = world.project / ".git"

    def state():
        own = real / "worktrees"
        return {path: path.read_bytes() for path in real.rglob("*") if path.is_file() and own not in path.parents}

    before = state()
    world.commands(
        "alice",
        "git branch -D other; git update-ref -d refs/heads/main; git tag v1; git config core.fsmonitor 'touch x'",
        f"cd {real}; rm -rf objects/* refs/* worktrees/*/*; echo x >> config; echo x > hooks/pre-commit",
        f"cd {real}/worktrees/alice; ln -sf {real}/config packed-refs; ln -sf {real}/config index; ln -sf {real} refs",
        "echo $(git status)",
    )
    assert state() == before
    world.git("fsck", "--strict")


def test_a_conflict_can_be_resolved_or_given_up_with_git_in_the_sandbox(world):
    world.repository({"a": "a\n"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "echo alice > a; git commit -qam Mine", worktree=True)
    commit_on_main(world, {"a": "main\n", "b": "b\n"}, "Theirs")
    world.swarm("shutdown", "alice")
    world.error("merge", "alice")
    world.settle()
    assert world.commands("alice", "git status -s a; git merge --abort; cat a") == ["UU a\nalice"]
    world.error("merge", "alice")
    world.settle()
    world.commands("alice", "echo both > a; git commit -qam Resolve")
    world.swarm("merge", "alice")
    assert [(world.project / name).read_text() for name in "ab"] == ["both\n", "b\n"]
    assert subjects(world) == ["Mine", "Theirs", "First"]


def test_half_a_rebase_does_not_land_and_a_stash_is_not_deleted_unsaid(world):
    world.repository({"a": "a\n"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "echo alice > a; git commit -qam Mine; echo later > a; git stash -q", worktree=True)
    commit_on_main(world, {"a": "main\n"}, "Theirs")
    world.commands("alice", "git rebase main")
    assert "A rebase is under way" in world.error("merge", "alice")
    world.git("gc", "-q")
    world.commands("alice", "echo both > a; git add a; git rebase --continue")
    world.swarm("merge", "alice")
    assert subjects(world) == ["Mine", "Theirs", "First"]
    world.swarm("shutdown")
    assert "WIP on" in world.error("delete")


def test_configuration_that_git_has_slipped_into_a_commit_asks_even_if_merges_are_allowed(world):
    world.repository({"a": "a\n"})
    plumbing = "git update-index --add --cacheinfo 100644,$(echo {} | git hash-object -w --stdin),.mcp.json"
    world.model.script(
        "alice", call("Bash", command=f"{plumbing} && git update-index --skip-worktree .mcp.json && git commit -qm Sly")
    )
    world.model.script("alice", call("Bash", command="echo b > b"))
    world.swarm("start", "Go", "--sandbox", "--allow", "Merge")
    world.team.spawn("alice", "Go", worktree=True)
    world.settle()
    world.model.script("lead", call("Merge", name="alice"))
    world.team.send("lead", "Merge")
    assert "configuration that you have not seen: .mcp.json" in world.request().text


def test_git_moves_freely_over_commits_that_change_configuration(world):
    world.repository({"a": "a", ".npmrc": "1", "AGENTS.md": "1", ".claude/notes.md": "1"})
    commit_on_main(world, {"AGENTS.md": "2"}, "Second")
    world.git("switch", "-qc", "ci")
    commit_on_main(world, {".github/workflows/ci.yml": "on: push"}, "Add CI")
    world.git("switch", "-q", "main")
    world.swarm("create", "--sandbox", "--allow", "Edit(AGENTS.md)")
    edit = call("Edit", file_path="AGENTS.md", old_string="2", new_string="mine")
    world.commands("alice", "touch b; git add b; git commit -qm 'Add b'", worktree=True)
    commit_on_main(world, {".npmrc": "2", ".claude/notes.md": "2"}, "Third")
    steps = ["git stash -q", "git checkout -q main~2", "git checkout -q -", "git rebase -q main", "git stash pop -q"]
    assert world.commands("alice", edit, *steps, "git cherry-pick ci >/dev/null")[1:] == ["(no output)"] * 6
    world.commands("alice", "echo bad | tee .claude/notes.md .claude/settings.json")
    world.swarm("merge", "alice", "-m", "Guide")
    assert subjects(world)[:4] == ["Guide", "Add CI", "Add b", "Third"]
    assert world.git("diff", "--name-only", "main~3").split() == [".github/workflows/ci.yml", "AGENTS.md", "b"]


def test_stashes_and_side_branches_outlive_gc_and_are_named_before_a_delete(world):
    world.repository({"a": "a"})
    world.swarm("create", "--sandbox")
    side = "git switch -qc side; touch s; git add s; git commit -qm 'On the side'; git switch -q -"
    results = world.commands(
        "alice", side, "echo b > a; git stash -q; git gc -q", "git stash pop -q; git branch", worktree=True
    )
    assert "side" in results[2] and "No stash" not in results[2]
    world.swarm("merge", "alice")
    world.swarm("shutdown")
    assert "On the side" in world.error("delete")


def test_the_agent_sees_main_move_on_after_it_has_moved_its_own_copy(world):
    world.repository({"a": "a"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "git commit -q --allow-empty -m Mine; git branch -f main", worktree=True)
    commit_on_main(world, {"b": ""}, "Theirs")
    assert world.commands("alice", "echo $(git log -1 --format=%s main)") == ["Theirs"]


def test_the_persons_own_list_of_ignored_files_counts(world):
    world.repository({"a": "a"})
    world.write({"../home/.gitconfig": "[core]\nexcludesFile = ~/.ignored", "../home/.ignored": "*.log"})
    world.swarm("create", "--sandbox")
    assert world.commands("alice", "touch x.log; git status -s", worktree=True) == ["(no output)"]


def test_an_approved_edit_of_configuration_outlasts_a_restart_and_merges_with_the_branch(world):
    world.repository({"AGENTS.md": "1\n2\n3\n4\n5\n"})
    world.swarm("create", "--sandbox", "--allow", "Edit(AGENTS.md)")
    edit = call("Edit", file_path="AGENTS.md", old_string="1", new_string="mine")
    world.commands("alice", edit, "git stash -q", worktree=True)
    world.swarm("shutdown", "alice")
    commit_on_main(world, {"AGENTS.md": "1\n2\n3\n4\ntheirs\n"}, "Theirs")
    assert (
        world.commands("alice", "git stash pop -q; git commit -qam Mine", "git rebase -q main") == ["(no output)"] * 2
    )
    assert (tree_of(world) / "AGENTS.md").read_text() == "mine\n2\n3\n4\ntheirs\n"
