"""`changes`, `undo` and `redo` cover what commands do."""

import os
import random

import pytest

from swarm.testing import call
from swarm.workspace import checkpoints, shadow
from swarm.workspace.checkpoints import Checkpoints
from swarm.workspace.edits import EditLog
from world import until


def picture(folder):
    """Each file with its content and its mode, and each link with its target."""
    paths = [path for path in folder.rglob("*") if ".git" not in path.parts and (path.is_symlink() or path.is_file())]
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode)
        for path in paths
    }


def create(world, *options):
    world.swarm("create", "--mode", "bypassPermissions", *options)


def changed(world):
    return {change["path"]: " or ".join([change["agent"], *change["overlap"]]) for change in world.json("changes")}


@pytest.mark.parametrize("in_repository", [True, False], ids=["repository", "plain folder"])
def test_undo_takes_back_what_commands_did_and_redo_brings_it_back(world, in_repository):
    files = {"a.txt": "one\r\ntwo\r\n", "run.sh": "#!/bin/sh\n", "file": "f", "photo": b"\0\xff", "caf\udce9": "x"}
    (world.repository if in_repository else world.write)(files | {".gitattributes": "*.txt text=auto\n"})
    world.write({"notes/todo": "untracked", "notes/deep/more": "too"})
    (world.project / "link").symlink_to("a.txt")
    before = picture(world.project)
    create(world)
    world.commands(
        "alice",
        "sed -i s/one/1/ a.txt; rm -rf notes caf*; chmod +x run.sh",
        call("Edit", file_path="a.txt", old_string="two", new_string="2"),
        "rm file; mkdir -p file/in; echo new > file/in/side; mv photo moved; ln -sf run.sh link; echo 3 >> a.txt",
    )
    after = picture(world.project)
    assert changed(world).keys() >= {"a.txt", "notes/todo", "run.sh", "file", "file/in/side", "photo", "moved", "link"}
    assert "-untracked" in world.swarm("changes", "alice", "--diff").stdout
    for _ in range(2):
        assert "`swarm redo alice`" in world.swarm("undo", "alice").stdout
        assert picture(world.project) == before
        assert changed(world) == {}
        world.swarm("redo", "alice")
        assert picture(world.project) == after
    assert "Nothing to redo" in world.swarm("redo", "alice").stdout


def test_the_persons_index_stash_and_history_are_not_touched(world):
    world.repository({"a": "a", "b": "b"})
    world.write({"a": "staged"})
    world.git("add", "a")
    world.write({"a": "unstaged", "new": "untracked"})
    state = lambda: {path: path.read_bytes() for path in (world.project / ".git").rglob("*") if path.is_file()}  # noqa: E731
    before = state()
    create(world)
    world.commands("alice", "rm a b new")
    world.swarm("undo", "alice")
    assert state() == before
    assert [(world.project / name).read_text() for name in ("a", "b", "new")] == ["unstaged", "b", "untracked"]


def test_what_the_person_does_between_commands_is_not_the_agents(world):
    world.repository({"mine": "1", "both": "1"})
    create(world)
    world.commands("alice", "echo 2 > both")
    world.write({"mine": "by hand", "both": "by hand"})
    world.commands("alice", "touch hers")
    assert changed(world) == {"both": "alice", "hers": "alice"}
    assert world.json("undo", "alice")["left_alone"] == ["both"]
    assert picture(world.project) == dict.fromkeys(
        ("mine", "both"), (b"by hand", (world.project / "mine").stat().st_mode)
    )


def waiting(before, after="true"):
    command = f"{before}; touch ../began; until [ -e ../go ]; do sleep 0.02; done; {after}"
    return call("Bash", command=command, run_in_background=True)


def test_where_commands_overlapped_swarm_says_so_and_does_not_guess(world):
    create(world)
    world.commands("alice", waiting("touch first"))
    until((world.root / "began").exists)
    world.commands("bob", "touch second", call("Write", file_path="third", content=""), "cat first")
    assert changed(world) == {"first": "alice", "second": "alice or bob", "third": "bob"}
    assert "cannot tell" in world.swarm("changes").stdout
    assert "because alice or bob may have changed it: second" in world.swarm("undo", "bob").stdout
    assert sorted(picture(world.project)) == ["first", "second"]
    assert changed(world) == {"first": "alice", "second": "alice or bob"}
    assert world.json("undo", "bob", "--force")["restored"] == ["second"]


def test_an_edit_in_the_middle_of_anothers_command_is_kept_apart(world):
    world.write({"a": "0\n"})
    create(world)
    world.commands("alice", waiting("echo 1 >> a", "echo 3 >> a; touch ../ended"))
    until((world.root / "began").exists)
    world.commands("bob", call("Edit", file_path="a", old_string="1\n", new_string="1\n2\n"))
    world.write({"../go": ""})
    until((world.root / "ended").exists)
    assert [(change["agent"], change["diff"][-2:]) for change in world.json("changes", "--diff")] == [
        ("alice", "+1"),
        ("bob", "+2"),
        ("alice", "+3"),
    ]


def test_work_that_lands_during_a_command_is_not_that_commands(world):
    world.repository({"a": "a"})
    world.worktree("bob", "touch landed")
    world.commands("alice", waiting("true"))
    until((world.root / "began").exists)
    world.swarm("merge", "bob")
    assert changed(world) == {"landed": "bob"}


def test_a_command_whose_agent_is_killed_is_still_covered(world):
    world.write({"a": "precious"})
    create(world)
    world.commands("alice", waiting("rm a"))
    until((world.root / "began").exists)
    world.kill("alice")
    world.swarm("undo", "alice")
    assert (world.project / "a").read_text() == "precious"


def test_undo_does_not_delete_files_that_a_command_only_stopped_ignoring(world):
    world.repository({".gitignore": ".env\nbuild/\n"})
    world.write({".env": "precious", "build/out": "built"})
    create(world)
    world.commands("alice", "rm .gitignore; touch new")
    assert sorted(world.json("undo", "alice")["restored"]) == [".gitignore", "new"]
    assert sorted(picture(world.project)) == [".env", ".gitignore", "build/out"]


def test_files_in_a_nested_repository_are_covered(world):
    world.repository({"a": "a"})
    world.write({"inner/deeper/f": "precious"})
    for folder in ("inner", "inner/deeper"):
        world.git("init", "-q", folder)
    create(world)
    world.commands("alice", "rm inner/deeper/f")
    world.swarm("undo", "alice")
    assert (world.project / "inner/deeper/f").read_text() == "precious"


def test_a_file_that_is_too_large_to_keep_is_named(world):
    world.write({"big": bytes(shadow.MAX_FILE + 1), "idle": bytes(shadow.MAX_FILE + 1), "small": "s"})
    create(world)
    world.commands("alice", "echo cut > big; rm small")
    assert "big: it is over 10 MB" in world.error("undo", "alice")
    assert [(world.project / name).read_text() for name in ("big", "small")] == ["cut\n", "s"]
    assert changed(world) == {"big": "alice"}


def test_a_program_as_a_member_is_covered(world):
    world.write({"a": "precious"})
    world.swarm("create")
    world.swarm("spawn", "tool", "--", "sh", "-c", "rm a; sleep 600")
    world.swarm("undo", "tool")
    assert (world.project / "a").read_text() == "precious"


def test_redo_gives_a_worktree_its_commits_and_its_uncommitted_files_back(world):
    world.repository({"a": "a"})
    tree = world.worktree("alice", "echo 1 > b; git add b; git commit -qm 'Add b'; echo 2 > a; echo 3 > c")
    before = (picture(tree), world.git("log", "--oneline", cwd=tree), world.git("status", "-s", cwd=tree))
    world.swarm("undo", "alice")
    (tree / "a").write_text("newer")
    assert "conflicts with" in world.error("redo", "alice")
    (tree / "a").write_text("a")
    world.swarm("redo", "alice")
    assert (picture(tree), world.git("log", "--oneline", cwd=tree), world.git("status", "-s", cwd=tree)) == before


@pytest.fixture
def log(world):
    return EditLog(world.root / "history", world.root / "edits.lock")


def test_what_changes_during_a_long_command_may_be_the_persons(world, log, monkeypatch):
    monkeypatch.setattr(checkpoints, "BRIEF", 0)
    with Checkpoints(log, world.project).around("alice", None):
        world.write({"a": ""})
    assert [edit.overlap for edit in log.since(0)] == [["user"]]


def test_a_folder_over_the_limit_gets_no_checkpoints_and_says_so(world, log, monkeypatch):
    monkeypatch.setattr(shadow, "MAX_NEW_FILES", 1)
    world.write({"a": "", "b": ""})
    with Checkpoints(log, world.project).around("alice", None) as notes:
        pass
    assert "does not cover all of this command" in notes[0]
    assert "files" in Checkpoints(log, world.project).gaps[0]


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_commands_can_be_taken_back(world, seed):
    chance, names = random.Random(seed), ["a", "b", "d", "d/a", "d/e", "d/e/f"]
    steps = ["echo $RANDOM > {}", "rm -rf {}", "mkdir -p {}", "mv {} {}", "cp -r {} {}", "ln -s {} {}", "chmod 700 {}"]
    world.repository({"a": "a", "d/a": "da"})
    world.write({"b": "b", "d/e/f": "f"})
    before = picture(world.project)
    create(world)
    commands = ["; ".join(chance.choice(steps).format(*chance.sample(names, 2)) for _ in range(3)) for _ in range(8)]
    world.commands("alice", *commands)
    after = picture(world.project)
    world.swarm("undo", "alice")
    assert picture(world.project) == before, commands
    world.swarm("redo", "alice")
    assert picture(world.project) == after, commands


@pytest.mark.parametrize(
    "command",
    ["mv dev.sqlite copy", "mv app server", "rm venv/.gitignore", "mv dev.sqlite one; mv one two", "rm .gitignore"],
)
def test_undo_never_deletes_the_only_copy_of_an_ignored_file(world, command):
    world.repository({".gitignore": "dev.sqlite\n/app/local\n", "app/code": ""})
    ignored = {"dev.sqlite": "precious 1", "app/local": "precious 2", "venv/lib": "precious 3"}
    world.write(ignored | {"venv/.gitignore": "*"})
    for name in ignored:
        os.utime(world.project / name, (1e9, 1e9))
    create(world)
    world.commands("alice", *command.split("; "))
    world.swarm("undo", "alice")
    assert set(ignored.values()) <= {content.decode() for content, _ in picture(world.project).values()}


def test_private_files_and_folders_come_back_private(world):
    world.repository({"tracked": "t"})
    world.write({"keys/key": "k", "loosened": "l"})
    modes = {"keys/key": 0o600, "keys": 0o700, "loosened": 0o600, "tracked": 0o440}
    for name, mode in modes.items():
        (world.project / name).chmod(mode)
    create(world)
    world.commands("alice", "rm -rf keys tracked; echo more >> loosened; chmod 777 loosened")
    assert "Restored keys/key" in world.swarm("undo", "alice").stdout
    assert {name: (world.project / name).stat().st_mode & 0o777 for name in modes} == modes


@pytest.mark.parametrize(
    "commands",
    [
        ["mv d e; ln -s e d", "rm a"],
        ["rm -rf .git a u; git init -q"],
        ["rm a; git reset -q --hard; git gc -q --prune=now"],
        ["rm built/x", "mkdir -p built; echo again > built/x", "rm built/x"],
        ["head -c 11000000 /dev/zero > big", "rm big a"],
    ],
    ids=["a folder becomes a link", "no repository", "gc", "tracked but ignored", "a large file comes and goes"],
)
def test_undo_copes_with(world, commands):
    world.repository({"a": "a", "d/f": "f", ".gitignore": "built\n"})
    world.write({"u": "untracked", "d/f": "staged", "built/x": "forced"})
    world.git("add", "-f", "d/f", "built/x")
    before = picture(world.project)
    create(world)
    world.commands("alice", *commands)
    world.swarm("undo", "alice")
    assert picture(world.project) == before


def test_a_folder_that_its_repository_ignores_is_covered(world):
    world.repository({".gitignore": "scratch\n"})
    world.write({"scratch/a": "precious"})
    create(world)
    world.swarm("spawn", "alice", "--cwd", "scratch")
    world.commands("alice", "rm a")
    world.swarm("undo", "alice")
    assert (world.project / "scratch/a").read_text() == "precious"


def test_a_change_outside_the_agents_folder_may_be_another_teams(world):
    world.repository({"web/a": "", "api/a": ""})
    create(world)
    world.swarm("spawn", "alice", "--cwd", "web")
    world.commands("alice", "touch b ../api/b")
    assert changed(world) == {"web/b": "alice", "api/b": "alice or user"}


def test_what_a_command_left_running_is_not_blamed_on_the_next_agent(world):
    create(world)
    world.commands("alice", "(until [ -e ../go ]; do sleep 0.02; done; touch late; sleep 600) &>/dev/null &")
    world.commands("bob", "touch ../go; until [ -e late ]; do sleep 0.02; done")
    assert changed(world) == {"late": "alice or bob"}


def test_two_undos_of_a_worktree_can_both_be_redone_after_it_has_moved_on(world):
    world.repository({"a": "a"})
    tree = world.worktree("alice", "touch one")
    world.swarm("undo", "alice")
    (tree / "two").touch()
    world.swarm("undo", "alice")
    (tree / "landed").touch()
    world.swarm("merge", "alice")
    for _ in range(2):
        world.swarm("redo", "alice")
    assert sorted(picture(tree)) == ["a", "landed", "one", "two"]
