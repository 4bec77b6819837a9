"""Figures that have a target and no peer."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
from itertools import count, pairwise
from statistics import median
from urllib.parse import urlsplit

import psutil

from benchmarks.measuring import cpu_seconds, duration, fresh_world, megabytes, timed
from sshd import SSHD, start_sshd
from swarm import Team
from swarm.ops import board
from swarm.permissions.access import Policy, Roots, Runs
from swarm.permissions.judge import judge
from swarm.state.board import read_board
from swarm.testing import call, say
from swarm_teamfiles.store import find_team
from world import SILENCE, until

USUAL = "ls -la|cat src/m1.py|grep -rn value src|rg value|find . -name '*.py'|git status|git log -5|npm test".split("|")


def files_only(world):
    team = Team.create()
    team.join("ben")
    empty = timed(lambda: world.swarm("status"), 7), timed(lambda: team.send("ben", "x" * 100), 500)
    inbox = team.path / "inboxes/ben.jsonl"
    inbox.write_bytes(inbox.read_bytes() * 200)
    os.sync()
    deep = timed(lambda: world.swarm("status"), 7), timed(lambda: team.send("ben", "x" * 100), 500)
    yield "a synced send: empty inbox, 100,000 deep", "0.25 ms", f"{duration(empty[1])}, {duration(deep[1])}"
    yield "`status`: new team, 100,000 unread", "the same", f"{duration(empty[0])}, {duration(deep[0])}"

    store = find_team()
    person, numbers = store.read().member("user"), count(1)
    for number in range(1000):
        board.add(store, person, f"Item {number}", "A description of a sentence or two. " * 3)
    operations = [
        lambda: board.add(store, person, "One more"),
        lambda: board.update(store, person, str(next(numbers)), status="in_progress"),
        lambda: [(now := read_board(store)), *map(now.public, now.items)],
    ]
    yield "board of 1,000: add, claim, list", "10 ms", ", ".join(duration(timed(one, 30)) for one in operations)

    world.repository({f"src/m{number}.py": "value = 1\n" for number in range(200)})
    place = Roots(world.project, store.paths.home, store.paths.scratch)
    times = [timed(lambda c=c: judge(Runs(c), Policy(), place), 30) for c in [*USUAL, "git diff"]]
    yield (
        "judging eight usual commands: median, slowest",
        "2 ms",
        f"{duration(median(times[:-1]))}, {duration(max(times[:-1]))}",
    )
    yield "judging `git diff`, which asks git what it would show", "2 ms", duration(times[-1])


def lives(world):
    world.model.strict = False  # checking 500 turns would time the server
    world.model.script("alice", *(call("Glob", pattern=str(number)) for number in range(500)))
    world.swarm("create", "--mode", "bypassPermissions", "--budget", "1000")
    team = world.team
    team.spawn("alice", "Go")
    team.wait()
    start = time.monotonic()
    os.kill(world.member("alice").pid, signal.SIGKILL)
    until(lambda: world.mail("user", "member_left"))
    yield "a crash is reported", "1 s", duration(time.monotonic() - start)
    start = time.monotonic()
    team.send("alice", "Wake up")
    yield "restarting an agent of 500 turns, to its request", "0.5 s", duration(world.calls("alice", 502).at - start)

    team.spawn("bob")
    delays = []
    for number in range(1, 11):
        clock = f"sleep 0.3; exec {sys.executable} -Suc 'import os, time; print(time.monotonic()); os._exit(0)'"
        world.model.script("bob", call("Bash", command=clock, run_in_background=True))
        team.send("bob", "Go")
        request = world.calls("bob", 3 * number)
        delays.append(request.at - float(request.new.partition("<result>")[2].partition("<")[0]))
    yield "an ended task reaches its parent's request", "25 ms", duration(median(delays))

    pid = world.member("bob").pid
    time.sleep(2)
    before = cpu_seconds(pid)
    time.sleep(30)
    yield "an idle agent's share of a core", "0.05%", f"{(cpu_seconds(pid) - before) / 30:.3%}"

    line = "Some **words** of a reply, with `code` in it and a list to follow, as models write them.\n- a point\n\n"
    world.model.script("bob", say(line * 320).but(pause=0.0049))  # four characters to a token
    team.send("bob", "Talk")
    shares = []
    for rest in (1, 20):
        time.sleep(rest)
        before = cpu_seconds(pid)
        time.sleep(8)
        shares.append(f"{(cpu_seconds(pid) - before) / 8:.1%}")
    yield "streaming 200 tokens a second: early, 30 s in", "5%", ", ".join(shares)


def long_life(world):
    turns, marks = count(), {}

    def step(request):
        if (turn := next(turns)) % 500 == 0:
            pid = world.member("alice").pid
            marks[turn] = (cpu_seconds(pid), psutil.Process(pid).memory_full_info().uss / 1e6)
        del world.model.requests[:-1]
        return call("Read", file_path="a", limit=turn + 1) if turn < 5000 else SILENCE

    world.write({"a": "A line of text.\n" * 40})
    world.model.window, world.model.default, world.model.strict = 40_000, step, False
    world.swarm("create", "--budget", "1000")
    world.team.spawn("alice", "Go")
    world.team.wait()
    early, late = (duration((marks[end][0] - marks[end - 500][0]) / 500) for end in (1000, 5000))
    yield "CPU time a turn at turn 1,000 and 5,000, compacting", "flat", f"{early}, {late}"
    yield "its own memory then", "flat", f"{marks[1000][1]:.0f} MB, {marks[5000][1]:.0f} MB"


def crowd(world):
    def step(request):
        turns = len(request.body["messages"]) // 2
        if request.agent != "lead" and not turns:
            until(lambda: len(world.model.requests) > 300, 300)  # so that all are alive at once
        return say("Done") if turns >= 19 or request.agent == "lead" else call("Read", file_path="a", limit=turns + 1)

    world.write({"a": "A line of text.\n" * 40})
    world.model.default, world.model.strict = step, False
    world.model.script("lead", sum((call("Agent", name=f"m{number}", prompt="Go") for number in range(300)), SILENCE))
    start, peak = time.monotonic(), 0
    run = subprocess.Popen(
        ["swarm", "run", "Go", "--max-agents", "301", "--budget", "1000"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),
    )
    while run.poll() is None:
        peak = max(peak, megabytes([psutil.Process(run.pid)]))
        time.sleep(0.2)
    assert run.returncode == 0 and len(world.model.requests) > 6000
    yield "300 in-process agents of 20 turns", "600 MB", f"{peak:.0f} MB, in {time.monotonic() - start:.0f} s"


def page(world):
    team = Team.create()
    url = urlsplit(world.background("web", "--port", "0").stdout.readline().strip())
    connection = http.client.HTTPConnection(url.netloc)
    connection.request("GET", f"/events?{url.query}")
    stream, numbers = connection.getresponse(), count()

    def round_trip():
        team.send("user", text := f"event {next(numbers)}")
        while json.dumps(text).encode() not in stream.readline():
            pass

    yield "a send reaches the page's event stream", "100 ms", duration(timed(round_trip, 50))


def remote(world):
    if not SSHD:
        return
    start_sshd(world)
    world.write({"a": "A line of text.\n" * 40})
    world.swarm("create")
    rounds = {}
    for name, options in (("near", ()), ("far", ("--on", "far"))):
        world.model.script(name, *(call("Read", file_path="a", limit=number) for number in range(1, 41)))
        world.swarm("spawn", name, "Go", *options)
        world.settle()
        moments = [request.at for request in world.model.seen(name)]
        rounds[name] = median(later - earlier for earlier, later in pairwise(moments))
    yield "what SSH on loopback adds to a tool call", "10 ms", duration(rounds["far"] - rounds["near"])


def rows():
    yield "figure", "target", "measured"
    for measure in (files_only, lives, long_life, crowd, page, remote):
        with fresh_world() as world:
            yield from measure(world)
