"""Selection of the worst attacked text for a model, on seeds that are reserved for it."""

from collections.abc import Iterable

import numpy as np

from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.threat_models.criteria import Criterion
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.views import reseed_model, stop_early
from textattack_defenses.data.examples import Example
from textattack_defenses.evaluation.attackers.base import AttackOutcome
from textattack_defenses.evaluation.results.records import Cell
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import use_seed
from textattack_defenses.victims.outputs import ModelOutputs

_SELECTION_SEED_COUNT = 5


def select_worst_case(
    model: Victim,
    example: Example,
    outcomes: Iterable[tuple[Cell, AttackOutcome, ThreatModel]],
    criterion: Criterion,
    seed: object,
) -> AttackOutcome:
    """Select the text within the threat model that meets its criterion on the most seeds.

    Args:
        model: The attacked model.
        example: The original text, which is a candidate too, and its label.
        outcomes: Each attack's outcome, with the limits that its text must obey. They are consumed
            only until a text succeeds on all seeds.
        criterion: The attacker's goal.
        seed: The value that the selection seeds are derived from.

    Returns:
        The selected text, with the summed cost of the consumed attacks.
    """
    seed_count = 1 if model.deterministic else _SELECTION_SEED_COUNT
    copies = [stop_early(reseed_model(model, seed, index)) for index in range(seed_count)]

    def query_copies(text: Text) -> list[ModelOutputs]:
        with use_seed(seed, text):
            return [model_copy.query([text]) for model_copy in copies]

    def compute_strength(draws: list[ModelOutputs]) -> tuple[float, float]:
        """Return the success rate, and the mean margin that breaks its ties."""
        margins = [criterion.compute_search_margins(draw).max() for draw in draws]
        successes = [criterion.is_success(draw) for draw in draws]
        return float(np.mean(successes)), float(np.mean(margins))

    draws = query_copies(example.text)
    is_excluded = not criterion.is_applicable(draws[0].logits.shape[1])
    if is_excluded or all(criterion.should_skip(draw) & ~draw.rejected for draw in draws):
        return AttackOutcome(example.text, "skipped", None, 0, 0, excluded=is_excluded)
    original = SplicedText.from_text(example.text)
    strengths = {example.text: compute_strength(draws)}
    sources: dict[Text, str] = {}
    query_count = pass_count = 0
    for cell, outcome, threat_model in outcomes:
        query_count += outcome.queries or 0
        pass_count += outcome.victim_passes or 0
        text = outcome.perturbed
        if text in strengths or threat_model.find_violations(
            original, SplicedText.from_text(text), outcome.queries or 0
        ):
            continue
        strengths[text] = compute_strength(query_copies(text))
        sources[text] = f"{cell.attack} ({cell.setting})"
        if strengths[text][0] == 1:
            break
    worst_text = max(strengths, key=strengths.__getitem__)
    status = "successful" if strengths[worst_text][0] > 0.5 else "failed"
    return AttackOutcome(
        worst_text, status, None, query_count, pass_count or None, found_by=sources.get(worst_text)
    )
