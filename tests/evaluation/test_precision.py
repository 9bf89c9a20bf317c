import pytest

import textattack_defenses as td
from tests.support import tiny_models
from textattack_defenses.evaluation.precision import resolve_steer

MIXED_RUN = {"attacks": {"pwws": {"parts": [{"class": "Misclassification", "steer": "fastest"}]}}}
EXACT_RUN = {"attacks": {"pwws": {"parts": [{"class": "Misclassification"}]}}}


@pytest.mark.parametrize(
    ("precision", "stored_description", "expected"),
    [
        (None, None, None),
        (None, EXACT_RUN, None),
        (None, MIXED_RUN, "fastest"),
        ("mixed", None, "fastest"),
        ("exact", MIXED_RUN, None),
    ],
)
def test_precision_defaults_to_stored_run_or_exact(precision, stored_description, expected):
    victim = tiny_models.build_wide_victim()
    assert resolve_steer(precision, None, victim, stored_description) == expected


def test_mixed_precision_has_no_effect_on_function(victim):
    assert resolve_steer("mixed", None, victim, None) is None


def test_steer_contradicts_exact_precision(victim):
    with pytest.raises(td.InputError, match="contradicts"):
        resolve_steer("exact", "int8", victim, None)
