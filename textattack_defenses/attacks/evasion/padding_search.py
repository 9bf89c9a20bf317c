"""The good word attack of Lowd and Meek (2005), extended to models with windows."""

from collections.abc import Iterable, Iterator
from itertools import batched, cycle, islice, product

import numpy as np

from textattack_defenses.attacks.evasion.alignment import MAX_PADDING_WORDS
from textattack_defenses.attacks.evasion.respellings import choose_item
from textattack_defenses.attacks.evasion.segments import Candidate
from textattack_defenses.attacks.evasion.state import EvasionSearchState
from textattack_defenses.text.pairs import get_parts, join_parts
from textattack_defenses.victims.outputs import Scores

_GROUP_SIZE = 4
_MAX_PROBE_COUNT = 300
# A model that counts a word once needs many distinct words, and any other only the strongest.
_DISTINCT_WORD_COUNTS = (1, 4, 16, 64)
# The number of distinct words, and the fraction of them that precedes the text.
_LONG_LAYOUTS = list(product(_DISTINCT_WORD_COUNTS, (0, 0.5, 1)))
#: The length of the padding on each side that fills the windows which overlap the text.
CONTEXT_LENGTH = 32
# The prefix lengths that shift the text through every alignment with a stride of up to 16 words.
_SHIFTS = range(1, 17)
_MUTATION_COUNT = 32


class PaddingSearch:
    """Ranks the padding words, then searches over their number, order and position.

    Args:
        state: The example's state.
    """

    def __init__(self, state: EvasionSearchState) -> None:
        self._state = state
        self._unranked_words = _iterate_distinct_words(state.perturbations.padding_words)
        self._word_margins: dict[str, float] = {}
        self._words: list[str] = []
        self._layouts = _LONG_LAYOUTS
        self._layout_word: str | None = None

    def rank_more_words(self, probe_count: int) -> None:
        """Score the next most frequent words in groups, then the best groups' single words."""
        half = max(1, min(probe_count, _MAX_PROBE_COUNT) // 2)
        words = list(islice(self._unranked_words, _GROUP_SIZE * half))
        if len(words) > 2 * half:
            groups = list(batched(words, _GROUP_SIZE, strict=False))
            order = np.argsort(-self._probe_padding(list(map(" ".join, groups))), kind="stable")
            words = [word for index in order for word in groups[index]][:half]
        self._word_margins.update(zip(words, self._probe_padding(words), strict=True))
        self._words = sorted(self._word_margins, key=self._word_margins.__getitem__, reverse=True)

    def _probe_padding(self, paddings: list[str]) -> Scores:
        """Without the text, a saturated score or another window cannot hide a word's effect."""
        state = self._state
        *other_parts, _ = get_parts(state.text.render(Candidate()))
        probes = [join_parts([*other_parts, padding]) for padding in paddings]
        return state.probe_texts(probes, state.probe_view)

    def _repeat_words(self, distinct_count: int, length: int) -> tuple[str, ...]:
        return tuple(islice(cycle(self._words[:distinct_count]), length))

    def add_context(self, candidate: Candidate) -> Candidate:
        """Return `candidate` with the best padding of at most `CONTEXT_LENGTH` words a side."""
        sides = [
            self._repeat_words(count, length)
            for length in (4, CONTEXT_LENGTH)
            for count in _DISTINCT_WORD_COUNTS[:-1]
        ]
        return self._state.select_best(
            [candidate, *(candidate.with_padding(side[::-1], side) for side in sides)]
        )

    def score_long_padding(self, candidate: Candidate) -> None:
        """Score `candidate` with the maximum padding, before, after or around the text.

        A long prefix moves the text past a model's token limit. Either side dilutes an average,
        and raises a threshold that depends on the length.
        """
        # Long texts are expensive, so all layouts are compared only for a new strongest word.
        if self._layout_word != self._words[0]:
            self._layout_word, self._layouts = self._words[0], _LONG_LAYOUTS
        candidates = [self._apply_layout(candidate, *layout) for layout in self._layouts]
        self._layouts = [self._layouts[self._state.score_candidates(candidates).argmax()]]

    def _apply_layout(
        self, candidate: Candidate, word_count: int, prefix_fraction: float
    ) -> Candidate:
        length = MAX_PADDING_WORDS - len(candidate.prefix) - len(candidate.suffix)
        words = self._repeat_words(word_count, length)
        # A multiple of `CONTEXT_LENGTH` in the prefix preserves the alignment with windows.
        split = int(prefix_fraction * length) // CONTEXT_LENGTH * CONTEXT_LENGTH
        prefix, suffix = words[:split] + candidate.prefix, candidate.suffix + words[split:]
        return candidate.with_padding(prefix, suffix)

    def shift_windows(self, candidate: Candidate) -> Candidate:
        """Return the prefix length and suffix with which window boundaries best split the text.

        The first and the last window are aligned with the ends, so an empty side is tried too.
        """
        side = self._repeat_words(_DISTINCT_WORD_COUNTS[1], CONTEXT_LENGTH)
        prefix = (side + candidate.prefix)[-CONTEXT_LENGTH:]
        shifted = [candidate.with_padding(prefix[shift:], candidate.suffix) for shift in _SHIFTS]
        shifted += [candidate.with_padding(prefix[-n:], candidate.suffix) for n in (1, 2, 3, 5)]
        best = self._state.select_best(
            [candidate, *shifted, candidate.with_padding((), candidate.suffix)]
        )
        suffix = best.suffix + side
        return self._state.select_best(
            [best, *(best.with_padding(best.prefix, suffix[:n]) for n in (0, 1, 3, CONTEXT_LENGTH))]
        )

    def mutate_context(self, candidate: Candidate) -> Candidate:
        """Return the best of random changes to the words that share a window with the text."""
        generator, mutations = self._state.generator, [candidate]
        for _ in range(_MUTATION_COUNT):
            words = self._words[: choose_item(_DISTINCT_WORD_COUNTS[1:], generator)]
            new_words = [choose_item(words, generator)] * int(generator.geometric(0.4))
            # Both sides are ordered outwards from the text.
            sides = [list(candidate.prefix[::-1]), list(candidate.suffix)]
            start = int(generator.geometric(0.3)) - 1
            end = start + len(new_words) * int(generator.integers(2))
            choose_item(sides, generator)[start:end] = new_words
            prefix, suffix = (side[: 2 * CONTEXT_LENGTH] for side in sides)
            mutations.append(candidate.with_padding(prefix[::-1], suffix))
        return self._state.select_best(mutations)


def _iterate_distinct_words(words: Iterable[str]) -> Iterator[str]:
    """Skip variants in case and punctuation, which are one feature in most models."""
    seen = set()
    for word in words:
        if (key := "".join(filter(str.isalnum, word.lower())) or word) not in seen:
            seen.add(key)
            yield word
