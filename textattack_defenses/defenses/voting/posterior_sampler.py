"""PosteriorVote's inference: the posterior over each word's sources, for a batch of texts."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.defenses.voting.voter import Draws
from textattack_defenses.defenses.voting.word_batch import IndexArray, WordArray, WordBatch
from textattack_defenses.defenses.voting.word_sources import SOURCE_COUNT, SourceFinder, WordSources
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.lexicon.word_model import (
    UNKNOWN_ID,
    FloatArray,
    IdArray,
    WordModel,
    load_english_word_model,
)
from textattack_defenses.text.word_cache import WordCache
from textattack_defenses.text.words import split_lowercase_words, split_words

# Neighbouring words are not independent, so their likelihoods are tempered, unless the task is
# topical. Its topics then determine the class, and tempering would only weaken the evidence.
_CONTEXT_EXPONENT = 0.5
# In a topical task, the evidence of a word that is no word's synonym, such as a name, has this
# weight, because an attacker is unlikely to have chosen it.
_NAME_EVIDENCE_WEIGHT = 2.0
# A topical task trusts the observed words more when it infers the topic, and less when it samples,
# because a topic word then replaces them.
_TOPICAL_KEEP_FACTOR = 3
_TOPICAL_DOUBT_FACTOR = 1.5
_TOPICAL_SAMPLING_DOUBT_FACTOR = 20
# Attackers favour rare words more than writers do, so frequencies are flattened around this pivot.
_PIVOT_FREQUENCY = 1e-4
_FREQUENCY_EXPONENT = 0.75
# With fewer other content words, dropping one loses too much, so `doubt` scales down linearly.
_MIN_CONTEXT_WORD_COUNT = 10
# The odds that a word in one part of a pair is copied from the other.
_COPY_ODDS = 0.3
# Smaller probabilities would be subnormal in single precision, where arithmetic is slow.
_MIN_TOPIC_LOGIT = -40
# Bounds the gathered topic lifts, which have (sources x topics) entries per position.
_POSITIONS_PER_BLOCK = 64


class _SourceTable(NamedTuple):
    """The stacked fields of several `WordSources`."""

    words: WordArray
    ids: IdArray
    weights: FloatArray
    context_ids: IdArray
    is_fixed: NDArray[np.bool_]
    is_synonym: NDArray[np.bool_]


class PosteriorSampler:
    """Samples the original words of texts.

    Args:
        model: The fitted word model, or `None` for general English, which is loaded on first use.
        synonyms: The substitutions that an attacker is assumed to use.
        keep: As for `PosteriorVote`.
        drift: As for `PosteriorVote`.
        doubt: As for `PosteriorVote`.
    """

    def __init__(
        self, model: WordModel | None, synonyms: Synonyms, keep: float, drift: float, doubt: float
    ) -> None:
        self._fitted_model = model
        self._synonyms = synonyms
        self._keep, self._drift, self._doubt = keep, drift, doubt

    @cached_property
    def model(self) -> WordModel:
        """The word model."""
        return self._fitted_model or load_english_word_model()

    @cached_property
    def _sources(self) -> WordCache[WordSources]:
        drift = self._drift * self.model.context_weight
        keep = self._keep * (1 if self._topic_words is None else _TOPICAL_KEEP_FACTOR)
        return WordCache(SourceFinder(self.model, self._synonyms, keep, drift))

    @cached_property
    def _topic_words(self) -> WordArray | None:
        ids = self.model.topic_words
        return None if ids is None else np.array(self.model.words, dtype=object)[ids]

    def sample_words(self, batch: WordBatch, draws: Draws) -> WordArray:
        """Sample a source word, a topic word or an empty string for each vote and position.

        Args:
            batch: The observed words.
            draws: Two numbers per vote and position: whether to drop the word, and which source.

        Returns:
            The words, with shape (votes, positions).
        """
        table, rows = self._look_up_sources(batch)
        is_quantity = batch.mark_quantities()
        is_variable = ~(table.is_fixed[rows] | is_quantity)
        observed_ids = table.ids[rows, 0]
        context_ids = np.where(is_quantity, observed_ids, table.context_ids[rows])
        left_ids, right_ids = np.roll(context_ids, 1), np.roll(context_ids, -1)
        left_ids[batch.starts] = right_ids[batch.starts - 1] = UNKNOWN_ID
        unlisted = self._compute_unlisted_weights(batch, observed_ids, is_variable)

        lifts = self.model.topic_lifts
        evidence = np.empty((len(rows), lifts.shape[1]), dtype=np.float32)
        fixed, variable = np.flatnonzero(~is_variable), np.flatnonzero(is_variable)
        fixed_ids = observed_ids[fixed]
        fixed_lifts = self._compute_bigram_lifts(left_ids[fixed], fixed_ids, right_ids[fixed])
        evidence[fixed] = (table.weights[rows[fixed], 0] * fixed_lifts)[:, None] * lifts[fixed_ids]

        # An attacker's candidates have most of their trigrams in common.
        trigrams = (rows * len(lifts) + left_ids) * len(lifts) + right_ids
        _, firsts, inverse = np.unique(trigrams[variable], return_index=True, return_inverse=True)
        distinct = variable[firsts]
        ids = table.ids[rows[distinct]]
        bigram_lifts = self._compute_bigram_lifts(
            left_ids[distinct, None], ids, right_ids[distinct, None]
        )
        weights = (table.weights[rows[distinct]] * bigram_lifts).astype(np.float32)
        evidence[variable] = _multiply_lifts(lifts, ids, weights, sums_sources=True)[inverse]

        if self._topic_words is None:
            evidence += unlisted[:, None]
            exponents = np.full(len(rows), _CONTEXT_EXPONENT)
        else:
            evidence += _TOPICAL_DOUBT_FACTOR * unlisted[:, None]
            unlisted *= _TOPICAL_SAMPLING_DOUBT_FACTOR
            exponents = np.where(table.is_synonym[rows], 1, _NAME_EVIDENCE_WEIGHT) * is_variable
        topics = _infer_topics(batch, evidence, exponents, variable)
        topic_lifts = _multiply_lifts(lifts, ids[inverse], topics, sums_sources=False)
        indices = np.zeros(draws.shape[:2], dtype=np.intp)
        indices[:, variable] = _sample_indices(
            weights[inverse] * topic_lifts, unlisted[variable], draws[:, variable]
        )
        samples = table.words.ravel()[indices + rows * (SOURCE_COUNT + 1)]
        if self._topic_words is not None:
            votes, columns = np.nonzero(indices[:, variable] == SOURCE_COUNT)
            # A dropped word has not used its second draw.
            dropped = votes, variable[columns]
            samples[dropped] = _sample_topic_words(
                self._topic_words, topics, columns, draws[..., 1][dropped]
            )
        return samples

    def _look_up_sources(self, batch: WordBatch) -> tuple[_SourceTable, IndexArray]:
        """Return a table of sources, and each position's row in it."""
        entries = list(map(self._sources.__getitem__, batch.distinct_words))
        rows = batch.word_indices.copy()
        for text, position in zip(batch.texts, batch.starts.tolist(), strict=False):
            parts = () if isinstance(text, str) else text
            for index, part in enumerate(parts):
                other_words = set(split_lowercase_words(parts[:index] + parts[index + 1 :]))
                for _ in split_words(part):
                    entries.append(self._favour_words(entries[rows[position]], other_words))
                    rows[position] = len(entries) - 1
                    position += 1
        return _SourceTable(*map(np.array, zip(*entries, strict=True))), rows

    def _favour_words(self, sources: WordSources, other_words: set[str]) -> WordSources:
        """Raise the weights of the sources that occur in the other parts of a pair."""
        is_shared = np.array([word.lower() in other_words for word in sources.words[:-1].tolist()])
        copy_odds = is_shared * _COPY_ODDS / max(1, len(other_words))
        lifts = 1 + copy_odds / self.model.shares[sources.ids]
        return sources._replace(weights=sources.weights * lifts)

    def _compute_bigram_lifts(self, left: IdArray, ids: IdArray, right: IdArray) -> FloatArray:
        lifts = self.model.compute_pair_lifts(left, ids) * self.model.compute_pair_lifts(ids, right)
        return lifts**_CONTEXT_EXPONENT if self._topic_words is None else lifts

    def _compute_unlisted_weights(
        self, batch: WordBatch, observed_ids: IdArray, is_variable: NDArray[np.bool_]
    ) -> FloatArray:
        """Return each position's weight of being a substitution that no source lists."""
        context_counts = np.add.reduceat(is_variable, batch.starts, dtype=np.intp) - 1
        odds = self._doubt * self.model.context_weight
        text_odds = odds * (context_counts / _MIN_CONTEXT_WORD_COUNT).clip(0, 1)
        frequencies = (self.model.shares[observed_ids] / _PIVOT_FREQUENCY) ** _FREQUENCY_EXPONENT
        return text_odds[batch.text_indices] * _PIVOT_FREQUENCY * frequencies


def _multiply_lifts(
    lifts: NDArray[np.float32], ids: IdArray, vectors: NDArray[np.float32], *, sums_sources: bool
) -> NDArray[np.float32]:
    """Multiply each row's (sources, topics) matrix `lifts[ids[row]]` with `vectors[row]`."""
    products = np.empty((len(ids), (lifts if sums_sources else ids).shape[1]), dtype=np.float32)
    for start in range(0, len(ids), _POSITIONS_PER_BLOCK):
        block = slice(start, start + _POSITIONS_PER_BLOCK)
        matrices = lifts.take(ids[block], axis=0)
        np.matvec(matrices.mT if sums_sources else matrices, vectors[block], out=products[block])
    return products


def _infer_topics(
    batch: WordBatch, evidence: NDArray[np.float32], exponents: FloatArray, positions: IndexArray
) -> NDArray[np.float32]:
    """Return, for each of `positions`, the topic distribution given the text's other words."""
    # Relative to the first topic, the sums stay small enough for single precision.
    log_evidence = np.log(evidence / evidence[:, :1]) * exponents[:, None].astype(np.float32)
    totals = np.add.reduceat(log_evidence, batch.starts)
    logits = totals[batch.text_indices[positions]] - log_evidence[positions]
    topics = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(min=_MIN_TOPIC_LOGIT))
    return topics / topics.sum(axis=1, keepdims=True)


def _sample_topic_words(
    topic_words: WordArray, topics: NDArray[np.float32], rows: IndexArray, draws: FloatArray
) -> WordArray:
    """For each draw, sample a topic from its row of `topics`, and then one of the topic's words."""
    cumulative = topics.cumsum(axis=1, dtype=np.float64)
    bounds = (cumulative / cumulative[:, -1:] + np.arange(len(topics))[:, None]).ravel()
    topic_indices = bounds.searchsorted(draws + rows) % topics.shape[1]
    # The low-order bits of a draw are nearly independent of the topic that it selects.
    return topic_words[topic_indices, (draws * 2**24).astype(np.intp) % topic_words.shape[1]]


def _sample_indices(weights: NDArray[np.float32], unlisted: FloatArray, draws: Draws) -> IndexArray:
    """Sample a column of `weights` per vote and row, or `SOURCE_COUNT` to drop the word."""
    cumulative = weights.cumsum(axis=1, dtype=np.float64)
    totals = cumulative[:, -1:]
    # The probabilities of row i cover the interval from i to i + 1.
    offsets = np.arange(len(weights))[:, None]
    indices = (cumulative / totals + offsets).ravel().searchsorted(draws[..., 1].T + offsets)
    is_dropped = totals / (totals + unlisted[:, None]) <= draws[..., 0].T
    return np.where(is_dropped, SOURCE_COUNT, np.maximum(indices - offsets * SOURCE_COUNT, 0)).T
