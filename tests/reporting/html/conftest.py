"""Fixtures that open a report in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from textattack_defenses.reporting.api import write_report


@pytest.fixture(scope="module")
def browser():
    if not (chromium_path := shutil.which("chromium")):
        pytest.skip("requires chromium on the PATH")
    # The default of 5 seconds is too short on a loaded machine.
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens a report. Fail on any error, console message or other request."""
    context = browser.new_context(offline=True)
    page_url = (tmp_path / "report.html").as_uri()
    problems = []
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda message: problems.append(message.text))
    context.on("request", lambda request: request.url == page_url or problems.append(request.url))

    def write_and_open_report(runs, fragment="", width=1280, **options):
        write_report(runs, overwrite=True, **options)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(page_url + fragment)
        return page

    yield write_and_open_report
    context.close()
    assert not problems
