import os
import random
import re
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import psutil
import pytest

from swarm import SwarmError
from swarm.testing import call, say
from world import SILENCE, until

ROUNDS = int(os.environ.get("SWARM_SOAK_ROUNDS", 20))
SEED = int(os.environ.get("SWARM_SOAK_SEED", 1))
NAMES = ["lead", "a", "b", "c"]
PADDING = " padding" * 600  # more than is left in a file's last block


def process_of(world, victim):
    with suppress(psutil.Error, ValueError):  # it is dead already
        if victim == "launcher":
            return world.launcher()
        pid = int(world.tmux("display", "-p", "#{pid}")) if victim == "tmux" else world.member(victim).pid
        return pid and psutil.Process(pid)
    return None


def send_signal(process, number):
    with suppress(psutil.Error):
        if process:
            process.send_signal(number)


@pytest.mark.parametrize("with_disk", [False, True], ids=["processes", "processes and disk"])
@pytest.mark.slow
def test_nothing_is_lost_repeated_or_left_whatever_goes_wrong(world, with_disk):
    chance, model_chance, commands = random.Random(SEED), random.Random(SEED), count()
    disk = world.disk(megabytes=32 + ROUNDS) if with_disk else None

    def agent(request):
        forwards = [call("SendMessage", to="c", message=f"fwd-{n}.") for n in re.findall(r"msg-(\d+)\.", request.new)]
        if request.agent == "a" and forwards:
            return sum(forwards, SILENCE)
        number = next(commands)
        hider = "(env -i HOME=$HOME setsid sleep 600 &)"
        work = call("Bash", command=f"echo {number} >> ran; {hider}; sleep 0.0{model_chance.randint(1, 999)}")
        write = call("Write", file_path=f"files/{number}", content=PADDING)
        return model_chance.choice([SILENCE, SILENCE, SILENCE, say("Noted").but(pause=0.002), work, write])

    world.model.default, world.model.window = agent, 10**9
    world.swarm("start", "Go", "--mode", "bypassPermissions", "--budget", "100000")
    team = world.team
    for name in NAMES[1:]:
        team.spawn(name)
    sent = {name: [] for name in NAMES}
    numbers = count()

    def send_some(most, padding=""):
        for _ in range(chance.randint(1, most)):
            name, number = chance.choice(NAMES), next(numbers)
            with suppress(SwarmError):  # a send that fails must leave nothing behind
                team.send(name, f"msg-{number}.{padding}")
                sent[name].append(str(number))
            time.sleep(chance.random() * 0.02)  # not a wait: it spreads the failures over the agents' states

    def for_a_while(undo):
        timer = threading.Timer(0.2 + chance.random(), undo)
        timer.start()
        send_some(5, chance.choice(["", PADDING]))
        timer.join()

    everyone = ["launcher", "tmux", *NAMES]
    failures = [("kill", victim) for victim in [*everyone, *NAMES, "a", "c"]]
    failures = failures[: 6 if with_disk else None] + [("suspend", victim) for victim in everyone]
    failures += [("fill", None), ("fill", "a"), ("fill", "launcher"), ("power", None)] * 2 * with_disk
    for round in range(ROUNDS):
        if round % len(failures) == 0:
            chance.shuffle(failures)
        send_some(8, chance.choice(["", PADDING]) * with_disk)
        failure, victim = failures[round % len(failures)]
        process = victim and process_of(world, victim)
        if failure == "kill":
            send_signal(process, signal.SIGKILL)
        elif failure == "suspend":
            send_signal(process, signal.SIGSTOP)
            for_a_while(lambda process=process: send_signal(process, signal.SIGCONT))
        elif failure == "fill":
            disk.fill()
            send_signal(process, signal.SIGKILL)
            for_a_while(disk.free)
        else:
            world.reboot(disk)
            world.swarm("resume")

    def recovered():
        with suppress(SwarmError):
            world.swarm("resume", status=None)
            team.wait(30)
            return all(world.member(name).state == "idle" for name in NAMES)

    until(recovered, 120)
    for name in NAMES:
        team.send(name, "The last word")
    team.wait(60)
    for name in NAMES:
        assert re.findall(r"msg-(\d+)\.", world.model.seen(name)[-1].text) == sent[name], name
    forwarded = Counter(message["text"] for message in world.mail("c") if message["from"] == "a")
    assert Counter(re.findall(r"fwd-\d+\.", world.model.seen("c")[-1].text)) == forwarded
    assert set(forwarded.values()) <= {1}
    assert set(Counter((world.project / "ran").read_text().split()).values()) == {1}
    written = {f"files/{path.name}": path.read_text() for path in (world.project / "files").iterdir()}
    assert set(written.values()) == {PADDING}
    assert {change["path"] for change in world.json("changes")} == {*written, "ran"}
    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)
