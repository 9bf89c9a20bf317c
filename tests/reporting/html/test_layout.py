"""The first screen, narrow screens and color schemes, in headless Chromium."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.browser import (
    BROWSER_MARKS,
    PHONE_WIDTH,
    get_texts,
    is_unobscured,
    wait_for_layout,
)
from tests.support.runs import (
    CORRECT,
    INCORRECT,
    build_audit_report,
    build_record,
    build_report,
)

pytestmark = BROWSER_MARKS

OPEN_DETAILS = "document.querySelectorAll('details').forEach((details) => (details.open = true))"


def build_ranked_report(warnings=(), **robust_counts):
    records = [
        build_record(defense, "pwws", "tae", index, on_perturbed=prediction)
        for defense, robust_count in robust_counts.items()
        for index in range(60)
        for prediction in [CORRECT if index < robust_count else INCORRECT]
    ]
    return build_report(records, warnings)


@pytest.mark.parametrize("width", [PHONE_WIDTH, 1280])
def test_first_screen_leads_with_conclusion(open_report, width):
    report = build_ranked_report(["A long warning. " * 12] * 6, none=5, rsv=30, posterior=43)
    page = open_report(report, width=width)
    assert page.inner_text(".conclusion h2") == "posterior leads rsv by 21.7 points"
    sentence = page.locator(".conclusion p")
    for expected_text in ("95% interval", "words", "60 paired examples"):
        assert expected_text in sentence.inner_text()
    assert is_unobscured(sentence)
    assert page.locator(".warnings li:visible").count() == 2
    page.get_by_text("4 more warnings").click()
    assert page.locator(".warnings li:visible").count() == 6


def test_conclusion_claims_no_lead_without_evidence(open_report):
    page = open_report([build_ranked_report(none=30, rsv=31), build_ranked_report(rsv=30)])
    assert get_texts(page, ".conclusion h2") == [
        "No significant lead between rsv and the bare victim"
    ]
    assert "No comparison" in get_texts(page, ".conclusion")[1]


def test_pooled_run_names_the_seed_of_its_examples(open_report):
    report = build_audit_report()
    seed_reports = (report, build_audit_report(seed=1))
    config = report.config | {"seeds": [0, 1]}
    page = open_report(replace(report, config=config, seed_reports=seed_reports))
    assert "from seed 0 alone. The tables pool 2 seeds." in page.inner_text("#examples")


@pytest.mark.parametrize("width", [PHONE_WIDTH, 1280])
def test_run_name_stays_in_view(open_report, width):
    page = open_report([build_audit_report(), build_ranked_report(none=5, rsv=9)], width=width)
    sample_sizes = page.locator("#overview th:first-child > .detail").all_inner_texts()
    assert sample_sizes == ["4 examples"] * 2 + ["60 examples"] * 2
    for run_number in (1, 2):
        for section in ("accuracy", "curves", "setup"):
            page.evaluate("(id) => (location.hash = id)", f"{section}-{run_number}")
            heading = page.locator(f"#{section}-{run_number} h3")
            assert heading.inner_text().endswith(f"run {run_number}")
            assert is_unobscured(heading)
            assert is_unobscured(page.locator(f"#run-{run_number} .run-header h2"))


@pytest.mark.parametrize("width", [PHONE_WIDTH, 920])
def test_row_identifiers_stay_visible_when_table_scrolls(open_report, width):
    reports = [build_audit_report("sanitize+window:size=40", "textfooler-adjusted") for _ in "ab"]
    page = open_report(reports, width=width)
    page.evaluate(OPEN_DETAILS)
    expected_texts = {
        "#run-1 .costs": ["Attack", "Setting", "textfooler-adjusted", "SAE", "none"],
        "#overview .accuracy": ["Run", "run 1", "none"],
    }
    for selector, texts in list(expected_texts.items())[: 2 if width == PHONE_WIDTH else 1]:
        table = page.locator(selector)
        table.evaluate("(table) => table.parentElement.scrollIntoView({ block: 'center' })")
        wait_for_layout(page)
        assert table.evaluate("({ parentElement: e }) => (e.scrollBy(9999, 0), e.scrollLeft)") > 0
        for text in texts:
            identifier = table.get_by_text(text, exact=True).locator("visible=true").first
            assert is_unobscured(identifier), text
        assert is_unobscured(table.locator("thead th").last)


def test_figure_link_shows_first_record_on_phone(open_report):
    page = open_report(build_audit_report(), width=PHONE_WIDTH)
    page.locator("table.accuracy [data-stage=Audit] a").last.click()
    assert is_unobscured(page.locator("#record-list .original").first)


def test_page_fits_narrow_viewport_and_follows_color_scheme(open_report):
    reports = [build_audit_report("a" * 90, "b" * 90, ["c" * 200]), build_audit_report()]
    reports[0] = replace(reports[0], folder=Path("e" * 90))
    page = open_report(reports, width=PHONE_WIDTH, title="d" * 90)
    page.evaluate(OPEN_DETAILS)
    for width in (PHONE_WIDTH, 320):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    color_script = (
        "[...document.querySelectorAll('h1, .plot text')]"
        ".map((element) => getComputedStyle(element).color)"
    )
    light_colors = set(page.evaluate(color_script))
    page.emulate_media(color_scheme="dark")
    dark_colors = set(page.evaluate(color_script))
    assert len(light_colors) == len(dark_colors) == 1
    assert light_colors != dark_colors
