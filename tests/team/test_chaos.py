import os
import random
import re
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil

from swarm import SwarmError
from swarm.testing import call, say
from world import SILENCE, until

ROUNDS = int(os.environ.get("SWARM_SOAK_ROUNDS", 12))
SEED = int(os.environ.get("SWARM_SOAK_SEED", 1))
NAMES = ["lead", "a", "b", "c"]


def test_no_mail_is_lost_or_repeated_whatever_is_killed(world):
    chance, model_chance = random.Random(SEED), random.Random(SEED)

    def agent(request):
        forwards = [call("SendMessage", to="c", message=f"fwd-{n}.") for n in re.findall(r"msg-(\d+)\.", request.new)]
        if request.agent == "a" and forwards:
            return sum(forwards, SILENCE)
        work = call("Bash", command=f"sleep 0.0{model_chance.randint(1, 999)}")
        return model_chance.choice([SILENCE, SILENCE, say("Noted").but(pause=0.002), work])

    world.model.default = agent
    world.swarm("start", "Go", "--mode", "bypassPermissions", "--budget", "100000")
    team = world.team
    for name in NAMES[1:]:
        team.spawn(name)
    sent = {name: [] for name in NAMES}
    numbers = iter(range(10**9))
    victims = ["launcher", "tmux", *NAMES, *NAMES, "a", "c"]
    for round in range(ROUNDS):
        if round % len(victims) == 0:
            chance.shuffle(victims)
        for _ in range(chance.randint(3, 10)):
            name, number = chance.choice(NAMES), next(numbers)
            team.send(name, f"msg-{number}.")
            sent[name].append(str(number))
            time.sleep(chance.random() * 0.02)  # not a wait: it spreads the kills over the agents' states
        victim = victims[round % len(victims)]
        with suppress(ProcessLookupError, psutil.Error, TypeError, ValueError, AttributeError):  # already dead
            if victim == "launcher":
                world.launcher().kill()
            else:
                pid = int(world.tmux("display", "-p", "#{pid}")) if victim == "tmux" else world.member(victim).pid
                os.kill(pid, signal.SIGKILL)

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
    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)
