"""The page in Chromium, with 32 agents, and with little mail or much."""

import time
from statistics import median

from benchmarks.measuring import duration, fresh_world
from benchmarks.terminal import fill
from browser import CHROMIUM, chromium, serve
from swarm.agent.events import Said
from swarm.state.events import EventLog
from swarm_teamfiles.store import find_team

PAGES = {
    "all teams": ("/", ".tile"),
    "the team": ("/team/project", ".member"),
    "an agent": ("/team/project/agent/m1", ".composer"),
    "mail": ("/team/project/mail", ".message"),
    "a search of all mail": ("/team/project/mail?text=needle", ".empty"),
    "cost": ("/team/project/cost", "table"),
    "the report": ("/team/project/report", ".message"),
}
# Notes when something has been drawn: the frame after a test first holds.
WATCH = """(holds) => window.seen = new Promise((resolve) => {
    const look = () => requestAnimationFrame(holds() ? () => resolve(Date.now()) : look);
    look();
})"""


def time_to_open(browser, url, selector):
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(f"({WATCH})(() => document.querySelector('main {selector}'))")
        started = time.time()
        page.goto(url, wait_until="commit")
        return page.evaluate("seen") / 1000 - started


def time_to_show(browser, url, cause):
    page, samples = browser.new_page(), []
    page.goto(url)
    page.wait_for_selector(".composer")
    for number in range(20):
        text = f"news{number}of{time.time_ns()}"
        page.evaluate(f"() => {{ ({WATCH})(() => document.body.textContent.includes('{text}')); }}")
        page.wait_for_timeout(150)
        started = time.time()
        cause(text)
        samples.append(page.evaluate("seen") / 1000 - started)
    page.close()
    return samples


def measure(messages):
    with fresh_world() as world, chromium() as browser:
        fill(world, messages, agents=32)
        url, team, log = serve(world)[1], world.team, EventLog(find_team("project"), "m1")
        yield "the first visit, to the team", [time_to_open(browser, f"{url}#/team/project", ".member")]
        for name, (address, selector) in PAGES.items():
            yield f"opening {name}", [time_to_open(browser, f"{url}#{address}", selector) for _ in range(3)]
        yield (
            "a send is on screen",
            time_to_show(browser, f"{url}#/team/project", lambda text: team.send("user", text, sender="m1")),
        )
        yield (
            "an agent's event is on screen",
            time_to_show(browser, f"{url}#{PAGES['an agent'][0]}", lambda text: log.append(Said(text))),
        )


def rows():
    yield "figure", "100 messages", "100,000 messages", "the slowest of those"
    if CHROMIUM:
        for (figure, few), (_, many) in zip([*measure(100)], [*measure(100_000)], strict=True):
            yield figure, duration(median(few)), duration(median(many)), duration(max(many))
