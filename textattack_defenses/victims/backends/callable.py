"""An arbitrary function or `ModelWrapper` as a victim."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar, Self

import numpy as np
import torch

from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.text.pairs import Text, get_parts, join_parts
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import Scores, to_log_odds, to_log_probabilities

# Large enough for half precision and for probabilities rounded to two decimals.
_SUM_TOLERANCE = 0.03
_PROBE_TEXTS = ("the", "a good film, a great story", "bad news and worse weather, 12 times over")


class CallableVictim(Classifier):
    """A black-box classifier.

    Args:
        score_texts: A function from a list of texts to one row, or one score, per text.
        name: The name in messages and reports.
        label_names: The names of the classes, in order.
        outputs: `"logits"`, `"probabilities"`, or `"sigmoid"` for one independent probability per
            label. By default it is inferred at the first call.

    Raises:
        InputError: If `outputs` has another value.
    """

    # The batch size of TextAttack's goal functions, which a user's model most likely supports.
    max_batch_size: ClassVar[int | None] = 32

    def __init__(
        self,
        score_texts: Callable[[list[Text]], object],
        name: str,
        label_names: Sequence[str] | None = None,
        outputs: str | None = None,
    ) -> None:
        if outputs is not None:
            check_choice("outputs", outputs, ("logits", "probabilities", "sigmoid"))
        super().__init__(getattr(score_texts, "model", score_texts), name, label_names)
        self.wrapped = score_texts
        self.outputs = outputs
        if outputs == "sigmoid":
            self.multi_label_cause = 'has `outputs="sigmoid"`'

    def _compute_raw_scores(self, texts: list[Text]) -> Scores:
        """Call the wrapped model. One score per text becomes a matrix with one column."""
        output = self.wrapped(texts)
        if isinstance(output, torch.Tensor):
            output = output.detach().cpu().double()
        scores = np.asarray(output, dtype=np.float64)
        return scores[:, None] if scores.shape == (len(texts),) else scores

    def _compute_logits(self, texts: list[Text]) -> Scores:
        scores = self._compute_raw_scores(texts)
        if self.multi_label_cause:
            return self._invert_sigmoid(scores, texts) if self.outputs == "sigmoid" else scores
        # A log-probability of minus infinity is a probability of zero, not an error.
        scores = np.where(np.isneginf(scores), to_log_probabilities(np.zeros(1)), scores)
        is_single_score = scores.shape == (len(texts), 1)
        self._check_logits(scores.repeat(2, axis=1) if is_single_score else scores, texts)
        self.outputs = self.outputs or self._infer_output_type(scores, len(get_parts(texts[0])))
        if self.outputs == "logits":
            return np.pad(scores, ((0, 0), (1, 0))) if is_single_score else scores
        is_valid = _is_distribution(scores)
        if not is_valid.all():
            raise self._build_error(
                "was expected to return probabilities, but its scores are not a distribution "
                '(if they are logits, pass `outputs="logits"`)',
                texts[int(is_valid.argmin())],
            )
        return to_log_probabilities(np.hstack([1 - scores, scores]) if is_single_score else scores)

    def _invert_sigmoid(self, scores: Scores, texts: list[Text]) -> Scores:
        is_invalid = (scores < 0) | (scores > 1)
        if scores.shape[:1] == (len(texts),) and is_invalid.any():
            problem = f'has `outputs="sigmoid"`, but returned {scores[is_invalid][0]:g}, not 0 to 1'
            raise self._build_error(problem, texts[int(is_invalid.nonzero()[0][0])])
        return to_log_odds(scores)

    def _infer_output_type(self, scores: Scores, part_count: int) -> str:
        """Infer `outputs`. Probe texts rule out logits that resemble probabilities by chance."""
        if scores.shape[1] == 1 or _is_in_unit_interval(scores).all():
            # A failure on the probe texts is ignored, because the user's texts were scored.
            with suppress(Exception):
                probe_texts = [join_parts([text] * part_count) for text in _PROBE_TEXTS]
                probe_scores = self._compute_raw_scores(probe_texts)
                scores = np.vstack([scores, probe_scores[np.isfinite(probe_scores).all(axis=1)]])
        if _is_distribution(scores).all():
            return "probabilities"
        # Rows of (0, z) are the usual representation of a binary logit.
        is_binary_logit = scores.shape[1] == 2 and not scores[:, 0].any()
        if _is_in_unit_interval(scores).all() and not is_binary_logit:
            problem = (
                "rows between 0 and 1 that do not sum to 1, as a multi-label model does (for one, "
                'pass `outputs="sigmoid"` and `positive_label` to `load_victim`)'
            )
        elif scores.shape[1] == 1 and not (scores % 1).any():
            problem = "one integer per text, which may be a class index"
        else:
            return "logits"
        raise InputError(
            f"The victim {self.name} returns {problem}. Return one probability per class, or the "
            'probability of one label. If the scores are logits, pass `outputs="logits"`.'
        )

    def reseeded(self, seed: int) -> Self:
        if not hasattr(self.wrapped, "reseeded"):
            return self
        model_copy = copy.copy(self)
        model_copy.wrapped = self.wrapped.reseeded(seed)
        return model_copy

    def get_grad(self, text_input: Text) -> object:
        if not hasattr(self.wrapped, "get_grad"):
            raise NotImplementedError(f"The victim {self.name} has no gradients.")
        return self.wrapped.get_grad(text_input)

    def _tokenize(self, inputs: Sequence[Text]) -> object:
        if not hasattr(self.wrapped, "tokenize"):
            raise NotImplementedError(f"The victim {self.name} has no `tokenize` method.")
        return self.wrapped.tokenize(inputs)


def _is_in_unit_interval(scores: Scores) -> np.ndarray:
    return ((scores >= 0) & (scores <= 1 + _SUM_TOLERANCE * (scores.shape[1] > 1))).all(axis=1)


def _is_distribution(scores: Scores) -> np.ndarray:
    sums_to_one = np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE
    return _is_in_unit_interval(scores) & (sums_to_one | (scores.shape[1] == 1))
