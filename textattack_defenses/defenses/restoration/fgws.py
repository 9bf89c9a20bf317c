"""Frequency-Guided Word Substitutions (Mozes, Stenetorp, Kleinberg and Griffin, EACL 2021)."""

from pathlib import Path

import numpy as np
from scipy.stats import binom

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.restoration.restorer import Restorer
from textattack_defenses.errors import check_range
from textattack_defenses.lexicon.frequencies import Frequencies, load_english_frequencies
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.storage import read_json, write_json
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.quantities import mark_quantities
from textattack_defenses.text.words import TokenizedText
from textattack_defenses.victims.loading import VictimSource

_PERCENTILES = range(0, 101, 10)
_DEFAULT_PERCENTILE = 90
_MAX_CLEAN_LOSS = 0.03
_SIGN_TEST_LEVEL = 0.01


class FGWS(Restorer):
    """Replace each rare word with its most frequent synonym, if that is more frequent.

    A word is rare if log(1 + its training count) is below `delta`, a percentile of the
    vocabulary. With adversarial examples, `fit` selects the highest percentile of 0, 10, ..., 100
    that preserves the predictions on clean texts. Without them it uses 90. Before `fit`, counts
    come from `wordfreq`.

    Args:
        victim: The model to wrap.
        percentile: A fixed percentile, which disables tuning.
        synonyms: The synonym source.
        neighbours: The maximum number of synonyms from word vectors.
        max_distance: The maximum distance of a synonym from word vectors.
        **options: The settings of `Restorer`.
    """

    key = "fgws"
    learns_from_attacks = True
    max_tuning_texts = 2000

    def __init__(
        self,
        victim: VictimSource,
        *,
        percentile: float | None = None,
        synonyms: SynonymSource = "wordnet",
        neighbours: int = 8,
        max_distance: float | None = None,
        **options: Setting,
    ) -> None:
        if percentile is not None:
            check_range("percentile", percentile, 0, 100)
        super().__init__(victim, **options)
        self.percentile = percentile
        self.synonyms = load_synonyms(synonyms, Neighbourhood(neighbours, max_distance))
        self.neighbours = neighbours
        self.max_distance = max_distance
        self._set_frequencies(load_english_frequencies())

    def _set_frequencies(self, frequencies: Frequencies) -> None:
        self.frequencies = frequencies
        percentile = _DEFAULT_PERCENTILE if self.percentile is None else self.percentile
        self.delta = self._compute_delta(percentile)

    def _compute_delta(self, percentile: float) -> float:
        counts = list(self.frequencies.counts.values()) or [0]
        return float(np.percentile(np.log1p(counts), percentile))

    def _learn(self, train: Examples, validation: list[Text], attacked: Examples | None) -> None:
        self._set_frequencies(Frequencies.from_texts(train.texts))
        if attacked and self.percentile is None:
            self.delta = self._select_delta(validation, attacked)

    def _select_delta(self, clean: list[Text], attacked: Examples) -> float:
        """Return the largest delta that passes a test on attacked texts and one on clean texts.

        Static attacks barely separate the high percentiles, so their argmax is noise, whereas a
        larger delta leaves an adaptive attacker fewer words that reach the victim unchanged.
        """

        def predict_labels(texts: list[Text], delta: float) -> list[int]:
            return self.victim.predict([self._replace_rare_words(text, delta) for text in texts])

        deltas = sorted(set(map(self._compute_delta, _PERCENTILES)), reverse=True)
        predictions = [predict_labels(attacked.texts, delta) for delta in deltas]
        is_restored = np.equal(predictions, attacked.labels)
        scores, rows = self.victim(clean), np.arange(len(clean))
        for index, delta in enumerate(deltas[:-1]):
            # A paired sign test against the smaller delta that restores the most texts.
            current, best = is_restored[index], max(is_restored[index + 1 :], key=np.sum)
            wins, losses = (current & ~best).sum(), (best & ~current).sum()
            if binom.cdf(wins, wins + losses, 0.5) < _SIGN_TEST_LEVEL:
                continue
            # Accuracy would overstate the loss on texts that the victim was trained on.
            clean_loss = scores.max(axis=1) - scores[rows, predict_labels(clean, delta)]
            if clean_loss.mean() <= _MAX_CLEAN_LOSS:
                return delta
        return deltas[-1]

    def _restore(self, texts: list[Text]) -> list[Text]:
        return [self._replace_rare_words(text, self.delta) for text in texts]

    def _replace_rare_words(self, text: Text, delta: float) -> Text:
        words = TokenizedText(text)
        get_count = self.frequencies.__getitem__
        is_rare = np.log1p([get_count(word) for word in words.words]) < delta
        is_rare[mark_quantities(words.words)] = False
        replacements = {}
        for position in np.flatnonzero(is_rare).tolist():
            word = words.words[position]
            # The word itself comes first, so a synonym must be strictly more frequent.
            if (best := max((word, *self.synonyms(word)), key=get_count)) != word:
                replacements[position] = best
        return words.replace(replacements)

    def _save_learned(self, directory: Path) -> JsonDict:
        write_json(directory / "counts.json", self.frequencies.counts)
        return super()._save_learned(directory) | {"delta": self.delta}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self.frequencies = Frequencies(read_json(directory / "counts.json"))
        self.delta = learned["delta"]
