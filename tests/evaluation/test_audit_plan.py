from textattack_defenses.evaluation.audit_plan import select_attacks


def test_resumed_audit_keeps_its_vote_counts():
    full_vote_specs = ["adaptive", "pwws", "textfooler", "hla:generations=0,tries=100"]
    assert list(select_attacks(["words"], None, full_vote_specs).values()) == full_vote_specs
    default_attacks = select_attacks(["words"], None)
    assert default_attacks["pwws"] == "pwws:votes=3"
    assert select_attacks(["words"], None, list(default_attacks.values())) == default_attacks
