import http.client
import json
import shutil
from urllib.parse import urlsplit

import pytest

from swarm.testing import call

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def serve(world):
    server = world.background("web", "--port", "0")
    return server, server.stdout.readline().strip()


def fetch(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    return connection.getresponse()


def mail_events(response, count):
    found = []
    while len(found) < count:
        fields = dict(line.decode().strip().split(": ", 1) for line in iter(response.readline, b"\n"))
        found += [(fields["id"], json.loads(fields["data"])["text"])] if fields["event"] == "mail" else []
    return found


MAIL = {"to": "ben", "text": "hi"}


@pytest.fixture
def url(world, team):
    return serve(world)[1]


def bearer(url):
    return {"Authorization": f"Bearer {url.partition('?token=')[2]}"}


def test_the_page_is_served_on_loopback_under_either_name(url):
    assert url.startswith("http://127.0.0.1:")
    assert fetch(url, f"/?{urlsplit(url).query}", Host="localhost:9999").status == 200


def test_every_request_needs_the_token(world, url):
    assert [fetch(url, path).status for path in ("/", "/events", "/status?token=wrong", "/nothing")] == [401] * 4
    assert fetch(url, "/send", MAIL).status == 401
    assert world.mail("ben") == []
    assert fetch(url, "/send", MAIL, **bearer(url)).status == 200


def test_a_request_with_another_host_or_origin_is_refused(world, url):
    assert fetch(url, "/send", MAIL, Host="evil.example", **bearer(url)).status == 403
    assert fetch(url, "/send", MAIL, Origin="http://evil.example", **bearer(url)).status == 403
    assert world.mail("ben") == []


def test_bad_mail_is_refused(world, url):
    assert fetch(url, "/send", {"to": "ben"}, **bearer(url)).status == 400
    assert "no member" in json.load(fetch(url, "/send", MAIL | {"to": "x"}, **bearer(url)))["error"]
    assert world.mail("ben") == []


def test_a_port_that_is_taken_is_an_error(world, url):
    assert "Port" in world.error("web", "--port", str(urlsplit(url).port))


def test_the_stream_resumes_exactly_even_after_a_restart(world, team):
    server, url = serve(world)
    team.send("ben", "one")
    stream = fetch(url, "/events?" + urlsplit(url).query)
    team.send("ann", "two")
    assert mail_events(stream, 2) == [("1", "one"), ("2", "two")]
    server.terminate()
    server.wait(20)
    team.send("ben", "three")
    _, url = serve(world)
    assert mail_events(fetch(url, "/events?" + urlsplit(url).query, **{"Last-Event-ID": "1"}), 2) == [
        ("2", "two"),
        ("3", "three"),
    ]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.slow
def test_the_page_is_live_answers_requests_and_obeys_no_text(world):
    from playwright.sync_api import expect, sync_playwright  # here, since it is slow to load

    hostile = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
    world.model.script("alice", call("Bash", command="touch made"), call("Bash", command=f"touch '{hostile[:9]}'"))
    world.swarm("create")
    world.team.spawn("alice", hostile)
    world.swarm("board", "add", hostile, "--owner", "user")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        expect.set_options(timeout=30_000)
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto(serve(world)[1])
        expect(page.locator("#members")).to_contain_text("waiting")
        for part in ("#timeline", "#board"):
            expect(page.locator(part)).to_contain_text(hostile)
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#requests")).to_contain_text(hostile[:9])
        page.get_by_label("Reason").fill("Not that")
        page.get_by_role("button", name="Deny").click()
        expect(page.locator("#asking")).to_be_hidden()
        assert "Not that" in world.calls("alice", 3).new
        assert (world.project / "made").exists()
        page.get_by_label("Message").fill("From the page")
        page.get_by_label("Message").press("Enter")
        assert "From the page" in world.calls("alice", 4).new
        world.team.send("user", "x" * 1_000_000, sender="alice")
        expect(page.get_by_role("button", name="Show all")).to_be_visible()
        assert page.title() == "project · swarm"
        assert page.locator("img").count() == 0
        assert problems == []


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.slow
def test_a_double_click_answers_one_request_and_sends_one_message(world):
    from playwright.sync_api import expect, sync_playwright  # here, since it is slow to load

    world.swarm("create", "--no-console")
    for count, (name, command) in enumerate({"alice": "touch made", "bob": "rm -rf data"}.items(), 1):
        world.model.script(name, call("Bash", command=command))
        world.team.spawn(name, "Go")
        world.request(count=count)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.goto(serve(world)[1])
        first, second = (page.get_by_role("button", name="Approve").nth(number) for number in (0, 1))
        aim, place = first.bounding_box(), second.bounding_box()
        first.click()
        expect(page.locator(".answered:not([id])")).to_contain_text("touch made", timeout=30_000)
        page.mouse.click(aim["x"] + aim["width"] / 2, aim["y"] + aim["height"] / 2)
        assert page.get_by_role("button", name="Approve").bounding_box() == place

        page.get_by_label("Message").fill("Once")
        page.evaluate("() => { const send = document.querySelector('#compose button'); send.click(); send.click(); }")
        expect(page.get_by_label("Message")).to_be_empty(timeout=30_000)
        page.get_by_label("Message").fill("Once")
        page.get_by_label("Message").press("Enter")
        expect(page.get_by_label("Message")).to_be_empty(timeout=30_000)
    assert [message["text"] for message in world.mail("alice", "message")] == ["Go", "Once", "Once"]
    assert [request.sender for request in world.team.requests()] == ["bob"]
