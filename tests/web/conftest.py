import pytest

from browser import CHROMIUM, chromium, serve


@pytest.fixture
def visit(world):
    """Opens an address of the page, and gives the tab. A script's error or a refusal by the policy fails the test."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    problems = []
    with chromium() as browser:

        def visit(address="/team/project", url=None, context=None, **options):
            page = (context or browser.new_context(**options)).new_page()
            page.on("pageerror", problems.append)
            page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(f"{url or serve(world)[1]}#{address}")
            expect(page.locator("#link")).to_have_text("live")
            return page

        yield visit
    assert problems == []
