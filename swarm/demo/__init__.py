"""The demo's team, and what its scripted model says.

Each part is a generator that is sent the requests of one agent. The parts wait for real mail and read real results, so
the story holds in any order, and when the person says no.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from swarm import LeadSpec, Settings, Team
from swarm.providers import without_credentials
from swarm.testing import Reply, Request, ScriptedServer, call, say
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.schema import DEFAULT_MODEL

GOAL = "The shop's tests fail. Get them passing."
TESTS = f"{Path(sys.executable).name} -m unittest"
THE_END = "That is the end of the demo."
Part = Generator[Reply, Request, None]


def _until(request: Request, *awaited: str, remark: str = "") -> Generator[Reply, Request, Request]:
    """Stay idle until all of this has come."""
    while not all(text in request.text for text in awaited):
        request = yield say(remark) if remark and request.results else Reply()
    return request


def _tell(to: str, text: str) -> Reply:
    return call("SendMessage", to=to, message=text)


def _hire(name: str, job: str, prompt: str, **more: str) -> Reply:
    return call("Agent", name=name, description=job, prompt=prompt, **more)


def lead(request: Request) -> Part:
    yield (
        say("*This model is scripted; everything that it does is real.*\nI will see what the tests expect.")
        + call("Read", file_path="test_shop.py")
        + call("Glob", pattern="*.py")
    )
    request = yield (
        say("There are two separate faults, so I am hiring two teammates to fix them and one to check.")
        + _hire("alice", "discounts", "Fix discounted() in prices.py. Tell bob what it returns, and carol when done.")
        + _hire("bob", "the cart", "Fix total() in cart.py. Show me a plan first. Tell carol when done.", mode="plan")
        + _hire("carol", "testing", "When alice and bob have both written to you, run the tests and report.")
    )
    request = yield from _until(request, 'type="plan_approval_request"', remark="The team is at work.")
    verdict = {"type": "plan_approval_response", "request_id": request.request_id, "approve": True}
    request = yield say("Bob's plan is small and right.") + call("SendMessage", to="bob", message=verdict)
    request = yield from _until(request, "Test report:", remark="Waiting for the tests.")
    goodbyes = say("Carol has reported, so the team can go.")
    for name in ("alice", "bob", "carol"):
        goodbyes += call("SendMessage", to=name, message={"type": "shutdown_request", "reason": "The work is done."})
    request = yield goodbyes
    request = yield from _until(
        request, *(f"{name} has shut down" for name in ("alice", "bob", "carol")), remark="Waiting for them to leave."
    )
    checked = "All three tests pass." if "Test report: all" in request.text else "The tests were not seen to pass."
    yield say(f"**{checked}** Alice made discounts a percentage, and Bob made totals count quantities. {THE_END}")


def alice(request: Request) -> Part:
    yield call("Read", file_path="prices.py")
    fix = {"old_string": "cents - percent", "new_string": "cents * (100 - percent) // 100"}
    yield say("It subtracts the percentage as if it were cents.") + call("Edit", file_path="prices.py", **fix)
    yield _tell("bob", "discounted() returns whole cents, rounded down.") + _tell("carol", "prices.py is ready.")
    yield say("Fixed `discounted()` in prices.py.")


def bob(request: Request) -> Part:
    yield call("Read", file_path="cart.py")
    plan = "1. In cart.py, multiply each price by its quantity.\n2. Leave discounts to alice."
    request = yield say("The sum ignores quantities.") + call("ExitPlanMode", plan=plan)
    request = yield from _until(request, "whole cents")
    yield call("Edit", file_path="cart.py", old_string="sum(price for", new_string="sum(price * quantity for")
    yield _tell("carol", "cart.py is ready.")
    yield say("Fixed `total()` in cart.py.")


def carol(request: Request) -> Part:
    request = yield from _until(request, "prices.py is ready", "cart.py is ready")
    request = yield say("Both are ready. Running the tests needs your permission.") + call("Bash", command=TESTS)
    result = request.results[0]
    passed = not result.get("is_error") and "OK" in result["content"]
    yield say("Test report: all 3 pass." if passed else f"Test report: no pass. {result['content'][-200:]}")


class Story:
    def __init__(self, pause: float) -> None:
        self._pause = pause
        self._parts: dict[str, Part] = {}

    def __call__(self, request: Request) -> Reply:
        cast = {"lead": lead, "alice": alice, "bob": bob, "carol": carol}
        name = request.agent
        try:
            if name in self._parts:
                return self._parts[name].send(request).but(pause=self._pause)
            self._parts[name] = cast[name](request)
            return next(self._parts[name]).but(pause=self._pause)
        except (StopIteration, KeyError):
            asked = 'from="user"' in request.new
            return say("I am only a script, so I cannot take that up.") if asked else Reply()


@contextmanager
def demo_team(pause: float) -> Iterator[Team]:
    """A team that is ready to open. Whatever happens, nothing of it is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="swarm-") as folder, ScriptedServer(Story(pause)) as server:
        project = Path(folder, "demo")
        project.mkdir()
        for file in files(__package__).joinpath("sample").iterdir():
            (project / file.name.removesuffix(".txt")).write_bytes(file.read_bytes())
        env = without_credentials(os.environ) | server.env  # the person's own key is never sent, even to us
        env |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        os.environ.clear()
        os.environ.update(env)
        settings = Settings(model=DEFAULT_MODEL, mode="acceptEdits")
        team = Team.create_with(settings, None, LeadSpec(GOAL), cwd=project, kind="demo").acting_as(USER)
        try:
            yield team
        finally:
            if team.path.exists():
                team.delete(force=True)


def tests_pass(team: Team) -> bool:
    return subprocess.run(TESTS, shell=True, cwd=team.info.cwd, capture_output=True, check=False).returncode == 0


def is_over(team: Team) -> bool:
    if team.member_status(LEAD).state in ("stopped", "crashed"):
        return True
    return any(entry.inbox == USER and THE_END in entry.message.text for entry in team.mail_log().fresh())
