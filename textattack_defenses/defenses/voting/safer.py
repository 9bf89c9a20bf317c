"""SAFER (Ye, Gong and Liu, ACL 2020)."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.voting.batch_voter import BatchVoter
from textattack_defenses.defenses.voting.certifier import Certifier
from textattack_defenses.defenses.voting.voter import Draws
from textattack_defenses.defenses.voting.word_batch import WordArray, WordBatch, select_candidates
from textattack_defenses.errors import InputError, check_count
from textattack_defenses.lexicon.frequencies import load_english_frequencies
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.text.quantities import is_quantity_word, mark_quantities
from textattack_defenses.text.word_cache import WordCache
from textattack_defenses.victims.loading import VictimSource

_PAPER_SET_SIZE = 100
# Larger than any synonym table. A generative source, such as typos, is unbounded.
_MAX_WORD_COUNT = 500_000


class SAFER(Certifier, BatchVoter):
    """Resample every word from its perturbation set, and count the victim's labels.

    A certificate covers replacing words by those that `synonyms` lists for them, in any case, and
    no other change. Sampled words are lowercase, so that a substitution's case has no effect.
    Quantities, units and codes are never resampled, so a substitution from or to one can change
    every vote.

    The paper's sets are the nearest word vectors among the words that synonym paths reach. A table
    has no distances, so here the shortest paths come first. The paper certifies all words or none,
    whereas this class certifies the number that may change.

    Args:
        victim: The model to wrap.
        size: The maximum size of a perturbation set. `None` uses the word's connected component in
            the undirected synonym graph. A substitution then changes no vote, but a broad source
            connects most of its words, so the victim must be trained on such texts.
        synonyms: The synonym source.
        neighbours: The maximum number of synonyms from word vectors.
        max_distance: The maximum distance of a synonym from word vectors.
        **options: The settings of `Certifier`.
    """

    key = "safer"

    def __init__(
        self,
        victim: VictimSource,
        *,
        size: int | None = 4,
        synonyms: SynonymSource = "wordnet",
        neighbours: int = 8,
        max_distance: float | None = None,
        **options: Setting,
    ) -> None:
        if size is not None:
            check_count("size", size)
        super().__init__(victim, **options)
        self.size = size
        self.synonyms = load_synonyms(synonyms, Neighbourhood(neighbours, max_distance))
        self.neighbours = neighbours
        self.max_distance = max_distance
        self._components = _find_components(self.synonyms) if size is None else {}
        self._nearest = WordCache(partial(_find_nearest, self.synonyms, size or _PAPER_SET_SIZE))

    def get_perturbation_set(self, word: str) -> tuple[str, ...]:
        """Get the words from which a word is resampled.

        Args:
            word: The word, in any case.

        Returns:
            The words, which have equal probability.
        """
        return self._components.get(word.lower()) or self._nearest[word]

    def _randomize_batch(self, batch: WordBatch, draws: Draws) -> WordArray:
        candidates = list(map(self.get_perturbation_set, batch.distinct_words))
        counts = np.array(list(map(len, candidates)))[batch.word_indices]
        indices = (draws[..., 0] * counts).astype(int)
        samples = select_candidates(candidates, batch.word_indices, indices)
        return np.where(batch.mark_quantities(), batch.get_words(), samples)

    def overlaps(self, words: Sequence[str]) -> Iterable[float]:
        """Multiply the words' overlaps, smallest first, because words are sampled independently."""
        contexts = list(zip(words, [False, *mark_quantities(words)], strict=False))
        min_overlaps = {context: self._compute_min_overlap(*context) for context in set(contexts)}
        return np.cumprod(sorted(min_overlaps[context] for context in contexts)).tolist()

    def _compute_min_overlap(self, word: str, follows_quantity: bool) -> float:
        synonyms = self.synonyms(word)
        # Swaps can also protect or expose later words. The leftmost word whose protection changes
        # is itself swapped and has an unchanged `follows_quantity`, so this 0 bounds those too.
        variants = (word, *map(str.upper, synonyms))
        if synonyms and any(is_quantity_word(variant, follows_quantity) for variant in variants):
            return 0.0
        word_set = self.get_perturbation_set(word)
        synonym_sets = map(self.get_perturbation_set, synonyms)
        return min(map(partial(_compute_overlap, word_set), synonym_sets), default=1.0)

    def covers(self, synonyms: Synonyms) -> bool:
        return synonyms.digest == self.synonyms.digest


def _compute_overlap(first: tuple[str, ...], second: tuple[str, ...]) -> float:
    """Return one minus the total variation distance between uniform distributions on two sets."""
    # The word of a singleton set keeps its case, which the attacker controls.
    if len(first) == 1 or len(second) == 1:
        return 0.0
    if first is second:
        return 1.0
    return len(set(first).intersection(second)) / max(len(first), len(second))


def _find_nearest(synonyms: Synonyms, count: int, word: str) -> tuple[str, ...]:
    nearest = tuple(islice(_traverse_synonyms(synonyms, [word.lower()]), count))
    return nearest if len(nearest) > 1 else (word,)


def _traverse_synonyms(synonyms: Synonyms, roots: Sequence[str]) -> Iterator[str]:
    """Yield the words that are reachable from `roots`, in breadth-first order."""
    queue, visited = list(roots), set(roots)
    yield from roots
    for word in queue:
        for synonym in synonyms(word):
            if synonym not in visited:
                visited.add(synonym)
                queue.append(synonym)
                yield synonym


@lru_cache(maxsize=4)
def _find_components(synonyms: Synonyms) -> dict[str, tuple[str, ...]]:
    """Map each word that is reachable from common English to its connected component.

    A source cannot enumerate its words, so other words fall back on a set of the paper's size.
    That can weaken a certificate but not invalidate one, since overlaps use the actual sets.
    """
    from scipy.cluster.hierarchy import DisjointSet

    partition = DisjointSet()
    for word in _traverse_synonyms(synonyms, load_english_frequencies().get_most_frequent(None)):
        for synonym in synonyms(word):
            partition.add(word)
            partition.add(synonym)
            partition.merge(word, synonym)
        if len(partition) > _MAX_WORD_COUNT:
            raise InputError(
                f"{synonyms.name} connects over {_MAX_WORD_COUNT:,} words, too many for "
                "`size=None`. Set SAFER's `size` to an integer."
            )
    components = (tuple(sorted(members)) for members in partition.subsets())
    return {word: component for component in components for word in component}
