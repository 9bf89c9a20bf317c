"""Configuration of a multi-label classifier as a two-class filter."""

import copy
from collections.abc import Mapping, Sequence

from textattack_defenses.data.multi_label import CLASS_NAMES, PositiveLabel, resolve_labels
from textattack_defenses.errors import InputError
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.label_selection import (
    LabelSelection,
    Thresholds,
    build_label_selection,
)
from textattack_defenses.victims.operating_point import OperatingPoint, build_operating_point

POSITIVE_INDEX = 1


def select_labels(
    victim: Classifier,
    label_names: Sequence[str] | None,
    positive_label: PositiveLabel | None,
    threshold: Thresholds | None,
) -> Classifier:
    """Make a filter of a multi-label classifier.

    Args:
        victim: The classifier, which may already have a selection. It is not modified.
        label_names: The names of its columns, by default its own.
        positive_label: The labels to catch, by default those already selected.
        threshold: One probability, or one per label. By default the current thresholds if the
            selected labels are unchanged, or else 0.5.

    Returns:
        The filter, which is `victim` itself if nothing changes.

    Raises:
        InputError: If no labels are selected, or an argument does not match the classifier.
    """
    current = victim.label_selection
    if positive_label is None:
        if current is None:
            raise victim.build_selection_error()
        if label_names is None and threshold is None:
            return victim
    own_names = _get_label_names(victim, label_names)
    names = own_names if label_names is None else tuple(map(str, label_names))
    if len(names) != len(own_names):
        raise InputError(
            f"{victim.name} has {len(own_names)} labels, but `label_names` has {len(names)}."
        )
    if positive_label is None:
        positive_label = [names[index] for index in current.indices] if current else []
    per_label = threshold if isinstance(threshold, Mapping) else {}
    selection = build_label_selection(names, positive_label, per_label)
    if threshold is None and current and selection.indices == current.indices:
        selection = LabelSelection(names, selection.labels, current.thresholds)
        return _apply_selection(victim, selection, victim.operating_point)
    # One threshold for all labels is the operating point, so that reports show it.
    shared = None if isinstance(threshold, Mapping) else threshold
    point = build_operating_point(POSITIVE_INDEX, shared, len(CLASS_NAMES), CLASS_NAMES)
    return _apply_selection(victim, selection, point)


def restore_selection(victim: Victim, saved_selection: LabelSelection) -> Victim:
    """Apply the labels and thresholds that a defense was saved with.

    Args:
        victim: The multi-label model, with no selection or with the same selected labels.
        saved_selection: The saved selection.

    Returns:
        The filter.

    Raises:
        InputError: If `victim` is not multi-label, or has other labels or other selected labels.
    """
    bare, current = victim.bare, victim.bare.label_selection
    if current == saved_selection:
        return victim
    names = _get_label_names(bare, saved_selection.label_names) if bare.multi_label_cause else ()
    if not names:
        problem = "is not a multi-label model"
    elif names not in (
        saved_selection.label_names,
        _get_index_names(len(saved_selection.label_names)),
    ):
        problem = f"has the labels {', '.join(names)}"
    elif current and current.indices != saved_selection.indices:
        problem = f"selects {', '.join(current.labels)}"
    elif victim is not bare:
        problem = "is a defense with other label names or thresholds"
    else:
        return _apply_selection(bare, saved_selection, OperatingPoint(POSITIVE_INDEX))
    raise InputError(
        f"The defense was saved for {', '.join(saved_selection.labels)} of the labels "
        f"{', '.join(saved_selection.label_names)}, but `victim` ({victim.name}) {problem}."
    )


def check_selected_labels(selection: LabelSelection, positive_label: PositiveLabel) -> None:
    """Check that a defense's `positive_label` means the positive class of its victim.

    Args:
        selection: The victim's selection.
        positive_label: The positive class by name or index, or the selected labels.

    Raises:
        InputError: If it selects other labels.
    """
    is_class = positive_label in (POSITIVE_INDEX, CLASS_NAMES[POSITIVE_INDEX])
    if not is_class and resolve_labels(positive_label, selection.label_names) != selection.labels:
        raise InputError(
            f"`positive_label` is {positive_label!r}, but the victim selects "
            f"{', '.join(selection.labels)}. Pass the labels to `load_victim`."
        )


def _get_label_names(victim: Classifier, default: Sequence[str] | None) -> tuple[str, ...]:
    """Get the names of the columns, which are their indices if the model has none."""
    if victim.label_selection:
        return victim.label_selection.label_names
    label_count = victim.class_count or len(default or ()) or victim.count_labels()
    return victim.label_names or _get_index_names(label_count)


def _get_index_names(label_count: int) -> tuple[str, ...]:
    return tuple(map(str, range(label_count)))


def _apply_selection(
    victim: Classifier, selection: LabelSelection, point: OperatingPoint | None
) -> Classifier:
    if selection != victim.label_selection:
        victim = copy.copy(victim)
        victim.label_selection = selection
        victim.label_names, victim.class_count = CLASS_NAMES, len(CLASS_NAMES)
    return victim.with_operating_point(point)
