"""Curves of accuracy against victim passes, and their plots."""

from statistics import fmean
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.runs import CORRECT, INCORRECT, build_record
from textattack_defenses.evaluation.results.records import Prediction
from textattack_defenses.reporting.curves import (
    accuracy_against_passes,
    plot_accuracy_against_passes,
)

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"
PREDICTION_STRATEGY = st.lists(st.sampled_from([0, 1, None]), min_size=3, max_size=3).map(
    lambda labels: Prediction((0.5, 0.5), tuple(labels))
)
RECORD_STRATEGY = st.builds(
    build_record,
    outcome=st.sampled_from(["successful", "failed", "skipped"]),
    victim_passes=st.integers(0, 12),
    on_original=PREDICTION_STRATEGY,
    on_perturbed=PREDICTION_STRATEGY,
)


def test_curve_counts_attack_once_cap_reaches_its_cost():
    passes, accuracy = accuracy_against_passes(
        [
            build_record(victim_passes=10),
            build_record(victim_passes=40),
            build_record(victim_passes=100, outcome="failed", on_perturbed=CORRECT),
            build_record(victim_passes=0, outcome="skipped", on_original=INCORRECT),
        ]
    )
    assert passes.tolist() == [0, 10, (10 + 40 + 40) / 3, (10 + 40 + 100) / 3]
    assert accuracy.tolist() == [0.75, 0.5, 0.25, 0.25]


@given(st.lists(RECORD_STRATEGY, max_size=12))
def test_curve_matches_brute_force_definition(records):
    costs = [example.victim_passes for example in records if example.outcome != "skipped"]
    caps = sorted({0, *costs}) if costs else []
    passes, accuracy = accuracy_against_passes(records)
    assert passes == pytest.approx([fmean(min(cost, cap) for cost in costs) for cap in caps])
    assert accuracy == pytest.approx(
        [
            fmean(
                example.accuracy_fresh if example.victim_passes <= cap else example.clean_accuracy
                for example in records
            )
            for cap in caps
        ]
    )


def test_curve_is_empty_and_not_plotted_for_unknown_cost():
    unknown_costs = [build_record(), build_record(victim_passes=None)]
    assert [len(array) for array in accuracy_against_passes(unknown_costs)] == [0, 0]
    assert "replayed" not in plot_accuracy_against_passes({"replayed": unknown_costs})


def test_plot_is_valid_svg_with_markers_at_final_values():
    label = "<script>&\x00"
    robust_record = build_record(victim_passes=1000, on_perturbed=CORRECT)
    root = ElementTree.fromstring(
        plot_accuracy_against_passes({"none": [build_record()], label: [robust_record]})
    )
    ticks = {text.text: text.attrib for text in root.findall(f"{SVG_NAMESPACE}text")}
    end_points = {
        series.findtext(f"{SVG_NAMESPACE}text"): series.find(f"{SVG_NAMESPACE}circle").attrib
        for series in root.iter(f"{SVG_NAMESPACE}g")
    }
    assert list(end_points) == ["none", "<script>&[U+0000]"]
    for end_point, (x_tick, y_tick) in zip(
        end_points.values(), [("10", "0"), ("1,000", "100")], strict=True
    ):
        assert float(end_point["cx"]) == pytest.approx(float(ticks[x_tick]["x"]), abs=0.5)
        assert float(end_point["cy"]) == pytest.approx(float(ticks[y_tick]["y"]), abs=5)


def test_plot_keeps_end_point_that_repeats_earlier_point():
    corrected_record = build_record(
        victim_passes=100_001, on_original=INCORRECT, on_perturbed=CORRECT
    )
    records = [
        build_record(victim_passes=100_000),
        corrected_record,
        build_record(victim_passes=100_002),
    ]
    root = ElementTree.fromstring(plot_accuracy_against_passes({"rsv": records}))
    ticks = {text.text: float(text.get("y", 0)) for text in root.findall(f"{SVG_NAMESPACE}text")}
    assert ticks["50"] < float(root.find(f".//{SVG_NAMESPACE}circle").get("cy")) < ticks["25"]


def test_plot_size_is_bounded_for_many_examples():
    records = [build_record(victim_passes=passes) for passes in range(1, 20_000)]
    assert len(plot_accuracy_against_passes({"rsv": records})) < 20_000
