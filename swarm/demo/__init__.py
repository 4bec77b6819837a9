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

GOAL = "The shop gets discounts and totals wrong. Fix both, with tests."
ALICES_FIX, BOBS_FIX = "Make a discount a percentage", "Count quantities in a total"
BOBS_SECOND_FIX = "My test now expects a percentage, and all pass."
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
    return call("Agent", name=name, description=job, prompt=prompt, isolation="worktree", **more)


def _has_landed(request: Request) -> bool:
    return not request.results[-1].get("is_error")


def lead(request: Request) -> Part:
    yield (
        say("*This model is scripted; everything that it does is real.*\nI will see what the tests expect.")
        + call("Read", file_path="test_shop.py")
        + call("Glob", pattern="*.py")
    )
    request = yield (
        say("There are two separate faults. Each teammate gets a worktree of its own.")
        + _hire("alice", "discounts", "Fix discounted() in prices.py, with a test. Tell bob what it returns.")
        + _hire("bob", "the cart", "Fix total() in cart.py, with a test. Show me a plan first.", mode="plan")
    )
    request = yield from _until(request, 'type="plan_approval_request"', remark="The team is at work.")
    verdict = {"type": "plan_approval_response", "request_id": request.request_id, "approve": True}
    request = yield say("Bob's plan is small and right.") + call("SendMessage", to="bob", message=verdict)
    request = yield from _until(request, ALICES_FIX, BOBS_FIX, remark="Waiting for their reports.")
    request = yield say("Both have reported. Work lands only if the tests pass with it.") + call("Merge", name="alice")
    if _has_landed(request):
        request = yield call("Merge", name="bob")
    if "has been sent the output" in request.new:
        request = yield from _until(request, BOBS_SECOND_FIX, remark="Each passed alone, but they fail together.")
        request = yield call("Merge", name="bob")
    ending = "**Both fixes have landed, and all four tests pass.**" if _has_landed(request) else "Not all has landed."
    goodbyes = say("The team can go.")
    for name in ("alice", "bob"):
        goodbyes += call("SendMessage", to=name, message={"type": "shutdown_request", "reason": "The work is done."})
    request = yield goodbyes
    yield from _until(request, "alice has shut down", "bob has shut down", remark="Waiting for them to leave.")
    yield say(f"{ending} {THE_END}")


def _edit(file: str, old: str, new: str) -> Reply:
    return call("Edit", file_path=file, old_string=old, new_string=new)


def _add_test(before: str, name: str, assertion: str) -> Reply:
    following = f"    def {before}("
    return _edit(
        "test_shop.py", following, f"    def {name}(self):\n        self.assertEqual({assertion})\n\n{following}"
    )


def alice(request: Request) -> Part:
    yield call("Read", file_path="prices.py")
    yield (
        say("It subtracts the percentage as if it were cents.")
        + _edit("prices.py", "cents - percent", "cents * (100 - percent) // 100")
        + _add_test("test_a_price", "test_a_discount", "prices.discounted(2000, 10), 1800")
        + call("Bash", command=TESTS)
    )
    yield _tell("bob", "discounted() returns whole cents, rounded down.")
    yield say(f"{ALICES_FIX}\n\nThe tests pass in my worktree.")


def bob(request: Request) -> Part:
    yield call("Read", file_path="cart.py")
    plan = "1. In cart.py, multiply each price by its quantity.\n2. Leave discounts to alice."
    request = yield say("The sum ignores quantities.") + call("ExitPlanMode", plan=plan)
    request = yield from _until(request, "whole cents")
    yield (
        _edit("cart.py", "sum(price for", "sum(price * quantity for")
        + _add_test("test_an_empty_cart", "test_quantities", "cart.total([(500, 3)], 20), 1480")
        + call("Bash", command=TESTS)
    )
    request = yield say(f"{BOBS_FIX}\n\nThe tests pass in my worktree.")
    yield from _until(request, "was not merged")
    yield say("My test expects the old discount.") + _edit("test_shop.py", "1480", "1200") + call("Bash", command=TESTS)
    yield say(BOBS_SECOND_FIX)


class Story:
    def __init__(self, pause: float) -> None:
        self._pause = pause
        self._parts: dict[str, Part] = {}

    def __call__(self, request: Request) -> Reply:
        cast = {"lead": lead, "alice": alice, "bob": bob}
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
        own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env = without_credentials(own) | server.env  # the person's own key is never sent, even to us
        env |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,  # so that it meets none of the person's hooks, and signs nothing
            **{f"GIT_{who}_NAME": "swarm demo" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "swarm@localhost" for who in ("AUTHOR", "COMMITTER")},
        }
        os.environ.clear()
        os.environ.update(env)
        for arguments in (("init", "--initial-branch=main"), ("add", "--all"), ("commit", "--message=Open the shop")):
            _git(project, *arguments)
        settings = Settings(model=DEFAULT_MODEL, mode="acceptEdits", allow=[f"Bash({TESTS})"], check=TESTS)
        team = Team.create_with(settings, None, LeadSpec(GOAL), cwd=project, kind="demo").acting_as(USER)
        try:
            yield team
        finally:
            if team.path.exists():
                team.delete(force=True)


def _git(project: str | Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=project, capture_output=True, text=True, check=True).stdout


def history(team: Team) -> list[str]:
    """The subjects of the sample project's commits, newest first."""
    return _git(team.info.cwd, "log", "--format=%s").splitlines()


def tests_pass(team: Team) -> bool:
    return subprocess.run(TESTS, shell=True, cwd=team.info.cwd, capture_output=True, check=False).returncode == 0


def is_over(team: Team) -> bool:
    if team.member_status(LEAD).state in ("stopped", "crashed"):
        return True
    return any(entry.inbox == USER and THE_END in entry.message.text for entry in team.mail_log().fresh())
