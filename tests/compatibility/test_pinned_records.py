"""Regression tests of seeded runs against their pinned records."""

import json

import pytest

from tests.compatibility.pinned_runs import RECORDS_PATH, RUNS, compute_records
from textattack_defenses.attacks.registry import ATTACKS
from textattack_defenses.defenses.registry import DEFENSES

PINNED_RECORDS = [json.loads(line) for line in RECORDS_PATH.read_text().splitlines()]


def approximate_floats(value):
    if isinstance(value, dict):
        return {key: approximate_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximate_floats, value))
    return pytest.approx(value, rel=1e-3, abs=1e-3) if isinstance(value, float) else value


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_seeded_run_matches_pinned_records(name):
    expected = [record for record in PINNED_RECORDS if record["run"] == name]
    assert [{"run": name, **record} for record in compute_records(name)] == approximate_floats(
        expected
    )


def test_pinned_runs_cover_all_attacks_and_defenses():
    names = {name.removeprefix("defenses/").partition(":")[0] for name in RUNS}
    assert names >= {*ATTACKS, *DEFENSES}
