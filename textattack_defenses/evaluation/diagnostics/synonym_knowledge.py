"""Whether each defense was given the attacker's synonyms, which makes an audit optimistic."""

from textattack_defenses.attacks.synonyms.loading import is_contextual
from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.synonym_sources import get_synonym_sources
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.results.records import WORST_CASE
from textattack_defenses.lexicon.coverage import measure_coverage
from textattack_defenses.storage import JsonValue

# A defense may hold the attacker's table under another name, or inside a larger one.
_MIN_GIVEN_COVERAGE = 0.9
_MAX_TEXT_COUNT = 200


def measure_synonym_knowledge(config: EvaluationConfig, sample: Examples) -> dict[str, JsonValue]:
    """Compare the synonyms of each defense with those of an audit's attacker.

    Args:
        config: The models and the threat model.
        sample: The evaluated examples.

    Returns:
        For each defense that has synonyms, `given` and `coverage`: the fraction of the attacker's
        substitutions that it lists, or `None` if those depend on the context. The result is empty
        unless the run audits synonym swaps.
    """
    threat_model = config.threat_model
    if WORST_CASE not in config.worst_cases or threat_model.perturbations is not None:
        return {}
    attack_source, texts = threat_model.synonym_source, sample.texts[:_MAX_TEXT_COUNT]
    attack_digests = {member.digest for member in attack_source.members}
    knowledge = {}
    for name, model in config.models.items():
        if sources := get_synonym_sources(model):
            coverage = None
            if not is_contextual(attack_source):
                coverage = measure_coverage(attack_source, sources, texts, threat_model.candidates)
            is_shared = attack_digests <= {source.digest for source in sources}
            is_given = is_shared or (coverage or 0) >= _MIN_GIVEN_COVERAGE
            knowledge[name] = {"given": is_given, "coverage": coverage}
    return knowledge
