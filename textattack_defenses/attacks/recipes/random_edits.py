"""The three random attacks of Abd El-Aziz et al., which sample one text and do not search.

The paper states no rates. With `tries` above 1, the attacker resamples until a text succeeds.
These attacks are bounded by `rate` and the query budget, not by `max_perturbed`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.errors import check_count, check_range
from textattack_defenses.text.typos import delete_words, insert_letters, substitute_words
from textattack_defenses.victims.context import get_context
from textattack_defenses.victims.loading import VictimSource

type EditFunction = Callable[[Sequence[str], float, np.random.Generator], list[str]]


def build_random_insert(
    model: VictimSource, threat_model: ThreatModel, *, rate: float = 0.1, tries: int = 1
) -> BoundedAttack:
    """Build the attack that inserts random letters into words.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        rate: The fraction of the words' characters after which a letter is inserted.
        tries: The maximum number of sampled texts.

    Returns:
        The attack.

    Raises:
        InputError: If `rate` or `tries` is out of range.
    """
    return _build_random_attack(model, threat_model, RandomEdit(insert_letters, rate), tries)


def build_random_delete(
    model: VictimSource, threat_model: ThreatModel, *, rate: float = 0.3, tries: int = 1
) -> BoundedAttack:
    """Build the attack that deletes random words.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        rate: The fraction of words to delete.
        tries: The maximum number of sampled texts.

    Returns:
        The attack.

    Raises:
        InputError: If `rate` or `tries` is out of range.
    """
    return _build_random_attack(model, threat_model, RandomEdit(delete_words, rate), tries)


def build_random_substitute(
    model: VictimSource, threat_model: ThreatModel, *, rate: float = 0.3, tries: int = 1
) -> BoundedAttack:
    """Build the attack that replaces random words with random synonyms.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        rate: The fraction of words to replace. If fewer have a synonym, all of those are replaced.
        tries: The maximum number of sampled texts.

    Returns:
        The attack.

    Raises:
        InputError: If `rate` or `tries` is out of range.
    """
    threat_model = threat_model.resolve_synonyms("wordnet")
    edit = RandomSubstitution(SynonymSwap(threat_model), rate)
    return _build_random_attack(model, threat_model, edit, tries, swaps_synonyms=True)


def _build_random_attack(
    model: VictimSource,
    threat_model: ThreatModel,
    edit: RandomEdit,
    tries: int,
    swaps_synonyms: bool = False,
) -> BoundedAttack:
    threat_model, search = replace(threat_model, max_perturbed=None), RandomSearch(tries)
    return BoundedAttack(model, threat_model, edit, [], search, swaps_synonyms=swaps_synonyms)


class RandomEdit(Transformation):
    """Produces one randomly edited text per call.

    Args:
        edit_words: A function from words, `rate` and a generator to one replacement per word.
        rate: The edit rate, from 0 to 1.
    """

    deterministic = False

    def __init__(self, edit_words: EditFunction, rate: float) -> None:
        check_range("rate", rate)
        self.edit_words = edit_words
        self.rate = rate

    def _get_transformations(self, text: AttackedText, _: set[int]) -> list[AttackedText]:
        words = self.edit_words(text.words, self.rate, get_context().spawn_generator())
        return [text.generate_new_attacked_text(words)]

    def extra_repr_keys(self) -> list[str]:
        return ["rate"]


class RandomSubstitution(RandomEdit):
    """Produces one text with random synonyms per call.

    Args:
        swap: The source of the synonyms.
        rate: The fraction of words to replace.
    """

    stored_name = "RandomEdit"

    def __init__(self, swap: SynonymSwap, rate: float) -> None:
        super().__init__(partial(substitute_words, swap.get_replacements), rate)
        self.swap = swap

    def _get_transformations(self, text: AttackedText, _: set[int]) -> list[AttackedText]:
        # A repeated word gets the synonyms that are allowed in each of its contexts.
        synonyms: dict[str, list[str]] = {}
        for position, word in enumerate(text.words):
            allowed = self.swap.get_replacements_at(text, position)
            synonyms[word] = [other for other in synonyms.get(word, allowed) if other in allowed]
        generator = get_context().spawn_generator()
        words = substitute_words(synonyms.__getitem__, text.words, self.rate, generator)
        return [text.generate_new_attacked_text(words)]


class RandomSearch(SearchMethod):
    """Transforms the original repeatedly until a text succeeds, and returns the last result.

    Args:
        tries: The maximum number of transformations.
    """

    stored_name = "Retrying"
    is_black_box = True

    def __init__(self, tries: int) -> None:
        check_count("tries", tries)
        self.tries = tries

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, result = initial_result.attacked_text, initial_result
        for _ in range(self.tries):
            texts = self.get_transformations(original, original_text=original)
            results, is_exhausted = self.get_goal_results(texts)
            result = results[0] if results else result
            if is_exhausted or is_successful(result):
                break
        return result

    def extra_repr_keys(self) -> list[str]:
        return ["tries"]
