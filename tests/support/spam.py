"""A spam filter that averages its words' weights, so that padding dilutes it, and its data."""

import random
import re

import numpy as np

import textattack_defenses as td

SPAM_WORDS = ["win", "free", "cash", "prize", "claim", "offer"]
HAM_WORDS = ["see", "you", "at", "home", "later", "thanks", "for", "the", "lunch", "today"]
WEIGHTS = dict.fromkeys(SPAM_WORDS, 8.0) | {word: -0.3 * i for i, word in enumerate(HAM_WORDS)}
SYNONYMS = {"cash": ["money"], "prize": ["award"]}


def score_spam(texts):
    strings = [text if isinstance(text, str) else " ".join(text) for text in texts]
    weights = [[WEIGHTS.get(word, 0) for word in re.findall(r"\w+", s.lower())] for s in strings]
    return np.array([[0, sum(row) / max(1, len(row)) - 1] for row in weights])


def load_filter(**options):
    return td.load_victim(score_spam, label_names=["ham", "spam"], outputs="logits", **options)


def generate_texts(count, seed, *, length=10, is_spam=False):
    """One word in 50 of a negative text is a spam word."""
    generator, spam_rate = random.Random(seed), 0.8 if is_spam else 0.02
    return [
        " ".join(
            generator.choice(SPAM_WORDS if generator.random() < spam_rate else HAM_WORDS)
            for _ in range(length)
        )
        for _ in range(count)
    ]


def generate_examples(negative_count, positive_count, seed):
    negatives = [(text, "ham") for text in generate_texts(negative_count, seed)]
    return negatives + [
        (text, "spam") for text in generate_texts(positive_count, seed, is_spam=True)
    ]


TRAIN = generate_examples(100, 20, seed=0)
TEST = generate_examples(200, 20, seed=1)
