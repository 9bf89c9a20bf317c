"""`load_victim`: any supported classifier as a `Victim`.

Each backend is imported when a model needs it, because its libraries take seconds to import.
"""

import copy
import os
import reprlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from textattack_defenses.data.examples import Examples
from textattack_defenses.data.labels import align_labels
from textattack_defenses.data.multi_label import PositiveLabel, binarize_examples
from textattack_defenses.errors import InputError
from textattack_defenses.specs import is_url, load_variable
from textattack_defenses.storage import read_manifest
from textattack_defenses.victims.backends.callable import CallableVictim
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.label_selection import LabelSelection, Thresholds
from textattack_defenses.victims.multi_label import (
    POSITIVE_INDEX,
    check_selected_labels,
    restore_selection,
    select_labels,
)
from textattack_defenses.victims.operating_point import OperatingPoint, build_operating_point


class Estimator(Protocol):
    """A fitted scikit-learn classifier."""

    def get_params(self) -> dict[str, object]:
        """Return the hyperparameters."""


#: What `load_victim` wraps: a name, a path, a wrapper, a pipeline, a function or an estimator.
type VictimSource = str | os.PathLike[str] | Callable[..., object] | Estimator

VICTIM_MANIFEST = "victim.json"
_CONFIG_FILENAMES = ("config.json", "adapter_config.json")
_PICKLE_SUFFIXES = (".joblib", ".pkl", ".pickle")


def load_victim(
    model: VictimSource,
    *,
    label_names: Sequence[str] | None = None,
    outputs: str | None = None,
    positive_label: PositiveLabel | None = None,
    threshold: Thresholds | None = None,
    precision: str | None = None,
    allow_pickle: bool = False,
) -> Victim:
    """Wrap a classifier for TextAttack and for the defenses.

    Args:
        model: A hub name, a model directory, a URL, a Python file that defines `model`, a
            `ModelWrapper`, a Hugging Face pipeline, a fitted scikit-learn pipeline, or a function
            from a list of texts to scores.
        label_names: The names of the classes, or of a multi-label model's columns, in order.
        outputs: Whether a function or wrapper returns `"logits"`, `"probabilities"`, or
            `"sigmoid"`: one independent probability per label. By default one of the first two is
            inferred from the first call.
        positive_label: For a filter, the class to catch, as a name or an index. A multi-label
            model needs one label, several as a list or comma-separated, or `"any"`, and gets the
            classes "negative" and "positive".
        threshold: The probability of that class from which a text is positive. The returned scores
            are shifted so that their top class is this decision. For a multi-label model, one
            number or a mapping from labels to numbers, 0.5 by default.
        precision: `"exact"`, or `"mixed"` for a transformer's exact labels from faster, approximate
            scores. By default the model's own, which is exact unless it was set.
        allow_pickle: Whether `model` may be a joblib or pickle file. Loading one can execute any
            code, so allow only files that you trust.

    Returns:
        The victim. A `Victim` is returned as it is, or as a copy if an option changes it.

    Raises:
        InputError: If `model` cannot be loaded or is multi-label without `positive_label`, or if
            the length of `label_names` is not its number of classes.
    """
    victim = _open_model(model, label_names, outputs, allow_pickle)
    if precision is not None:
        victim = victim.with_precision(precision)
    if isinstance(victim, Classifier) and victim.multi_label_cause:
        return select_labels(victim, label_names, positive_label, threshold)
    if outputs == "sigmoid" and not victim.bare.multi_label_cause:
        raise InputError(
            f'`outputs="sigmoid"` applies to a function or wrapper, and {victim.name} is a '
            "single-label model."
        )
    if label_names is not None:
        class_count = victim.bare.class_count
        if class_count not in (None, len(label_names)):
            raise InputError(f"{victim.name} has {class_count} classes, not {len(label_names)}.")
        victim = copy.copy(victim)
        victim.label_names = tuple(label_names)
    if positive_label is None and threshold is None:
        return victim
    if not isinstance(victim, Classifier):
        raise InputError(
            "`positive_label` and `threshold` apply to a bare victim. Wrap the defense "
            f"{victim.name} in `Threshold`."
        )
    if positive_label is None and not victim.operating_point:
        raise InputError("`threshold` needs `positive_label`.")
    if isinstance(threshold, Mapping):
        raise InputError(f"`threshold` must be one number: {victim.name} is not multi-label.")
    point, current = (
        resolve_operating_point(victim, positive_label, threshold),
        victim.operating_point,
    )
    keeps_threshold = (
        threshold is None and current and current.positive_index == point.positive_index
    )
    return victim if keeps_threshold else victim.with_operating_point(point)


def load_victim_with_selection(
    model: VictimSource, selection: LabelSelection, allow_pickle: bool = False
) -> Victim:
    """Load a multi-label model with saved labels and thresholds.

    Args:
        model: Any input of `load_victim`. A function is assumed to have `outputs="sigmoid"`.
        selection: The saved labels and thresholds.
        allow_pickle: As for `load_victim`.

    Returns:
        The filter.

    Raises:
        InputError: If `model` cannot be loaded, or does not match `selection`.
    """
    victim = _open_model(model, None, "sigmoid", allow_pickle)
    current = victim.bare.label_selection
    # `fit --positive-label` overrides the selection that a Python file makes, so loading does too.
    is_file = isinstance(model, str | os.PathLike) and victim is victim.bare
    if is_file and current and current.label_names == selection.label_names:
        victim = select_labels(victim.bare, None, selection.labels, None)
    return restore_selection(victim, selection)


def resolve_operating_point(
    victim: Victim, positive_label: PositiveLabel | None, threshold: float | None
) -> OperatingPoint:
    """Check a positive label and a threshold against a victim's classes.

    Args:
        victim: The victim. If its number of classes is unknown, it scores one text.
        positive_label: A class name or index. By default the bare victim's own.
        threshold: The probability from which a text is positive, or `None` for the top class.

    Returns:
        The operating point.

    Raises:
        InputError: The label is missing or unknown, or `threshold` is not between 0 and 1.
    """
    if positive_label is None:
        if not victim.bare.operating_point:
            raise InputError(f"Pass `positive_label`: the class that {victim.name} must catch.")
        positive_label = victim.bare.operating_point.positive_index
    elif selection := victim.bare.label_selection:
        check_selected_labels(selection, positive_label)
        positive_label = POSITIVE_INDEX
    if not isinstance(positive_label, str) and isinstance(positive_label, Sequence):
        if len(positive_label) != 1:
            raise InputError(
                f"`positive_label` must be one class, not {positive_label!r}: {victim.name} is not "
                "multi-label."
            )
        [positive_label] = positive_label
    class_count = victim.bare.class_count or victim.bare.logits(["the"]).shape[1]
    return build_operating_point(positive_label, threshold, class_count, victim.label_names)


def align_examples(victim: Victim, examples: Examples, by_name: bool = True) -> Examples:
    """Convert the labels of examples to a victim's class indices.

    Args:
        victim: The victim. If its number of classes is unknown, it scores one text.
        examples: The examples.
        by_name: Whether labels are matched to the victim's `label_names`.

    Returns:
        The relabelled examples.

    Raises:
        InputError: If a label corresponds to none of the victim's classes.
    """
    if selection := victim.bare.label_selection:
        return binarize_examples(examples, selection.labels, selection.label_names)
    class_count = victim.bare.class_count or victim.bare.logits(examples.texts[:1]).shape[1]
    return align_labels(examples, class_count, victim.label_names if by_name else None)


def get_label_options(victim: Victim) -> dict[str, tuple[str, ...]]:
    """Get the keyword arguments with which `load_examples` reads data for a victim.

    Args:
        victim: The victim.

    Returns:
        `positive_label` and `label_names` for a multi-label victim, or else an empty dictionary.
    """
    selection = victim.bare.label_selection
    if selection is None:
        return {}
    return {"positive_label": selection.labels, "label_names": selection.label_names}


def _open_model(
    model: object, label_names: Sequence[str] | None, outputs: str | None, allow_pickle: bool
) -> Victim:
    if isinstance(model, str) and is_url(model):
        from textattack_defenses.victims.backends.remote import RemoteClassifier

        return RemoteClassifier(model, label_names=label_names, outputs=outputs)
    return _wrap_model(model, outputs, allow_pickle)


def _wrap_model(model: object, outputs: str | None, allow_pickle: bool = False) -> Victim:
    if isinstance(model, Victim):
        return model
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        victim = _load_by_name(name, outputs, allow_pickle)
        source = str(Path(name).resolve()) if Path(name).exists() else name
        victim.bare.source = victim.bare.source or source
        return victim
    if _is_instance(model, "transformers.pipelines", "TextClassificationPipeline"):
        from textattack_defenses.victims.backends.pipeline import load_pipeline

        return load_pipeline(model)
    name = getattr(model, "__name__", type(model).__name__)
    config = getattr(getattr(model, "model", None), "config", None)
    is_wrapper = _is_instance(model, "textattack.models.wrappers", "HuggingFaceModelWrapper")
    if is_wrapper and _is_instance(config, "transformers", "PretrainedConfig"):
        from textattack_defenses.victims.backends.pipeline import load_stock_wrapper

        if classifier := load_stock_wrapper(model):
            return classifier
    if hasattr(model, "fit") and hasattr(model, "get_params"):
        from textattack_defenses.victims.backends.sklearn import EstimatorVictim

        return EstimatorVictim(model, name)
    is_bare_network = _is_instance(model, "transformers.modeling_utils", "PreTrainedModel")
    if callable(model) and not is_bare_network:
        return CallableVictim(model, name, getattr(model, "label_names", None), outputs)
    raise InputError(
        f"{reprlib.repr(model)} cannot score texts. Pass a hub name, a directory, a Python file, "
        "a ModelWrapper, a pipeline, or a function from a list of texts to scores."
    )


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Test a type without importing its module, which must be loaded if an instance exists."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def _load_by_name(name: str, outputs: str | None, allow_pickle: bool) -> Victim:
    path = Path(name)
    if path.suffix == ".py":
        return _wrap_model(load_variable(path, "model"), outputs)
    if (path / VICTIM_MANIFEST).exists():
        manifest = read_manifest(path / VICTIM_MANIFEST, "victim")
        if manifest["kind"] == "cnn":
            from textattack_defenses.victims.backends.word_cnn import CNNVictim

            return CNNVictim.load(path, manifest["label_names"])
    elif path.is_dir() and not any((path / file).exists() for file in _CONFIG_FILENAMES):
        hint = f" For a fitted defense, pass {path / 'model.py'}." * (path / "model.py").exists()
        raise InputError(f"{name} contains no config.json or {VICTIM_MANIFEST}.{hint}")
    elif path.is_file() and allow_pickle:
        from textattack_defenses.victims.backends.sklearn import read_pickle

        return _wrap_model(read_pickle(path), outputs)
    elif path.is_file():
        raise InputError(
            f"{name} is not a model directory or a Python file. If it is a joblib or pickle file "
            "that you trust to execute code, pass `allow_pickle=True`. Otherwise, write a Python "
            'file that loads it into a variable named "model", and pass that.'
        )
    elif path.suffix in _PICKLE_SUFFIXES and not path.exists():
        raise InputError(f"{name}: no such file.")
    elif not path.exists() and (name.startswith((".", "/")) or name.count("/") > 1):
        raise InputError(f"{name}: no such model directory.")
    from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

    return HuggingFaceVictim.load(name)
