"""The base class of bare victims: caching, pass counting, retries and output checks."""

import copy
import logging
import warnings
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from typing import ClassVar, Self

import numpy as np
import torch

from textattack_defenses.errors import (
    Error,
    InputError,
    ResultWarning,
    VictimError,
    check_choice,
    summarize_exception,
)
from textattack_defenses.text.pairs import Text, format_excerpt, to_texts
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import get_context, get_or_compute, use_precision
from textattack_defenses.victims.label_selection import LabelSelection
from textattack_defenses.victims.mixed_precision import MixedScorer, ScoreFunction
from textattack_defenses.victims.operating_point import OperatingPoint
from textattack_defenses.victims.outputs import ModelOutputs, Scores
from textattack_defenses.victims.score_cache import get_score_cache
from textattack_defenses.victims.shared_scorer import score_in_shared_batch

_MAX_ATTEMPTS = 3
_logger = logging.getLogger(__name__)


class Classifier(Victim):
    """A bare victim. A backend implements `_compute_logits`, and may add `_compute_features`.

    Args:
        model: The underlying model object.
        name: The name in messages and reports.
        label_names: The names of the classes, in order.
    """

    #: The maximum text count per `_compute_logits` call, or `None` if the backend forms batches.
    max_batch_size: ClassVar[int | None] = None
    #: Whether the backend honours `QueryContext.precision`.
    supports_precision: ClassVar[bool] = False
    #: `"exact"` or `"mixed"`, wherever no `use_precision` applies.
    precision = "exact"
    #: The positive class and threshold of a filter, which `logits` applies.
    operating_point: OperatingPoint | None = None
    #: For a backend that computes one sigmoid logit per label: the evidence, for error messages.
    multi_label_cause: str | None = None
    #: The reduction of those logits to two classes, which precedes the operating point.
    label_selection: LabelSelection | None = None

    def __init__(self, model: object, name: str, label_names: Sequence[str] | None = None) -> None:
        self.model = model
        self.name = name
        self.label_names = tuple(label_names) if label_names else None
        #: The number of classes, once it is known from `label_names` or from an output.
        self.class_count = len(label_names) if label_names else None
        #: The hub name or absolute path from which `load_victim` can load it again.
        self.source: str | None = None
        #: The model's maximum length in tokens, once a text has been truncated to it.
        self.truncation_length: int | None = None
        self._mixed_scorers: dict[Hashable, MixedScorer] = {}

    @abstractmethod
    def _compute_logits(self, texts: list[Text]) -> Scores:
        """Score one or more distinct texts."""

    def _compute_features(self, texts: list[Text]) -> Scores:
        raise InputError(
            f"The victim {self.name} gives class scores only, and no hidden state. "
            "Use a Hugging Face model or a Word-CNN."
        )

    @property
    def bare(self) -> Classifier:
        return self

    @property
    def has_faster_precision(self) -> bool:
        """Whether a reduced precision is faster, on a host that has kernels for one."""
        return False

    @property
    def concurrent_example_count(self) -> int:
        """How many examples should share batches. Above 1, no score may depend on its batch."""
        return 1

    def get_weights_version(self) -> Hashable:
        """Get a value that changes when the weights are modified, moved or replaced."""
        return None

    def compute_digest(self) -> str | None:
        """Hash everything that determines the scores, or return `None` if that is unknown."""
        return None

    def _get_reduced_precision(self) -> str | None:
        """Resolve the precision of the active context to `"int8"`, `"half"` or `None`."""
        return None

    def logits(self, texts: Iterable[Text]) -> Scores:
        texts = to_texts(texts)
        if not texts:
            return np.zeros((0, self.class_count or 0))
        return self.apply_precision(self._score_with_operating_point, texts)

    def apply_precision(self, score: ScoreFunction, texts: list[Text]) -> Scores:
        """Call a function of this classifier's scores, rescoring small margins if mixed.

        Args:
            score: A function from texts to this classifier's logits, or to a mean of them.
            texts: One or more texts.

        Returns:
            One row per text.
        """
        if (get_context().precision or self.precision) != "mixed" or not self.has_faster_precision:
            return score(texts)
        if (key := (self.get_weights_version(), self.label_selection)) not in self._mixed_scorers:
            self._mixed_scorers = {key: MixedScorer.from_probes(self._score_batches)}
        return self._mixed_scorers[key].score_texts(score, texts)

    def _score_with_operating_point(self, texts: list[Text]) -> Scores:
        namespace = (self, self._get_reduced_precision()) if self.deterministic else None
        logits = np.array(get_or_compute(namespace, texts, self._score_batches))
        if (counter := get_context().pass_counter) is not None:
            counter.add_texts(self, texts, namespace)
        point = self.operating_point
        return point.shift_logits(ModelOutputs(logits)) if point else logits

    def with_precision(self, precision: str) -> Self:
        """Get the same classifier with another default precision.

        Args:
            precision: `"exact"`, or `"mixed"` for the exact labels from approximate scores. That
                has no effect unless `has_faster_precision`.

        Returns:
            A copy, or the classifier itself if it has that precision.
        """
        check_choice("precision", precision, ("exact", "mixed"))
        return self._replace_attribute("precision", precision)

    def with_operating_point(self, point: OperatingPoint | None) -> Self:
        """Get the same classifier with another decision rule.

        Args:
            point: The rule, or `None` for the top class.

        Returns:
            A copy, or the classifier itself if it has that rule.
        """
        return self._replace_attribute("operating_point", point)

    def _replace_attribute(self, name: str, value: object) -> Self:
        if value == getattr(self, name):
            return self
        model_copy = copy.copy(self)
        setattr(model_copy, name, value)
        return model_copy

    def count_labels(self) -> int:
        """Count the columns of a multi-label backend's output, by scoring one text.

        Returns:
            The number of labels.

        Raises:
            VictimError: If the backend fails.
        """
        try:
            return int(self._compute_logits(["the"]).shape[-1])
        except Error:
            raise
        except Exception as error:
            raise self._build_error(f"raised {summarize_exception(error)}", "the") from error

    def build_selection_error(self) -> InputError:
        """Build the error for a multi-label classifier without selected labels.

        Returns:
            The error, which names the remedy.
        """
        return InputError(
            f"{self.name} {self.multi_label_cause}, so its labels are not mutually exclusive. To "
            "load it as a filter, pass `positive_label` to `load_victim`: one label, several, or "
            '"any".'
        )

    def features(self, texts: Iterable[Text]) -> Scores:
        """Compute the last hidden state, which the classification head reads.

        Args:
            texts: Strings, or tuples of strings for pairs. Each costs one pass.

        Returns:
            One row per text.

        Raises:
            InputError: If the backend has no hidden state.
        """
        texts = to_texts(texts)
        if not texts:
            return np.zeros((0, 0))
        self._set_eval_mode()
        features = self._compute_features(texts)
        self._add_passes(len(texts))
        return features

    def _add_passes(self, pass_count: int) -> None:
        if (counter := get_context().pass_counter) is not None:
            counter[self] += pass_count

    def _set_eval_mode(self) -> None:
        # In training mode, dropout would make the outputs random.
        if isinstance(self.model, torch.nn.Module) and self.model.training:
            self.model.eval()

    def _score_batches(self, texts: list[Text]) -> Scores:
        self._set_eval_mode()
        batches = batched(texts, self.max_batch_size or len(texts), strict=False)
        return np.concatenate([self._score_with_retries(list(batch)) for batch in batches])

    def _fetch_logits(self, texts: list[Text]) -> Scores:
        """Read the cache on disk, and compute the rest in a batch with other examples' texts."""
        precision = self._get_reduced_precision()

        def compute_logits(batch: list[Text]) -> Scores:
            with use_precision(precision):
                return self._compute_logits(batch)

        compute = partial(score_in_shared_batch, (self, precision), compute_logits)
        cache = get_score_cache()
        return cache.get_or_compute(self, precision, texts, compute) if cache else compute(texts)

    def _score_with_retries(self, texts: list[Text], attempt: int = 1) -> Scores:
        try:
            logits = self._fetch_logits(texts)
        except Error:
            raise
        except Exception as error:
            if attempt == _MAX_ATTEMPTS:
                raise self._diagnose_failure(error, texts) from error
            _logger.debug("Retrying %s after %s", self.name, summarize_exception(error))
        else:
            logits = self._reduce_labels(logits, texts) if self.multi_label_cause else logits
            self._check_logits(logits, texts)
            return logits
        return self._score_with_retries(texts, attempt + 1)

    def _reduce_labels(self, label_logits: Scores, texts: list[Text]) -> Scores:
        if self.label_selection is None:
            raise self.build_selection_error()
        expected_shape = len(texts), len(self.label_selection.label_names)
        if label_logits.shape != expected_shape:
            problem = f"returned shape {label_logits.shape}, not {expected_shape} (texts, labels)"
            raise self._build_error(problem, texts[0])
        return self.label_selection.reduce_logits(label_logits)

    def _check_logits(self, logits: Scores, texts: list[Text]) -> None:
        if logits.ndim != 2 or len(logits) != len(texts) or logits.shape[1] < 2:
            raise self._build_error(
                f"must return one row of two or more class scores per text, but for {len(texts)} "
                f"returned shape {logits.shape}",
                texts[0],
            )
        self.class_count = self.class_count or logits.shape[1]
        if logits.shape[1] != self.class_count:
            problem = f"returned {logits.shape[1]} scores, not {self.class_count}"
            raise self._build_error(problem, texts[0])
        is_finite = np.isfinite(logits).all(axis=1)
        if not is_finite.all():
            raise self._build_error("returned NaN or infinity", texts[int(is_finite.argmin())])

    def _diagnose_failure(self, error: Exception, texts: list[Text]) -> VictimError:
        """Bisect a batch that keeps failing, and name a text only if it also fails alone."""
        problem = f"raised {summarize_exception(error)}"
        while len(texts) > 1:
            halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
            failing_half = next(filter(self.is_failing_batch, halves), None)
            if failing_half is None:
                return VictimError(
                    f"The victim {self.name} {problem}, on a batch of {len(texts)} texts whose "
                    "halves it can score."
                )
            texts = failing_half
        return self._build_error(problem, texts[0])

    def is_failing_batch(self, texts: list[Text]) -> bool:
        """Check whether the backend raises twice on `texts`, bypassing every cache."""
        for _ in range(2):
            with suppress(Exception):
                self._compute_logits(texts)
                return False
        return True

    def _build_error(self, problem: str, text: Text) -> VictimError:
        return VictimError(f"The victim {self.name} {problem}, on the text {format_excerpt(text)}.")

    def _warn_truncation(self, max_length: int) -> None:
        if self.truncation_length is None:
            self.truncation_length = max_length
            warnings.warn(
                f"{self.name} reads only the first {max_length} tokens of a text, and some texts "
                "are longer. Later tokens do not affect its output.",
                ResultWarning,
                stacklevel=2,
            )
