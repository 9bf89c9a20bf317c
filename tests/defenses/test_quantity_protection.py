"""How each defense treats quantities, units and codes."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import toys


def test_posterior_preserves_doses_and_corrects_adjacent_words(victim):
    defense = td.PosteriorVote(victim, seed=0, votes=100)
    for quantity in ("500mg", "2.5mg", "20 mcg", "B12", "10 ml"):
        assert all(
            sample.endswith(f" {quantity}") for sample in defense.sample_texts(f"take {quantity}")
        )
    for text in ("10 wonderfull", "10 w0nderful", "10 5wonderful", "10 wonderful7"):
        assert Counter(defense.sample_texts(text)).most_common(1)[0][0] == "10 wonderful"
    assert Counter(defense.sample_texts("10 fr33")).most_common(1)[0][0] == "10 free"


@pytest.mark.parametrize("name", ["jaccard", "cosine"])
def test_retriever_substitutes_only_reference_with_equal_quantities(victim, name):
    reference = "I take 2.5 mg of insulin"
    defense = td.build_defense(name, victim, threshold=0, confidence=1, seed=0)
    defense.fit([reference], [reference])
    assert defense.restore(["I tkae 2.5mg of insulin"]) == [reference]
    doses = ("25 mg", "2.5 mcg", "2-5 mg", "5.2 mg", "some")
    texts = [f"I take {dose} of insulin" for dose in doses]
    assert defense.restore(texts) == texts


def test_ranmask_masks_quantities_like_other_words(victim):
    defense = td.RanMASK(victim, rate=0.5, mask="_", seed=0)
    assert set(defense.sample_texts("10 ml")) == {"10 _", "_ ml"}


@pytest.mark.parametrize("size", [2, None])
@pytest.mark.parametrize("text", ["ace day", "1 day", "red day", "5 date", "red date"])
def test_safer_overlaps_bound_exact_overlaps_near_quantities(text, size):
    groups = [("ace", "1"), ("day", "date"), ("red", "pink")]
    table = {word: [other] for group in groups for word, other in (group, group[::-1])}
    defense = td.SAFER(toys.score_sentiment, synonyms=table, size=size, seed=0)
    # No perturbation set has more than two words, so these draws enumerate all votes.
    draws = np.array(list(product([0.25, 0.75], repeat=2)))[..., None]

    def count_votes(words):
        return Counter(map(tuple, defense.randomize(words, draws)))

    words = text.split()
    bounds = [1, *defense.overlaps(words)]
    for swapped in product(*([word, *table.get(word, ())] for word in words)):
        exact_overlap = (count_votes(words) & count_votes(swapped)).total() / len(draws)
        assert bounds[np.not_equal(words, swapped).sum()] <= exact_overlap
    assert bounds[-1] == text.startswith("red")
