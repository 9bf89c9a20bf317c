"""Links, the URL fragment, browser history and the keyboard, in headless Chromium."""

from dataclasses import replace
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.browser import (
    BROWSER_MARKS,
    get_example_indices,
    get_record_count_text,
    get_tally,
    get_texts,
    is_unobscured,
    wait_for_layout,
)
from tests.support.runs import (
    CORRECT,
    INCORRECT,
    INJECTION_PAYLOAD,
    add_filter_metrics,
    build_audit_report,
    build_evasion_report,
    build_record,
    build_report,
)

pytestmark = BROWSER_MARKS

TAE_LINK = "table.accuracy tbody tr:nth-child(2) [data-stage=TAE] a"
SEED_DEPENDENT = replace(INCORRECT, fresh_labels=(1, 0, 1, 0, 0))


def build_long_report():
    return build_report([build_record(index=index) for index in range(50)])


def test_view_survives_reload_and_sharing(open_report):
    page = open_report(build_long_report())
    page.fill("[name=search]", "film good")
    page.select_option("[name=order]", "By example")
    page.click("#tally .adversarial")
    page.get_by_role("button", name="Next").first.click()
    page.reload()
    shared_page = page.context.new_page()
    shared_page.goto(page.url)
    for current_page in (page, shared_page):
        wait_for_layout(current_page)
        assert get_example_indices(current_page) == list(range(20, 40))
        assert current_page.input_value("[name=search]") == "film good"
        assert current_page.input_value("[name=order]") == "example"
        assert get_texts(current_page, "[aria-pressed=true]") == ["Broken 50"]
        assert is_unobscured(current_page.locator("#record-count"))


def test_figure_opens_its_examples_in_new_tab(open_report):
    page = open_report(build_audit_report())
    with page.context.expect_page() as page_info:
        page.click(TAE_LINK, modifiers=["ControlOrMeta"])
    page_info.value.wait_for_selector("#record-list li")
    assert get_tally(page_info.value) == ["All 4", "Broken 2", "Held 2"]
    assert get_record_count_text(page) == "24 records"


def test_back_returns_to_list_and_then_to_table(open_report):
    page = open_report(build_audit_report())
    page.click(TAE_LINK)
    page.get_by_role("link", name="#2").click()
    assert get_example_indices(page) == [2] * 6
    page.go_back()
    expect(page.get_by_role("link", name="#2")).to_be_focused()
    assert get_example_indices(page) == [0, 1, 2, 3]
    page.go_back()
    expect(page.locator(TAE_LINK)).to_be_focused()
    expect(page.locator(TAE_LINK)).to_be_in_viewport()
    assert get_record_count_text(page) == "24 records"
    page.go_forward()
    expect(page.locator("#record-count")).to_have_text("4 records")
    expect(page.locator("#record-count")).to_be_in_viewport()


def test_back_restores_scroll_position_in_longer_list(open_report):
    page = open_report(build_long_report())
    link = page.get_by_role("link", name="#19")
    link.click()
    assert get_example_indices(page) == [19]
    page.go_back()
    expect(page.locator("#record-list li")).to_have_count(20)
    expect(link).to_be_in_viewport()


def test_typing_adds_one_history_entry(open_report):
    page = open_report(build_long_report())
    page.locator("[name=search]").press_sequentially("part 12")
    assert get_example_indices(page) == [12]
    page.go_back()
    expect(page.locator("[name=search]")).to_have_value("")
    assert get_record_count_text(page) == "50 records"


def test_section_link_keeps_view(open_report):
    page = open_report(build_audit_report())
    page.click(TAE_LINK)
    view_url = page.url
    page.get_by_role("link", name="Setup").click()
    page.reload()
    page.get_by_role("link", name="Examples", exact=True).click()
    assert (page.url, get_record_count_text(page)) == (view_url, "4 records")


def test_fragment_is_treated_as_text_and_validated(open_report):
    parameters = {"search": INJECTION_PAYLOAD, "defense": INJECTION_PAYLOAD}
    page = open_report(build_long_report(), f"#examples?{urlencode(parameters)}")
    assert page.input_value("[name=search]") == INJECTION_PAYLOAD
    assert "not in this report for: defense." in page.inner_text("#ignored-filters")
    page_state = page.evaluate("[window.hit, document.scripts.length, document.images.length]")
    assert page_state == [None, 2, 0]
    for query, expected_count in [
        ("only=__proto__&order=constructor&page=-3", "1\N{EN DASH}20 of 50 records"),
        ("page=999999999999999999999999&%=%zz", "41\N{EN DASH}50 of 50 records"),
        (f"search={'%5C(' * 50_000}", "No record matches."),
    ]:
        page.evaluate("(query) => (location.hash = `examples?${query}`)", query)
        expect(page.locator("#record-count")).to_have_text(expected_count)


def test_pagination_moves_focus_to_first_new_record(open_report):
    page = open_report(build_long_report())
    page.get_by_role("button", name="Next").last.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="#20")).to_be_focused()
    assert is_unobscured(page.get_by_role("link", name="#20"))
    # The last page disables the button that has the focus.
    page.get_by_role("button", name="Next").first.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="#40")).to_be_focused()


def test_figure_link_moves_focus_to_filters(open_report):
    page = open_report(build_audit_report())
    page.locator(TAE_LINK).press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("[name=search]")).to_be_focused()


def test_clean_figure_lists_each_example_once_without_attack(open_report):
    predictions = [CORRECT, CORRECT, SEED_DEPENDENT, INCORRECT]
    records = [
        build_record("rsv", attack, index=index, on_original=prediction)
        for attack in ("pwws", "ga")
        for index, prediction in enumerate(predictions)
    ]
    page = open_report(build_report(records))
    value = page.locator("table.accuracy [data-stage=Clean] a .value")
    expect(value).to_have_css("text-decoration-line", "underline")
    value.click()
    assert get_texts(page, ".result") == ["Correct", "Correct", "Correct on 2 of 5 seeds", "Wrong"]
    assert get_texts(page, ".row-label") == ["Original"] * 4


def test_every_linked_percentage_equals_tally_of_its_list(open_report):
    records = [
        build_record(
            defense,
            attack,
            "tae",
            index,
            label=index % 2,
            on_original=CORRECT if index < 5 else INCORRECT,
            on_perturbed=CORRECT if index < split_index + len(defense) else INCORRECT,
        )
        for defense in ("none", "a&b")
        for attack, split_index in (("pwws", -1), ("ga", 2))
        for index in range(8)
    ]
    page = open_report([build_report(records), add_filter_metrics(build_evasion_report())])
    results = page.locator("table:not(.origins) a").evaluate_all(
        """(links) => links.map((link) => {
            link.click();
            const count = (selector) => document.querySelectorAll(selector).length;
            const fraction = count(".result:is(.robust, .correct)") / count(".result");
            return [link.querySelector(".value").textContent, (100 * fraction).toFixed(1)];
        })"""
    )
    # Accuracy twice (4 each), classes (8), attacks (6); recall twice (6 each), its attacks (6).
    assert len(results) == 40
    assert [figure for figure, _ in results] == [percentage for _, percentage in results]


def test_origin_table_and_list_agree_on_broken_examples(open_report):
    # Each search reported a success, but only the first two hold on every fresh seed.
    overrides = [{}, {}, {"on_perturbed": SEED_DEPENDENT}, {"on_perturbed": CORRECT}]
    overrides.append({"on_original": INCORRECT})
    records = [
        build_record("rsv", "worst-case", "tae", index, found_by="pwws (tae)", **fields)
        for index, fields in enumerate(overrides)
    ]
    page = open_report(build_report(records))
    page.get_by_text("What found the worst case").click()
    page.click("table.origins a")
    assert get_example_indices(page) == [0, 1]
    assert get_tally(page)[:4] == ["All 5", "Broken 2", "Depends on the seed 1", "Held 1"]
    assert get_texts(page, "table.origins a .value") == ["2"]


def test_certificates_appear_only_beside_covered_attacks(open_report):
    records = [
        build_record("safer", attack, "tae", index, on_perturbed=CORRECT, certified=index < 3)
        for attack in ("pwws", "typos")
        for index in range(4)
    ]
    report = build_report(records)
    uncovered_row = replace(report.rows[1], certified_accuracy=None, threat_model="characters")
    page = open_report(replace(report, rows=(report.rows[0], uncovered_row)))
    assert page.locator(".badge.certified").count() == 3
    assert get_texts(page, "[data-stage=Certified] a .value") == ["75.0"]
    page.click("[data-stage=Certified] a")
    assert get_example_indices(page) == [0, 1, 2]
