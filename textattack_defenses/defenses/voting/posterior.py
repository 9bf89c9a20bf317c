"""PosteriorVote: vote over samples from the posterior distribution of the original text."""

from pathlib import Path

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.voting.batch_voter import BatchVoter
from textattack_defenses.defenses.voting.posterior_sampler import PosteriorSampler
from textattack_defenses.defenses.voting.voter import Draws
from textattack_defenses.defenses.voting.word_batch import WordArray, WordBatch
from textattack_defenses.errors import check_range
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.lexicon.word_model import WordModel
from textattack_defenses.victims.loading import VictimSource


class PosteriorVote(BatchVoter):
    """Resample each word from the words that it may have replaced, drop unlikely ones, and vote.

    A word may be original, a synonym, an encoder neighbour or a typo of the original, or a
    substitution from a source that the defense lacks. Each source word is weighted by its
    frequency, by its fit to the adjacent words, and by the topic of the *other* words. `fit`
    estimates those, and before it there are only `wordfreq`'s frequencies. In a pair, a source word
    that occurs in the other part has a much higher weight.

    If `fit` finds that the topics predict the labels, it estimates topics within each class, and a
    dropped word is replaced with one from the topic of the other words.

    Args:
        victim: The model to wrap.
        keep: The prior odds that a word is original, against its being a listed synonym.
        drift: The odds, on the same scale, of a synonym's synonym. Other sources list many such.
        doubt: The odds of any other substitution. Such a word is dropped. Only context identifies
            these, so `drift` and `doubt` shrink for a small training set, and `doubt` for a short
            text.
        synonyms: The synonym source. Encoder neighbours are weighted by their similarity.
        **options: The settings of `Voter`.
    """

    key = "posterior"
    draws_per_word = 2

    def __init__(
        self,
        victim: VictimSource,
        *,
        keep: float = 0.7,
        drift: float = 0.5,
        doubt: float = 1.0,
        synonyms: SynonymSource = ("wordnet", "neighbours"),
        **options: Setting,
    ) -> None:
        check_range("keep", keep, 1e-6, 1e6)
        check_range("drift", drift, 0, 1e6)
        check_range("doubt", doubt, 0, 1e6)
        super().__init__(victim, **options)
        self.keep = keep
        self.drift = drift
        self.doubt = doubt
        self.synonyms = load_synonyms(synonyms)
        self._set_word_model(None)

    @property
    def word_model(self) -> WordModel:
        """The statistics of the training texts, or before `fit` those of general English."""
        return self._sampler.model

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        self._set_word_model(WordModel.from_texts(train.texts, train.labels))

    def _set_word_model(self, model: WordModel | None) -> None:
        self._sampler = PosteriorSampler(model, self.synonyms, self.keep, self.drift, self.doubt)

    def _randomize_batch(self, batch: WordBatch, draws: Draws) -> WordArray:
        return self._sampler.sample_words(batch, draws)

    def _save_learned(self, directory: Path) -> JsonDict:
        self.word_model.save(directory)
        return {}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        self._set_word_model(WordModel.load(directory))
