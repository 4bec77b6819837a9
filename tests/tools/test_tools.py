import base64
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.testing import Reply, call
from swarm.workspace.diffs import diff
from world import SILENCE

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def contents(results):
    return [result["content"] for result in results]


@pytest.fixture
def files(world):
    world.repository(
        {".gitignore": "build/\n", "a.py": "\ufeffone\r\ntwo\r\nthree\r\n", "src/b.py": "Two\n", "c.png": PNG}
    )
    world.write({"build/x.py": "two", "empty": "", "bin": b"\0\1", "latin": b"caf\xe9", "long": "line\n" * 9000})
    os.mkfifo(world.project / "pipe")


def reads(*names):
    return sum((call("Read", file_path=name) for name in names), SILENCE)


def test_read_gives_numbered_lines_a_page_at_a_time(world, files):
    second_line = call("Read", file_path=str(world.project / "a.py"), offset=2, limit=1)
    whole, long, part = contents(world.run(reads("a.py", "long") + second_line))
    assert whole == "     1\tone\n     2\ttwo\n     3\tthree"
    assert "offset=2001" in long
    assert part.startswith("     2\ttwo\n[There is more")


def test_read_shows_what_it_can_of_files_that_are_not_plain_text(world, files):
    image, empty, latin = contents(world.run(reads("c.png", "empty", "latin")))
    assert base64.b64decode(image[0]["source"]["data"]) == PNG
    assert "empty" in empty
    assert "caf\u00e9" in latin


def test_read_says_why_it_refuses(world, files):
    causes = {"bin": "binary", "src": "folder", "gone": "No such", "pipe": "regular"}
    for result, cause in zip(world.run(reads(*causes)), causes.values(), strict=True):
        assert result["is_error"]
        assert cause in result["content"]


def test_glob_finds_the_files_that_are_not_ignored(world, files):
    globs = call("Glob", pattern="**/*.py") + call("Glob", pattern="*.{py,png}") + call("Glob", pattern="src/*")
    assert contents(world.run(globs)) == ["a.py\nsrc/b.py", "a.py\nc.png", "src/b.py"]


def test_grep_searches_the_files_that_are_not_ignored(world, files):
    greps = call("Grep", pattern="two") + call("Grep", pattern="two", output_mode="files_with_matches", **{"-i": True})
    assert contents(world.run(greps)) == ["a.py:2:two", "a.py\nsrc/b.py"]


def test_grep_takes_its_pattern_only_as_a_regular_expression(world, files):
    option, broken = contents(world.run(call("Grep", pattern="--files") + call("Grep", pattern="(")))
    assert option == "No matches."
    assert "regex parse error" in broken


def test_edits_keep_every_byte_that_they_do_not_touch(world):
    world.write(
        {
            "crlf": b"\xef\xbb\xbfone\r\ntwo\r\n\xe9nd",
            "mixed": b"a\r\nb\nc\n",
            "twice": "x x",
            "whole": b"\xef\xbb\xbfa\r\n",
        }
    )
    (world.project / "crlf").chmod(0o755)
    os.link(world.project / "crlf", world.project / "hard")
    (world.project / "soft").symlink_to("crlf")
    results = world.run(
        call("Edit", file_path="soft", old_string="one\ntwo", new_string="1\n\\1\n2")
        + call("Edit", file_path="mixed", old_string="c", new_string="c\nd")
        + call("Edit", file_path="twice", old_string="x", new_string="y")
        + call("Edit", file_path="twice", old_string="z", new_string="y")
        + call("Edit", file_path="twice", old_string="x", new_string="y", replace_all=True)
        + call("Read", file_path="whole")
        + call("Write", file_path="whole", content="b\nc\n")
        + call("Write", file_path="new/deep/file", content="é\n")
    )
    assert "2 times" in results[2]["content"]
    assert "not in the file" in results[3]["content"]
    expected = {
        "hard": b"\xef\xbb\xbf1\r\n\\1\r\n2\r\n\xe9nd",
        "mixed": b"a\r\nb\nc\nd\n",
        "twice": b"y y",
        "whole": b"\xef\xbb\xbfb\r\nc\r\n",
        "new/deep/file": "é\n".encode(),
    }
    assert {name: (world.project / name).read_bytes() for name in expected} == expected
    assert (world.project / "soft").is_symlink()
    assert (world.project / "crlf").stat().st_mode & 0o777 == 0o755


def bash(command, **arguments):
    return call("Bash", command=command, **arguments)


def test_a_failed_command_gives_both_streams_and_its_status(world):
    (result,) = world.run(bash("echo out; echo err >&2; exit 3"))
    assert result["content"] == "out\nerr\n[Exit status 3]"
    assert result["is_error"]


def test_each_command_starts_in_the_project_with_no_input(world):
    quiet, fresh = contents(world.run(bash("cd /") + bash("pwd; cat; printf '\\xff'")))
    assert quiet == "(no output)"
    assert fresh == f"{world.project}\n\ufffd"


def test_a_command_that_times_out_gives_what_it_had_printed(world):
    (late,) = contents(world.run(bash("echo begun; sleep 600", timeout=200)))
    assert late.startswith("begun")
    assert "timed out" in late
    assert world.processes() == []


def test_what_a_command_leaves_running_is_not_waited_for(world):
    assert contents(world.run(bash("sleep 600 & echo left"))) == ["left"]
    assert world.processes() == []


def test_long_output_is_cut_in_the_middle_and_kept_in_a_file(world):
    (long,) = contents(world.run(bash("seq 100000")))
    assert len(long) <= 30_000
    assert long.startswith("1\n")
    assert long.endswith("100000")
    assert Path(re.search(r"whole is in (\S+)", long)[1]).read_text().count("\n") == 100_000


def test_wrong_arguments_are_error_results(world):
    wrong = [
        call("Read"),
        call("Read", file_path=3),
        call("Read", file_path="a\0b"),
        call("Read", file_path="a" * 5000),
        call("Edit", file_path="a", old="x"),
        call("Write", file_path=".", content="x"),
        call("Bash", command="echo \0"),
        call("Bash", command="ls", timeout=-1),
        call("Glob", pattern=""),
        call("SendMessage", to="user", message={"type": "permission_response"}),
        call("SendMessage", to="user", message={"type": "shutdown_response", "request_id": "r1", "approve": True}),
        call("SendMessage", to="user", message="x" * 1_100_000),
        call("Agent", name="a b", prompt="x"),
        call("Agent", name="user", prompt="x"),
        call("Teleport", to="mars"),
    ]
    results = world.run(sum(wrong, Reply()))
    assert [result.get("is_error") for result in results] == [True] * len(wrong)
    assert "file_path: Field required" in results[0]["content"]
    assert "Yours are: Read" in results[-1]["content"]


def test_reads_of_one_reply_ask_side_by_side_and_writes_in_order(world):
    for name in "ab":
        (world.root / name).write_text(name)
    writes = call("Write", file_path="1", content="") + call("Write", file_path="2", content="")
    world.model.script("alice", reads("../a", "../b") + writes)
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.request(count=2)
    for request in reversed(world.team.requests()):
        world.team.approve(request.id)
    for name in "12":
        assert f"Write({name})" in world.request().text
        assert len(world.team.requests()) == 1
        world.team.approve(world.request().id)
    assert contents(world.calls("alice", 2).results) == ["     1\ta", "     1\tb", "Created 1.", "Created 2."]


_TEXTS = st.lists(st.sampled_from("abc"), max_size=12)


@given(_TEXTS, _TEXTS, _TEXTS, _TEXTS)
def test_a_diff_turns_the_old_text_into_the_new(start, removed, added, end):
    old, new = start + removed + end, start + added + end
    patched, position = [], 0
    for line in diff(*("".join(f"{line}\n" for line in text) for text in (old, new)), "f").split("\n")[2:]:
        if header := re.fullmatch(r"@@ -(\d+)(,0)?\S* \+(\d+)(,0)?\S* @@", line):
            first = int(header[1]) - (not header[2])
            patched, position = patched + old[position:first], first
            assert len(patched) == int(header[3]) - (not header[4])
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        patched += [line[1:]] * (line[0] != "-")
    assert patched + old[position:] == new
