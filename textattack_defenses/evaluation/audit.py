"""`audit`: the robustness of each defense against the worst of several attacks."""

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.data.loading import ExampleSource
from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.api import OneOrMany, evaluate, to_named_mapping
from textattack_defenses.evaluation.attackers.loading import AttackSource
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.victims.loading import VictimSource

# HLA's generations only improve the similarity of a success, which changes no accuracy.
_BASE_ATTACKS = {"pwws": "pwws", "textfooler": "textfooler", "hla": "hla:generations=0,tries=100"}


def audit(
    victim: VictimSource,
    test: ExampleSource,
    *,
    attacks: OneOrMany[AttackSource] | None = None,
    threat_model: ThreatModel | None = None,
    worst_case_only: bool = False,
    **options: object,
) -> Report:
    """Run `adaptive` and `attacks`, and add a `worst-case` row for each defense.

    Args:
        victim: Any input of `load_victim`.
        test: Any input of `load_examples`.
        attacks: The attacks to run after `adaptive`. By default PWWS, TextFooler and a short HLA.
        threat_model: The limits of every attack.
        worst_case_only: Whether to omit all other rows, and stop at an example's first success.
        **options: Other keyword arguments of `evaluate`, except `attack_log` and `worst_case`.

    Returns:
        The report.

    Raises:
        InputError: If `attack_log` is passed, or `evaluate` rejects an argument.
    """
    if options.get("attack_log") is not None:
        raise InputError("`attack_log` cannot adapt to a defense. Replay it with evaluate.")
    base_attacks = _BASE_ATTACKS if attacks is None else to_named_mapping(attacks, "attack")
    return evaluate(
        victim,
        test,
        attacks={"adaptive": "adaptive", **base_attacks},
        # Resolved here, so that no recipe defaults to the synonyms of its paper.
        threat_model=(threat_model or ThreatModel()).resolve_synonyms("counterfitted"),
        worst_case="only" if worst_case_only else "also",
        **options,  # type: ignore[arg-type]
    )
