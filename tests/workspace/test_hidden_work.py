"""Work in a worktree that git's status does not show."""

import shutil

import pytest

from swarm.testing import call

LOCAL = ("-c", "protocol.file.allow=always")


def spawn(world, name, command, *options):
    """As `world.worktree`, but a real teammate runs the command."""
    if not world.folder.exists():
        world.swarm("create", "--no-console", "--mode", "bypassPermissions")
    world.model.script(name, call("Bash", command=command))
    world.swarm("spawn", name, "Go", "--worktree", *options)
    world.settle()
    assert not world.results(name)[0].get("is_error"), world.results(name)
    world.swarm("shutdown", name)


def changed(world, name="alice", landed=False):
    return [change["path"] for change in world.json("changes", name) if change["landed"] == landed]


def repository_at(world, name, files):
    folder = world.root / name
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text)
    for arguments in (("init", "-q", "-b", "main"), ("add", "-A"), ("commit", "-qm", name)):
        world.git(*arguments, cwd=folder)
    return folder


@pytest.fixture
def lib(world):
    """The project has the submodule lib, which has the submodule deep. Their origins are gone."""
    deep, lib = repository_at(world, "deep", {"d": "d\n"}), repository_at(world, "lib", {"a": "a\n", "b": "b\n"})
    world.git(*LOCAL, "submodule", "add", "-q", str(deep), "deep", cwd=lib)
    world.git("commit", "-qm", "Deep", cwd=lib)
    world.repository({"main": "main\n"})
    world.git(*LOCAL, "submodule", "add", "-q", str(lib), "lib")
    world.git(*LOCAL, "submodule", "update", "-q", "--init", "--recursive")
    world.git("commit", "-qm", "Lib")
    return world.project / "lib"


def test_work_in_submodules_is_shown_kept_and_merged(world, lib):
    shutil.rmtree(world.root / "lib")
    spawn(world, "alice", "cat lib/a lib/deep/d && echo new > lib/new.txt && echo more >> lib/deep/d")
    assert world.results("alice")[0]["content"] == "a\nd"
    assert changed(world) == ["lib/new.txt", "lib/deep/d"]
    assert "not merged" in world.error("delete")

    world.swarm("merge", "alice")
    assert changed(world) == []
    assert changed(world, landed=True) == ["lib/new.txt", "lib/deep/d"]
    world.swarm("delete")
    assert [(lib / name).read_text() for name in ("new.txt", "deep/d")] == ["new\n", "d\nmore\n"]
    assert world.git("status", "--porcelain") == ""
    assert "swarm/project/alice" in world.git("branch", "--contains", "HEAD", cwd=lib / "deep")


def test_a_submodule_that_git_is_told_to_ignore_still_counts(world, lib):
    world.git("config", "--file", ".gitmodules", "submodule.lib.ignore", "all")
    world.git("commit", "-qam", "Ignore it")
    world.worktree("alice", "echo new > lib/new.txt")
    assert "not merged" in world.error("delete")
    world.swarm("merge", "alice")
    assert world.git("rev-parse", "HEAD:lib") == world.git("rev-parse", "HEAD", cwd=lib)
    assert (lib / "new.txt").exists()


def test_two_agents_in_one_submodule_merge_and_a_conflict_stays_in_the_worktree(world, lib):
    world.worktree("alice", "echo alice > lib/a")
    world.worktree("bob", "echo bob > lib/b && git -C lib commit -qam Bob")
    carol = world.worktree("carol", "echo carol > lib/a")
    world.worktree("dave", "echo dave > main")
    for name in ("alice", "bob", "dave"):
        world.swarm("merge", name)
    assert [(lib / name).read_text() for name in "ab"] == ["alice\n", "bob\n"]
    assert changed(world, "dave") == []

    world.swarm("shutdown")
    assert "conflict: lib/a" in world.error("merge", "carol")
    assert (lib / "a").read_text() == "alice\n"
    (carol / "lib/a").write_text("both\n")
    world.swarm("merge", "carol")
    assert [(lib / name).read_text() for name in "ab"] == ["both\n", "bob\n"]
    assert world.git("status", "--porcelain") == ""
    world.swarm("delete")


def test_an_agent_that_pulls_does_not_take_a_submodule_back(world, lib):
    tree = world.worktree("alice", "echo alice > main")
    world.git("commit", "-q", "--allow-empty", "-m", "Newer", cwd=lib)
    world.git("commit", "-qam", "Bump")
    world.git("merge", "-q", "main", cwd=tree)
    bumped = world.git("rev-parse", "HEAD:lib")
    world.swarm("merge", "alice")
    assert world.git("rev-parse", "HEAD:lib") == bumped


def test_the_persons_edit_in_a_submodule_stops_the_merge_before_anything_lands(world, lib):
    world.worktree("alice", "echo alice > lib/a && echo alice > main")
    (lib / "a").write_text("mine\n")
    assert "checkout is as it was" in world.error("merge", "alice")
    assert [(lib / "a").read_text(), (world.project / "main").read_text()] == ["mine\n", "main\n"]
    world.git("checkout", "a", cwd=lib)
    world.swarm("merge", "alice")
    assert (lib / "a").read_text() == "alice\n"


def test_undo_keeps_what_was_done_in_a_submodule_beyond_the_worktree(world, lib):
    tree = world.worktree("alice", "echo new > lib/new.txt")
    undone = world.json("undo", "alice")
    assert undone["restored"] == ["lib/new.txt"]
    assert not (tree / "lib/new.txt").exists()
    world.swarm("delete")
    assert world.git("show", f"{undone['kept_in']}:new.txt", cwd=lib) == "new\n"


def test_a_branch_or_a_stash_in_a_submodule_is_not_deleted(world, lib):
    work = "git switch -qc side && git commit -q --allow-empty -m Aside && git switch -q --detach HEAD~"
    world.worktree("alice", f"cd lib && {work} && echo x > a && git stash push -qm Stashed")
    refusal = world.error("delete")
    assert "(Aside) in lib" in refusal
    assert "Stashed) in lib" in refusal


def test_files_in_a_submodule_that_the_checkout_lacks_are_kept_until_it_has_it(world, lib):
    world.git("submodule", "deinit", "-q", "-f", "lib")
    world.worktree("alice", "echo new > lib/new.txt")
    assert changed(world) == ["lib/new.txt"]
    assert "lib/new.txt" in world.error("delete")
    assert "git submodule update --init" in world.error("merge", "alice")
    world.git(*LOCAL, "submodule", "update", "-q", "--init")
    world.swarm("merge", "alice")
    assert sorted(path.name for path in lib.iterdir()) == [".git", ".gitmodules", "a", "b", "deep", "new.txt"]


DETACHED = "git switch -q --detach && echo work > work && git add work && git commit -qm Detached"


def test_a_commit_on_a_detached_head_is_merged(world):
    world.repository({"a": "a\n"})
    world.worktree("alice", DETACHED)
    world.swarm("merge", "alice")
    world.swarm("delete")
    assert "Detached" in world.git("log", "--format=%s", "main")


def test_a_commit_that_head_has_left_behind_stops_the_delete(world):
    world.repository({"a": "a\n"})
    tree = world.worktree("alice", f"{DETACHED} && git switch -q - && git commit -q --allow-empty -m Later")
    commit = world.git("rev-parse", "--short", "HEAD@{2}", cwd=tree).strip()
    assert f"{commit} (Detached)" in world.swarm("merge", "alice").stderr
    assert f"{commit} (Detached)" in world.error("delete")
    world.git("branch", "kept", commit)
    world.swarm("delete")


def test_the_advice_for_a_head_that_has_gone_another_way_keeps_both(world):
    world.repository({"a": "a\n"})
    tree = world.worktree("alice", f"git commit -q --allow-empty -m Own && git switch -q --detach HEAD~ && {DETACHED}")
    for command in world.error("merge", "alice").split("`")[1].split(" && "):
        world.git(*command.split()[1:], cwd=tree)
    world.swarm("merge", "alice")
    assert {"Own", "Detached"} <= set(world.git("log", "--format=%s", "main").split("\n"))


IGNORED = {".gitignore": "out/\n*.log\n__pycache__/\nnode_modules/\nenv/\n", "config": "shared\n"}
CACHES = "mkdir -p __pycache__ node_modules/x env/lib && touch __pycache__/a.pyc node_modules/x/i.js env/pyvenv.cfg"


def test_caches_and_what_the_set_up_made_go_without_a_word(world):
    world.repository(IGNORED)
    spawn(world, "alice", CACHES, "--setup", "mkdir out && echo built > out/built")
    world.swarm("delete")


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("echo result > out/r.csv", "out/r.csv"),
        ("echo more >> out/built", "out/built"),
        ("echo x > $'caf\\xe9.log'", "caf?.log"),
        ("git update-index --assume-unchanged config && echo mine > config", "config"),
        ("git update-index --skip-worktree config && echo mine > config", "config"),
    ],
)
def test_any_other_file_that_git_does_not_see_stops_the_delete(world, command, named):
    world.repository(IGNORED)
    tree = world.worktree("alice", f"{CACHES} && {command}", setup="mkdir out && echo built > out/built")
    assert f"brings them in: {named}. " in world.error("delete")
    assert tree.exists()


def test_an_ignored_file_that_was_copied_to_the_checkout_may_go(world):
    world.repository(IGNORED)
    tree = world.worktree("alice", "mkdir out && echo result > out/r.csv")
    assert "out/r.csv" in world.swarm("merge", "alice").stderr
    shutil.copytree(tree / "out", world.project / "out")
    world.swarm("delete")


def test_a_merge_does_not_overwrite_an_ignored_file_in_the_worktree(world):
    world.repository(IGNORED)
    tree = world.worktree("alice", "echo hers > run.log && echo hers > config")
    world.write({"run.log": "mine\n"})
    world.git("add", "-f", "run.log")
    world.git("commit", "-qm", "Track it")
    assert "run.log" in world.error("merge", "alice")
    assert (tree / "run.log").read_text() == "hers\n"


def test_undo_keeps_a_file_that_was_untracked_or_unwatched_and_then_changed(world):
    world.repository({"a": "a\n", "b": "b\n"})
    hide = "git rm -q --cached a && echo a > .gitignore && git update-index --assume-unchanged b"
    world.worktree("alice", f"{hide} && echo hers | tee a b")
    kept = world.json("undo", "alice")["kept_in"]
    assert [world.git("show", f"{kept}:{name}") for name in "ab"] == ["hers\n"] * 2


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_merge_leaves_the_persons_unwatched_edit_and_its_flag(world, flag):
    world.repository(IGNORED)
    world.worktree("alice", "echo hers > config")
    world.git("update-index", flag, "config")
    world.write({"config": "mine\n"})
    flags = world.git("ls-files", "-v")
    assert "overwritten: config" in world.error("merge", "alice")
    assert (world.project / "config").read_text() == "mine\n"
    assert world.git("ls-files", "-v") == flags


def test_a_rename_of_case_does_not_take_the_persons_own_file(world):
    world.repository({"Notes": "notes\n"})
    world.worktree("alice", "git mv Notes notes")
    world.write({"notes": "mine\n"})
    world.error("merge", "alice")
    assert (world.project / "notes").read_text() == "mine\n"


def test_a_file_that_arrives_does_not_replace_a_folder_of_ignored_results(world):
    world.repository(IGNORED)
    tree = world.worktree("alice", "mkdir out && echo result > out/r.csv && echo hers > config")
    (world.project / "out").symlink_to("elsewhere")
    world.git("add", "out")
    world.git("commit", "-qm", "A link")
    assert "out/r.csv" in world.error("merge", "alice")
    assert (tree / "out/r.csv").exists()


def test_undo_keeps_ignored_files_in_a_folder_that_replaced_a_file(world):
    world.repository(IGNORED)
    world.worktree("alice", "rm config && mkdir config && echo result > config/run.log")
    assert world.git("show", f"{world.json('undo', 'alice')['kept_in']}:config/run.log") == "result\n"


def test_a_link_that_becomes_a_folder_is_merged(world):
    (world.project / "data").symlink_to("real")
    world.repository({"real/x": "x\n"})
    world.worktree("alice", "rm data && mkdir data && echo own > data/x")
    world.swarm("merge", "alice")
    assert [(world.project / name).read_text() for name in ("data/x", "real/x")] == ["own\n", "x\n"]


def test_a_commit_that_a_rebase_left_behind_stops_the_delete(world):
    world.repository({"a": "a\n"})
    world.worktree("alice", f"{DETACHED} && git rebase -q main swarm/project/alice")
    assert "(Detached)" in world.error("delete")


def test_a_tag_in_a_submodule_is_not_deleted(world, lib):
    world.worktree(
        "alice", "cd lib && git commit -q --allow-empty -m Tagged && git tag v1 && git reset -q --hard HEAD~"
    )
    assert "(Tagged) in lib" in world.error("delete")


def test_changes_names_what_no_merge_brings_in(world):
    world.repository(IGNORED)
    world.worktree("alice", "mkdir out && echo result > out/r.csv")
    assert "out/r.csv" in world.swarm("changes").stderr


def test_work_that_git_has_no_room_for_is_not_called_no_changes(world):
    disk = world.disk("project")
    world.repository({"a": "a\n"})
    world.worktree("alice", "head -c 2000000 /dev/urandom > big")
    disk.fill(leaving=500_000)
    assert "cannot store" in world.error("changes")
    assert "cannot store" in world.error("undo", "alice")
