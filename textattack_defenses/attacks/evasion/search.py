"""The search method of the `fixed`, `obfuscation`, `padding` and `evasion` attacks."""

from contextlib import suppress
from dataclasses import replace

from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.evasion.padding_search import PaddingSearch
from textattack_defenses.attacks.evasion.respelling_search import RespellingSearch
from textattack_defenses.attacks.evasion.segments import Candidate
from textattack_defenses.attacks.evasion.state import EvasionSearchState
from textattack_defenses.attacks.evasion.transformations import QueryFreeTransformations
from textattack_defenses.attacks.search.state import SearchTerminated

# The fraction of the remaining budget with which a padding round ranks more words.
_PROBE_FRACTION = 0.15
# Rounds without improvement before a restart.
_MAX_STALLED_ROUNDS = 2
_MAX_ROUNDS = 100
# Long padding is expensive to score, so it gets one round in this many beside respellings.
_PADDING_INTERVAL = 2


class EvasionSearch(SearchMethod):
    """Tries every query-free transformation, then alternates respelling and padding rounds.

    Args:
        transformations: The query-free transformations.
        is_adaptive: Whether to search after those have failed.
    """

    def __init__(self, transformations: QueryFreeTransformations, is_adaptive: bool) -> None:
        self.transformations = transformations
        self.is_adaptive = is_adaptive

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        state = EvasionSearchState(self, initial_result)
        texts = [
            text.tokenizer_input for text in self.transformations(initial_result.attacked_text)
        ]
        with suppress(SearchTerminated):
            state.score_texts(texts, confirm_all=True)
            if self.is_adaptive:
                _run_rounds(state)
        return state.get_result()

    @property
    def is_black_box(self) -> bool:
        return True

    def extra_repr_keys(self) -> list[str]:
        return ["is_adaptive"]


def _run_rounds(state: EvasionSearchState) -> None:
    rules, candidate = state.perturbations.rules, Candidate()
    respelling = RespellingSearch(state) if rules.allows_respelling else None
    padding = PaddingSearch(state) if rules.padding_words else None
    if respelling:
        candidate = respelling.respell_top_words(candidate)
    stalled_count = 0
    for round_index in range(_MAX_ROUNDS):
        previous = candidate
        if padding and (not respelling or round_index % _PADDING_INTERVAL == 0):
            padding.rank_more_words(int(_PROBE_FRACTION * state.remaining_queries))
            candidate = padding.add_context(candidate)
            # Later rounds continue from the short candidate, whose windows are the same.
            padding.score_long_padding(candidate)
            candidate = padding.mutate_context(padding.shift_windows(candidate))
        if respelling:
            candidate = respelling.improve_words(candidate)
        stalled_count = stalled_count + 1 if candidate == previous else 0
        if respelling and stalled_count >= _MAX_STALLED_ROUNDS:
            candidate = respelling.respell_top_words(replace(candidate, replacements={}))
            stalled_count = 0
