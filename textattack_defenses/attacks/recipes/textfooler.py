"""TextFooler (Jin, Jin, Zhou and Szolovits, AAAI 2020)."""

from collections.abc import Sequence

import numpy as np
import torch
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder
from textattack.search_methods import GreedyWordSwapWIR
from textattack.shared import AttackedText

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import build_recipe_constraints
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.wordnet import get_parts_of_speech
from textattack_defenses.neural.host_kernels import HostKernels
from textattack_defenses.victims.context import get_or_compute
from textattack_defenses.victims.loading import VictimSource

_NEIGHBOURHOOD = Neighbourhood(50, max_distance=1.0)  # A cosine similarity of at least 0.5.


def build_textfooler(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the greedy attack that orders words by the effect of deleting them.

    A substitution must preserve the part of speech, which comes from WordNet instead of a tagger,
    and the local meaning. The portable resources measure meaning with all-MiniLM-L6-v2, at
    TextAttack's threshold for the Universal Sentence Encoder.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.

    Returns:
        The attack.
    """
    threat_model = threat_model.resolve_synonyms("counterfitted", _NEIGHBOURHOOD)
    swap = SynonymSwap(threat_model, predicate=has_common_part_of_speech)
    constraints = [*build_recipe_constraints(), WindowSimilarity(threat_model)]
    return BoundedAttack(model, threat_model, swap, constraints, GreedyWordSwapWIR("delete"))


def has_common_part_of_speech(word: str, synonym: str) -> bool:
    """Compare parts of speech. As in the authors' code, nouns and verbs count as one.

    Args:
        word: The original word.
        synonym: Its replacement.

    Returns:
        True if the two have a part of speech in common, or if either is missing from WordNet.
    """
    tag_sets = [set(get_parts_of_speech(term).replace("v", "n")) for term in (word, synonym)]
    return not all(tag_sets) or bool(set.intersection(*tag_sets))


class WindowSimilarity(SentenceEncoder):
    """Requires the 15 words around a substitution to stay similar. Shorter texts always pass.

    Args:
        threat_model: The source of the encoder.
    """

    def __init__(self, threat_model: ThreatModel) -> None:
        super().__init__(
            threshold=0.840845057,
            metric="angular",
            compare_against_original=False,
            window_size=15,
            skip_text_shorter_than_window=True,
        )
        self.encoder = threat_model.sentence_encoder

    def encode(self, sentences: Sequence[str]) -> torch.Tensor:
        with HostKernels():
            vectors = get_or_compute(self.encoder, sentences, self.encoder)
        return torch.from_numpy(np.array(vectors))

    def _score_list(self, text: AttackedText, candidates: Sequence[AttackedText]) -> torch.Tensor:
        # TextAttack encodes a short text's candidates and then discards their scores.
        if text.num_words < self.window_size:
            return torch.ones(len(candidates))
        return super()._score_list(text, candidates)
