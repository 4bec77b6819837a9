import base64
import os
import re
from pathlib import Path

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


def test_reading_and_searching(world):
    world.repository(
        {".gitignore": "build/\n", "a.py": "\ufeffone\r\ntwo\r\nthree\r\n", "src/b.py": "Two\n", "c.png": PNG}
    )
    world.write({"build/x.py": "two", "empty": "", "bin": b"\0\1", "latin": b"caf\xe9", "long": "line\n" * 9000})
    os.mkfifo(world.project / "pipe")
    reads = [{"file_path": "a.py"}, {"file_path": str(world.project / "a.py"), "offset": 2, "limit": 1}]
    reads += [{"file_path": name} for name in ("c.png", "empty", "latin", "long", "bin", "src", "gone", "pipe")]
    results = world.run(
        sum((call("Read", **arguments) for arguments in reads), SILENCE),
        call("Glob", pattern="**/*.py") + call("Glob", pattern="*.{py,png}") + call("Glob", pattern="src/*"),
        call("Grep", pattern="two") + call("Grep", pattern="two", output_mode="files_with_matches", **{"-i": True}),
        call("Grep", pattern="--files") + call("Grep", pattern="("),
    )
    whole, part, image, empty, latin, long, *refused = contents(results[:10])
    assert whole == "     1\tone\n     2\ttwo\n     3\tthree" and part.startswith("     2\ttwo\n[There is more")
    assert base64.b64decode(image[0]["source"]["data"]) == PNG and "empty" in empty and "caf\ufffd" in latin
    assert "offset=2001" in long and all(result["is_error"] for result in results[6:10])
    assert [word in text for word, text in zip(["binary", "folder", "No such", "regular"], refused, strict=True)] == [
        True
    ] * 4
    assert contents(results[10:16]) == [
        "a.py\nsrc/b.py",
        "a.py\nc.png",
        "src/b.py",
        "a.py:2:two",
        "a.py\nsrc/b.py",
        "No matches.",
    ]
    assert "regex parse error" in results[16]["content"]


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
    assert "2 times" in results[2]["content"] and "not in the file" in results[3]["content"]
    expected = {
        "hard": b"\xef\xbb\xbf1\r\n\\1\r\n2\r\n\xe9nd",
        "mixed": b"a\r\nb\nc\nd\n",
        "twice": b"y y",
        "whole": b"\xef\xbb\xbfb\r\nc\r\n",
        "new/deep/file": "é\n".encode(),
    }
    assert {name: (world.project / name).read_bytes() for name in expected} == expected
    assert (world.project / "soft").is_symlink() and (world.project / "crlf").stat().st_mode & 0o777 == 0o755


def test_commands(world):
    results = world.run(
        call("Bash", command="cd /; echo out; echo err >&2; exit 3")
        + call("Bash", command="pwd; cat; printf '\\xff'")
        + call("Bash", command="echo begun; sleep 600", timeout=200)
        + call("Bash", command="sleep 600 & echo left")
        + call("Bash", command="seq 100000")
        + call("Bash", command="true")
    )
    failed, fresh, late, left, long, quiet = contents(results)
    assert failed == "out\nerr\n[Exit status 3]" and results[0]["is_error"]
    assert fresh == f"{world.project}\n\ufffd" and left == "left" and quiet == "(no output)"
    assert late.startswith("begun") and "timed out" in late and world.processes() == []
    assert len(long) <= 30_000 and long.startswith("1\n") and long.endswith("100000")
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
    assert "file_path: Field required" in results[0]["content"] and "Yours are: Read" in results[-1]["content"]


def test_reads_of_one_reply_ask_side_by_side_and_writes_in_order(world):
    for name in "ab":
        (world.root / name).write_text(name)
    reads = call("Read", file_path="../a") + call("Read", file_path="../b")
    world.model.script(
        "alice", reads + call("Write", file_path="1", content="") + call("Write", file_path="2", content="")
    )
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.request(count=2)
    for request in reversed(world.team.requests()):
        world.team.approve(request.id)
    for name in "12":
        assert f"Write({name})" in world.request().text and len(world.team.requests()) == 1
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
