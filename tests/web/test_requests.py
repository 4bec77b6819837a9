"""Answering requests in a browser."""

import pytest
from playwright.sync_api import expect

from swarm.testing import call
from world import until

pytestmark = pytest.mark.slow


@pytest.fixture
def two(world):
    world.swarm("create", "--no-console")
    for name, command in {"alice": "touch made", "bob": "rm -rf data"}.items():
        world.model.script(name, call("Bash", command=command))
        world.team.spawn(name, "Go")
        world.request(name)


def aim_at_first(page):
    button = page.get_by_role("button", name="Approve").first
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("gap", [120, 900])
def test_a_double_click_at_human_speed_answers_one_request(world, two, visit, gap):
    page = visit("/")
    aim = aim_at_first(page)
    page.mouse.click(*aim)
    page.wait_for_timeout(gap)
    page.mouse.click(*aim)
    expect(page.locator(".answered")).to_contain_text("Approved by user")
    expect(page.locator(".request")).to_have_count(1)
    page.mouse.click(*aim)  # bob's has only just moved there
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    assert [request.sender for request in world.team.requests()] == ["bob"]


def test_a_click_on_a_request_that_the_shell_has_just_answered_says_so(world, two, visit):
    page = visit()
    aim = aim_at_first(page)

    def deny_first(route):
        world.swarm("deny", "--from", "alice")
        route.continue_()

    page.route("**/requests/*", deny_first)
    page.mouse.click(*aim)
    expect(page.locator("#outcome")).to_contain_text("already denied by user")
    expect(page.locator(".answered")).to_contain_text("Denied by user")
    page.mouse.click(*aim)
    assert [request.sender for request in world.team.requests()] == ["bob"]


def test_the_keyboard_answers_and_a_reason_goes_only_with_a_denial(world, two, visit):
    page = visit()
    aim_at_first(page)
    page.get_by_label("Reason").first.fill("Second thoughts")
    page.locator("h1").click()
    page.keyboard.type("jy")
    until(lambda: page.wait_for_timeout(20) or (world.project / "made").exists())
    page.keyboard.type("jnNot the data\n")
    expect(page.locator("main")).to_contain_text("Denied by user")
    assert "reason" not in world.mail("alice", "permission_response")[0]
    assert world.mail("bob", "permission_response")[0]["reason"] == "Not the data"


def test_always_says_that_it_covers_the_team_and_stays_small(world, visit):
    world.model.script("alice", call("Bash", command="touch " + " ".join(f"file{number}" for number in range(300))))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    page = visit(viewport={"width": 390, "height": 844})
    always = page.get_by_role("button", name="Always, for the team")
    assert always.bounding_box()["height"] + page.locator(".rules").bounding_box()["height"] < 120
    always.click()
    expect(page.locator("#outcome")).to_contain_text("The whole team may now use")


def test_a_new_request_of_any_team_is_rendered_and_told_in_the_title_and_a_notification(world, visit):
    world.swarm("create", "--no-console")
    world.swarm("create", "--no-console", "-t", "quiet")
    page = visit("/team/quiet")
    page.evaluate(
        """() => {
            document.hasFocus = () => false;
            window.told = [];
            window.Notification = class { static permission = "granted"; constructor(...said) { told.push(said); } };
        }"""
    )
    world.model.script("alice", call("ExitPlanMode", plan="# Steps\n1. Move **all** of __init__.py"))
    world.team.spawn("alice", "Go", mode="plan")
    expect(page).to_have_title("(1) quiet · swarm")
    assert [(title, options["body"]) for title, options in page.evaluate("told")] == [
        ("swarm project", "alice has a plan for you")
    ]
    page.get_by_label("all teams").click()
    expect(page.locator(".plan li")).to_have_text("Move all of __init__.py")
    expect(page.locator(".tile").first).to_contain_text("1 waiting")


def test_letters_meant_for_a_reason_whose_request_has_gone_answer_no_other(world, two, visit):
    page = visit()
    aim_at_first(page)
    world.swarm("deny", "--from", "bob")
    expect(page.locator(".answered")).to_be_visible()
    page.locator(".answered").focus()
    page.keyboard.type("risky", delay=100)
    page.wait_for_timeout(600)
    assert [request.sender for request in world.team.requests()] == ["alice"]


def test_on_a_phone_the_start_of_a_tall_request_is_in_sight_and_the_rest_is_announced(world, visit):
    world.model.script("alice", call("Bash", command="touch first" + "\n" * 80 + "rm -rf data"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go\n\n" * 30)
    world.request()
    page = visit("/team/project/agent/alice", viewport={"width": 390, "height": 700})
    expect(page.get_by_text("There is more in this box")).to_be_visible()
    header = page.locator("main header").bounding_box()
    assert page.locator(".question").bounding_box()["y"] >= header["y"] + header["height"]
