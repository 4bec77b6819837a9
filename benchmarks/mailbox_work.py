"""The same mailbox work for either product, run by that product's Python: `mailbox_work.py swarm|clawteam`."""

import json
import multiprocessing
import sys
import time
from statistics import median

TEXT = "The tests in the parser module pass now; please review the change to the tokenizer when you can."

if sys.argv[1] == "swarm":
    from swarm import Team

    team = Team.create("bench")
    for name in ("ann", "ben", "cy", "di"):
        team.join(name)

    def send(to):
        team.send(to, TEXT, sender="ann")

    def receive(name):
        return list(team.receive(name))
else:
    from clawteam.team.mailbox import MailboxManager

    mailbox = MailboxManager("bench")

    def send(to):
        mailbox.send("ann", to, TEXT)

    def receive(name):
        return mailbox.receive(name, limit=10_000)


def write(count):
    for _ in range(count):
        send("cy")


samples = []
for _ in range(2000):
    start = time.perf_counter()
    send("ben")
    samples.append(time.perf_counter() - start)
figures = {"send": median(samples)}

start = time.perf_counter()
assert len(receive("ben")) == 2000
figures["read"] = time.perf_counter() - start

writers = [multiprocessing.get_context("fork").Process(target=write, args=(500,)) for _ in range(8)]
start = time.perf_counter()
for writer in writers:
    writer.start()
for writer in writers:
    writer.join()
figures["writers"] = time.perf_counter() - start
assert len(receive("cy")) == 4000
print(json.dumps(figures))
