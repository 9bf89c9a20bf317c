"""A sentiment model whose outputs can be calculated by hand, and its datasets."""

import itertools
import re

import numpy as np

WEIGHTS = {
    "good": 2.0,
    "great": 3.0,
    "superb": 3.0,
    "lovely": 1.5,
    "fine": 1.0,
    "decent": 0.5,
    "bad": -2.0,
    "awful": -3.0,
    "dull": -1.5,
    "poor": -1.0,
    "dreadful": -2.5,
    # The model's vulnerabilities: rare synonyms whose weights have the wrong sign.
    "estimable": -1.5,
    "tedious": 1.5,
}
SYNONYMS = {
    "good": ["fine", "decent", "great", "estimable"],
    "estimable": ["good", "fine", "great"],
    "great": ["good", "superb"],
    "fine": ["good", "decent"],
    "lovely": ["fine", "good"],
    "bad": ["awful", "poor", "dreadful"],
    "dull": ["bad", "poor", "tedious"],
    "tedious": ["dull", "bad", "poor"],
    "awful": ["bad", "dreadful"],
    "film": ["movie", "picture"],
    "movie": ["film"],
    "story": ["tale", "plot"],
    "cast": ["actors"],
}
EDGE_CASE_TEXTS = [
    "Superb",
    "",
    "   ",
    "?!",
    "10/10 !!!",
    "a gr\u0435at film",
    "a fi\u200bne story",
    "cafe\u0301 good",
    "\u0130yi film \U0001f642 good",
    "\u5f88\u597d\u770b",
    "a good <SPLIT> film with [[notes]]",
    "=SUM(1) good\nfilm",
]


def score_sentiment(texts):
    """Compute logits: 0 for negative, and 0.1 plus the sum of the word weights for positive."""
    totals = [
        0.1 + sum(WEIGHTS.get(word, 0) for word in re.findall(r"\w+", join_text(text).lower()))
        for text in texts
    ]
    return np.array([[0.0, total] for total in totals])


def join_text(text):
    return text if isinstance(text, str) else " ".join(text)


def generate_reviews(template):
    """Fill `template` with each adjective and noun, and return (text, label) tuples."""
    labels = {"good": 1, "great": 1, "lovely": 1, "bad": 0, "dull": 0, "awful": 0}
    pairs = itertools.product(["film", "movie", "story", "cast"], labels)
    return [(template.format(adjective, noun), labels[adjective]) for noun, adjective in pairs]


TRAIN = [
    *generate_reviews("it was a {} {} from the start"),
    *generate_reviews("what a {} {} this is to see"),
]
TEST = generate_reviews("we saw a {} {} last night")


class RecordingVictim:
    """A victim that records every input text."""

    def __init__(self, score_texts=score_sentiment):
        self.score_texts = score_texts
        self.recorded_texts = []

    def __call__(self, texts):
        self.recorded_texts += texts
        return self.score_texts(texts)
