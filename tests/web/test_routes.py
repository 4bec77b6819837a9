import http.client
import json
import re
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup

from browser import serve
from swarm import MailQuery, Team
from swarm.testing import call
from swarm.web.actions import version_of
from swarm.web.markup import markdown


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


def test_the_token_lasts_in_a_private_file_until_it_is_renewed(world, url):
    assert bearer(serve(world)[1]) == bearer(url)
    assert (world.root / "swarm/web-token").stat().st_mode & 0o777 == 0o600
    renewed = serve(world, "--new-token")[1]
    assert fetch(url, "/status", **bearer(url)).status == 401
    assert fetch(url, "/status", **bearer(renewed)).status == 200


def test_an_agent_cannot_get_the_token(world):
    token = Team.make_web_token()
    path = str(world.root / "swarm/web-token")
    results = world.run(
        call("Read", file_path=path) + call("Bash", command=f"cat {path}"),
        options=["--mode", "acceptEdits"],
        status=None,
    )
    assert [token in str(result) for result in results] == [False, False]
    assert "Only the person" in world.error("web", env={"SWARM_LIFE": "x"})


def test_every_answer_has_a_strict_policy(url):
    for path in ("/", f"/?{urlsplit(url).query}", "/static/main.js", "/status"):
        policy = fetch(url, path).getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy


@pytest.mark.parametrize(("origin", "status"), [("http://evil.example", 403), (None, 101)])
def test_the_socket_is_refused_to_another_origin(url, origin, status):
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    headers |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Origin": origin or f"http://{urlsplit(url).netloc}"}
    assert fetch(url, "/live", **headers).status == status


def test_a_route_takes_any_team_and_says_when_it_is_gone(world, url):
    world.swarm("create", "-t", "other", "--no-console")
    assert json.load(fetch(url, "/status?team=other", **bearer(url)))["team"] == "other"
    world.swarm("delete", "-t", "project")
    for response in (fetch(url, "/status", **bearer(url)), fetch(url, "/send", MAIL, **bearer(url))):
        assert response.status == 409
        assert "project" in json.load(response)["error"]


def test_paging_reaches_each_message_once_and_a_broadcast_is_one(world, team):
    texts = [f"text {number}" for number in range(40)]
    for number, text in enumerate(texts):
        team.route(["ann", "ben", "*", "user"][number % 4], text)
    with open(team.inbox_path("ann"), "a") as inbox:
        inbox.write('not JSON\n{"from": "user", "text": "Caf\\u00e9 \\"by hand\\""}\n')

    def all_pages(count, **query):
        found, before = [], None
        while True:
            page = team.search_mail(MailQuery(before=before, **query), count)
            found += [one.message.text for one in page.found]
            if not (before := page.older):
                return found

    for count in (1, 3, 50):
        assert all_pages(count) == ['Café "by hand"', *reversed(texts)]
    assert all_pages(2, text="TEXT 3", member="ann") == ["text 38", "text 36", "text 34", "text 32", "text 30"]
    assert all_pages(2, text="CAFÉ") == all_pages(2, text='"by') == ['Café "by hand"']


@given(
    st.lists(
        st.sampled_from(["<b>", "```", "\n", "| a ", "|---", "*", "[x](y)", "&lt;", "rm", " ", "#", "\x1b", "~~~"])
    )
)
def test_markdown_loses_no_letter_and_lets_no_markup_through(pieces):
    text = "".join(pieces)
    html = markdown(text)
    assert not re.search(r"<(b|a|img)\b|style=|\x1b", html)
    assert Markup(html).striptags().count("rm") == text.count("rm")


@pytest.mark.parametrize("action", ["merge", "undo"])
def test_work_that_has_changed_since_it_was_shown_is_left_alone(world, action):
    world.repository({"a.py": "one = 1\n"})
    folder = world.worktree("alice", "echo two >> a.py")
    shown, url = version_of(world.team.changes()), serve(world)[1]
    (folder / "unseen").touch()
    assert (
        "since you looked"
        in json.load(fetch(url, f"/agents/alice/{action}", {"version": shown}, **bearer(url)))["error"]
    )


def test_adding_an_item_again_makes_no_second(world, url):
    for _ in range(2):
        assert fetch(url, "/board", {"subject": "Write"}, **bearer(url)).status == 200
    assert len(world.team.board().items) == 1


def test_markdown_keeps_numbers():
    assert "50000" in markdown("|a|b|\n|---|---|\n|users|1|50000|")
    assert re.findall(r'value="(\d)"', markdown("1. a\n5. b\n7. c")) == ["1", "5", "7"]
