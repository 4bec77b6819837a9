"""The page in a browser, while its link to the server is slow, stalled, cut or gone."""

import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from browser import Link, serve
from sshd import SSHD, start_sshd
from world import free_port, until

pytestmark = pytest.mark.slow


def texts(world):
    return [message["text"] for message in world.mail("ann")]


def write(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


@pytest.fixture
def linked(world, team, visit):
    url = serve(world)[1]
    link = Link(urlsplit(url).port)
    yield link, visit(url=url.replace(str(urlsplit(url).port), str(link.port), 1))
    link.close()


def test_the_page_catches_up_after_a_restart_and_a_reload_needs_no_token_in_the_address(world, team, visit):
    server, url = serve(world, port=(port := free_port()))
    page = visit(url=url)
    assert "token" not in page.url
    server.terminate()
    server.wait(20)
    expect(page.locator("#link")).to_have_text("disconnected")
    team.send("ben", "While it was down")
    serve(world, port=port)
    expect(page.locator("main")).to_contain_text("While it was down")
    page.reload()
    expect(page.locator("main")).to_contain_text("While it was down")


def test_a_renewed_token_signs_an_open_page_out(world, team, visit):
    team.send("ben", "Private")
    page = visit()
    serve(world, "--new-token")
    expect(page.locator("#link")).to_have_text("signed out")
    page.reload()
    expect(page.locator("main")).to_contain_text("no valid token")
    assert "Private" not in page.content()


def test_a_send_on_a_stalled_link_says_not_sent_and_arrives_once(world, linked):
    link, page = linked
    write(page, "First")
    expect(page.locator(".outbox")).to_have_text("Delivered to ann.")
    link.flowing.clear()
    write(page, "Second")
    expect(page.locator(".outbox")).to_contain_text("Not sent")
    assert "Delivered" not in page.locator(".outbox").inner_text()
    expect(page.locator("#link")).to_have_text("disconnected")
    link.flowing.set()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator(".outbox")).to_contain_text("ann")
    expect(page.get_by_role("button", name="Retry")).to_be_hidden()
    expect(page.locator("#link")).to_have_text("live")
    assert until(lambda: texts(world)[1:]) == ["Second"]


def test_sending_again_after_a_lost_reply_and_a_reload_makes_one_message(world, linked):
    link, page = linked
    link.loses_replies = True
    write(page, "Once")
    expect(page.locator(".outbox")).to_contain_text("Not sent")
    link.loses_replies = False
    page.reload()
    write(page, "Once")
    expect(page.locator(".outbox")).to_contain_text("already has")
    assert texts(world) == ["Once"]


def test_what_is_typed_after_enter_on_a_slow_link_stays_also_through_a_reload(world, linked):
    link, page = linked
    link.delay = 0.1
    write(page, "First")
    page.keyboard.type("and more", delay=60)
    expect(page.locator(".outbox")).to_have_text("Delivered to ann.")
    world.team.join("cy")
    expect(page.locator("main")).to_contain_text("cy")
    page.keyboard.type("!")
    page.reload()
    expect(page.get_by_label("Message", exact=True)).to_have_value("and more!")
    assert texts(world) == ["First"]


def test_eight_tabs_can_send_and_each_hears_that_the_team_is_deleted(world, team, visit):
    server, url = serve(world)
    tabs = [visit(url=url)]
    tabs += [visit(url=url, context=tabs[0].context) for _ in range(7)]
    write(tabs[-1], "From the last")
    expect(tabs[0].locator("main")).to_contain_text("From the last")
    world.swarm("delete")
    for tab in tabs:
        expect(tab.get_by_role("alert")).to_contain_text("It may have been deleted")
    server.terminate()
    assert "Traceback" not in server.communicate()[1]


@pytest.mark.skipif(not SSHD, reason="needs sshd")
def test_the_page_goes_on_through_an_ssh_forward_that_is_cut_and_restored(world, team, visit):
    start_sshd(world)
    url, near = serve(world)[1], free_port()

    def forward():
        options = ["-N", "-L", f"127.0.0.1:{near}:127.0.0.1:{urlsplit(url).port}", "-o", "PermitLocalCommand=yes"]
        argv = ["ssh", *options, "-o", "LocalCommand=echo up", "far"]
        ssh = world.own(subprocess.Popen(argv, env=world.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        assert ssh.stdout.readline() == b"up\n"
        return ssh

    ssh = forward()
    page = visit(url=f"http://localhost:{near}/?{urlsplit(url).query}")
    ssh.kill()
    expect(page.locator("#link")).to_have_text("disconnected")
    write(page, "Over the cut")
    expect(page.locator(".outbox")).to_contain_text("Not sent")
    team.send("ben", "Meanwhile")
    forward()
    expect(page.locator("main")).to_contain_text("Meanwhile")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".outbox")).to_have_text("Delivered to ann.")
    assert texts(world) == ["Over the cut"]


def test_a_message_that_failed_is_not_put_back_under_another_recipient(world, linked):
    link, page = linked
    link.flowing.clear()
    write(page, "For ann")
    page.get_by_label("To", exact=True).select_option("ben")
    expect(page.locator(".outbox")).to_contain_text("Not sent to ann")
    expect(page.get_by_label("Message", exact=True)).to_be_empty()
