"""Topics: k-means clusters of texts after latent semantic analysis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.text.negation import is_negator
from textattack_defenses.text.quantities import is_quantity_word
from textattack_defenses.text.stopwords import load_stopwords

type IdArray = NDArray[np.int64]

_TEXTS_PER_TOPIC = 400
_MAX_TOPIC_COUNT = 64
_DIMENSION_COUNT = 64
# The clusters are estimated from a sample of this size. All texts are then assigned and counted.
_MAX_CLUSTERED_TEXT_COUNT = 20_000
_MAX_TERM_COUNT = 10_000
# A task is topical if unsupervised clusters remove this fraction of the majority class's errors.
_MIN_ERROR_REDUCTION = 0.5
# The minimum lift, and the count at which a word's lifts are shrunk halfway towards 1.
_SMOOTHING = 0.2, 5
_TOPICAL_SMOOTHING = 0.1, 2
_WORDS_PER_TOPIC = 256


class Topics(NamedTuple):
    """The topics of a corpus.

    Args:
        lifts: Each word's probability in each topic over its overall one, of shape (words, topics).
        words: Ids of content words, repeated in proportion to their counts, with one row per topic.
            It is `None` unless the task is topical.
    """

    lifts: NDArray[np.float32]
    words: IdArray | None


def estimate_topics(
    words: Sequence[str],
    ids: IdArray,
    shares: NDArray[np.float64],
    labels: Sequence[int] | None,
    seed: int,
) -> Topics:
    """Cluster a corpus. If the clusters predict the labels, cluster each class separately instead.

    Args:
        words: The vocabulary of `encode_corpus`.
        ids: The ids of `encode_corpus`.
        shares: Each word's unigram probability.
        labels: The class of each text, if known.
        seed: The seed of the clustering.

    Returns:
        The topics. A small corpus has one.
    """
    is_word = ids > 0
    lengths, word_ids = np.diff(np.flatnonzero(~is_word), prepend=-1) - 1, ids[is_word]
    totals = np.bincount(word_ids, minlength=len(words))
    topic_count = min(_MAX_TOPIC_COUNT, len(lengths) // _TEXTS_PER_TOPIC, int((totals > 0).sum()))
    if topic_count < 2:
        return Topics(np.ones((len(words), 1), dtype=np.float32), None)
    embeddings = _embed_texts(word_ids, lengths, totals, seed)
    topics = _cluster_rows(embeddings, topic_count, seed)
    classes = np.unique(labels or [0] * len(lengths), return_inverse=True)[1]
    is_topical = _measure_error_reduction(topics, classes) >= _MIN_ERROR_REDUCTION
    if is_topical:
        topics = _cluster_classes(embeddings, classes, topic_count, seed)
        topic_count = int(topics.max()) + 1

    keys = word_ids * topic_count + topics.repeat(lengths)
    counts = np.bincount(keys, minlength=len(words) * topic_count).reshape(-1, topic_count)
    min_lift, shrinkage = _TOPICAL_SMOOTHING if is_topical else _SMOOTHING
    lifts = (1 - min_lift) * counts / np.maximum(counts.sum(axis=0), 1) / shares[:, None] + min_lift
    weights = (totals / (totals + shrinkage))[:, None]
    topic_words = _select_topic_words(words, counts) if is_topical else None
    return Topics((weights * lifts + 1 - weights).astype(np.float32), topic_words)


def _embed_texts(
    word_ids: IdArray, lengths: IdArray, totals: IdArray, seed: int
) -> NDArray[np.float32]:
    """Project the tf-idf weights of the most frequent words to unit vectors."""
    # Deferred, because scoring with a fitted model needs neither library.
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    terms = np.argsort(-totals, kind="stable")[: min(_MAX_TERM_COUNT, int((totals > 0).sum()))]
    entries = np.ones(len(word_ids), dtype=np.float32), word_ids, np.append(0, lengths.cumsum())
    # The conversion sorts each column, so the duplicates are summed in linear time.
    term_counts = csr_matrix(entries, (len(lengths), len(totals))).tocsc()[:, terms]
    term_counts.sum_duplicates()
    tf_idf = TfidfTransformer(sublinear_tf=True).fit_transform(term_counts.tocsr())
    sample, dimension_count = _sample_rows(len(lengths), seed), min(_DIMENSION_COUNT, len(terms))
    axes = randomized_svd(tf_idf[sample], dimension_count, n_iter=4, random_state=seed)[2]
    return normalize(tf_idf @ np.ascontiguousarray(axes.T), copy=False)


def _sample_rows(row_count: int, seed: int) -> IdArray:
    return np.random.default_rng(seed).permutation(row_count)[:_MAX_CLUSTERED_TEXT_COUNT]


def _cluster_rows(embeddings: NDArray[np.float32], cluster_count: int, seed: int) -> IdArray:
    from sklearn.cluster import MiniBatchKMeans

    sample = embeddings[_sample_rows(len(embeddings), seed)]
    clusters = MiniBatchKMeans(cluster_count, random_state=seed).fit(sample)
    return clusters.predict(embeddings).astype(np.int64)


def _cluster_classes(
    embeddings: NDArray[np.float32], classes: IdArray, topic_count: int, seed: int
) -> IdArray:
    """Cluster each class into its proportion of `topic_count` clusters, and at least one."""
    topics, offset = np.zeros_like(classes), 0
    for class_index, fraction in enumerate(np.bincount(classes) / len(classes)):
        rows, count = classes == class_index, max(1, round(fraction * topic_count))
        topics[rows] = offset + _cluster_rows(embeddings[rows], count, seed)
        offset += count
    return np.unique(topics, return_inverse=True)[1]


def _measure_error_reduction(topics: IdArray, classes: IdArray) -> float:
    """Compare the errors of predicting each topic's majority class and the overall majority."""
    table = np.zeros((topics.max() + 1, classes.max() + 1))
    np.add.at(table, (topics, classes), 1)
    baseline = table.sum(axis=0).max()
    return float((table.max(axis=1).sum() - baseline) / max(1, len(classes) - baseline))


def _select_topic_words(words: Sequence[str], counts: IdArray) -> IdArray:
    """Take evenly spaced quantiles of each topic's content words. A topic without any has id 0."""
    used_ids: list[int] = np.flatnonzero(counts.any(axis=1)).tolist()
    ids = np.array([0, *(index for index in used_ids if _is_content(words[index]))])
    quantiles = (np.arange(_WORDS_PER_TOPIC) + 0.5) / _WORDS_PER_TOPIC
    return np.array([ids[row.searchsorted(quantiles * row[-1])] for row in counts[ids].cumsum(0).T])


def _is_content(word: str) -> bool:
    return word.isalpha() and not (
        word in load_stopwords() or is_negator(word) or is_quantity_word(word, True)
    )
