import re
import shutil
import subprocess
import sys

import pytest

from swarm.testing import call, say
from world import SILENCE


def work_of(name):
    return f"echo {name} > {name} && git add -A && git commit -qm {name} && echo more > {name}.loose"


@pytest.fixture
def alice(world):
    """Her worktree, which has a commit and a file that is not committed."""
    world.repository({"a": "a\n"})
    return world.worktree("alice", work_of("alice"))


def test_a_worktree_needs_a_repository(world, team):
    assert "git repository" in world.error("spawn", "alice", "--worktree")


def test_a_failed_set_up_leaves_no_member_and_no_branch(world, team):
    world.repository({"a": "a\n"})
    assert "status 3.\nno luck" in world.error("spawn", "alice", "--worktree", "--setup", "echo no luck; exit 3")
    assert world.member("alice") is None
    assert world.git("branch") == "* main\n"


def test_teammates_commit_apart_in_worktrees_that_were_set_up(world):
    world.repository({"a": "a\n", ".gitignore": "ready\n"})
    world.swarm("create", "--mode", "bypassPermissions")
    for name in ("alice", "bob"):
        world.model.script(name, call("Bash", command=f"cat ready && {work_of(name)}"))
        world.swarm("spawn", name, "--worktree", "--setup", "echo set up > ready")
    world.team.broadcast("Go")
    world.settle()
    assert world.calls("alice", 2).new == "set up"
    assert world.git("status", "--porcelain") == ""
    for name in ("alice", "bob"):
        assert world.git("log", "-1", "--format=%s", f"swarm/project/{name}") == f"{name}\n"
    assert [change["path"] for change in world.json("changes", "bob")] == ["bob", "bob.loose"]


def test_delete_names_those_whose_work_is_not_merged(world, alice):
    world.worktree("bob", work_of("bob"))
    assert "alice, bob" in world.error("delete")
    world.swarm("merge", "alice")
    assert "worktree of bob holds" in world.error("delete")


def test_a_file_of_the_persons_stops_a_merge_until_it_is_out_of_the_way(world, alice):
    world.write({"a": "my own edit\n", "alice.loose": "mine"})
    assert "checkout is as it was" in world.error("merge", "alice")
    assert not (world.project / "alice").exists()
    (world.project / "alice.loose").unlink()
    world.swarm("merge", "alice")
    found = [(world.project / name).read_text() for name in ("a", "alice", "alice.loose")]
    assert found == ["my own edit\n", "alice\n", "more\n"]


def test_a_landed_commit_names_the_agent(world, alice):
    world.swarm("merge", "alice")
    assert world.git("log", "-1", "--format=%(trailers)").startswith("Swarm-Agent: alice")


def test_a_second_merge_makes_no_commit(world, alice):
    world.swarm("merge", "alice")
    head = world.git("rev-parse", "HEAD")
    assert world.json("merge", "alice")["commit"] is None
    assert world.git("rev-parse", "HEAD") == head


def test_undo_moves_the_work_from_the_worktree_to_a_ref(world, alice):
    kept = world.json("undo", "alice")["kept_in"]
    assert not (alice / "alice.loose").exists()
    assert world.git("show", f"{kept}:alice.loose") == "more\n"


@pytest.mark.parametrize("command", ["merge", "undo"])
def test_delete_removes_a_worktree_whose_work_is_dealt_with(world, alice, command):
    world.swarm(command, "alice")
    world.swarm("delete")
    assert world.git("branch") == "* main\n"
    assert len(world.git("worktree", "list").splitlines()) == 1


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_sandboxed_subagent_works_in_a_worktree_and_its_parent_merges(world):
    world.repository({"a": "a\n"})
    work = call("Bash", command=f"echo b > b; git status --short; touch {world.project}/escape")
    world.model.default = lambda request: say(request.new) if request.results else work

    def merge(request):
        return call("Merge", name=re.search(r"task_id: (\w+)", request.new)[1])

    answer, merged = world.run(
        call("Agent", prompt="Go", isolation="worktree"), merge, options=("--sandbox", "--allow", "Merge")
    )
    assert "?? b" in answer["content"]
    assert "Merged" in merged["content"]
    assert sorted(path.name for path in world.project.iterdir()) == [".git", "a", "b"]


TEMPLATE = f"""
mode = "acceptEdits"
allow = ["Merge"]
hooks.item_completed = "{sys.executable} -B check.py || exit 2"
members = [{{name = "ann", worktree = true}}, {{name = "ben", worktree = true}}, {{name = "cy", worktree = true}}]
board = [
    {{id = "add", subject = "add", owner = "ann"}},
    {{id = "sub", subject = "sub", owner = "ben"}},
    {{subject = "docs", owner = "cy", after = ["add", "sub"]}},
]
"""
ADD, SUB = "def add(a, b):\n    return a + b\n", "def sub(a, b):\n    return a - b\n"
CHECK = "import calc\nassert not hasattr(calc, 'add') or calc.add(2, 3) == 5, 'add is wrong'\n"


def test_three_teammates_a_conflict_and_a_failing_hook_end_in_one_branch_that_passes(world):
    def item(id, *work):
        return [
            call("TaskUpdate", taskId=id, status="in_progress"),
            *work,
            call("TaskUpdate", taskId=id, status="completed"),
        ]

    def edit(old, new):
        return call("Edit", file_path="calc.py", old_string=old, new_string=new)

    def others(request):
        if request.agent == "lead":
            if "Docs done" in request.new:
                return sum((call("Merge", name=name) for name in ("ann", "ben", "cy")), SILENCE)
            return call("Merge", name="ben") if "Resolved" in request.new else SILENCE
        if "conflict: calc.py" in request.new:
            return call("Read", file_path="calc.py") + call("Write", file_path="calc.py", content=ADD + SUB)
        return say("Resolved") if request.agent == "ben" and request.results else SILENCE

    world.repository({"calc.py": "pass\n", "check.py": CHECK, "team.toml": TEMPLATE})
    world.model.script("ann", *item("1", edit("pass\n", ADD.replace("+", "*"))), *item("1", edit("*", "+")), say("ok"))
    world.model.script("ben", *item("2", edit("pass\n", SUB)), say("ok"))
    world.model.script("cy", *item("3", call("Write", file_path="README", content="calc\n")), say("Docs done"))
    world.model.default = others
    world.swarm("start", "Build a calculator", "--from", "team.toml")
    world.settle()
    assert "add is wrong" in world.calls("ann", 4).new
    assert "checkout is as it was" in world.model.seen("lead")[-1].text
    assert [item["status"] for item in world.json("board", "list")] == ["completed"] * 3
    assert world.git("status", "--porcelain") == ""
    assert world.git("branch", "--no-merged") == ""
    assert (world.project / "README").exists()
    subprocess.run([sys.executable, "-Bc", "import check, calc; assert calc.sub(calc.add(1, 2), 1) == 2"], check=True)


def test_a_nested_repository_with_no_commit_is_no_change(world, alice):
    world.git("init", "-q", "lib", cwd=alice)
    assert [change["path"] for change in world.json("changes")] == ["alice", "alice.loose"]


def test_a_nested_repository_stops_a_merge_until_it_is_gone(world, alice):
    world.git("init", "-q", "lib", cwd=alice)
    world.git("commit", "-qm", "Nested", "--allow-empty", cwd=alice / "lib")
    assert "repository of its own" in world.error("merge", "alice")
    shutil.rmtree(alice / "lib")
    world.swarm("merge", "alice")


def test_undo_refuses_a_worktree_that_has_left_its_branch(world, alice):
    world.git("switch", "-qc", "develop", cwd=alice)
    assert "not on its branch" in world.error("undo", "alice")


def test_a_merge_into_an_unrelated_branch_is_refused(world, alice):
    world.git("switch", "-q", "--orphan", "elsewhere")
    world.git("commit", "-qm", "Unrelated", "--allow-empty")
    assert "does not have" in world.error("merge", "alice")


def test_a_conflict_in_a_binary_file_stands_until_the_file_is_rewritten(world):
    world.repository({"b.bin": b"\0base"})
    tree = world.worktree("alice", "printf '\\0hers' > b.bin")
    assert [change["path"] for change in world.json("changes")] == ["b.bin"]
    world.swarm("shutdown")
    world.write({"b.bin": b"\0mine"})
    world.git("commit", "-qam", "Mine")
    for _ in range(2):
        assert "conflict: b.bin" in world.error("merge", "alice")
    (tree / "b.bin").write_bytes(b"\0both")
    world.swarm("merge", "alice")
    assert (world.project / "b.bin").read_bytes() == b"\0both"


def test_an_ignored_file_that_an_agent_wrote_stops_the_delete_after_a_merge(world):
    world.repository({".gitignore": "out/\n"})
    writes = call("Write", file_path="out/report.md", content="x") + call("Write", file_path="a", content="x")
    world.model.script("alice", writes, say("Written"))
    world.run(call("Agent", name="alice", prompt="Go", isolation="worktree"))
    world.env["SWARM_TEAM"] = "project-run"
    assert [change["path"] for change in world.json("changes")] == ["a"]
    world.swarm("merge", "alice")
    assert "out/report.md" in world.error("delete", "-t", "project-run")


def test_a_failed_set_up_shows_its_command_and_both_ends_of_its_output(world):
    world.repository({"a": ""})
    world.swarm("create", "--no-console")
    error = world.error("spawn", "alice", "--worktree", "--setup", "sleep 600 & echo Cause; seq 99; exit 3")
    assert "exit 3`, exited with status 3.\nCause\n1\n" in error
    assert error.endswith("98\n99\n")
