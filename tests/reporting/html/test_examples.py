"""The list of examples, in headless Chromium."""

from dataclasses import replace

from tests.support import toys
from tests.support.browser import (
    BROWSER_MARKS,
    get_example_indices,
    get_record_count_text,
    get_tally,
    get_texts,
)
from tests.support.runs import (
    CORRECT,
    INCORRECT,
    INJECTION_PAYLOAD,
    add_failure,
    add_filter_metrics,
    build_audit_report,
    build_evasion_report,
    build_record,
    build_report,
)

pytestmark = BROWSER_MARKS


def test_accuracy_link_shows_examples_with_attack_and_defense_edits(open_report):
    page = open_report(build_audit_report())
    row_selector = "table.accuracy tbody tr:nth-child(2)"
    assert get_texts(page, f"{row_selector} .number .value") == ["100.0", "75.0", "50.0", "25.0"]
    assert get_record_count_text(page) == "24 records"
    page.click(f"{row_selector} [data-stage=TAE] a")
    badges = get_texts(page, "#record-list .record-header .badge")
    assert badges == ["Held", "Held", "Broken", "Broken"]
    selectors = ["del.attacker", "ins.attacker", "del.defense", "ins.defense"]
    edits = [get_texts(page, f"#record-list li:first-child {selector}") for selector in selectors]
    assert edits == [["good"], ["estimable"], ["estimable"], ["fine"]]
    assert get_texts(page, "#record-list li:last-child .prediction") == ["✓ pos 90%", "✗ neg 80%"]
    assert get_texts(page, ".plot > title") == ["Audit: the worst case", "TAE: pwws", "SAE: pwws"]


def test_recall_link_shows_respelled_message_between_collapsed_padding(open_report):
    padding = "see you at a quiet lunch " * 50
    message = "\u200b".join("a good film").replace("o", "\N{MATHEMATICAL BOLD SMALL O}")
    report = build_evasion_report(original="a good film", perturbed=f"{padding}{message} {padding}")
    page = open_report(add_filter_metrics(report))
    assert "accuracy" not in page.inner_text("body").lower()
    page.click("table.recall a[href*=worst-case-padding]")
    assert get_record_count_text(page) == "4 records"
    record = page.locator("#record-list li").first
    assert "threat model padding" in record.inner_text()
    assert record.locator(".expand-button").count() == 2
    assert record.locator(".invisible-marker").count() == 10
    assert (
        "g\N{MATHEMATICAL BOLD SMALL O}\N{MATHEMATICAL BOLD SMALL O}d film" in record.inner_text()
    )
    assert "12 invisible or look-alike characters: U+200B, U+1D428" in record.inner_text()


def test_filters_combine_and_clear(open_report):
    page = open_report([build_audit_report(), build_audit_report("rsv")])
    page.select_option("[name=run]", "run 2")
    assert get_record_count_text(page) == "24 records"
    page.fill("[name=search]", "FINE")
    assert get_record_count_text(page) == "6 records"
    page.select_option("[name=only]", "Flagged or rejected")
    assert get_record_count_text(page) == "3 records"
    assert get_tally(page) == ["All 3", "Held 3"]
    page.select_option("[name=setting]", "TAE")
    assert get_record_count_text(page) == "No record matches."
    page.click("#clear-filters")
    assert get_record_count_text(page) == "48 records"
    page.locator(".example-link", has_text="#2").first.click()
    assert get_example_indices(page) == [2] * 6


def test_result_badge_accounts_for_fresh_seeds_and_rejections(open_report):
    rejected = replace(INCORRECT, fresh_labels=(None,) * 5, flagged=True, rejected=True)
    page = open_report(
        build_report(
            [
                build_record(
                    index=0, on_perturbed=replace(INCORRECT, fresh_labels=(1, 0, 1, 0, 0))
                ),
                build_record(index=1, on_perturbed=rejected),
                build_record(index=2, on_original=INCORRECT),
                build_record(index=3, on_original=INCORRECT, outcome="skipped"),
            ]
        )
    )
    expected_badges = ["Held on 2 of 5 seeds", "Held", "Wrong even unattacked", "Not attacked"]
    assert get_texts(page, "#record-list .record-header .badge") == expected_badges
    assert get_texts(page, "#record-list .detector-status") == ["rejected"]


def test_page_escapes_user_supplied_text(open_report):
    sources = {
        "victim": INJECTION_PAYLOAD,
        "dataset": INJECTION_PAYLOAD,
        "label_names": [INJECTION_PAYLOAD, INJECTION_PAYLOAD],
    }
    report = build_audit_report(
        INJECTION_PAYLOAD, INJECTION_PAYLOAD, [INJECTION_PAYLOAD], sources=sources
    )
    records = [
        replace(example, original=INJECTION_PAYLOAD, perturbed=f"{INJECTION_PAYLOAD} <b>")
        for example in report.records
    ]
    page = open_report(
        add_failure(replace(report, records=tuple(records)), INJECTION_PAYLOAD),
        title=INJECTION_PAYLOAD,
    )
    page.click("table.accuracy tbody tr:nth-child(2) [data-stage=SAE] a")
    assert get_record_count_text(page) == "4 records"
    page_state = page.evaluate("[window.hit, document.scripts.length, document.images.length]")
    assert page_state == [None, 2, 0]
    for selector in [
        "h1",
        ".warnings li",
        "tbody .value",
        ".series title",
        ".record-header b",
        ".text-content",
    ]:
        assert INJECTION_PAYLOAD in get_texts(page, selector)
    assert INJECTION_PAYLOAD in page.text_content(".conclusion p")
    assert get_texts(page, ".errors dd")[0].endswith(INJECTION_PAYLOAD)


def test_page_preserves_texts_and_labels_suspicious_characters(open_report):
    pairs = [*zip(toys.EDGE_CASE_TEXTS, toys.EDGE_CASE_TEXTS[1:], strict=False)]
    pairs += [("\U0001f642 good \U0001f642 day", "\U0001f642 fine \U0001f642 \ud800 time")]
    records = [
        build_record(index=index, original=original, perturbed=perturbed)
        for index, (original, perturbed) in enumerate(pairs)
    ]
    page = open_report(
        build_report([*records, build_record(index=99, original=("a", "b"), perturbed=("a", "c"))])
    )
    assert {"U+0435", "U+200B", "U+D800"} <= set(get_texts(page, ".attacked .code-point"))
    page.evaluate("document.querySelectorAll('.code-point').forEach((label) => label.remove())")
    deletion_table = dict.fromkeys([0x200B, 0xD800])
    expected = [text.translate(deletion_table) for pair in pairs for text in pair]
    assert get_texts(page, ".text-content") == [*expected, "a\nb", "a\nc"]


def test_page_collapses_long_text_around_edits(open_report):
    padding = "and so on " * 200
    attacked_text = f"{padding}gr\u0435at {padding}"
    page = open_report(
        build_report([build_record(original=f"{padding}great {padding}", perturbed=attacked_text)])
    )
    assert len(get_texts(page, ".attacked .text-content")[0]) < 800
    assert get_texts(page, "#record-list ins") == ["gr\u0435U+0435at"]
    for _ in range(2):
        page.locator(".attacked .expand-button").first.click()
    assert get_texts(page, ".attacked .text-content")[0].replace("U+0435", "") == attacked_text


def test_page_paginates_twenty_thousand_records(open_report, tmp_path):
    base_report = build_report([build_record(on_perturbed=CORRECT)])
    page = open_report(
        replace(base_report, records=tuple(build_record(index=index) for index in range(20_000)))
    )
    assert get_record_count_text(page) == "20,000 records"
    assert page.locator("*").count() < 2000
    assert (tmp_path / "report.html").stat().st_size < 200 * 20_000
    page.get_by_role("button", name="Next").last.click()
    assert get_example_indices(page) == list(range(20, 40))
    page.fill("[name=search]", "estimable film, part 19999")
    assert get_example_indices(page) == [19999]


def test_search_matches_whole_words_in_any_order(open_report):
    originals = {
        0: "a step towards peace",
        1: "War ends; talks of peace begin",
        2: "flight 711 lands",
        3: "a warning: (c++) costs $5",
        4: "iPhone\u304c\u597d\u304d \u00e9t\u00e9",
        5: "\U0001f642 pea\u200bce",
        711: "nothing else",
    }
    records = [
        build_record(index=index, original=text, perturbed=text)
        for index, text in originals.items()
    ]
    page = open_report(build_report(records))
    for query, expected_indices, expected_marks in [
        ("war", [1], ["War"]),
        ("peace war", [1], ["War", "peace"]),
        ("711", [2, 711], ["711"]),
        ("#711", [711], []),
        ("71", [], []),
        ("war*", [1, 3], ["War", "war"]),
        ('"of peace"', [1], ["of peace"]),
        ('"peace of"', [], []),
        ("(c++) $5", [3], ["(c++)", "$5"]),
        (".*", [], []),
        ("iphone \u597d", [4], ["iPhone", "\u597d"]),
        ("t\u00e9", [], []),
        ("\U0001f642", [5], ["\U0001f642"]),
        ("u+200b", [5], ["U+200B"]),
    ]:
        page.fill("[name=search]", query)
        assert get_example_indices(page) == expected_indices, query
        assert get_texts(page, "mark") == expected_marks, query


def test_search_reveals_match_inside_collapsed_text(open_report):
    text = "and so on " * 100 + "needle " + "and so on " * 100
    page = open_report(build_report([build_record(original=text, perturbed=text)]))
    assert "needle" not in page.inner_text("#record-list")
    page.fill("[name=search]", "needle")
    assert get_texts(page, "mark") == ["needle"]
    assert page.locator(".expand-button").count() == 2


def test_retrieved_text_is_shown_whole(open_report):
    retrieved_text = "the cast is a joy, and the film never drags"
    prediction = replace(CORRECT, restored=retrieved_text)
    page = open_report(build_report([build_record("retrieve", on_perturbed=prediction)]))
    assert get_texts(page, ".restored > *") == ["↳ Replaced", retrieved_text]


def test_text_pair_keeps_its_parts_separate(open_report):
    record = build_record(
        original=("\U0001f642 a man\nsleeps", "he is awake now"),
        perturbed=("\U0001f642 a man\nsleeps", "he is aw\u200bake now"),
        on_perturbed=replace(CORRECT, restored=("\U0001f642 a man\nsleeps", "nobody moves")),
    )
    page = open_report(build_report([record]))
    assert get_texts(page, ".attacker:is(#record-list *)") == ["awake", "awU+200Bake"]
    assert get_texts(page, ".restored ins") == ["nobody moves"]
    separators = page.locator(".pair-separator")
    first_parts = separators.evaluate_all("(all) => all.map((item) => item.previousSibling.data)")
    assert first_parts == ["\U0001f642 a man\nsleeps"] * 3


def test_adjacent_lone_surrogates_get_separate_labels(open_report):
    page = open_report(build_report([build_record(perturbed="a \ud83d" + "\ude42 film")]))
    assert get_texts(page, "#record-list .code-point") == ["U+D83D", "U+DE42"]


def test_unedited_record_states_the_reason(open_report):
    unedited = {"original": "a film", "perturbed": "a film", "on_perturbed": CORRECT}
    records = [
        build_record(attack="worst-case", setting="tae", outcome="failed", **unedited),
        build_record(index=0, outcome="failed", queries=1, **unedited),
        build_record(index=1, outcome="failed", queries=None, **unedited),
        build_record(index=2, outcome="skipped", **unedited),
        build_record(index=3, outcome="skipped", excluded=True, **unedited),
    ]
    page = open_report(build_report(records))
    assert get_texts(page, ".attacked .reason") == [
        "No edit: no attack found a worse text within the threat model.",
        "No edit: the attack returned the original text after 1 query.",
        "No edit: the replayed log has the unchanged text.",
        "Skipped: the bare victim already misclassifies the original.",
        "Skipped: its goal does not apply to this example, as in the target class.",
    ]


def test_unnamed_classes_and_single_counts_use_plain_wording(open_report):
    sources = {"victim": "toy", "dataset": "reviews.csv"}
    report = add_failure(build_report([build_record()], ["Raise `examples`."], sources=sources))
    page = open_report([report, build_audit_report()], "#examples?run=run+1")
    assert "true class 1" in get_texts(page, ".record-header span")
    assert get_texts(page, ".prediction") == ["✓ class 1 90%", "✗ class 0 80%"]
    assert get_texts(page, ".warning-link") == ["1 warning"]
    assert get_texts(page, ".warnings code") == ["examples"]
    assert get_record_count_text(page) == "1 record"
    page.get_by_text("1 example failed with an error", exact=True).click()
    assert page.inner_text(".errors dt") == "#99, none against pwws (SAE)"
    assert page.inner_text(".errors dd") == "'a | pair'\nThe victim raised."
