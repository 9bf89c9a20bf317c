"""Queries on a report that is open in a browser."""

import pytest

BROWSER_MARKS = [pytest.mark.slow, pytest.mark.browser]
PHONE_WIDTH = 390


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def get_record_count_text(page):
    return page.locator("#record-count").text_content().split(" of ")[-1]


def get_example_indices(page):
    return [int(text.removeprefix("#")) for text in get_texts(page, ".example-link")]


def get_tally(page):
    return page.locator("#tally button:visible").all_text_contents()


def is_unobscured(locator):
    """Check that an element's centre is in the viewport, and that no other element covers it."""
    return locator.evaluate(
        """(element) => {
            const { x, y, width, height } = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )


def wait_for_layout(page):
    """Wait for two frames, so that resize observers and scroll restoration have run."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
