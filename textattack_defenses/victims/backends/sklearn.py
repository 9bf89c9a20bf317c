"""Fitted scikit-learn classifiers."""

import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from textattack_defenses.errors import InputError, ResultWarning, wrap_exceptions
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.backends.callable import CallableVictim
from textattack_defenses.victims.outputs import Scores, to_log_odds, to_log_probabilities

# The logit margin assigned to the class of `predict` if the estimator scores another class higher.
_MIN_MARGIN = 1e-3


class EstimatorVictim(CallableVictim):
    """A classifier whose top logit is always that of the class which `predict` returns.

    Args:
        estimator: A fitted scikit-learn classifier that accepts raw texts. A multi-label one may
            have a `label_names` attribute.
        name: The name in messages and reports.

    Raises:
        InputError: If `estimator` is not fitted, or has several outputs that are not 0 or 1.
    """

    deterministic = True

    def __init__(self, estimator: BaseEstimator, name: str) -> None:
        if not hasattr(estimator, "classes_"):
            raise InputError(f"The {name} is not a fitted classifier. Call its `fit` first.")
        if _is_multi_label(estimator, name):
            score_texts, label_names = _score_labels, getattr(estimator, "label_names", None)
            self.multi_label_cause = "is a multi-label classifier"
        else:
            score_texts, names = _score_texts, [str(label) for label in estimator.classes_]
            label_names = None if names == [str(index) for index in range(len(names))] else names
        super().__init__(partial(score_texts, estimator), name, label_names, "logits")
        self.model = estimator
        self.class_count = len(estimator.classes_)


def read_pickle(path: Path) -> object:
    """Load a file of `joblib.dump` or `pickle.dump`, which executes any code that it contains.

    Args:
        path: A file that the user trusts.

    Returns:
        The stored object.

    Raises:
        InputError: If the file is no pickle, or needs a class or function that is not importable.
    """
    remedy = "Any custom class or function in it must be importable."
    with (
        wrap_exceptions(f"{path} cannot be unpickled", remedy),
        warnings.catch_warnings(record=True, action="always") as records,
    ):
        model = joblib.load(path)
    for record in records:
        if isinstance(mismatch := record.message, InconsistentVersionWarning):
            warnings.warn(
                f"{path} was saved by scikit-learn {mismatch.original_sklearn_version}, and may "
                f"score differently under {mismatch.current_sklearn_version}.",
                ResultWarning,
                stacklevel=2,
            )
            break
    return model


def _is_multi_label(estimator: BaseEstimator, name: str) -> bool:
    if np.ndim(estimator.classes_[0]):
        if not all(set(classes) <= {0, 1} for classes in estimator.classes_):
            raise InputError(
                f"The {name} has several outputs with classes other than 0 and 1. Pass a function "
                "that returns the probabilities of one output."
            )
        return True
    final_step = _get_final_step(estimator)
    # MLPClassifier and RidgeClassifier record the target type only in a private attribute.
    target_type = getattr(getattr(final_step, "_label_binarizer", None), "y_type_", "")
    return getattr(final_step, "multilabel_", False) or target_type.startswith("multilabel")


def _score_labels(estimator: BaseEstimator, texts: list[Text]) -> Scores:
    """Compute one sigmoid logit per label."""
    if hasattr(estimator, "predict_proba"):
        probabilities = estimator.predict_proba(texts)
        if isinstance(probabilities, list):
            # One matrix per label, which lacks the column of a class that was absent in training.
            pairs = zip(probabilities, estimator.classes_, strict=True)
            probabilities = np.column_stack([matrix @ (classes == 1) for matrix, classes in pairs])
        return to_log_odds(probabilities.astype(float))
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(texts), dtype=float)
    return to_log_odds(np.asarray(estimator.predict(texts), dtype=float))


def _get_final_step(estimator: BaseEstimator) -> BaseEstimator:
    while hasattr(estimator, "best_estimator_") or hasattr(estimator, "steps"):
        estimator = estimator[-1] if hasattr(estimator, "steps") else estimator.best_estimator_
    return estimator


def _score_texts(estimator: BaseEstimator, texts: list[Text]) -> Scores:
    inputs = texts
    # The features are computed once for both the scores and `predict`.
    if type(estimator) is Pipeline and len(estimator) > 1:
        estimator, inputs = estimator[-1], estimator[:-1].transform(texts)
    logits = _compute_logits(estimator, inputs)
    labels = (np.asarray(estimator.predict(inputs))[:, None] == estimator.classes_).argmax(axis=1)
    rows = np.flatnonzero(logits.argmax(axis=1) != labels)
    logits[rows, labels[rows]] = logits[rows].max(axis=1) + _MIN_MARGIN
    return logits


def _compute_logits(estimator: BaseEstimator, inputs: object) -> Scores:
    """Compute logits that tie at the decision threshold, so that votes over them respect it."""
    final_step = _get_final_step(estimator)
    uses_margins = getattr(final_step, "response_method", None) == "decision_function"
    uses_probabilities = hasattr(estimator, "predict_proba") and not uses_margins
    if uses_probabilities:
        logits = to_log_probabilities(estimator.predict_proba(inputs).astype(float))
    elif hasattr(estimator, "decision_function"):
        margins = estimator.decision_function(inputs).astype(float)
        logits = margins if margins.ndim == 2 else np.stack([np.zeros_like(margins), margins], 1)
    else:
        is_predicted = estimator.predict(inputs)[:, None] == estimator.classes_
        return to_log_probabilities(is_predicted.astype(float))

    threshold, positive_label = _get_decision_threshold(final_step)
    if threshold is not None:
        column = 1 if positive_label is None else list(final_step.classes_).index(positive_label)
        if uses_probabilities:
            [threshold] = np.diff(to_log_probabilities(np.array([1 - threshold, threshold])))
        logits[:, column] -= threshold
    return logits


def _get_decision_threshold(estimator: BaseEstimator) -> tuple[float | None, object]:
    """Get the threshold and the positive label of a threshold classifier, or two `None` values."""
    if isinstance(estimator, TunedThresholdClassifierCV):
        # The positive label is an argument of the scorer, and has no public accessor.
        return float(estimator.best_threshold_), estimator._curve_scorer._get_pos_label()
    if isinstance(estimator, FixedThresholdClassifier) and estimator.threshold != "auto":
        return float(estimator.threshold), estimator.pos_label
    return None, None
