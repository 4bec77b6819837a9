"""Time, memory and descriptors stay bounded, whatever one reply asks for."""

import difflib
import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest
from PIL import Image

from swarm.testing import call, say
from swarm.workspace.diffs import diff
from world import BIN, SILENCE, until

MEGABYTE = 1_000_000


def run_limited(world, *steps, open_files=256):
    """Gives the results, and the most memory that the process has had."""
    peaks = []

    def finish(_):
        status = Path(f"/proc/{running.pid}/status")
        peak = status.exists() and re.search(r"VmHWM:\s*(\d+)", status.read_text())
        peaks.append(int(peak[1]) * 1024 if peak else psutil.Process(running.pid).memory_info().rss)
        return say("Done.")

    world.model.strict, world.model.window = False, 10**9
    world.model.script("lead", *steps, finish)
    command = f"ulimit -n {open_files}; exec {BIN}/swarm run Go --mode bypassPermissions"
    running = subprocess.Popen(["sh", "-c", command], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert running.wait() == 0
    return world.results("lead")[:-1], peaks[0]


def many(count, tool, **arguments):
    """A last call that differs keeps them from counting as a loop."""
    return sum((call(tool, **arguments) for _ in range(count)), SILENCE) + call("ListPeers")


@pytest.mark.slow
def test_reading_huge_files_takes_little_memory(world):
    with open(world.project / "line", "w") as file:
        for _ in range(400):
            file.write("x" * MEGABYTE)
        file.write("\r\nsecond\n")
    world.write({"big": "a line of text\n" * 2 * MEGABYTE})
    results, memory = run_limited(world, call("Read", file_path="line") + many(40, "Read", file_path="big", limit=1))
    assert results[0]["content"].endswith(" [... 399,998,000 more characters: offset=1, column=2001]\n     2\tsecond")
    assert memory < 250 * MEGABYTE


@pytest.mark.slow
def test_hundreds_of_searches_in_one_reply_fit_in_256_descriptors(world):
    world.write({"a": "needle\n"})
    results, _ = run_limited(world, many(200, "Grep", pattern="needle"))
    assert {result["content"] for result in results} == {"a:1:needle"}


@pytest.mark.slow
def test_commands_beyond_the_descriptors_are_refused_and_the_agent_goes_on(world):
    results, _ = run_limited(world, many(100, "Bash", command="sleep 5", run_in_background=True), open_files=128)
    outcomes = {result["content"].split(".")[0].partition(" as task")[0] for result in results}
    assert outcomes == {"Running in the background", "Too many commands are running"}


@pytest.mark.slow
def test_images_beyond_one_request_wait_for_the_next(world):
    Image.frombytes("RGB", (1000, 1000), os.urandom(3_000_000)).save(world.project / "a.png")
    results, _ = run_limited(world, many(30, "Read", file_path="a.png"))
    assert sum(not result.get("is_error") for result in results) == 3


def test_a_replacement_that_would_not_fit_is_refused(world):
    world.write({"a": "a" * MEGABYTE})
    (result,) = world.run(call("Edit", file_path="a", old_string="a", new_string="b" * 9999, replace_all=True))
    assert "over the limit of 32 MB" in result["content"]


SHAPES = {
    "every other line": lambda n: f"old {n}" if n % 2 else f"same {n}",
    "no line is unique": lambda n: "old" if n % 2 else "same",
    "few lines are unique": lambda n: f"anchor {n}" if n % 150 == 0 else "old" if n % 2 else "same",
}


@pytest.mark.parametrize("line", SHAPES.values(), ids=SHAPES)
def test_a_diff_of_half_a_long_file_is_exact_and_gives_difflib_little(line, monkeypatch):
    find, pairs = difflib.SequenceMatcher.set_seqs, []

    def counting(matcher, old, new):
        pairs.append(len(old) * len(new))
        find(matcher, old, new)

    monkeypatch.setattr(difflib.SequenceMatcher, "set_seqs", counting)
    before = "".join(f"{line(n)}\n" for n in range(60_000))
    signs = [text[0] for text in diff(before, before.replace("old", "new"), "f").split("\n")[2:]]
    assert signs.count("-") == signs.count("+") == 30_000
    assert sum(pairs) < 500_000


@pytest.mark.slow
def test_a_change_to_half_of_the_largest_file_takes_bounded_memory(world):
    world.write({"big": "old a\nsame\n" * 2_500_000})
    change = call("Edit", file_path="big", old_string="old", new_string="new", replace_all=True)
    _, memory = run_limited(world, change + call("ListPeers"))
    assert memory < 500 * MEGABYTE
    assert b"old" not in (world.project / "big").read_bytes()


def test_an_interrupt_is_heard_while_a_command_is_being_judged(world):
    """The proof of a search asks rg which files it would read, and this rg takes its time."""
    world.write({".env": "KEY=1"})
    (slow := world.root / "bin").mkdir()
    (slow / "rg").write_text(f"#!/bin/sh\necho $$ > {world.root}/asked\nexec sleep 600\n")
    (slow / "rg").chmod(0o755)
    world.model.script("alice", call("Bash", command="rg KEY"))
    world.swarm("create", "--no-console")
    world.swarm("spawn", "alice", "Go", env={"PATH": f"{slow}:{world.env['PATH']}"})
    pid = int(until(lambda: (world.root / "asked").exists() and (world.root / "asked").read_text()))
    world.team.send("alice", "Stop that", interrupt=True)
    assert "Stop that" in world.calls("alice", 2).new
    os.kill(pid, 0)  # the proof has not ended yet
