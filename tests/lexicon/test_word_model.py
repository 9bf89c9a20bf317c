"""Corpus encoding, and the statistics of `WordModel`."""

from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from textattack_defenses.lexicon.corpus import encode_corpus
from textattack_defenses.lexicon.word_model import WordModel
from textattack_defenses.text.words import split_lowercase_words

TEXTS = st.text("aAB1 -'.\n\u00e9\u200b\u00a0", max_size=12)


@given(st.lists(TEXTS | st.tuples(TEXTS, TEXTS), max_size=5))
def test_encode_corpus_matches_tokenization_of_each_text(texts):
    expected = [word for text in texts for word in (*split_lowercase_words(text), "")]
    words, ids = encode_corpus(texts, ["z", "a"])
    assert [words[index] for index in ids] == expected
    assert words == list(dict.fromkeys(["", "z", "a", *expected]))


def test_pair_lifts_match_bigram_counts():
    vocabulary, generator = [f"w{index}" for index in range(30)], np.random.default_rng(0)
    texts = [generator.choice(vocabulary, 6).tolist() for _ in range(60)]
    pair_counts = Counter(pair for words in texts for pair in pairwise(words))
    model = WordModel.from_texts(list(map(" ".join, texts)))

    def compute_lift(first, second):
        count, share = model.counts[model.word_ids[first]], model.shares[model.word_ids[second]]
        if pair_count := pair_counts[first, second]:
            return (pair_count / share + 50) / (count + 50)
        return 1 / (1 + count * share)

    ids = np.array([model.word_ids[word] for word in vocabulary])
    expected = [[compute_lift(first, second) for second in vocabulary] for first in vocabulary]
    np.testing.assert_allclose(model.compute_pair_lifts(ids[:, None], ids), expected)
