"""The history that a merge leaves, and what counts as landed."""

import subprocess

import pytest

from swarm.testing import call, say
from swarm.workspace.replay import message_from_report

LOG = "# Changes\n\n- First\n"


def commit(name, text=None):
    return f"echo {text or name} > {name} && git add -A && git commit -qm 'Add {name}'"


def subjects(world, branch="main"):
    return world.git("log", "--reverse", "--format=%s", branch).splitlines()[1:]


def listed(world, name):
    return [(change["path"], change["landed"]) for change in world.json("changes", name)]


@pytest.fixture
def project(world):
    world.repository({"log": LOG, "code": "one\n"})
    return world.project


def test_commits_are_replayed_in_a_line_with_their_authors_and_a_trailer(world, project):
    world.worktree("alice", f"{commit('a')} && {commit('b')} --author 'Other <o@example.com>' -m '# Why\n\n---\nBody'")
    world.worktree("bob", commit("c"))
    merged = world.json("merge", "bob", "alice")
    assert subjects(world) == ["Add c", "Add a", "Add b"]
    assert world.git("log", "--merges") == ""
    assert world.git("log", "-1", "--format=%an%n%b") == (
        "Other\n# Why\n\n---\nBody\n\nSwarm-Agent: alice (team project)\n\n"
    )
    assert [one["id"] for one in merged[1]["commits"]] == world.git("rev-list", "--reverse", "-2", "main").split()
    assert merged[1]["files"] == [{"path": name, "added": 1, "removed": 0} for name in "ab"]
    assert world.git("show", "--name-only", "--format=", "main~") == "a\n"


def test_the_result_lists_the_commits_and_files(world, project):
    world.worktree("alice", commit("a"))
    printed = world.swarm("merge", "alice").stdout
    short = world.git("rev-parse", "--short=7", "main").strip()
    assert printed == f"Merged the work of alice into main.\n  {short} Add a\n  +1 -0  a\n"


@pytest.mark.parametrize(
    ("options", "history"),
    [
        ((), ["Add a", "Add b", "Update code"]),
        (("-m", "Count to two"), ["Add a", "Add b", "Count to two"]),
        (("--squash",), ["Add a"]),
        (("--squash", "-m", "All of it"), ["All of it"]),
    ],
)
def test_uncommitted_work_and_a_squash_take_the_message(world, project, options, history):
    world.worktree("alice", f"{commit('a')} && {commit('b')} && echo two > code")
    world.swarm("merge", "alice", *options)
    assert subjects(world) == history
    assert [(project / name).read_text() for name in ("a", "b", "code")] == ["a\n", "b\n", "two\n"]
    assert world.git("log", "-1", "--format=%B").count("Swarm-Agent") == 1


def test_a_blank_message_is_refused(world, project):
    world.worktree("alice", "echo two > code")
    assert "message is empty" in world.error("merge", "alice", "-m", " ", status=2)


def test_the_report_that_came_with_the_work_gives_its_message(world, project):
    world.swarm("create", "--mode", "acceptEdits")
    report = say("**Add a greeting.**\n\nI ran nothing.")
    world.model.script("alice", call("Write", file_path="hi", content="hi\n"), report, say("No, nothing else."))
    world.swarm("spawn", "alice", "Go", "--worktree")
    world.settle()
    world.swarm("send", "alice", "Anything else?")
    world.settle()
    world.swarm("merge", "alice")
    assert world.git("log", "-1", "--format=%B").strip() == "Add a greeting\n\nSwarm-Agent: alice (team project)"


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("Done.\n\n## Summary\nAdd `parse()`\nIt reads dates.\n\nTests pass.", "Add `parse()`\n\nIt reads dates."),
        ("Done: fixed the parser. All 12 tests pass.", "fixed the parser\n\nfixed the parser. All 12 tests pass."),
        ("fix(cli): accept an empty name", "fix(cli): accept an empty name"),
        ("Report errors on stderr", "Report errors on stderr"),
        ("word " * 20, " ".join(["word"] * 14) + "\n\n" + " ".join(["word"] * 20)),
        ("Done!", ""),
    ],
)
def test_a_report_becomes_a_subject_and_a_body(report, message):
    assert message_from_report(report) == message


def test_commits_are_signed_if_the_persons_are(world, project):
    key = world.root / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    world.worktree("alice", f"{commit('a')} && echo two > code")
    for setting in (("commit.gpgsign", "true"), ("gpg.format", "ssh"), ("user.signingkey", f"{key}-missing")):
        world.git("config", *setting)
    assert "key-missing" in world.error("merge", "alice")
    assert subjects(world) == []
    world.git("config", "user.signingkey", str(key))
    world.swarm("merge", "alice")
    assert all("SSH SIGNATURE" in world.git("cat-file", "commit", name) for name in ("main", "main~"))


def test_into_lands_only_the_agents_commits_and_leaves_the_checkout_alone(world, project):
    world.git("branch", "release")
    subprocess.run(commit("mine"), shell=True, check=True)
    world.worktree("alice", commit("a"))
    world.write({"code": "my edit\n"})
    world.swarm("merge", "alice", "--into", "release")
    assert subjects(world, "release") == ["Add a"]
    assert world.git("ls-tree", "--name-only", "release").split() == ["a", "code", "log"]
    assert subjects(world) == ["Add mine"]
    assert world.git("status", "--porcelain") == " M code\n"
    assert listed(world, "alice") == [("a", True)]
    world.swarm("delete")


def test_into_refuses_a_missing_branch_and_one_that_is_checked_out_elsewhere(world, project):
    world.worktree("alice", commit("a"))
    world.git("worktree", "add", "-q", "-b", "busy", str(world.root / "busy"))
    assert "no branch 'nope'" in world.error("merge", "alice", "--into", "nope")
    assert f"checked out in {world.root}/busy" in world.error("merge", "alice", "--into", "busy")


def test_base_is_where_a_worktree_starts_and_only_its_own_work_lands(world, project):
    subprocess.run(f"git switch -qc other && {commit('theirs')} && git switch -q main", shell=True, check=True)
    assert (world.worktree("alice", commit("a"), base="other") / "theirs").exists()
    assert listed(world, "alice") == [("a", False)]
    world.swarm("merge", "alice")
    assert world.git("ls-files").split() == ["a", "code", "log"]
    assert "no branch, tag or commit '--all'" in world.error("spawn", "bob", "--worktree", "--base=--all")


def test_work_lands_after_the_person_has_amended_its_start(world, project):
    subprocess.run(commit("mine"), shell=True, check=True)
    world.worktree("alice", commit("a"))
    subprocess.run(f"{commit('mine', 'better')} --amend", shell=True, check=True)
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add mine", "Add a"]
    assert (project / "mine").read_text() == "better\n"


def test_an_agents_own_merge_of_the_branch_leaves_no_merge_commit(world, project):
    tree = world.worktree("alice", commit("a"))
    subprocess.run(commit("mine"), shell=True, check=True)
    subprocess.run(f"git merge -q --no-edit main && {commit('b')}", shell=True, check=True, cwd=tree)
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add mine", "Add a", "Add b"]


@pytest.fixture
def conflict(world, project):
    """Bob's worktree, whose first commit conflicts with what alice has landed."""
    world.worktree("alice", f"echo '- Alice' >> log && {commit('a')}")
    later = f"sed -i.bak 's/# Changes/# History/' log && rm log.bak && {commit('c')}"
    tree = world.worktree("bob", f"echo '- Bob' >> log && {commit('b')} && {later}")
    world.swarm("shutdown")
    assert "conflict: log" in world.error("merge", "alice", "bob")
    return tree


def test_in_a_conflict_each_is_credited_with_their_own_work(world, conflict):
    assert listed(world, "bob") == [("b", False), ("c", False), ("log", False)]
    assert listed(world, "alice") == [("a", True), ("log", True)]


def test_a_resolved_conflict_keeps_each_commit_with_its_own_changes(world, conflict):
    (conflict / "log").write_text("# History\n\n- First\n- Alice\n- Bob\n")
    world.swarm("merge", "bob")
    assert subjects(world) == ["Add a", "Add b", "Add c"]
    assert world.git("show", "main~:log") == f"{LOG}- Alice\n- Bob\n"
    assert world.git("show", "main:log") == (conflict / "log").read_text()
    world.swarm("delete")


def test_markers_do_not_land_even_if_the_agent_commits_them(world, conflict):
    world.git("commit", "-qam", "Resolved", cwd=conflict)
    assert "conflict: log" in world.error("merge", "bob")


def test_a_second_round_of_work_lands_by_itself(world, project):
    tree = world.worktree("alice", "echo two > code")
    world.swarm("merge", "alice", "-m", "Two")
    (tree / "code").write_text("three\n")
    world.swarm("merge", "alice", "-m", "Three")
    assert subjects(world) == ["Two", "Three"]


def test_a_merge_that_the_person_took_back_counts_as_unmerged_again(world, project):
    world.worktree("alice", commit("a"))
    world.swarm("merge", "alice")
    world.git("reset", "-q", "--hard", "HEAD~")
    assert listed(world, "alice") == [("a", False)]
    assert "not merged" in world.error("delete")


def test_a_merge_with_nothing_to_land_brings_the_worktree_up_to_date(world, project):
    tree = world.worktree("bob")
    world.worktree("alice", commit("a"))
    assert "up to date with main" in world.swarm("merge", "alice", "bob").stdout
    assert (tree / "a").exists()
    assert listed(world, "bob") == []


BRANCH = "swarm/project/alice"
MINE = "echo '- Mine' >> log && git commit -qam Mine"
KEEP_MINE = "git checkout --ours log && git commit -qa --no-edit"
KEEP_BOTH = "sed -i.bak '/^[<=>]/d' log && rm log.bak && git commit -qa --no-edit"


@pytest.mark.parametrize(
    "route",
    [
        f"git merge -q {BRANCH}",
        f"{commit('mine')} && git cherry-pick main..{BRANCH}",
        f"git merge -q --squash {BRANCH} && git commit -qm All",
        f"git checkout {BRANCH} -- . && git commit -qm Copied && echo later > a && git commit -qam Later",
        f"{MINE} && git cherry-pick {BRANCH}~ && (git cherry-pick {BRANCH} || ({KEEP_BOTH}))",
    ],
)
def test_work_that_reached_the_branch_by_any_route_is_landed(world, project, route):
    tree = world.worktree("alice", f"{commit('a')} && echo '- Alice' >> log && {commit('b')}")
    subprocess.run(route, shell=True, check=True, capture_output=True)
    assert all(is_landed for _, is_landed in listed(world, "alice"))
    assert world.json("merge", "alice")["commits"] == []
    world.swarm("delete")
    assert not tree.exists()
    assert world.git("branch") == "* main\n"


@pytest.mark.parametrize(
    "route",
    [
        f"git cherry-pick {BRANCH}~",
        f"{MINE} && git cherry-pick {BRANCH}~ && (git cherry-pick {BRANCH} || ({KEEP_MINE}))",
        f"git checkout {BRANCH} -- a b && (echo '- Alice'; cat log) > new && mv new log && git commit -qam Elsewhere",
        f"git checkout {BRANCH} -- .",
    ],
)
def test_work_of_which_a_part_is_missing_is_not_landed(world, project, route):
    tree = world.worktree("alice", f"{commit('a')} && echo '- Alice' >> log && {commit('b')}")
    subprocess.run(route, shell=True, check=True, capture_output=True)
    assert f"{tree} (branch {BRANCH})" in world.error("delete")


@pytest.mark.parametrize("force", [(), ("--force",)])
def test_keep_branches_commits_and_keeps_only_what_has_not_landed(world, project, force):
    world.worktree("alice", f"{commit('a')} && echo two > code")
    world.worktree("bob", commit("b"))
    world.swarm("merge", "bob")
    assert f"Kept the branch {BRANCH}." in world.swarm("delete", "--keep-branches", *force).stdout
    assert world.git("branch").split() == ["*", "main", BRANCH]
    assert subjects(world, BRANCH) == ["Add a", "Update code"]
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_the_same_line_added_elsewhere_is_not_the_agents_work(world, project):
    world.write({"code": "def a():\n    one\n\n\n\n\ndef c():\n    three\n"})
    world.git("commit", "-qam", "Two functions")
    tree = world.worktree("alice")
    (tree / "code").write_text("def a():\n    one\n    close()\n\n\n\n\ndef c():\n    three\n")
    world.write({"code": "def a():\n    ONE\n\n\n\n\ndef c():\n    three\n    close()\n"})
    world.git("commit", "-qam", "Mine")
    assert "not merged" in world.error("delete")


def test_a_change_that_the_branch_once_had_and_reverted_can_land(world, project):
    world.worktree("alice", commit("code", "two"))
    tried = "echo two > code && git add code && git commit -qm 'Try it' && git revert --no-edit HEAD"
    subprocess.run(tried, shell=True, check=True, capture_output=True)
    world.swarm("merge", "alice")
    assert (project / "code").read_text() == "two\n"


@pytest.mark.parametrize(
    "tidying",
    ["git rm -q junk && git commit -q --amend --no-edit", "git reset -q --soft HEAD~2 && git commit -qm Both"],
)
def test_landed_commits_that_the_person_has_tidied_do_not_come_again(world, project, tidying):
    tree = world.worktree("alice", f"{commit('code', 'two')} && touch junk && {commit('code', 'three')}")
    world.swarm("merge", "alice")
    subprocess.run(tidying, shell=True, check=True)
    subprocess.run(commit("b"), shell=True, check=True, cwd=tree)
    merged = world.json("merge", "alice")
    assert [one["subject"] for one in merged["commits"]] == ["Add b"]
    assert [file["path"] for file in merged["files"]] == ["b"]


def test_a_squash_that_fails_leaves_the_author_its_commits(world, project):
    world.worktree("alice", f"{commit('a')} && {commit('b')}")
    world.swarm("shutdown")
    world.error("merge", "alice", "--squash", "--check", "false")
    world.swarm("merge", "alice")
    assert subjects(world) == ["Add a", "Add b"]


def test_a_file_called_head_is_a_file(world, project):
    world.worktree("alice", "touch HEAD")
    world.worktree("bob", "touch b")
    world.swarm("merge", "alice", "bob", "--check", "true")
    world.swarm("delete")


def test_a_kept_branch_says_that_it_has_an_unresolved_conflict(world, conflict):
    world.swarm("delete", "--keep-branches")
    assert world.git("log", "-1", "--format=%s", "swarm/project/bob") == "Unresolved conflict in log\n"


def test_a_branch_that_the_agent_made_keeps_its_work(world, project):
    world.worktree("alice", f"git switch -qc own && {commit('a')}")
    assert "Kept the branch own." in world.swarm("delete", "--keep-branches").stdout
    assert subjects(world, "own") == ["Add a"]


def test_commands_find_the_team_from_inside_a_worktree(world, project):
    tree = world.worktree("alice", f"mkdir deep && {commit('a')}")
    world.swarm("merge", "alice", cwd=tree / "deep")
    world.swarm("delete", cwd=tree / "deep")
    assert subjects(world) == ["Add a"]


def test_cwd_gives_a_worktree_of_another_repository_with_that_ones_rules(world, project):
    other = world.root / "other"
    (other / ".claude").mkdir(parents=True)
    (other / ".claude/settings.json").write_text('{"permissions": {"deny": ["Edit(frozen)"]}}')
    subprocess.run(f"git init -qb main && {commit('x')}", shell=True, check=True, cwd=other)
    world.swarm("create", "--mode", "acceptEdits")
    for name, options in (("alice", ["--worktree"]), ("bob", [])):
        world.model.script(
            name, call("Write", file_path=name, content="") + call("Write", file_path="frozen", content="")
        )
        world.swarm("spawn", name, "Go", "--cwd", "../other", *options)
    world.settle()
    world.swarm("merge", "alice", cwd=other)
    assert sorted(path.name for path in other.glob("[!.]*")) == ["alice", "bob", "x"]
    assert world.git("status", "--porcelain") == ""
    assert "no folder" in world.error("spawn", "carol", "--cwd", "missing")
