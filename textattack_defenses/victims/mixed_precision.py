"""Scoring at a reduced precision, with exact rescoring of margins within the error bound."""

from collections.abc import Callable
from typing import Self

import numpy as np

from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.context import QueryContext, use_precision
from textattack_defenses.victims.outputs import Scores
from textattack_defenses.victims.probe_texts import ERROR_PROBE_TEXTS

type ScoreFunction = Callable[[list[Text]], Scores]

_SAFETY_FACTOR = 1.5


class MixedScorer:
    """Rescores the texts whose margin is within 1.5 times the largest error measured so far.

    Args:
        max_error: The initial error of a difference between two logits.
    """

    def __init__(self, max_error: float) -> None:
        self.max_error = max_error

    @classmethod
    def from_probes(cls, score: ScoreFunction) -> Self:
        """Measure the initial error on fixed texts, which count as no victim passes.

        Args:
            score: A function that honours `use_precision`.

        Returns:
            The scorer.
        """
        texts: list[Text] = list(ERROR_PROBE_TEXTS)
        with QueryContext(precision="fastest").activate():
            approximate = score(texts)
        with QueryContext(precision="exact").activate():
            return cls(_get_max_error(approximate, score(texts)))

    def score_texts(self, score: ScoreFunction, texts: list[Text]) -> Scores:
        """Compute logits whose top class is the exact one, unless an error exceeds the bound.

        Args:
            score: A function that honours `use_precision`, and whose error is at most that of one
                text, such as the mean over a text's samples.
            texts: Its inputs.

        Returns:
            One row per text.
        """
        with use_precision("fastest"):
            logits = score(texts)
        margins = np.diff(np.sort(logits)[:, -2:])[:, 0]
        # Each rescored text measures the error again, which may widen the bound.
        while (rows := np.flatnonzero(margins < _SAFETY_FACTOR * self.max_error)).size:
            with use_precision("exact"):
                exact = score([texts[row] for row in rows])
            self.max_error = max(self.max_error, _get_max_error(logits[rows], exact))
            logits[rows], margins[rows] = exact, np.inf
        return logits


def _get_max_error(approximate: Scores, exact: Scores) -> float:
    return float(np.ptp(approximate - exact, axis=1).max())
