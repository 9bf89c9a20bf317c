"""A TextAttack search that observes only whether a text is adversarial."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText
from textattack.shared.validators import transformation_consists_of_word_swaps

from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.search.substitution_space import (
    Substitutions,
    SubstitutionSpace,
    add_substitution,
    remove_substitution,
)
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.neural.encoders.sentence_encoder import SentenceEncoder, Vectors
from textattack_defenses.victims.context import get_context
from textattack_defenses.victims.outputs import to_probabilities

_PASSAGE_WORD_COUNT = 12
_BATCH_SIZE = 8


@dataclass(eq=False, repr=False)
class HardLabelSearch(SearchMethod):
    """Flips the label with random swaps, removes redundant ones, then runs a genetic search.

    Args:
        threat_model: The source of `max_perturbed` and of the sentence encoder.
        population: The maximum number of texts per generation.
        generations: The maximum number of generations.
        mutations: The maximum number of mutations per position.
        tries: The maximum number of random texts to sample for the initialization.
    """

    threat_model: ThreatModel
    population: int
    generations: int
    mutations: int
    tries: int

    is_black_box = True

    def __post_init__(self) -> None:
        self.encoder = self.threat_model.sentence_encoder

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        return _HardLabelState(self, initial_result.attacked_text).run_search() or initial_result

    def check_transformation_compatibility(self, transformation: object) -> bool:
        return transformation_consists_of_word_swaps(transformation)

    def extra_repr_keys(self) -> list[str]:
        return ["population", "generations", "mutations", "tries"]


class _PassageSimilarity:
    """The mean cosine similarity of a candidate's passages to those of the original.

    Candidates share most passages, so each costs about one short encoding at any text length.
    """

    def __init__(self, encoder: SentenceEncoder, words: list[str]) -> None:
        self._encoder = encoder
        self._words = words
        self._original_passages = self._split_passages(())
        self._vectors: dict[str, Vectors] = {}

    def _split_passages(self, swaps: Substitutions) -> list[str]:
        words = self._words.copy()
        for position, word in swaps:
            words[position] = word
        return list(map(" ".join, batched(words, _PASSAGE_WORD_COUNT, strict=False)))

    def _diff_passages(self, swaps: Substitutions) -> list[tuple[str, str]]:
        pairs = zip(self._original_passages, self._split_passages(swaps), strict=True)
        return [(old, new) for old, new in pairs if old != new]

    def __call__(self, candidates: Sequence[Substitutions]) -> list[float]:
        diffs, vectors = list(map(self._diff_passages, candidates)), self._vectors
        passages = dict.fromkeys(passage for diff in diffs for passage in chain(*diff))
        if uncached := [passage for passage in passages if passage not in vectors]:
            vectors.update(zip(uncached, self._encoder(uncached), strict=True))
        losses = [
            sum(1 - float(vectors[old] @ vectors[new]) for old, new in diff) for diff in diffs
        ]
        return [1 - loss / len(self._original_passages) for loss in losses]


class _HardLabelState:
    """The search for one example. A text is queried once, and is never assumed adversarial."""

    def __init__(self, method: HardLabelSearch, original: AttackedText) -> None:
        self.method = method
        self.generator = get_context().spawn_generator()
        self.compute_similarities = _PassageSimilarity(method.encoder, original.words)
        self.visited: set[Substitutions] = {()}
        self.successes: dict[Substitutions, GoalFunctionResult] = {}
        self.invalid_count = 0
        self.is_exhausted = False
        self.space = SubstitutionSpace(method, original)
        self.synonyms = self.space.replacements

    def run_search(self) -> GoalFunctionResult | None:
        """Return the result of the most similar adversarial text, or `None` if none is found."""
        if not self.synonyms or (swaps := self._find_initial_candidate()) is None:
            return None
        return self.successes[self._run_genetic_search(self._remove_redundant_swaps(swaps))]

    def _filter_adversarial(self, candidates: Iterable[Substitutions]) -> list[Substitutions]:
        """Return the distinct candidates that satisfy the constraints and flip the label."""
        distinct = list(dict.fromkeys(candidates))
        unvisited = [swaps for swaps in distinct if swaps not in self.visited]
        if unvisited and not self.is_exhausted:
            self.visited.update(unvisited)
            texts = self.space.filter_candidates(unvisited)
            swaps_by_text = {text.text: swaps for swaps, text in texts.items()}
            self.invalid_count += len(unvisited) - len(texts)
            results, self.is_exhausted = self.method.get_goal_results(list(texts.values()))
            for result in filter(is_successful, results):
                self.successes[swaps_by_text[result.attacked_text.text]] = result
        return [swaps for swaps in distinct if swaps in self.successes]

    def _select_most_similar(self, candidates: Sequence[Substitutions]) -> Substitutions:
        return candidates[int(np.argmax(self.compute_similarities(candidates)))]

    def _sample_swaps(self, size: int) -> list[tuple[int, str]]:
        """Sample synonyms at `size` random positions, in random order."""
        positions = self.generator.permutation(list(self.synonyms))[:size].tolist()
        choices = self.generator.integers([len(self.synonyms[i]) for i in positions]).tolist()
        return [(i, self.synonyms[i][choice]) for i, choice in zip(positions, choices, strict=True)]

    def _find_initial_candidate(self) -> Substitutions | None:
        """Add one random swap at a time. If no prefix is adversarial, sample whole candidates."""
        max_changes = self.method.threat_model.get_max_changes(self.space.original.num_words)
        size = min(len(self.synonyms), max_changes)
        swaps = self._sample_swaps(size)
        for lengths in batched(range(1, size + 1), _BATCH_SIZE, strict=False):
            prefixes = (tuple(sorted(swaps[:length])) for length in lengths)
            if adversarial := self._filter_adversarial(prefixes):
                return adversarial[0]
        for _ in range(0, self.method.tries, _BATCH_SIZE):
            if self.is_exhausted:
                break
            previous_invalid_count = self.invalid_count
            candidates = [tuple(sorted(self._sample_swaps(size))) for _ in range(_BATCH_SIZE)]
            if adversarial := self._filter_adversarial(candidates):
                return adversarial[0]
            # `min_similarity` may allow fewer swaps than `max_perturbed` does.
            if self.invalid_count - previous_invalid_count == len(set(candidates)):
                size = max(1, size * 3 // 4)
        return None

    def _remove_redundant_swaps(self, swaps: Substitutions) -> Substitutions:
        """Restore original words, by decreasing similarity, until every swap is necessary."""
        while True:
            positions = {remove_substitution(swaps, position): position for position, _ in swaps}
            if not (subsets := self._filter_adversarial(positions)):
                return swaps
            for index in np.argsort(self.compute_similarities(subsets), kind="stable")[::-1]:
                candidate = remove_substitution(swaps, positions[subsets[index]])
                if self._filter_adversarial([candidate]):
                    swaps = candidate

    def _mutate_position(self, swaps: Substitutions, position: int) -> Substitutions:
        """Use the original word if it stays adversarial, or else the most similar such synonym."""
        base = remove_substitution(swaps, position)
        if self._filter_adversarial([base]):
            return base
        variants = [add_substitution(base, position, word) for word in self.synonyms[position]]
        return self._select_most_similar([swaps, *self._filter_adversarial(variants)])

    def _cross_parents(self, first: Substitutions, second: Substitutions) -> Substitutions:
        parents = dict(first), dict(second)
        positions = sorted(parents[0] | parents[1])
        donors = [parents[i] for i in self.generator.integers(2, size=len(positions)).tolist()]
        pairs = zip(positions, donors, strict=True)
        return tuple((position, donor[position]) for position, donor in pairs if position in donor)

    def _run_genetic_search(self, best: Substitutions) -> Substitutions:
        child_count, max_mutations = self.method.population - 1, self.method.mutations
        population = [best, *(self._mutate_position(best, i) for i, _ in best[:child_count])]
        mutation_counts: Counter[int] = Counter()
        for _ in range(self.method.generations):
            best = self._select_most_similar(population)
            if self.is_exhausted or all(mutation_counts[i] >= max_mutations for i, _ in best):
                break
            probabilities = to_probabilities(np.array(self.compute_similarities(population)))
            pairs = self.generator.choice(len(population), (child_count, 2), p=probabilities)
            children = [self._cross_parents(population[i], population[j]) for i, j in pairs]
            adversarial = set(self._filter_adversarial(children))
            population = [best]
            for child in filter(adversarial.__contains__, children):
                position = child[self.generator.integers(len(child))][0]
                mutation_counts[position] += 1
                can_mutate = mutation_counts[position] <= max_mutations
                population.append(self._mutate_position(child, position) if can_mutate else child)
        return self._select_most_similar(population)
