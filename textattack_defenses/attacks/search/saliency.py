"""Word importance rankings."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from textattack.search_methods import GreedyWordSwapWIR
from textattack.shared import AttackedText

from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.views import shared_draws
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.outputs import Scores

_SAMPLE_COUNT = 4
# Deletion ranks words better than gradients do, but costs one victim pass per word.
_MAX_DELETIONS = 64


def gradient_saliency(model: Victim, text: AttackedText, seed: int = 0) -> Scores:
    """Compute word saliencies from the **bare victim's** gradients on the inputs that it receives.

    A defense has no gradients. This approximation treats each of its substitutions as the identity,
    and falls back to `text` itself if the defense adds or removes words.

    Args:
        model: A bare or defended model.
        text: The text whose words are scored.
        seed: The attacker's seed for the samples of a voting defense.

    Returns:
        The L1 norm of each word's gradient, summed over the victim's inputs.

    Raises:
        NotImplementedError: If the bare victim has no gradients.
    """
    view = shared_draws(model, _SAMPLE_COUNT, seed) if model.samples_inputs else model
    samples = map(
        SplicedText.from_text, view.get_victim_inputs([text.tokenizer_input])[0][:_SAMPLE_COUNT]
    )
    aligned_samples = [sample for sample in samples if sample.num_words == text.num_words]
    saliencies = np.zeros(text.num_words)
    for sample in aligned_samples or [text]:
        gradient = model.bare.get_grad(sample.tokenizer_input)["gradient"]
        for position, token_indices in sample.align_with_model_tokens(model.bare).items():
            if token_indices:
                saliencies[position] += np.abs(np.mean(gradient[token_indices], axis=0)).sum()
    return saliencies


def rank_positions(goal: ConfirmingGoal, positions: Sequence[int]) -> list[int]:
    """Sort words by their importance to the bare victim, or to the view for a black box.

    Args:
        goal: The goal, initialized with an example. It counts the queries.
        positions: Word indices in the original text.

    Returns:
        `positions` by decreasing importance, or unsorted if the budget does not cover the ranking.
    """
    original, model = goal.initial_attacked_text, goal.model
    if len(positions) > _MAX_DELETIONS and (model.exposes_design or model.deterministic):
        with suppress(NotImplementedError):
            saliencies = gradient_saliency(model, original, goal.example_seed)
            return sorted(positions, key=lambda position: -saliencies[position])
    ablated_texts = [original.delete_word_at_index(position) for position in positions]
    outputs = goal.query_view(ablated_texts, model.bare if model.exposes_design else None)
    if len(outputs) < len(positions):
        return list(positions)
    margins = goal.criterion.compute_search_margins(outputs).max(axis=1)
    return [positions[row] for row in np.argsort(-margins, kind="stable")]


class GradientGuidedSearch(GreedyWordSwapWIR):
    """TextAttack's greedy search, with the words in the order of `gradient_saliency`."""

    def __init__(self) -> None:
        super().__init__("gradient")

    def _get_index_order(self, text: AttackedText, max_len: int = -1) -> tuple[list[int], bool]:
        saliencies = gradient_saliency(self.goal_function.model, text)
        _, positions = self.get_indices_to_order(text)
        return sorted(positions, key=lambda position: -saliencies[position]), False
