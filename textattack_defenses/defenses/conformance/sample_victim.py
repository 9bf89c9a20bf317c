"""A tiny victim and synthetic reviews, so that `check_defense` needs no download or training."""

from itertools import product

import torch

from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import split_lowercase_words
from textattack_defenses.victims.backends.word_cnn import RESERVED_ID_COUNT, CNNVictim, WordCNN

_TEMPLATES = ("it was a {} {} from the start", "what a {} {} this is to see", "we saw a {} {}")
_NOUNS = ("film", "movie", "story", "cast")
_ADJECTIVE_LABELS = {"bad": 0, "dull": 0, "awful": 0, "good": 1, "great": 1, "lovely": 1}
_ADVERSARIAL_ADJECTIVE_LABELS = {"tedious": 0, "estimable": 1}

SAMPLE_TEXTS: tuple[Text, ...] = (
    "a good film and a great story",
    "such a dull movie with an awful cast",
    "an estimable film",
    "A Tedious Story, truly.",
    "it was a graet flim from the strat",
    "nothing here was in the training texts",
)


def _generate_reviews(adjective_labels: dict[str, int]) -> Examples:
    reviews = (
        Example(template.format(word, noun), label)
        for template, noun, (word, label) in product(_TEMPLATES, _NOUNS, adjective_labels.items())
    )
    return Examples(tuple(reviews))


def build_sample_data() -> tuple[Examples, Examples]:
    """Return training examples, and examples with rare synonyms that simulate adversarial ones."""
    return _generate_reviews(_ADJECTIVE_LABELS), _generate_reviews(_ADVERSARIAL_ADJECTIVE_LABELS)


def build_sample_victim() -> CNNVictim:
    """Return a Word-CNN with random weights: the checks need varied predictions, not accuracy."""
    texts = [text for examples in build_sample_data() for text in examples.texts]
    vocabulary = sorted({word for text in texts for word in split_lowercase_words(text)})
    with seed_global_generators("trial victim"):
        model = WordCNN(4 * torch.randn(RESERVED_ID_COUNT + len(vocabulary), 8), class_count=2)
    victim = CNNVictim(model, vocabulary, None, "the sample victim")
    # Without centering, one class would be predicted for every text.
    mean_logits = torch.tensor(victim.logits(texts).mean(axis=0))
    model.output.bias.data -= mean_logits.to(model.output.bias)
    return victim
