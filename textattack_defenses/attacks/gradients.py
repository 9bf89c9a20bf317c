"""First-order estimates of any word's effect on the margins, from the bare victim's gradients."""

from collections.abc import Sequence

import numpy as np
import torch

from textattack_defenses.attacks.threat_models.criteria import Criterion
from textattack_defenses.data.examples import Examples
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.model import build_trainable_model
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.backends.word_cnn import CNNVictim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import ModelOutputs, Scores

#: The number of alternatives of a criterion that get a gradient, and that a surrogate models.
MAX_TARGET_CLASSES = 3
_LOGIT_STEP = 1e-4


def has_gradients(victim: Classifier) -> bool:
    """Check whether `GradientPrior` supports a victim.

    Args:
        victim: A bare victim.

    Returns:
        True for a Word-CNN or a Hugging Face model.
    """
    return isinstance(victim, CNNVictim | HuggingFaceVictim)


class GradientPrior:
    """Predicts a word's weight as its embedding times the mean gradient over a text's tokens.

    It needs no alignment of words with tokens, so it also covers the words that a defense samples.

    Args:
        victim: A bare victim for which `has_gradients` is true.
        criterion: The source of the margins.
        text: The input at which the gradients are computed.

    Attributes:
        pass_count: The cost: one forward pass, and one backward pass per target class.
    """

    def __init__(self, victim: Classifier, criterion: Criterion, text: Text) -> None:
        assert isinstance(victim, CNNVictim | HuggingFaceVictim)
        victim._set_eval_mode()
        generator = np.random.default_rng(0)
        self._model = model = build_trainable_model(victim, Examples(()), generator, False)
        self._embeddings = model.embeddings.detach()
        # The caller may be in inference mode.
        with torch.inference_mode(False), torch.enable_grad():
            batch = model.encode([text])
            offsets = model.create_offsets(batch).requires_grad_()
            [logits] = model.forward(batch, offsets)
            margins, jacobian = _linearize_margins(victim, criterion, logits)
            targets = np.argsort(-margins)[:MAX_TARGET_CLASSES].tolist()
            self._directions = logits.new_zeros(len(margins), offsets.shape[2])
            for target in targets:
                weights = logits.new_tensor(jacobian[target])
                [gradient] = torch.autograd.grad(logits, offsets, weights, retain_graph=True)
                self._directions[target] = gradient[0].mean(0).nan_to_num(0, 0, 0)
        self._center = self._embeddings[:: max(1, len(self._embeddings) // 256)].float().mean(0)
        self.pass_count = 1 + len(targets)
        victim._add_passes(self.pass_count)

    def __call__(self, words: Sequence[str]) -> Scores:
        """Predict weights.

        Args:
            words: One or more lower-case words.

        Returns:
            A (words, alternatives) matrix of changes in the margins, relative to an average word.
        """
        ids = self._model.tokenize_words(words)
        device = self._embeddings.device
        flat_ids = torch.tensor([i for row in ids for i in row], dtype=torch.long, device=device)
        lengths = torch.tensor(list(map(len, ids)), device=device)
        token_weights = (self._embeddings[flat_ids].float() - self._center) @ self._directions.T
        means = torch.segment_reduce(token_weights, "mean", lengths=lengths, initial=0)
        return means.cpu().double().numpy()


def _linearize_margins(
    victim: Classifier, criterion: Criterion, logits: torch.Tensor
) -> tuple[Scores, Scores]:
    """Return the margins, and their Jacobian by the network's logits from finite differences."""
    steps = _LOGIT_STEP * np.eye(len(logits) + 1, len(logits), -1)
    rows = logits.detach().cpu().double().numpy() + steps
    if victim.operating_point:
        rows = victim.operating_point.shift_logits(ModelOutputs(rows))
    margins = criterion.compute_class_margins(ModelOutputs(rows))
    return margins[0], (margins[1:] - margins[0]).T / _LOGIT_STEP
