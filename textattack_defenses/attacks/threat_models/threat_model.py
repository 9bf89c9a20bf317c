"""The limits on an attacker's texts and queries."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import ne

from rapidfuzz.distance import Levenshtein
from textattack.shared import AttackedText

from textattack_defenses.attacks.synonyms.loading import load_attack_synonyms
from textattack_defenses.attacks.threat_models.criteria import Criterion, Misclassification
from textattack_defenses.attacks.threat_models.perturbation_sets import (
    PerturbationSet,
    SynonymSubstitutions,
)
from textattack_defenses.errors import InputError, check_choice, check_count, check_range
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.sources import RESOURCE_SETS, SynonymSource
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.neural.encoders.sentence_encoder import (
    UNIVERSAL_ENCODER,
    SentenceEncoder,
    load_sentence_encoder,
)
from textattack_defenses.neural.encoders.token_encoder import SMALL_ENCODER

_PER_WORD_BUDGET = re.compile(r"([1-9]\d*)/word")
# The approximate rounding difference of a similarity between batches.
_SIMILARITY_TOLERANCE = 1e-5


def count_changed_words(original: Sequence[str], perturbed: Sequence[str]) -> int:
    """Count the words that an attack changed.

    Args:
        original: The words of the original text.
        perturbed: The words of the perturbed text.

    Returns:
        The Hamming distance if the lengths are equal, and the Levenshtein distance otherwise.
    """
    if len(original) == len(perturbed):
        return sum(map(ne, original, perturbed, strict=True))
    return Levenshtein.distance(original, perturbed)


@dataclass(frozen=True)
class ThreatModel:
    """The limits that the built-in recipes obey and `evaluate` checks. `None` disables a limit.

    Args:
        synonyms: The attacker's synonym source, which may be or contain `"mlm"` or `"mlm:MODEL"`.
            Defaults to WordNet, or with the `paper` resources to the source of each attack's paper.
        candidates: The maximum number of synonyms per word.
        max_perturbed: The fraction of words that may change, rounded down, but at least one word.
        min_similarity: A lower bound on the whole text's cosine similarity to the original.
        query_budget: The maximum number of queries per example, or a rate such as `"50/word"`.
        resources: `"portable"` or `"paper"`.
        encoder: A sentence encoder that overrides the one of `resources`.
        perturbations: The allowed substitutions, which override `synonyms` and `candidates`.
        criterion: A function from an example's true class to its `Criterion`, such as a subclass.

    Raises:
        InputError: If a field has the wrong type or is out of range.
    """

    synonyms: SynonymSource | None = None
    candidates: int | None = 50
    max_perturbed: float | None = 0.25
    min_similarity: float | None = None
    query_budget: int | str | None = "50/word"
    resources: str = "portable"
    encoder: str | None = None
    perturbations: PerturbationSet | None = None
    criterion: Callable[[int], Criterion] = Misclassification

    def __post_init__(self) -> None:
        check_choice("resources", self.resources, RESOURCE_SETS)
        if not isinstance(self.perturbations, PerturbationSet | None):
            raise InputError(
                f"`perturbations` must be a PerturbationSet, not {self.perturbations!r}."
            )
        if not (callable(self.criterion) and isinstance(self.criterion(0), Criterion)):
            raise InputError(
                f"`criterion` must be a subclass of Criterion, not {self.criterion!r}."
            )
        if self.candidates is not None:
            check_count("candidates", self.candidates)
        if self.max_perturbed is not None:
            check_range("max_perturbed", self.max_perturbed)
        if self.min_similarity is not None:
            check_range("min_similarity", self.min_similarity, -1, 1)
        budget = self.query_budget
        if isinstance(budget, str) and not _PER_WORD_BUDGET.fullmatch(budget):
            raise InputError(f'`query_budget` must be a number or like "50/word", not "{budget}".')
        if not isinstance(budget, str | None):
            check_count("query_budget", budget)

    def resolve_synonyms(
        self, paper_source: str, neighbourhood: Neighbourhood | None = None
    ) -> ThreatModel:
        """Resolve the synonym source for one recipe.

        Args:
            paper_source: The source that the recipe's paper used.
            neighbourhood: The neighbours that count as synonyms if the source is word vectors.
                Defaults to the nearest `candidates`.

        Returns:
            A copy whose `synonyms` are loaded.
        """
        default_source = paper_source if self.resources == "paper" else "wordnet"
        source = default_source if self.synonyms is None else self.synonyms
        neighbourhood = neighbourhood or Neighbourhood(self.candidates or Neighbourhood().count)
        return replace(
            self, synonyms=load_attack_synonyms(source, self.encoder_name, neighbourhood)
        )

    @cached_property
    def synonym_source(self) -> Synonyms:
        """The loaded `synonyms`, or WordNet by default."""
        source = "wordnet" if self.synonyms is None else self.synonyms
        return load_attack_synonyms(source, self.encoder_name)

    @property
    def encoder_name(self) -> str:
        """`encoder`, or else the name of the encoder of `resources`."""
        default_encoder = UNIVERSAL_ENCODER if self.resources == "paper" else SMALL_ENCODER
        return str(self.encoder or default_encoder)

    @property
    def sentence_encoder(self) -> SentenceEncoder:
        """The loaded encoder that measures similarity."""
        return load_sentence_encoder(self.encoder_name)

    @cached_property
    def perturbation_set(self) -> PerturbationSet:
        """`perturbations`, or else the substitutions by `synonyms`."""
        return self.perturbations or SynonymSubstitutions(self.synonym_source, self.candidates)

    @property
    def perturbation_limit(self) -> str:
        """The field that defines the perturbation set. A record's violations name it."""
        return "synonyms" if self.perturbations is None else "perturbations"

    def get_max_changes(self, word_count: int) -> int:
        """Apply `max_perturbed` to a text.

        Args:
            word_count: The number of words in the original text.

        Returns:
            The maximum number of changed words.
        """
        if self.max_perturbed is None:
            return word_count
        # In floating point, 0.29 * 100 is slightly less than 29.
        return max(1, math.floor(self.max_perturbed * word_count + 1e-9))

    def get_max_queries(self, word_count: int) -> float:
        """Apply `query_budget` to a text.

        Args:
            word_count: The number of words in the original text.

        Returns:
            The maximum number of queries, which is infinite if there is no budget.
        """
        if isinstance(self.query_budget, str):
            return int(self.query_budget.removesuffix("/word")) * max(1, word_count)
        return math.inf if self.query_budget is None else int(self.query_budget)

    def find_violations(
        self, original: AttackedText, perturbed: AttackedText, query_count: int
    ) -> tuple[str, ...]:
        """Check a finished attack against every limit.

        Args:
            original: The unperturbed text.
            perturbed: The attack's final text.
            query_count: The number of queries that the attack made.

        Returns:
            The field names of the violated limits.
        """
        inputs = original.tokenizer_input, perturbed.tokenizer_input
        change_count = count_changed_words(original.words, perturbed.words)
        max_changes = self.get_max_changes(original.num_words)
        is_violated = {
            self.perturbation_limit: not self.perturbation_set.contains(*inputs),
            "max_perturbed": self.max_perturbed is not None and change_count > max_changes,
            "min_similarity": self._is_below_min_similarity(original.text, perturbed.text),
            "query_budget": query_count > self.get_max_queries(original.num_words),
        }
        return tuple(limit for limit in is_violated if is_violated[limit])

    def _is_below_min_similarity(self, original: str, perturbed: str) -> bool:
        if self.min_similarity is None:
            return False
        vectors = self.sentence_encoder([original, perturbed])
        return bool(vectors[0] @ vectors[1] < self.min_similarity - _SIMILARITY_TOLERANCE)

    def describe(self) -> dict[str, object]:
        """Serialize the limits for `run.json`.

        Returns:
            The fields as JSON values, with the synonyms replaced by their hash.
        """
        limits = {field.name: getattr(self, field.name) for field in fields(self)}
        # Format 1 has neither key, and a resumed run compares this dictionary.
        del limits["perturbations"], limits["criterion"]
        if self.perturbations is not None:
            limits["perturbations"] = _describe_object(self.perturbations)
        if self.criterion is not Misclassification:
            limits["criterion"] = _describe_object(self.criterion(0))
        return limits | {"synonyms": self.synonym_source.digest, "encoder": self.encoder_name}


def _describe_object(instance: Criterion | PerturbationSet) -> str:
    """Format the class and its scalar settings. The repr of other values may contain an address."""
    settings = [
        f"{name}={value!r}"
        for name, value in vars(instance).items()
        if name != "label" and isinstance(value, str | int | float)
    ]
    return type(instance).__name__ + (f"({', '.join(settings)})" if settings else "")
