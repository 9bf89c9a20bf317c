"""Class scores through which a stock TextAttack goal observes a model's rejections."""

from collections.abc import Sequence

import numpy as np
from textattack.goal_functions import GoalFunction

from textattack_defenses.attacks.threat_models.criteria import Misclassification
from textattack_defenses.attacks.views import View
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.outputs import ModelOutputs

# In logits. It breaks the tie for a text that is barely above the rejection threshold.
_MIN_MARGIN = 1e-6


class RejectionAdapter(View):
    """A view that scores a rejected text as the true class, so that the search continues.

    Args:
        goal: The goal function whose `model` this view wraps and replaces.
    """

    rejects = False

    def __init__(self, goal: GoalFunction) -> None:
        super().__init__(goal.model)
        self._goal = goal

    def query(self, texts: Sequence[Text]) -> ModelOutputs:
        outputs = self._target.query(texts)
        label = self._goal.ground_truth_output
        margins = Misclassification(label).compute_search_margins(outputs)
        penalized_logits = np.insert(margins, label, _MIN_MARGIN, axis=1)
        return ModelOutputs(np.where(outputs.rejected[:, None], penalized_logits, outputs.logits))

    def get_grad(self, text_input: Text) -> dict[str, object]:
        return self._target.get_grad(text_input)
