"""Word-level Differential Reaction (Mosca, Agarwal, Rando Ramirez and Groh, ACL 2022)."""

import math
from collections.abc import Iterable
from itertools import batched, chain, pairwise
from pathlib import Path

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict
from textattack_defenses.defenses.detection.boosted_trees import BoostedTrees
from textattack_defenses.defenses.detection.detector import Detector
from textattack_defenses.defenses.masks import get_mask_token
from textattack_defenses.errors import InputError
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import TokenizedText
from textattack_defenses.victims.outputs import Scores

_LOWEST_COUNT = 16
_QUANTILES = (0.25, 0.5, 0.75, 0.9, 1.0)
# A longer text is masked in half as many spans, and the other passes subdivide some of those.
_MAX_MASK_COUNT = 128
_MAX_SUBSPAN_COUNT = 8
# The trees of release 0.1.0 were fitted on this many spans, without subdivision.
_RELEASE_SPAN_COUNT = 512
_BATCH_SIZE = 128
_MAX_CLEAN_TEXT_COUNT = 1000
_TREES_FILE = "trees.npz"


class WDR(Detector):
    """Mask each word in turn, and classify a text as adversarial from the victim's reactions.

    A reaction is the logit margin of the originally predicted class over the best other class.
    Masking a word that an attacker substituted tends to make it negative.

    The paper passes all reactions, sorted and padded with zeros, to XGBoost. Here the features are
    the lowest 16, five quantiles and the unmasked margin, which a few hundred adversarial examples
    suffice to fit, and the trees start from a logistic regression. A text of over 128 words is
    masked in 64 spans, and those with the lowest reactions are subdivided. That takes at most 129
    passes, so the cost is linear in the text's length.

    The constructor is that of `Detector`.
    """

    key = "wdr"
    learns_from_attacks = True
    texts_to_attack = 500
    _subdivides_spans = True

    def compute_reactions(self, text: Text) -> Scores:
        """Compute the bare victim's margins for a text.

        Args:
            text: A string, or a tuple of strings for a pair.

        Returns:
            The margin on the text, followed by the margin with each word or span masked.
        """
        words = TokenizedText(text)
        is_long = self._subdivides_spans and len(words) > _MAX_MASK_COUNT
        span_count = _MAX_MASK_COUNT // 2 if is_long else _RELEASE_SPAN_COUNT
        spans = _split_span(range(len(words)), span_count)
        logits = self._score_masked_texts(words, [range(0), *spans])
        label = int(logits[0].argmax())
        reactions = _compute_margins(logits, label)
        if not is_long:
            return reactions
        subspan_count = min(math.ceil(len(words) / span_count), _MAX_SUBSPAN_COUNT)
        lowest = reactions[1:].argsort(kind="stable")[: span_count // subspan_count]
        subspans = chain.from_iterable(_split_span(spans[i], subspan_count) for i in lowest)
        refined = _compute_margins(self._score_masked_texts(words, subspans), label)
        return np.append(np.delete(reactions, lowest + 1), refined)

    def _score_masked_texts(self, words: TokenizedText, spans: Iterable[range]) -> Scores:
        mask, original = [get_mask_token(self)], words.words
        texts = (
            words.join_words(original[: span.start] + mask * len(span) + original[span.stop :])
            for span in spans
        )
        batches = batched(texts, _BATCH_SIZE, strict=False)
        return np.concatenate([self.bare.logits(list(batch)) for batch in batches])

    def _extract_features(self, text: Text) -> list[float]:
        reactions = self.compute_reactions(text)
        lowest = np.sort(np.append(reactions[1:], [reactions[0]] * _LOWEST_COUNT))[:_LOWEST_COUNT]
        return [reactions[0], *lowest, *np.quantile(reactions, _QUANTILES)]

    def _suspicion(self, texts: list[Text]) -> Scores:
        return self._trees.predict_log_odds(np.array(list(map(self._extract_features, texts))))

    def _learn(self, train: Examples, validation: Examples, attacked: Examples | None) -> None:
        if not attacked:
            raise InputError(
                "WDR learns from adversarial examples, but has none. Pass them as "
                "`fit(train, validation, attacked)`. `evaluate` and the `fit` command generate "
                "them with PWWS, which needs enough training texts, and synonyms for their words."
            )
        self._subdivides_spans = True
        # `train` is not used, because the victim is overconfident on its own training texts.
        clean = validation.sample(_MAX_CLEAN_TEXT_COUNT, seed=0).texts
        rows = np.array(list(map(self._extract_features, clean + attacked.texts)))
        self._trees = BoostedTrees.fit(rows, np.arange(len(rows)) >= len(clean), self.seed)

    def _save_learned(self, directory: Path) -> JsonDict:
        self._trees.save(directory / _TREES_FILE)
        return super()._save_learned(directory) | {"subdivides_spans": self._subdivides_spans}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self._trees = BoostedTrees.load(directory / _TREES_FILE)
        self._subdivides_spans = learned.get("subdivides_spans", False)


def _split_span(span: range, max_count: int) -> list[range]:
    """Split word indices into at most `max_count` non-empty spans of nearly equal length."""
    count = min(len(span), max_count)
    bounds = (span.start + index * len(span) // max(1, count) for index in range(count + 1))
    return [range(start, stop) for start, stop in pairwise(bounds)]


def _compute_margins(logits: Scores, label: int) -> Scores:
    return logits[:, label] - np.delete(logits, label, axis=1).max(axis=1)
