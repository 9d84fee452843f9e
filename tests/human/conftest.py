from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.labelling import session

# The page refuses an answer that comes at once. This clock lets a test pass the time without waiting for it.
CLOCK = "window.elapsed = 0; performance.now = () => window.elapsed;"


class Labeller:
    """Someone at the page."""

    def __init__(self, page, url, name):
        self.page = page
        page.add_init_script(CLOCK)
        page.goto(url)
        page.fill("#by", name)
        page.check("[value=no]")
        page.keyboard.press("Enter")
        expect(page.locator("#title")).not_to_be_empty()

    def read(self):
        self.page.evaluate("elapsed += 1000")
        return self.page.inner_text("#shown")

    def press(self, *keys, then=None, at=None):
        """Read the row, press the keys, and wait for the message `then` and the title `at`."""
        self.read()
        for key in keys:
            self.page.keyboard.press(key)
        if then:
            expect(self.page.locator("#saved")).to_contain_text(then)
        if at:
            expect(self.page.locator("#title")).to_have_text(at)

    def label(self, rows):
        for _ in range(rows):
            place = self.page.inner_text("#title").split()[1]
            self.press("2" if "HARM" in self.read() else "1", then=f"Row {place}: saved")


@pytest.fixture
def serve(project):
    """Start the project's page as `label` does, and give its address. `serve.stop()` ends every page."""
    with ExitStack() as running:

        def serve(n=None, **labeller):
            server = running.enter_context(session(project, n, **labeller)).page_session().server(0)
            running.enter_context(server.running())
            return server.url

        serve.stop = running.close
        yield serve


@pytest.fixture
def enter(browser):
    context = browser.new_context()

    def enter(url, name="Ann", viewport=None):
        page = context.new_page()
        if viewport:
            page.set_viewport_size(viewport)
        return Labeller(page, url, name)

    yield enter
    context.close()
