"""Voters whose majority class is provably robust to a number of word substitutions."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, takewhile

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.voting.voter import Voter
from textattack_defenses.errors import InputError, check_count, check_range
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.limits import MAX_VOTE_COUNT
from textattack_defenses.seeds import create_generator
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.text.words import TokenizedText
from textattack_defenses.victims.loading import VictimSource

_MAX_SELECTION_SAMPLES = 100
_WORDS_PER_BATCH = 100_000


@dataclass(frozen=True)
class Certificate:
    """The certified prediction for one text.

    Args:
        label: The majority class, or `None` if the samples do not establish one.
        radius: How many words may change without changing `label`. It is 0 on abstention.
        least_share: A lower bound on the top class's vote fraction, at the requested confidence.
    """

    label: int | None
    radius: int
    least_share: float


class Certifier(Voter):
    """A voter that certifies. A subclass implements `randomize`, `overlaps` and `covers`.

    Args:
        victim: The model to wrap.
        pool: As for `Voter`, but labels are counted by default.
        **options: The other settings of `Voter`.
    """

    def __init__(self, victim: VictimSource, *, pool: str = "labels", **options: Setting) -> None:
        super().__init__(victim, pool=pool, **options)

    @abstractmethod
    def overlaps(self, words: Sequence[str]) -> Iterable[float]:
        """Bound the effect of word substitutions on the distribution of samples.

        Args:
            words: The words of a text.

        Returns:
            For 1, 2, ... changed words, the minimum probability that a sample is unaffected. That
            is one minus the total variation distance between the two texts' samples.
        """

    @abstractmethod
    def covers(self, synonyms: Synonyms) -> bool:
        """Test whether certificates apply to an attacker's substitutions.

        Args:
            synonyms: The attacker's synonym source.

        Returns:
            True if certificates are known to hold against substitutions from it.
        """

    def certify(
        self, texts: Iterable[Text], *, samples: int = 1000, confidence: float = 0.99
    ) -> list[Certificate]:
        """Certify how many of each text's words may change, or abstain.

        The guarantee is about the smoothed classifier: the class that the victim predicts for most
        of all possible samples. A call estimates that from `votes` samples, and can differ.

        For each text, with probability at least `confidence` over this method's draws, either it
        abstains, or `label` has more than half of all votes on the text and on every text that
        differs from it in up to `radius` words. Each subclass documents which changes it covers.
        None covers inserting or deleting words, or changing the characters between them.

        Up to 100 samples select the class, and `samples` others bound its vote fraction. Both
        count hard votes regardless of `pool`, and share no draws with a call.

        Args:
            texts: Strings, or tuples of strings for pairs.
            samples: The sample count of the one-sided Clopper-Pearson bound.
            confidence: The bound's confidence level, strictly between 0 and 1.

        Returns:
            One certificate per text.

        Raises:
            InputError: If `samples` or `confidence` is out of range.
        """
        check_count("samples", samples)
        check_range("samples", samples, 1, MAX_VOTE_COUNT)
        check_range("confidence", confidence)
        if confidence in (0, 1):
            raise InputError(f"`confidence` must be strictly between 0 and 1, not {confidence}.")
        return [self._certify_text(text, samples, confidence) for text in to_texts(texts)]

    def _certify_text(self, text: Text, samples: int, confidence: float) -> Certificate:
        from scipy.stats import beta

        words = TokenizedText(text)
        selection_counts = self._count_labels(words, min(samples, _MAX_SELECTION_SAMPLES), "choose")
        [(label, _)] = selection_counts.most_common(1)
        count = self._count_labels(words, samples, "bound")[label]
        bound = float(beta.ppf(1 - confidence, count, samples - count + 1)) if count else 0.0
        if bound <= 0.5:
            return Certificate(None, 0, bound)
        # In the worst case, every affected sample voted for `label` and no longer does.
        radii = takewhile(lambda overlap: bound - (1 - overlap) > 0.5, self.overlaps(words.words))
        return Certificate(label, len(list(radii)), bound)

    def _count_labels(self, words: TokenizedText, sample_count: int, seed_tag: str) -> Counter[int]:
        generator = create_generator(self.seed, "certify", seed_tag, words.text)
        batch_size = max(1, _WORDS_PER_BATCH // max(1, len(words)))
        label_counts: Counter[int] = Counter()
        for batch in batched(range(sample_count), batch_size, strict=False):
            draws = generator.random((len(batch), len(words), self.draws_per_word))
            votes = self.randomize(words.words, draws) if words else [[]] * len(batch)
            label_counts.update(self.victim.predict(self._assemble_votes(words, votes, len(batch))))
        return label_counts
