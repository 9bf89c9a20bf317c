"""A three-class linear model over synthetic words, each with six synonyms."""

import zlib
from itertools import chain

import numpy as np

from textattack_defenses.victims.outputs import to_probabilities

# The words contain no digits, because defenses do not rewrite codes such as "w12".
_DIGITS, _LETTERS = "0123456789", "abcdefghij"
WORDS = [f"wq{index}".translate(str.maketrans(_DIGITS, _LETTERS)) for index in range(240)]
SYNONYMS = {word: [f"{word}s{letter}" for letter in _LETTERS[:6]] for word in WORDS}


def _generate_weights(word):
    seed = zlib.crc32(word.translate(str.maketrans(_LETTERS, _DIGITS, "q")).encode())
    return np.random.default_rng(seed).normal(size=3) * (0.45 if "s" in word else 1)


WEIGHTS = {word: _generate_weights(word) for word in chain(WORDS, *SYNONYMS.values())}


def compute_logits(texts):
    return np.array(
        [sum((WEIGHTS.get(word, 0) for word in text.split()), np.zeros(3)) for text in texts]
    )


def generate_examples(count):
    """Sample texts that are biased towards one class, so that only some of them are robust."""
    generator = np.random.default_rng(0)
    distributions = to_probabilities(0.75 * np.array([WEIGHTS[word] for word in WORDS]).T)
    texts = [" ".join(generator.choice(WORDS, 12, p=distributions[i % 3])) for i in range(count)]
    return list(zip(texts, compute_logits(texts).argmax(axis=1).tolist(), strict=True))


def compute_max_margin(text, label, sampled_words=None):
    """Compute the highest margin that three substitutions can reach.

    `sampled_words` maps each synonym to the words that a defense uniformly replaces it with.
    """

    def compute_class_margin(target_class):
        margins = {word: row[target_class] - row[label] for word, row in WEIGHTS.items()}

        def compute_mean_margin(synonym):
            words = sampled_words[synonym] if sampled_words else [synonym]
            return np.mean([margins[word] for word in words])

        gains = [
            max(0, max(map(compute_mean_margin, SYNONYMS[word])) - margins[word])
            for word in text.split()
        ]
        return sum(margins[word] for word in text.split()) + sum(sorted(gains)[-3:])

    return max(map(compute_class_margin, {0, 1, 2} - {label}))
