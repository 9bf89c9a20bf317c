"""RanMASK (Zeng, Xu, Zheng and Huang, Computational Linguistics 2023)."""

from collections.abc import Iterable, Sequence

import numpy as np

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.masks import get_mask_token
from textattack_defenses.defenses.voting.batch_voter import BatchVoter
from textattack_defenses.defenses.voting.certifier import Certifier
from textattack_defenses.defenses.voting.voter import Draws
from textattack_defenses.defenses.voting.word_batch import WordArray, WordBatch
from textattack_defenses.errors import InputError, check_range
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.victims.loading import VictimSource


class RanMASK(Certifier, BatchVoter):
    """Mask a random fraction of the words in each sample, and count the victim's labels.

    A certificate covers replacing words by any other words, including typos and case changes. That
    holds because every word becomes the same single token, whatever its case or its number of
    pieces. A radius above 0 needs a `rate` above 0.5, and so a victim trained on masked text.
    Quantities are masked like any word: an exemption would let one substituted number affect every
    sample.

    The authors' code scales the probability that a sample contains a changed word by an estimated
    factor, which certifies more but is not sound. This class uses the unscaled probability.

    Args:
        victim: The model to wrap.
        rate: The fraction of a text's words to mask. At least one word is kept.
        mask: The replacement of a masked word. The default is the victim's mask or unknown token.
        **options: The settings of `Certifier`.
    """

    key = "ranmask"

    def __init__(
        self,
        victim: VictimSource,
        *,
        rate: float = 0.3,
        mask: str | None = None,
        **options: Setting,
    ) -> None:
        check_range("rate", rate)
        if not isinstance(mask, str | None):
            raise InputError(f"`mask` must be a string, such as [MASK], not {mask!r}.")
        super().__init__(victim, **options)
        self.rate = rate
        self.mask = mask
        self._mask_token = get_mask_token(self.victim) if mask is None else mask

    def _get_kept_count(self, word_count: int) -> int:
        return max(1, word_count - round(word_count * self.rate))

    def _randomize_batch(self, batch: WordBatch, draws: Draws) -> WordArray:
        kept_counts = np.array(list(map(self._get_kept_count, batch.lengths.tolist())))
        # The words with the smallest draws are a uniform sample.
        is_kept = batch.mark_smallest(draws[..., 0], kept_counts)
        return np.where(is_kept, batch.get_words(), np.array(self._mask_token, dtype=object))

    def overlaps(self, words: Sequence[str]) -> Iterable[float]:
        """Return C(h - d, k) / C(h, k): the probability that k of h words avoid d changed ones."""
        counts = np.arange(len(words), 0, -1)
        return np.cumprod((counts - self._get_kept_count(len(words))).clip(min=0) / counts).tolist()

    def covers(self, synonyms: Synonyms) -> bool:
        return True
