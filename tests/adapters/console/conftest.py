import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import tool


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright keeps an event loop running in this thread."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def visit(browser):
    """Follows a login link in a new window. Any error in the browser's console fails the test."""
    errors, windows = [], []

    def log_in(link, **options):
        root = link.partition("login")[0]
        windows.append(browser.new_context(base_url=root, **options))
        page = windows[-1].new_page()
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("pageerror", errors.append)
        page.goto(link)
        page.wait_for_url(root)
        return page

    yield log_in
    for window in windows:
        window.close()
    assert not errors


@pytest.fixture
def console(served, visit):
    def log_in(token=served.token, **options):
        return visit(f"{served.url}/console/login#token={token}", **options)

    return log_in
