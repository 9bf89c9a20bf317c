import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks import parts


def test_resubmission_success_matches_binomial_probability(victim):
    # The single vote is incorrect for one of the four synonyms of "good".
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, rate=1, votes=1, seed=0)
    rates = parts.resubmission_success(defense, ["good", "superb"], [1, 1], tries=3, draws=600)
    assert rates == pytest.approx([1 - 0.75**3, 0], abs=0.05)
