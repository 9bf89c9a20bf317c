import warnings

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.seeds import seed_global_generators


def test_probing_search_uses_no_deprecated_interface(victim):
    threat_model = td.ThreatModel(toys.SYNONYMS)
    swap, search = parts.SynonymSwap(threat_model), parts.ProbingSearch()
    attack = parts.BoundedAttack(victim, threat_model, swap, [], search, goal=parts.ConfirmingGoal)
    with warnings.catch_warnings(action="error", category=FutureWarning), seed_global_generators(0):
        result = attack.attack("a superb film and a dull story", 1)
    assert result.num_queries > 20
