"""Voters draw random samples of a text, and pool the victim's scores for them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import batched, chain
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.defenses.base import ConformanceError, Defense, Setting
from textattack_defenses.defenses.groups import merge_groups, split_into_groups
from textattack_defenses.defenses.voting.early_stop import get_required_vote_count
from textattack_defenses.errors import check_choice, check_range
from textattack_defenses.limits import check_vote_count
from textattack_defenses.seeds import create_generator
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.text.words import TokenizedText
from textattack_defenses.victims.base import SamplingOptions
from textattack_defenses.victims.context import score_cache_scope
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.outputs import (
    ModelOutputs,
    Scores,
    to_log_probabilities,
    to_probabilities,
)

#: Uniform numbers from [0, 1), of shape (votes, words, draws per word).
Draws = NDArray[np.float64]
type Votes = Sequence[Sequence[str]]

# Bounds the number of samples in memory, regardless of the number of texts in a call.
_SAMPLES_PER_BATCH = 2048
_DEFAULT_ERROR_RATE = 0.05


# An attacker requests the same draws for every candidate.
@lru_cache(maxsize=8)
def _generate_shared_draws(seed: int, votes: int, word_count: int, draws_per_word: int) -> Draws:
    """Generate uniform draws. Steps near the golden section distribute even a few votes evenly."""
    offsets, steps = create_generator(seed).random((word_count, 2, draws_per_word)).swapaxes(0, 1)
    return (offsets + np.arange(votes)[:, None, None] * (0.35 + 0.12 * steps)) % 1


class Voter(Defense):
    """A defense that votes over random samples of a text. A subclass implements `randomize`.

    The draws depend only on the seed and the text.

    Args:
        victim: The model to wrap.
        votes: The number of samples per text.
        pool: Average the victim's `"logits"` or `"probabilities"`, or count its `"labels"`.
        early_stop: The error rate at which a vote stops once its majority is determined. `True`
            means 0.05.
        **options: The settings of `Defense`.

    Attributes:
        draws_per_word: The size of the last axis of the draws that `randomize` receives.
        shares_draws: Whether all texts get the same draws. Only `with_sampling` sets this.
    """

    draws_per_word: ClassVar[int] = 1
    shares_draws = False

    def __init__(
        self,
        victim: VictimSource,
        *,
        votes: int = 25,
        pool: str = "logits",
        early_stop: float | bool = False,
        **options: Setting,
    ) -> None:
        check_vote_count(votes)
        check_choice("pool", pool, ("logits", "probabilities", "labels"))
        if not isinstance(early_stop, bool | None):
            check_range("early_stop", early_stop, 0, 0.5)
        # Only a complete vote over a bare victim is rescored when its pooled margin is small.
        is_rescored = not (early_stop or isinstance(victim, Defense))
        is_exact = type(self).logits is Voter.logits and (pool == "labels" or is_rescored)
        self.tolerates_mixed_precision = is_exact  # type: ignore[misc]
        super().__init__(victim, **options)
        self.votes = int(votes)
        self.pool = pool
        self.early_stop = early_stop

    @abstractmethod
    def randomize(self, words: Sequence[str], draws: Draws) -> Votes:
        """Generate random variants of a text's words.

        Args:
            words: The words of the text.
            draws: The random numbers. Vote `v` may use `draws[v]` and no other randomness.

        Returns:
            For each vote, one replacement per word. An empty string drops the word.
        """

    def sample_texts(self, text: Text, votes: int | None = None) -> list[Text]:
        """Draw the samples that the victim scores instead of a text.

        Args:
            text: A string, or a tuple of strings for a pair.
            votes: The number of samples, by default the `votes` setting. A sample does not depend
                on how many follow it.

        Returns:
            The samples.

        Raises:
            ConformanceError: If `randomize` returns the wrong number of votes or words.
        """
        votes = self.votes if votes is None else votes
        words = TokenizedText(text)
        if not words:
            return [text] * votes
        draws = self._generate_draws(text, votes, len(words))
        return self._assemble_votes(words, self.randomize(words.words, draws), votes)

    def _assemble_votes(self, words: TokenizedText, votes: Votes, vote_count: int) -> list[Text]:
        """Check the shape of the result of `randomize`, and build each vote's text."""
        votes = list(votes)
        word_counts = sorted(set(map(len, votes)))
        if len(votes) != vote_count or set(word_counts) - {len(words)}:
            message = (
                f"`randomize` must return {vote_count} votes of {len(words)} words each, but "
                f'returned {len(votes)} with word counts {word_counts}. Use "" to drop a word.'
            )
            raise ConformanceError(self.name, {"votes": message})
        return [words.join_words(vote) for vote in votes]

    def _generate_draws(self, text: Text, votes: int, word_count: int) -> Draws:
        if self.shares_draws:
            return _generate_shared_draws(self.seed, votes, word_count, self.draws_per_word).copy()
        return create_generator(self.seed, text).random((votes, word_count, self.draws_per_word))

    def transform_inputs(self, texts: list[Text]) -> list[list[Text]]:
        return [self.sample_texts(text) for text in texts]

    @property
    def samples_inputs(self) -> bool:
        return True

    def with_sampling(self, options: SamplingOptions) -> Self:
        model_copy = super().with_sampling(options)
        model_copy.votes = options.votes or self.votes
        model_copy.early_stop = options.early_stop and (self.early_stop or True)
        model_copy.shares_draws = options.shares_draws or self.shares_draws
        uses_soft_votes = options.shares_draws and self.pool == "labels"
        model_copy.pool = options.pool or ("probabilities" if uses_soft_votes else self.pool)
        return model_copy

    def sample_and_score(self, texts: Sequence[Text]) -> tuple[list[list[Text]], ModelOutputs]:
        """Draw each sample once, unless the scores need more than the samples' logits."""
        if not texts or self.rejects or self.early_stop or type(self).logits is not Voter.logits:
            return super().sample_and_score(texts)
        groups = self.transform_inputs(list(texts))
        inner_groups, outputs = self.victim.sample_and_score(list(chain(*groups)))
        logits = self._pool_logits(outputs.logits.reshape(len(texts), self.votes, -1))
        return merge_groups(groups, inner_groups), ModelOutputs(logits)

    def logits(self, texts: Iterable[Text]) -> Scores:
        texts = to_texts(texts)
        if texts and self.victim is self.bare and self.pool != "labels" and not self.early_stop:
            return self.bare.apply_precision(self._vote_in_batches, texts)
        return self._vote_in_batches(texts)

    def _vote_in_batches(self, texts: list[Text]) -> Scores:
        batches = batched(texts, max(1, _SAMPLES_PER_BATCH // self.votes), strict=False)
        logits = [self._score_samples(self.transform_inputs(list(batch))) for batch in batches]
        return np.concatenate(logits) if logits else self.victim.logits([])

    def _score_samples(self, groups: list[list[Text]]) -> Scores:
        if self.early_stop:
            # A later round's samples often repeat those of an earlier round.
            with score_cache_scope():
                return self._score_sequentially(groups)
        logits = self.victim.logits(list(chain(*groups)))
        return self._pool_logits(logits.reshape(len(groups), self.votes, -1))

    def _score_sequentially(self, groups: list[list[Text]]) -> Scores:
        """Score only as many of each text's samples as the stopping rule requires."""
        scored: list[list[Scores]] = [[] for _ in groups]
        while any(pending := list(map(self._select_pending_samples, groups, scored, strict=True))):
            logits = self.victim.logits(list(chain(*pending)))
            for rows, new_rows in zip(scored, split_into_groups(logits, pending), strict=True):
                rows += new_rows
        return np.array([self._pool_logits(np.array(rows)) for rows in scored])

    def _select_pending_samples(self, samples: list[Text], rows: list[Scores]) -> list[Text]:
        """Return the samples to score next, given the logits of those scored so far."""
        error_rate = _DEFAULT_ERROR_RATE if self.early_stop is True else self.early_stop
        logits = np.array(rows)
        is_minority = logits.argmax(axis=1) != self._pool_logits(logits).argmax() if rows else []
        required_count = get_required_vote_count(self.votes, error_rate, int(np.sum(is_minority)))
        return samples[len(rows) : required_count]

    def _pool_logits(self, logits: Scores) -> Scores:
        """Reduce shape (..., votes, classes) to (..., classes)."""
        # The mean has the same argmax as the sum, whose softmax would saturate at 0 and 1 and so
        # hide the vote's margin from an attacker.
        if self.pool == "logits":
            return logits.mean(axis=-2)
        if self.pool == "probabilities":
            return to_log_probabilities(to_probabilities(logits).mean(axis=-2))
        return to_log_probabilities(np.eye(logits.shape[-1])[logits.argmax(axis=-1)].mean(axis=-2))
