"""One scripted model drives a lead and eight teammates, in swarm or in Claude Code's agent teams."""

import re
import time
from contextlib import suppress
from queue import Queue
from statistics import median

from benchmarks.measuring import fresh_world, megabytes
from claude_code import install_claude
from swarm.testing import call, say
from world import SILENCE, is_running, until

NAMES = [f"m{number}" for number in range(8)]
CLAUDE = "env CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1 claude"
CLAUDE += " --permission-mode default --teammate-mode tmux THE-GOAL"


class Puppets:
    """Holds the lead in each model call until it is told what to do. Teammates answer at once."""

    def __init__(self, world):
        self.orders, self.lead_calls, self.calls = Queue(), Queue(), []
        world.model.default = self

    def __call__(self, request):
        if not request.tools:
            return say("Aside")
        if "THE-GOAL" in request.text:
            self.lead_calls.put(request)
            return self.orders.get()
        self.calls.append(request)
        if asked := re.search(r'"requestId":\s*"([^"]+)"', request.new):  # Claude Code puts this to the model
            response = {"type": "shutdown_response", "request_id": asked[1], "approve": True}
            return call("SendMessage", to="team-lead", message=response)
        return say("Ready")

    def order(self, reply):
        """Gives the moment of the order, and the lead's next request."""
        start = time.monotonic()
        self.orders.put(reply)
        return start, self.lead_calls.get(timeout=120)

    def first(self, text):
        return next((request.at for request in self.calls if text in request.text), None)


def measure(product):
    """Now and then Claude Code reports a hire that never calls the model. Such a round is not counted."""
    for _ in range(3 if product == "claude" else 0):
        with suppress(AssertionError):
            return _measure(product)
    return _measure(product)


def _measure(product):
    with fresh_world() as world:
        if product == "claude":
            install_claude(world)
            world.env["ENABLE_TOOL_SEARCH"] = "false"  # or SendMessage would cost it a further round
        puppets = Puppets(world)
        world.tmux("new-session", "-d", "-x", "200", "-y", "50", "-s", "terminal", "sleep 3600")
        begun = time.monotonic()
        command = CLAUDE if product == "claude" else "swarm start THE-GOAL"
        world.tmux("respawn-pane", "-k", "-t", "terminal", "-c", str(world.project), f"{command}; sleep 3600")
        until(
            lambda: (
                "lead" in world.panes()
                if product == "swarm"
                else world.tmux("capture-pane", "-p", "-t", "terminal").strip()
            )
        )
        figures = {"pane": time.monotonic() - begun, "cold": puppets.lead_calls.get(timeout=120).at - begun}
        time.sleep(2)

        start, missing = time.monotonic(), NAMES
        while missing:  # Claude Code sometimes fails a hire on its own lock
            hires = [call("Agent", name=name, description="A job", prompt=f"job-{name}.") for name in missing]
            results = puppets.order(sum(hires, SILENCE))[1].results[-len(hires) :]
            missing = [name for name, result in zip(missing, results, strict=True) if result.get("is_error")]
        figures["hire"] = max(until(lambda name=name: puppets.first(f"job-{name}."), 15) for name in NAMES) - start
        time.sleep(3)

        samples = []
        for number in range(16):
            start, _ = puppets.order(
                call("SendMessage", to=NAMES[number % 8], message=f"word-{number}.", summary="A word")
            )
            samples.append(until(lambda number=number: puppets.first(f"word-{number}.")) - start)
            time.sleep(0.31)  # so that the samples do not keep step with a poll
        figures["mail"] = median(samples)
        time.sleep(2)
        figures["memory"] = megabytes(world.processes())

        panes = world.tmux("list-panes", "-a", "-F", "#{pane_pid}").split()
        farewells = [
            call("SendMessage", to=name, message={"type": "shutdown_request", "reason": "Done"}) for name in NAMES
        ]
        start = time.monotonic()
        puppets.orders.put(sum(farewells, SILENCE))
        until(lambda: sum(not is_running(int(pid)) for pid in panes) >= 8)
        figures["shutdown"] = time.monotonic() - start
        return figures
