"""The state of one example's evasion search: its queries, their margins and the best text."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText

from textattack_defenses.attacks.evasion.perturbation_sets import EvasionSet
from textattack_defenses.attacks.evasion.segments import Candidate, SegmentedText
from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.search.state import SearchTerminated
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.views import reseed_model, shared_draws
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import get_context
from textattack_defenses.victims.outputs import ModelOutputs, Scores

_BATCH_SIZE = 64
# The queries that are reserved to confirm a success against a model that may be randomized.
_CONFIRMATION_QUERIES = 12
# The budget of a search whose threat model has none.
_DEFAULT_QUERIES_PER_WORD = 200
_MAX_CONFIRMATIONS_PER_BATCH = 2


class EvasionSearchState:
    """Scores texts within the budget, and raises `SearchTerminated` on a confirmed success.

    Args:
        method: The search method of an attack with a `ConfirmingGoal` and an `EvasionSet`.
        initial_result: The result for the original text.
    """

    def __init__(self, method: SearchMethod, initial_result: GoalFunctionResult) -> None:
        self._method = method
        self._goal: ConfirmingGoal = method.goal_function
        self._original: AttackedText = initial_result.attacked_text
        self._best_texts: list[tuple[AttackedText, ModelOutputs]] = []
        self._best_margin = -math.inf
        self._result = initial_result
        # Probes have their own keys, so that a candidate with the same text is still confirmed.
        self._margins: dict[tuple[Victim, bool, Text], float] = {}
        perturbations, model = self._goal.threat_model.perturbations, self._goal.model
        assert isinstance(perturbations, EvasionSet)
        self.perturbations = perturbations
        self.text = SegmentedText(self._original.tokenizer_input)
        self.max_changes = perturbations.rules.get_max_changes(len(self.text.word_indices))
        self.generator = get_context().spawn_generator()
        #: The attacked model under a seed of the attacker's own.
        self.view: Victim = reseed_model(model, self._goal.example_seed, "search")
        if model.samples_inputs:
            self.view = shared_draws(model, seed=self._goal.example_seed)
        #: A model whose scores show the effect of each word, where the attacker has one.
        self.probe_view: Victim = model.bare if model.exposes_design else self.view
        budget = self._goal.remaining_queries
        if budget == math.inf:
            budget = _DEFAULT_QUERIES_PER_WORD * max(10, len(self.text.word_indices))
        reserved = 0 if model.deterministic else min(_CONFIRMATION_QUERIES, budget // 2)
        self._max_queries = self._goal.num_queries + budget - reserved

    @property
    def remaining_queries(self) -> int:
        """The number of texts that the search can still score."""
        return int(self._max_queries - self._goal.num_queries)

    def score_candidates(self, candidates: Sequence[Candidate]) -> Scores:
        """Return the margins of candidates on the attacked model, as `score_texts` does."""
        return self.score_texts(list(map(self.text.render, candidates)))

    def select_best(self, candidates: Sequence[Candidate]) -> Candidate:
        """Score candidates, and return the first with the highest margin."""
        return candidates[int(self.score_candidates(candidates).argmax())]

    def score_texts(self, texts: Sequence[Text], *, confirm_all: bool = False) -> Scores:
        """Score texts on the attacked model, and keep the best.

        Args:
            texts: Perturbed texts. Of a batch's successes, the first is reported.
            confirm_all: Whether to test every success against a randomized model, not only those
                with the highest margins.

        Returns:
            The margins.

        Raises:
            SearchTerminated: A success is confirmed, or the budget is spent.
        """
        for batch in batched(self._list_unscored(texts, self.view), _BATCH_SIZE, strict=False):
            attacked_texts, outputs, margins = self._query_batch(batch, self.view)
            if margins.max() > self._best_margin:
                row = int(margins.argmax())
                self._best_margin = margins[row]
                self._best_texts.append((attacked_texts[row], outputs[row]))
            rows = np.flatnonzero(self._goal.criterion.is_success(outputs)).tolist()
            if not (confirm_all or self._goal.model.deterministic):
                rows = sorted(rows, key=lambda row: -margins[row])[:_MAX_CONFIRMATIONS_PER_BATCH]
            for row in rows:
                self._confirm_success(attacked_texts[row], outputs[row])
        return self._get_margins(texts, self.view)

    def probe_texts(self, texts: Sequence[Text], view: Victim) -> Scores:
        """Return the margins on `view` of texts that need not be in the perturbation set."""
        if unscored := self._list_unscored(texts, view, is_probe=True):
            self._query_batch(unscored, view, is_probe=True)
        return self._get_margins(texts, view, is_probe=True)

    def repair_words(self, words: Sequence[str]) -> list[str]:
        """Return each word in lower case, as the defense passes it on. This uses no query."""
        model = self._goal.model
        if not model.exposes_design:
            return [word.lower() for word in words]
        if model.samples_inputs:
            repairs = self.view.restore(words)
        else:
            repairs = [(group or [""])[0] for group in self.view.get_victim_inputs(words)]
        return [" ".join(get_parts(repair)).lower() for repair in repairs]

    def get_result(self) -> GoalFunctionResult:
        """Return the confirmed success, or else the allowed text with the highest margin."""
        if not is_successful(self._result):
            for text, outputs in reversed(self._best_texts):
                if self._is_allowed(text):
                    return self._goal.build_result(text, [outputs])
        return self._result

    def _list_unscored(
        self, texts: Sequence[Text], view: Victim, is_probe: bool = False
    ) -> list[Text]:
        return [
            text for text in dict.fromkeys(texts) if (view, is_probe, text) not in self._margins
        ]

    def _get_margins(self, texts: Sequence[Text], view: Victim, is_probe: bool = False) -> Scores:
        if self._list_unscored(texts, view, is_probe):
            raise SearchTerminated
        return np.array([self._margins[view, is_probe, text] for text in texts])

    def _query_batch(
        self, texts: Sequence[Text], view: Victim, is_probe: bool = False
    ) -> tuple[list[SplicedText], ModelOutputs, Scores]:
        texts = texts[: max(0, self.remaining_queries) // view.queries_per_text]
        if not texts:
            raise SearchTerminated
        attacked_texts = [
            SplicedText.from_text(text, self._original.column_labels) for text in texts
        ]
        outputs = self._goal.query_view(attacked_texts, view)
        margins = self._goal.criterion.compute_search_margins(outputs).max(axis=1)
        self._margins.update(
            zip(((view, is_probe, text) for text in texts), margins.tolist(), strict=True)
        )
        return attacked_texts, outputs, margins

    def _is_allowed(self, text: AttackedText) -> bool:
        # TextAttack's constraints require this attribute.
        text.attack_attrs["last_transformation"] = self._original.attack_attrs[
            "last_transformation"
        ]
        return bool(self._method.filter_transformations([text], self._original, self._original))

    def _confirm_success(self, text: AttackedText, outputs: ModelOutputs) -> None:
        if not self._is_allowed(text):
            return
        goal = self._goal
        is_exact = goal.model.deterministic and goal.steer is None
        result = (
            goal.build_result(text, [outputs], is_confirmed=True)
            if is_exact
            else goal.confirm_text(text)
        )
        if result is not None and is_successful(result):
            self._result = result
            raise SearchTerminated
