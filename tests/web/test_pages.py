"""Each page in a browser."""

import json
from threading import Event

import pytest
from playwright.sync_api import expect

from swarm.testing import call, fail, say
from world import until

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
HOSTILE = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
PAGES = ["", "agent/security-reviewer", "review", "mail", "board", "cost", "report"]


def go(page, tab):
    page.get_by_role("navigation").get_by_role("link", name=tab).click()
    expect(page.locator("nav [aria-current]")).to_contain_text(tab)


def test_on_a_phone_every_page_fits_and_obeys_no_text(world, visit):
    world.repository({"a.py": "x = 1\n"})
    world.swarm("create", "--mode", "acceptEdits", "--no-console")
    steps = say(HOSTILE) + call("Write", file_path="<img>.html", content=HOSTILE), call("Bash", command="touch /<img>")
    world.model.script("security-reviewer", *steps)
    world.team.spawn("security-reviewer", HOSTILE + "x" * 300)
    world.team.add_item(HOSTILE, HOSTILE, owner="user")
    world.request()
    page = visit(**PHONE)
    assert page.locator(".member .name").bounding_box()["height"] < 30
    for name in PAGES:
        page.evaluate(f"location.hash = '/team/project/{name}'")
        expect(page.locator(f".page-{name.partition('/')[0] or 'team'}")).to_be_visible()
        assert name == "cost" or "<img" in page.locator("main").inner_text()
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        expect(page.locator("#link")).to_be_in_viewport()


def test_on_a_phone_enter_breaks_the_line_and_the_page_follows_the_work(world, visit):
    world.model.script("alice", say("line\n\n" * 60), say("more\n\n" * 60 + "The end"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.settle()
    page = visit("/team/project/agent/alice", **PHONE)
    page.get_by_label("Message").press_sequentially("one\ntwo")
    page.get_by_role("button", name="Send").tap()
    expect(page.get_by_text("The end")).to_be_in_viewport()
    expect(page.get_by_text("Woke alice")).to_be_in_viewport()
    assert world.mail("alice")[-1]["text"] == "one\ntwo"


def test_an_agents_page_shows_its_work_and_can_interrupt_and_stop_it(world, visit):
    world.write({"a.py": "x = 1\n"})
    edit = call("Edit", file_path="a.py", old_string="1", new_string="2")
    world.model.script("alice", edit + call("Bash", command="seq -f row%g 30"), say("Never").but(after=Event()))
    world.swarm("create", "--mode", "bypassPermissions", "--no-console")
    world.team.spawn("alice", "Go")
    page = visit("/team/project/agent/alice")
    expect(page.locator(".added code")).to_have_text("x = 2")
    page.get_by_text("Bash(seq").click()
    expect(page.get_by_text("row1\nrow2")).to_be_visible()
    expect(page.locator(".facts")).to_contain_text("mode bypassPermissions")
    world.calls("alice", 2)
    page.get_by_role("button", name="Interrupt").click()
    expect(page.locator("h1 .state")).to_have_text("idle")
    world.settle()
    assert len(world.model.seen("alice")) == 2
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("h1 .state")).to_have_text("stopped")


def test_a_reply_is_shown_while_it_streams(world, visit):
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    page = visit("/team/project/agent/alice")
    world.model.script("alice", say("Begun " + "word " * 4000 + "Ended").but(pause=0.2))
    world.team.send("alice", "Go")
    expect(page.locator(".said")).to_contain_text("Begun")
    assert "Ended" not in page.locator(".said").inner_text()


def test_the_team_page_tells_a_failed_turn_a_finished_subagents_cost_and_what_is_unread(world, visit):
    world.model.script("alice", call("Agent", description="Look", prompt="Look"), fail(401, "authentication_error"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.settle()
    page = visit()
    expect(page.locator(".member .state")).to_have_text("failed")
    expect(page.locator(".member").last).to_contain_text("1 finished subagent$0.0")
    page.get_by_role("button", name="Mark as read").click()
    expect(page.locator(".unread")).to_be_hidden()
    assert world.member("user").unread == 0
    go(page, "Cost")
    expect(page.locator("polygon")).to_have_count(2)
    expect(page.locator("tbody tr")).to_have_count(3)


def test_the_review_takes_a_comment_shows_a_failed_check_and_undoes_and_merges(world, visit):
    world.repository({"a.py": "one = 1\n"})
    world.worktree("alice", "echo 'def two(): pass' >> a.py && git commit -qam 'Add two'")
    world.worktree("bob", "touch $'Icon\\r'")
    world.swarm("merge", "alice", "--check", "echo $((3)) of 7 broke; false", status=1)
    world.settle()
    page = visit("/team/project/review")
    expect(page.locator(".merge pre")).to_have_text("3 of 7 broke")
    expect(page.locator(".added .t-k").first).to_have_text("def")
    page.get_by_label("Comment on line 2").click()
    page.keyboard.type("Name it better")
    page.get_by_role("button", name="Send comment").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert world.mail("alice")[-1]["text"] == "A comment on a.py, line 2:\n> def two(): pass\nName it better"
    world.settle()
    for action in ("Undo", "Redo", "Merge"):
        page.get_by_role("button", name=action).click()
    expect(page.locator("#outcome")).to_contain_text("Merged the work of alice")
    assert "two" in (world.project / "a.py").read_text()
    page.get_by_role("link", name="bob").click()
    expect(page.locator(".file h3")).to_have_text("Icon\\r")
    go(page, "Report")
    expect(page.locator("main")).to_contain_text("Add two (on main)")


def test_all_of_2000_messages_can_be_reached_searched_and_dated(world, team, visit):
    with open(team.inbox_path("ann"), "a") as inbox:
        for number in range(2000):
            stamp = f"2026-03-{1 + number // 100:02}T12:00:00.{number % 100:03}Z"
            inbox.write(json.dumps({"from": "ben", "text": f"note {number}.", "timestamp": stamp}) + "\n")
    team.broadcast("To everyone")
    page = visit("/team/project/mail")
    expect(page.get_by_text("To everyone")).to_have_count(1)
    for newest in range(1950, -1, -50):
        page.get_by_role("link", name="Older messages").click()
        expect(page.locator(".message").first).to_contain_text(f"note {newest}.")
    expect(page.get_by_text("There is nothing older")).to_be_visible()
    expect(page.locator(".message time")).to_contain_text("Mar 1")
    page.get_by_label("Text").fill("NOTE 77")
    page.get_by_label("Until").fill("2026-03-03")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".message .prose")).to_have_text(["note 77."])


def test_right_to_left_mail_is_in_order_and_only_an_override_is_spelt_out(world, team, visit):
    team.send("ben", "הקובץ app.py\u200f מוכן\r\nלבדוק")  # noqa: RUF001 - it is Hebrew
    team.send("ben", "evil\u202egnp.exe")
    page = visit("/team/project/mail")
    assert "evil\\u202egnp.exe" in page.locator("main").inner_text()
    sentence = page.locator(".prose p").last
    assert "\\" not in sentence.inner_text()
    first, last = sentence.evaluate(
        """(p) => [0, p.firstChild.length - 1].map((at) => {
            const range = new Range();
            range.setStart(p.firstChild, at);
            range.setEnd(p.firstChild, at + 1);
            return range.getBoundingClientRect().x;
        })"""
    )
    assert first > last


def test_the_board_adds_and_assigns(world, team, visit):
    page = visit("/team/project/board")
    page.get_by_label("New item").fill("Write the docs")
    page.keyboard.press("Enter")
    page.get_by_label("Owner of item 1").select_option("ben")
    page.get_by_label("Assign item 1").click()
    expect(page.locator("#outcome")).to_contain_text("now ben's")
    expect(page.get_by_label("New item")).to_be_empty()
    assert until(lambda: team.board().items[0].owner) == "ben"
