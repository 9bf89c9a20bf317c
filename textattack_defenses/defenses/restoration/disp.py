"""Learning to Discriminate Perturbations (Zhou, Jiang, Chang and Wang, EMNLP 2019)."""

from pathlib import Path

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.restoration.disp_models import Corruption, Estimator, Tagger
from textattack_defenses.defenses.restoration.restorer import CLEAN_WEIGHT, Restorer
from textattack_defenses.errors import InputError, check_count, check_range
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.neural.encoders.token_encoder import SMALL_ENCODER, TokenEncoder
from textattack_defenses.neural.encoders.word_encoder import WordEncoder
from textattack_defenses.seeds import create_generator, seed_global_generators
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.quantities import mark_quantities
from textattack_defenses.text.words import TokenizedText, split_words
from textattack_defenses.victims.context import get_or_compute
from textattack_defenses.victims.loading import VictimSource

_THRESHOLDS = (0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02)
_DEFAULT_THRESHOLD = 0.5
_NEIGHBOURHOOD = Neighbourhood(10)


class DISP(Restorer):
    """Detect corrupted words with a tagger, and predict each from its context with an estimator.

    Departures from the paper, which uses two BERTs and fastText: the default encoder is small,
    word vectors come from its word pieces unless `vectors` names a file, and the estimator trains
    on a softmax over the vocabulary's vectors instead of a squared error. With adversarial
    examples, `fit` tunes the tagger's threshold, which is otherwise the paper's 0.5.

    Args:
        victim: The model to wrap.
        encoder: The name or directory of a Hugging Face encoder with a mask token.
        vectors: A word vector file.
        synonyms: The synonym source for corrupting words.
        corruption: The fraction of words that are corrupted to train the tagger.
        swap_share: The fraction of those that get a synonym. The rest get a typo. The authors' 0.2
            trains the tagger mostly on typos, which synonym attacks do not produce.
        context: How many words the estimator reads on each side.
        training_words: How many words the tagger trains on. The estimator trains on a tenth.
        learning_rate: The learning rate of both networks.
        threshold: A fixed threshold for the tagger, which disables tuning.
        **options: The settings of `Restorer`.
    """

    key = "disp"
    needs_training = True
    learns_from_attacks = True

    def __init__(
        self,
        victim: VictimSource,
        *,
        encoder: str = SMALL_ENCODER,
        vectors: str | None = None,
        synonyms: SynonymSource = "wordnet",
        corruption: float = 0.15,
        swap_share: float = 0.8,
        context: int = 2,
        training_words: int = 150_000,
        learning_rate: float = 2e-4,
        threshold: float | None = None,
        **options: Setting,
    ) -> None:
        check_range("corruption", corruption)
        check_range("swap_share", swap_share)
        check_count("context", context)
        check_count("training_words", training_words, minimum=10)
        check_range("learning_rate", learning_rate)
        if threshold is not None:
            check_range("threshold", threshold)
        super().__init__(victim, **options)
        self.encoder = str(encoder)
        self.vectors = None if vectors is None else str(vectors)
        self.synonyms = load_synonyms(synonyms, _NEIGHBOURHOOD)
        self.corruption = corruption
        self.swap_share = swap_share
        self.context = context
        self.training_words = training_words
        self.learning_rate = learning_rate
        self.threshold = threshold

    def check_resources(self) -> None:
        TokenEncoder(self.encoder)
        if self.vectors and not Path(self.vectors).is_file():
            raise InputError(f"{self.vectors}: no such file of word vectors.")

    def _learn(self, train: Examples, validation: list[Text], attacked: Examples | None) -> None:
        if not (texts := list(filter(None, map(split_words, train.texts)))):
            raise InputError(f"{train.source} contains no words to train DISP on.")
        generator = create_generator(self.seed, "disp")
        with seed_global_generators(self.seed, "disp"):
            self.estimator = Estimator.from_texts(texts, self.encoder, self.vectors, self.context)
            self.estimator.fit(texts, self.training_words // 10, self.learning_rate, generator)
            self.tagger = Tagger(WordEncoder(self.encoder, output_size=1))
            corruption = Corruption(self.synonyms, self.corruption, self.swap_share)
            self.tagger.fit(texts, corruption, self.training_words, self.learning_rate, generator)

        self.tagger_threshold = _DEFAULT_THRESHOLD if self.threshold is None else self.threshold
        if attacked and self.threshold is None:
            self.tagger_threshold = self._select_threshold(validation, attacked)

    def _select_threshold(self, clean: list[Text], attacked: Examples) -> float:
        """Maximize restored labels plus weighted unchanged clean labels. The highest wins ties."""
        restored = self._restore_by_threshold(clean + attacked.texts, _THRESHOLDS)
        labels = self.victim.predict([text for texts in restored for text in texts])
        expected_labels = [*self.victim.predict(clean), *attacked.labels]
        is_correct = np.reshape(labels, (len(restored), -1)) == expected_labels
        clean_hits, attacked_hits = np.hsplit(is_correct, [len(clean)])
        return _THRESHOLDS[np.argmax(CLEAN_WEIGHT * clean_hits.mean(1) + attacked_hits.mean(1))]

    def _restore(self, texts: list[Text]) -> list[Text]:
        # An attacker first restores a candidate, and then scores it.
        thresholds = (self.tagger_threshold,)
        return get_or_compute(
            (self.tagger, thresholds),
            texts,
            lambda uncached: self._restore_by_threshold(uncached, thresholds)[0],
        )

    def _restore_by_threshold(
        self, texts: list[Text], thresholds: tuple[float, ...]
    ) -> list[list[Text]]:
        """Return the restored texts for each threshold, from one pass of the two networks."""
        tokenized = [TokenizedText(text) for text in texts]
        word_lists = [words.words for words in tokenized]
        probabilities = self.tagger.predict_probabilities(word_lists)
        positions = [
            np.flatnonzero((row > min(thresholds)) & np.logical_not(mark_quantities(words)))
            for words, row in zip(word_lists, probabilities, strict=True)
        ]
        predictions = self.estimator.predict_words(word_lists, [row.tolist() for row in positions])
        return [
            [
                words.replace({i: word for i, word in predicted.items() if row[i] > threshold})
                for words, row, predicted in zip(tokenized, probabilities, predictions, strict=True)
            ]
            for threshold in thresholds
        ]

    def _save_learned(self, directory: Path) -> JsonDict:
        self.tagger.network.save(directory / "tagger")
        self.estimator.save(directory / "estimator")
        return super()._save_learned(directory) | {"cut_off": self.tagger_threshold}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self.tagger = Tagger(WordEncoder.load(directory / "tagger"))
        self.estimator = Estimator.load(directory / "estimator", self.context)
        self.tagger_threshold = learned["cut_off"]
