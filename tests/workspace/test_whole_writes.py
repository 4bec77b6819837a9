"""A write is whole or does not happen."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from swarm.testing import call
from world import until

OLD, NEW = "".join(f"old {n:09}\n" for n in range(3000)), "".join(f"newer {n:09}\n" for n in range(3000))
# A real `swarm run`, killed half-way through one of its writes to the file.
DIES = """
import os, sys
from swarm.__main__ import main
pwrite, writes = os.pwrite, []
def dying(fd, data, offset):
    if b"newer" in bytes(data) and (writes.append(fd) or len(writes) == {}):
        pwrite(fd, data[:8192], offset)
        os.kill(os.getpid(), 9)
    return pwrite(fd, data, offset)
os.pwrite = dying
sys.argv = ["swarm", "run", "Go", "--mode", "acceptEdits", "-t", "project"]
main()
"""


def killed_in_an_edit(world, at_write):
    first = call("Edit", file_path="big", old_string="first", new_string="second")
    world.model.script(
        "lead", first, call("Edit", file_path="big", old_string="old", new_string="newer", replace_all=True)
    )
    done = world.python(DIES.format(at_write))
    assert done.returncode == -signal.SIGKILL, done.stderr


def test_a_kill_in_an_edit_leaves_the_old_file_and_undo_still_works(world):
    world.write({"big": "first\n" + OLD})
    killed_in_an_edit(world, at_write=1)
    assert (world.project / "big").read_text() == "second\n" + OLD
    assert world.json("undo", "lead", "-t", "project")["restored"] == ["big"]
    assert (world.project / "big").read_text() == "first\n" + OLD
    assert os.listdir(world.project) == ["big"]


@pytest.mark.parametrize("at_write", [1, 2])
def test_a_file_with_hard_links_is_put_back_when_the_crash_is_cleared_up(world, at_write):
    world.write({"big": "first\n" + OLD})
    os.link(world.project / "big", world.project / "link")
    killed_in_an_edit(world, at_write)
    assert (world.project / "big").read_text() != "second\n" + OLD
    world.swarm("shutdown", "-t", "project")
    assert (world.project / "link").read_text() == "second\n" + OLD
    assert (world.project / "big").stat().st_nlink == 2


def test_a_torn_file_that_the_person_has_rewritten_is_left_alone(world):
    world.write({"big": "first\n" + OLD})
    os.link(world.project / "big", world.project / "link")
    killed_in_an_edit(world, at_write=2)
    world.write({"big": "mine\n" + NEW})
    world.swarm("shutdown", "-t", "project")
    assert (world.project / "big").read_text() == "mine\n" + NEW


def test_a_merge_does_not_bring_in_what_a_killed_edit_left(world):
    world.repository({"big": OLD})
    world.model.script("lead", call("Agent", name="alice", prompt="Go", isolation="worktree"))
    world.model.script("alice", call("Write", file_path="done", content="x"))
    world.model.script("alice", call("Edit", file_path="big", old_string="old", new_string="newer", replace_all=True))
    assert world.python(DIES.format(1)).returncode == -signal.SIGKILL
    world.swarm("merge", "alice", "-t", "project")
    assert world.git("ls-files") == "big\ndone\n"


def test_an_edit_keeps_the_mode_the_owner_and_the_attributes(world):
    world.write({"a": "old"})
    path, owner = world.project / "a", 1234 if os.geteuid() == 0 else os.geteuid()
    os.chown(path, owner, -1)
    os.utime(path, (1, 1))
    path.chmod(0o2751)
    before = path.stat()
    has_attributes = hasattr(os, "setxattr")
    if has_attributes:
        os.setxattr(path, "user.origin", b"kept")
    world.run(call("Edit", file_path="a", old_string="old", new_string="new"))
    after = path.stat()
    assert path.read_text() == "new"
    assert after.st_mtime > 1
    assert after.st_mode == before.st_mode
    assert after.st_uid == owner
    assert after.st_gid == before.st_gid
    assert not has_attributes or os.getxattr(path, "user.origin") == b"kept"


def snapshot_of(world, text):
    return next(path for path in world.root.glob("swarm/teams/*/history/*") if path.read_text() == text)


@pytest.mark.parametrize("damage", [lambda path: path.write_text(""), Path.unlink])
def test_undo_refuses_a_damaged_snapshot(world, damage):
    world.write({"a": "old", "b": "before"})
    world.run(
        call("Edit", file_path="a", old_string="old", new_string="new")
        + call("Edit", file_path="b", old_string="before", new_string="after")
    )
    damage(snapshot_of(world, "old"))
    assert "damaged" in world.json("changes", "--diff", "-t", "project-run")[0]["diff"]
    undone = world.swarm("undo", "lead", "-t", "project-run", status=1)
    assert "Restored a" not in undone.stdout
    assert "a: its snapshot" in undone.stderr
    assert [(world.project / name).read_text() for name in "ab"] == ["new", "before"]


def test_a_damaged_snapshot_is_not_reused_for_a_later_edit(world):
    world.write({"a": "one"})

    def after_the_damage(_):
        snapshot_of(world, "two").write_text("")
        return call("Agent", prompt="Go", name="bob")

    world.model.script("bob", call("Edit", file_path="a", old_string="two", new_string="three"))
    world.run(call("Edit", file_path="a", old_string="one", new_string="two"), after_the_damage)
    world.swarm("undo", "bob", "-t", "project-run")
    assert (world.project / "a").read_text() == "two"


def test_an_edit_and_its_snapshots_survive_a_power_cut(world):
    disk = world.disk()
    world.write({"a": "one"})
    world.run(call("Edit", file_path="a", old_string="one", new_string="two"))
    world.reboot(disk)
    assert world.json("changes", "--diff", "-t", "project-run")[0]["diff"].endswith("-one\n+two")


LEGACY = "größe = 1\nx = 2\n".encode("cp1252")


@pytest.mark.parametrize(
    ("content", "change", "cause"),
    [
        (LEGACY, call("Write", file_path="a", content="gr\ufffd\ufffde = 2\n"), "not UTF-8"),
        (LEGACY, call("Write", file_path="a", content="gr??e = 2\n"), "not UTF-8"),
        (LEGACY, call("Edit", file_path="a", old_string="x", new_string="höhe"), "not UTF-8"),
        (LEGACY, call("Edit", file_path="a", old_string="gr\ufffd\ufffde", new_string="size"), "not UTF-8"),
        (
            "アイ A".encode("sjis"),
            call("Edit", file_path="a", old_string="A", new_string="x", replace_all=True),
            "UTF-8",
        ),
        ("x = 2\n".encode("utf-16"), call("Edit", file_path="a", old_string="x", new_string="size"), "UTF-16"),
    ],
)
def test_a_change_that_would_damage_the_encoding_is_refused(world, content, change, cause):
    world.write({"a": content})
    _, result = world.run(call("Read", file_path="a"), change)
    assert result["is_error"]
    assert cause in result["content"]
    assert (world.project / "a").read_bytes() == content


def test_read_says_that_a_file_is_not_utf_8_and_an_ascii_edit_keeps_it(world):
    world.write({"a": LEGACY})
    read, _ = world.run(call("Read", file_path="a"), call("Edit", file_path="a", old_string="1", new_string="3"))
    assert "not UTF-8" in read["content"]
    assert (world.project / "a").read_bytes() == LEGACY.replace(b"1", b"3")


def work_to_merge(world):
    world.repository({"a": "old\n", "gone": "gone\n", "mine": "old\n", ".gitattributes": "z filter=last\n"})
    command = "echo new > a; rm gone; mkdir new; head -c 2000000 /dev/zero > new/big; echo z > z"
    world.worktree("alice", command)
    world.write({"mine": "edited\n"})


def assert_unmerged_then_mergeable(world, fix):
    assert world.git("status", "--porcelain", "--", ":!.filler") == " M mine\n"
    fix()
    world.swarm("merge", "alice")
    assert (world.project / "new/big").stat().st_size == 2_000_000
    assert world.git("status", "--porcelain") == " M mine\n"


def test_a_merge_that_does_not_fit_on_the_disk_changes_nothing(world):
    disk = world.disk("project")
    work_to_merge(world)
    disk.fill(leaving=500_000)
    assert "too full" in world.error("merge", "alice")
    assert_unmerged_then_mergeable(world, disk.free)


def at_the_last_file(world, action):
    world.git("config", "filter.last.clean", "cat")
    world.git("config", "filter.last.required", "true")
    world.git("config", "filter.last.smudge", f'[ "$PWD" = {world.project} ] && {action}; cat')


def test_a_merge_that_git_gives_up_half_way_is_taken_back(world):
    work_to_merge(world)
    at_the_last_file(world, "exit 1")
    assert "checkout is as it was" in world.error("merge", "alice")
    assert_unmerged_then_mergeable(world, lambda: world.git("config", "filter.last.smudge", "cat"))


def test_a_merge_that_was_killed_half_way_can_be_run_again(world):
    work_to_merge(world)
    at_the_last_file(world, f"touch {world.root}/reached && sleep 600")
    merging = world.background("merge", "alice")
    until((world.root / "reached").exists)
    world.reboot()
    merging.communicate()
    assert (world.project / "a").read_text() == "new\n"
    world.git("config", "filter.last.smudge", "cat")
    assert "index.lock" in world.error("merge", "alice")
    (world.project / ".git/index.lock").unlink()
    world.swarm("merge", "alice")
    assert world.git("status", "--porcelain") == " M mine\n"
    assert (world.project / "z").exists()


def test_ctrl_c_does_not_stop_a_merge_half_way(world):
    work_to_merge(world)
    at_the_last_file(world, f"touch {world.root}/reached && until [ -e {world.root}/go ]; do sleep 0.01; done")
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a run in the background inherits deafness
    argv = [sys.executable, "-m", "swarm", "merge", "alice"]
    merging = subprocess.Popen(argv, start_new_session=True, preexec_fn=heed_ctrl_c)
    until((world.root / "reached").exists)
    os.killpg(merging.pid, signal.SIGINT)
    merging.wait()
    (world.root / "go").touch()
    until(lambda: "Swarm-Agent" in world.git("log", "-1", "--format=%B"))
    assert world.git("status", "--porcelain") == " M mine\n"
