"""Paired tests over seeds and examples."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from benchmarks.comparison_simulation import Scenario, simulate_scenario
from textattack_defenses.evaluation.results.paired import (
    PairedTest,
    SeedVariance,
    adjust_p_values,
    estimate_pooled_rate,
)

OUTCOME_PAIRS = st.tuples(st.just(2), st.integers(1, 4), st.integers(1, 30)).flatmap(
    lambda shape: arrays(float, shape, elements=st.sampled_from([0, 0.2, 0.6, 1]))
)


def build_test(win_count, loss_count, example_count):
    first, second = np.zeros((2, 1, example_count))
    first[0, :win_count], second[0, win_count : win_count + loss_count] = 1, 1
    return PairedTest(first, second)


def test_one_seed_equals_t_test_with_two_pseudo_examples():
    expected = stats.ttest_1samp([1] * 21 + [-1] * 6 + [0] * 975, 0)
    test = build_test(20, 5, 1000)
    assert test.difference == pytest.approx(0.015)
    assert test.compute_p_value() == pytest.approx(expected.pvalue, rel=1e-3)
    assert test.compute_interval() == pytest.approx(expected.confidence_interval(), rel=1e-3)


@pytest.mark.parametrize("example_count", [5, 20, 60])
def test_exact_false_alarm_rate_is_below_6_percent(example_count):
    rejections = [
        (wins, losses, example_count - wins - losses)
        for wins in range(example_count + 1)
        for losses in range(example_count + 1 - wins)
        if build_test(wins, losses, example_count).compute_p_value() < 0.05
    ]
    for rate in (0.02, 0.1, 0.25, 0.4):
        distribution = stats.multinomial(example_count, [rate, rate, 1 - 2 * rate])
        assert sum(map(distribution.pmf, rejections)) < 0.06


def test_seed_variance_matches_hand_calculation():
    # The seed means are 1/2 and 1, and each of the four residuals is 1/4 in magnitude.
    variance = SeedVariance.from_outcomes(np.array([[1.0, 0.0], [1.0, 1.0]]))
    assert variance == SeedVariance(total=1 / 16, degrees_of_freedom=1, residual=1 / 16)


def test_lead_of_one_lucky_seed_is_not_significant():
    baseline = np.tile(np.arange(1000) < 500, (3, 1)).astype(float)
    lucky = (np.arange(1000) < np.array([[800], [500], [500]])).astype(float)
    steady = np.tile(np.arange(1000) < 600, (3, 1)).astype(float)
    assert PairedTest(lucky, baseline).difference == pytest.approx(0.1)
    assert PairedTest(lucky, baseline).compute_p_value() > 0.3
    assert PairedTest(steady, baseline).compute_p_value() < 1e-6


def test_identical_seeds_do_not_narrow_interval():
    outcomes = (np.arange(50) < 30).astype(float)[None]
    mean, interval = estimate_pooled_rate(np.repeat(outcomes, 5, axis=0))
    assert (mean, interval) == (0.6, pytest.approx(estimate_pooled_rate(outcomes)[1]))


@given(OUTCOME_PAIRS)
def test_interval_contains_estimate_and_agrees_with_p_value(pair):
    test, reverse = PairedTest(*pair), PairedTest(*pair[::-1])
    (low, high), p_value = test.compute_interval(), test.compute_p_value()
    assert -1 <= low <= test.difference <= high <= 1
    assert reverse.compute_interval() == pytest.approx((-high, -low))
    assert (p_value < 0.05) == (low > 0 or high < 0) or math.isclose(p_value, 0.05, rel_tol=1e-6)


def test_holm_correction_matches_hand_calculation():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert adjust_p_values([]) == []


@pytest.mark.slow
def test_compare_keeps_error_rates_under_seed_variance():
    rates = simulate_scenario(Scenario(100, 3, (0.3, 0.3)), trial_count=1000, seed=99)
    assert rates["False alarms"] <= 0.06
    assert min(rates["Lead covered"], rates["Accuracy covered"]) >= 0.93
