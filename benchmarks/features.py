"""Each feature through each interface, at a usual size and at ten times that."""

import asyncio
import http.client
import random
import time
from itertools import count
from statistics import median
from urllib.parse import urlsplit

import mcp
import psutil

from benchmarks.measuring import duration, fresh_world, timed
from benchmarks.teams import Puppets
from swarm.ops import board
from swarm.testing import call
from swarm_teamfiles.store import find_team
from world import BIN, SILENCE, until

COMMANDS = "status|cost|requests|teams|log|inbox --all --as s0|peek lead|broadcast Hi|board list|board add One|"
COMMANDS += "tasks list|changes --diff|rules|doctor"


def populate(world, scale):
    """Usual is 1,000 files, one of 2,000 lines, 8 members, 1,000 messages, 100 items, 50 edits and 20 tasks."""
    chance = random.Random()
    words = [f"{chance.getrandbits(24):x}" for _ in range(5000)]

    def text(lines):
        return "".join(" ".join(chance.choices(words, k=8)) + "\n" for _ in range(lines))

    world.repository(
        {f"src/d{n % 50}/f{n}.py": text(30) for n in range(1000 * scale)} | {"big.txt": text(2000 * scale) + "mark-0\n"}
    )
    world.model.strict = False
    puppets = Puppets(world)
    world.swarm("start", "THE-GOAL", "--mode", "acceptEdits", "--allow", "Bash(true *)", "--budget", "1000")
    puppets.lead_calls.get()
    team, store = world.team, find_team()
    for number in range(8 * scale):
        team.join(f"s{number}")
    for number in range(1000 * scale):
        team.send(f"s{number % 8}", text(3))
    for _ in range(100 * scale):
        board.add(store, store.read().member("user"), text(1), text(4))
    puppets.order(sum((call("Write", file_path=f"new/f{n}", content=text(50)) for n in range(50 * scale)), SILENCE))
    puppets.order(sum((call("Bash", command="true", run_in_background=True) for _ in range(20 * scale)), SILENCE))
    until(lambda: not any(store.paths.tasks.glob("open/*")))
    puppets.order(call("ListPeers"))
    lead = psutil.Process(world.member("lead").pid)
    until(lambda: lead.cpu_percent(0.3) < 5)  # its pane has drawn all that
    return puppets, words[0]


def tools(puppets, word):
    numbers = count()

    def edit():
        number = next(numbers)
        return call("Edit", file_path="big.txt", old_string=f"mark-{number}\n", new_string=f"mark-{number + 1}\n")

    calls = {
        "a round with no work": lambda: call("ListPeers"),
        "Read": lambda: call("Read", file_path="big.txt", limit=100),
        "Edit": edit,
        "Glob": lambda: call("Glob", pattern="**/f1?.py"),
        "Grep": lambda: call("Grep", pattern=word, head_limit=20),
        "Bash `ls`": lambda: call("Bash", command="ls"),
        "Bash `git diff`": lambda: call("Bash", command="git diff --stat; git diff src"),
        "Bash `grep -r`": lambda: call("Bash", command=f"grep -rl {word} src | head"),
        "SendMessage": lambda: call("SendMessage", to="s1", message="Hello"),
        "TaskCreate": lambda: call("TaskCreate", subject="One more"),
        "Agent (a subagent)": lambda: call("Agent", prompt="A job"),
    }
    for name, make in calls.items():
        rounds = [puppets.order(make()) for _ in range(5)]
        assert not rounds[-1][1].results[0].get("is_error"), rounds[-1][1].results
        yield "tool", name, median(request.at - start for start, request in rounds)


async def over_mcp(world):
    calls = {"SendMessage": {"to": "s1", "message": "Hi"}, "ReadInbox": {}, "ListMembers": {}, "TaskList": {}}
    server = mcp.StdioServerParameters(command=str(BIN / "swarm"), args=["mcp", "--as", "s2"], env=world.env)
    found = []
    async with mcp.Client(server) as client:
        for name, arguments in calls.items():
            samples = []
            for _ in range(5):
                start = time.perf_counter()
                await client.call_tool(name, arguments)
                samples.append(time.perf_counter() - start)
            found.append(("MCP", name, median(samples)))
    return found


def web(world):
    url = urlsplit(world.background("web", "--port", "0").stdout.readline().strip())

    def fetch(path, body=None, last=b""):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST" if body else "GET", f"{path}?{url.query}", body)
        response = connection.getresponse()
        while response.readline() != last:
            pass

    yield "web", "/status", timed(lambda: fetch("/status"), 5)
    yield "web", "/send", timed(lambda: fetch("/send", '{"to": "s1", "text": "Hi"}'), 5)
    yield "web", "/events, to the first full picture", timed(lambda: fetch("/events", last=b"event: board\n"), 5)


def measure(scale):
    with fresh_world() as world:
        puppets, word = populate(world, scale)
        yield from tools(puppets, word)
        for command in COMMANDS.split("|"):
            yield (
                "command",
                f"`{command}`",
                timed(lambda command=command: world.swarm(*command.split(), status=None), 3),
            )
        team = world.team
        yield "Python", "status", timed(team.status, 5)
        yield "Python", "broadcast", timed(lambda: team.broadcast("Hi"), 5)
        yield "Python", "receive an inbox", timed(lambda: list(team.receive("s3")))
        yield from asyncio.run(over_mcp(world))
        yield from web(world)


def rows():
    yield "interface", "feature", "usual", "ten times"
    for (interface, feature, usual), (*_, large) in zip([*measure(1)], [*measure(10)], strict=True):
        yield interface, feature, duration(usual), duration(large)
