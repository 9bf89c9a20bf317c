from dataclasses import replace

import pytest

import textattack_defenses as td
from textattack_defenses.attacks.spliced_text import SplicedText


@pytest.mark.parametrize(("word_count", "expected"), [(0, 1), (3, 1), (7, 2), (100, 29)])
def test_max_changes_rounds_down_to_at_least_one_word(word_count, expected):
    assert td.ThreatModel(max_perturbed=0.29).get_max_changes(word_count) == expected


def test_violations_name_each_exceeded_limit(threat_model):
    original = SplicedText("a good film we saw")
    strict_threat_model = replace(threat_model, query_budget=9, min_similarity=1.0)
    assert threat_model.find_violations(original, SplicedText("a Fine film we saw"), 250) == ()
    assert strict_threat_model.find_violations(original, SplicedText("a fine reel we saw"), 10) == (
        "synonyms",
        "max_perturbed",
        "min_similarity",
        "query_budget",
    )
