"""Baseline scorers and attacks, built from stock TextAttack."""

import copy
from collections.abc import Callable
from itertools import batched

import torch
from textattack import Attack
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification
from textattack.goal_functions import UntargetedClassification
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.search_methods import AlzantotGeneticAlgorithm

import textattack_defenses as td
from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.goals.criterion_goal import silence_textattack
from textattack_defenses.attacks.recipes.ga import TopKFluency
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

type Scorer = Callable[[list[Text]], torch.Tensor]

_STOCK_BATCH_SIZE = 32


def _build_batched_scorer(score_batch: Scorer) -> Scorer:
    return lambda texts: torch.cat(
        [score_batch(list(batch)) for batch in batched(texts, _STOCK_BATCH_SIZE, strict=False)]
    ).cpu()


def build_stock_scorer(victim: HuggingFaceVictim) -> Scorer:
    """Build the "stock" baseline: TextAttack's wrapper, which pads to the maximum length.

    Args:
        victim: The source of the model and the tokenizer.

    Returns:
        A function from texts to logits.
    """
    return _build_batched_scorer(HuggingFaceModelWrapper(victim.model, victim.tokenizer))


def build_dynamic_padding_scorer(victim: HuggingFaceVictim) -> Scorer:
    """Build the "careful" baseline, which pads each batch only to its longest text.

    Args:
        victim: The source of the model and the tokenizer.

    Returns:
        A function from texts to logits.
    """

    def score_batch(texts: list[Text]) -> torch.Tensor:
        inputs = victim.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            return victim.model(**inputs.to(victim.model.device)).logits

    return _build_batched_scorer(score_batch)


def build_sequential_voter(
    scorer: Scorer, voter: td.Voter
) -> Callable[[list[Text]], list[torch.Tensor]]:
    """Build a baseline that votes on one text at a time.

    Args:
        scorer: Scores the samples of one text.
        voter: Generates the samples, so that the predictions equal its own.

    Returns:
        A function from texts to their mean logits.
    """
    return lambda texts: [scorer(voter.sample_texts(text)).mean(dim=0) for text in texts]


def build_stock_attack(attack: BoundedAttack, word_count: int) -> Attack:
    """Rebuild a recipe from TextAttack's own components.

    Args:
        attack: This package's PWWS or GA.
        word_count: The length of the text to attack, which determines the limits.

    Returns:
        The equivalent stock attack.
    """
    with silence_textattack():
        goal = UntargetedClassification(
            attack.goal_function.model, query_budget=attack.threat_model.get_max_queries(word_count)
        )
    stopwords = {
        form for word in load_stopwords() for form in (word, word.capitalize(), word.upper())
    }
    constraints = [
        RepeatModification(),
        StopwordModification(stopwords),
        MaxWordsPerturbed(attack.threat_model.get_max_changes(word_count)),
        *(constraint for constraint in attack.constraints if isinstance(constraint, TopKFluency)),
    ]
    search = copy.copy(attack.search_method)
    if isinstance(search, AlzantotGeneticAlgorithm):
        search.__class__ = AlzantotGeneticAlgorithm
    return Attack(goal, constraints, attack.transformation, search)
