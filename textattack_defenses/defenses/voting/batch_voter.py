"""Voters that sample many texts in one vectorized call."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from textattack_defenses.defenses.voting.voter import Draws, Voter, Votes
from textattack_defenses.defenses.voting.word_batch import WordArray, WordBatch
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import TokenizedText

# A batch ends at either limit, which keeps its arrays in the processor's cache.
_MAX_BATCH_WORD_COUNT = 2048
_MAX_BATCH_DRAW_COUNT = 2**16


class BatchVoter(Voter):
    """A voter whose subclass implements `_randomize_batch` instead of `randomize`.

    A text's samples do not depend on the other texts of its batch.
    """

    @abstractmethod
    def _randomize_batch(self, batch: WordBatch, draws: Draws) -> WordArray:
        """Map draws of shape (votes, positions, draws per word) to words (votes, positions)."""

    def randomize(self, words: Sequence[str], draws: Draws) -> Votes:
        if not words:
            return [[] for _ in draws]
        return self._randomize_batch(WordBatch([words]), draws).tolist()

    def transform_inputs(self, texts: list[Text]) -> list[list[Text]]:
        if type(self).sample_texts is not BatchVoter.sample_texts:
            return super().transform_inputs(texts)
        return self._sample_groups(texts, self.votes)

    def sample_texts(self, text: Text, votes: int | None = None) -> list[Text]:
        return self._sample_groups([text], self.votes if votes is None else votes)[0]

    def _sample_groups(self, texts: list[Text], votes: int) -> list[list[Text]]:
        # A subclass of a built-in voter may override the documented hook.
        if type(self).randomize is not BatchVoter.randomize or not votes:
            return [Voter.sample_texts(self, text, votes) for text in texts]
        tokenized = list(map(TokenizedText, texts))
        max_word_count = min(_MAX_BATCH_WORD_COUNT, _MAX_BATCH_DRAW_COUNT // votes)
        batches = _split_batches(list(filter(None, tokenized)), max_word_count)
        groups = (group for batch in batches for group in self._sample_batch(batch, votes))
        return [next(groups) if words else [words.text] * votes for words in tokenized]

    def _sample_batch(self, tokenized: list[TokenizedText], votes: int) -> Iterator[list[Text]]:
        batch = WordBatch([words.words for words in tokenized], [words.text for words in tokenized])
        draws = [self._generate_draws(words.text, votes, len(words)) for words in tokenized]
        samples = self._randomize_batch(batch, np.concatenate(draws, axis=1))
        for words, start in zip(tokenized, batch.starts.tolist(), strict=True):
            yield list(map(words.join_words, samples[:, start : start + len(words)].tolist()))


def _split_batches(
    tokenized: list[TokenizedText], max_word_count: int
) -> Iterator[list[TokenizedText]]:
    """Yield consecutive texts, until their word count reaches `max_word_count`."""
    start = word_count = 0
    for end, words in enumerate(tokenized, 1):
        word_count += len(words)
        if word_count >= max_word_count or end == len(tokenized):
            yield tokenized[start:end]
            start, word_count = end, 0
