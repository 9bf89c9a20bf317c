"""The base class of all defenses. A defense wraps a model and is itself a model."""

import copy
import inspect
import re
import secrets
from annotationlib import Format
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.data.loading import ExampleSource, load_clean_examples, load_examples
from textattack_defenses.defenses.groups import merge_groups, split_into_groups
from textattack_defenses.defenses.verdict import Verdict, add_rejections, merge_verdicts
from textattack_defenses.errors import Error, InputError, NotFittedError, check_choice, check_count
from textattack_defenses.specs import get_option_names
from textattack_defenses.storage import JsonValue, PathLike
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.base import SamplingOptions, Victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.context import score_cache_scope
from textattack_defenses.victims.loading import VictimSource, align_examples, load_victim
from textattack_defenses.victims.outputs import ModelOutputs, to_log_probabilities

#: The value of a constructor keyword. Specs and manifests supply these, so run time validates them.
type Setting = Any
type JsonDict = dict[str, JsonValue]


class ConformanceError(Error, AssertionError):
    """A defense violates the contract that evaluation and serving rely on.

    Args:
        name: The defense's name.
        failures: The failure message of each failed check, by the check's name.
    """

    def __init__(self, name: str, failures: dict[str, str]) -> None:
        super().__init__(name, failures)
        self.failures = failures

    def __str__(self) -> str:
        lines = [f"- {check}: {message}" for check, message in self.failures.items()]
        return "\n".join([f"{self.args[0]} fails these checks:", *lines])


class Defense(Victim):
    """A model that wraps a victim. A subclass implements `logits`, or inherits it from a family.

    Settings are keyword-only constructor parameters, stored as attributes of the same names.

    Args:
        victim: The wrapped model: another defense, or anything that `load_victim` accepts.
        reject: Whether to reject flagged texts. A call still returns class scores.
        seed: The seed of all random draws. `None` generates a secret one.

    Attributes:
        key: The name in specs and saved directories.
        needs_training: Whether this layer is unusable before `fit`.
        learns_from_attacks: Whether `fit` uses adversarial examples.
        texts_to_attack: How many validation texts `evaluate` and the `fit` command attack for that.
        tolerates_mixed_precision: Whether the label stays exact if the victim's scores are only
            approximate away from its decision boundary. Otherwise this layer's victim is exact.
        oracle: Whether to fit on the clean test texts, which is impossible in deployment.
        gamma: The detection threshold. A text is flagged if its score is greater.
    """

    exposes_design = True
    key: ClassVar[str]
    needs_training: ClassVar[bool] = False
    learns_from_attacks: ClassVar[bool] = False
    texts_to_attack: ClassVar[int] = 100
    tolerates_mixed_precision: ClassVar[bool] = False
    oracle: bool = False
    gamma: float = 0.0

    def __init__(
        self, victim: VictimSource, *, reject: bool = False, seed: int | None = None
    ) -> None:
        check_choice("reject", reject, (True, False))
        precision = None if self.tolerates_mixed_precision else "exact"
        self.victim = load_victim(victim, precision=precision)
        self.model = self.victim.model
        self.label_names = self.victim.label_names
        self.name = getattr(self, "key", type(self).__name__)
        if isinstance(self.victim, Defense):
            self.name += f"+{self.victim.name}"
        self.seed = _resolve_seed(seed)
        self.reject = reject
        self.fitted = False

    @property
    def bare(self) -> Classifier:
        return self.victim.bare

    @property
    def layers(self) -> list[Defense]:
        """This defense and the defenses that it wraps, outermost first."""
        return [self, *(self.victim.layers if isinstance(self.victim, Defense) else [])]

    @property
    def rejects(self) -> bool:
        """Whether any layer rejects the texts that it flags."""
        return self.reject or self.victim.rejects

    @property
    def positive_index(self) -> int | None:
        """The class that a filter must catch, as set by the outermost layer or else the victim."""
        points = (getattr(model, "operating_point", None) for model in (*self.layers, self.bare))
        return next((point.positive_index for point in points if point), None)

    @property
    def samples_inputs(self) -> bool:
        return self.victim.samples_inputs

    @property
    def settings(self) -> dict[str, Setting]:
        """The current value of each constructor keyword."""
        names = get_option_names(type(self))
        if missing := [name for name in names if not hasattr(self, name)]:
            raise InputError(
                f"{type(self).__name__} does not store its setting `{missing[0]}`. "
                f"Add `self.{missing[0]} = {missing[0]}` to its constructor."
            )
        return {name: getattr(self, name) for name in names}

    def query(self, texts: Sequence[Text]) -> ModelOutputs:
        if not (texts and self.rejects):
            return super().query(texts)
        verdicts = self.inspect(texts)
        logits = to_log_probabilities(np.array([verdict.probabilities for verdict in verdicts]))
        return ModelOutputs(logits, np.array([verdict.rejection_margin for verdict in verdicts]))

    def transform_inputs(self, texts: list[Text]) -> list[list[Text]]:
        """Apply this layer's input transformation.

        Args:
            texts: This layer's inputs.

        Returns:
            For each input, the texts that the wrapped model classifies instead.
        """
        return [[text] for text in texts]

    def get_victim_inputs(self, texts: Sequence[Text]) -> list[list[Text]]:
        groups = self.transform_inputs(list(texts))
        return merge_groups(groups, self.victim.get_victim_inputs(list(chain(*groups))))

    def inspect(self, texts: Iterable[Text]) -> list[Verdict]:
        """Classify texts, and detect adversarial ones.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            One verdict per text.

        Raises:
            NotFittedError: If a layer requires `fit` first.
        """
        texts = to_texts(texts)
        if not isinstance(self.victim, Defense):
            verdicts = self._inspect_layer(texts)
            is_rejecting = texts and self.victim.rejects
            return add_rejections(verdicts, self.victim.query(texts)) if is_rejecting else verdicts
        # The layers score the same texts.
        with score_cache_scope():
            groups = self.transform_inputs(texts)
            inner = split_into_groups(self.victim.inspect(chain(*groups)), groups)
            outer, bare_labels = self._inspect_layer(texts), self.bare.predict(texts)
        merge = partial(merge_verdicts, gamma=self.gamma, inner_gamma=self.victim.gamma)
        return list(map(merge, outer, inner, bare_labels, strict=True))

    def _inspect_layer(self, texts: list[Text]) -> list[Verdict]:
        """Return this layer's verdicts, with rejection margins if `reject` is set."""
        verdicts = self._inspect(texts)
        if (positive_index := self.positive_index) is not None:
            verdicts = [replace(verdict, positive_index=positive_index) for verdict in verdicts]
        if not self.reject:
            return verdicts
        return [replace(v, rejection_margin=v.score - self.gamma) for v in verdicts]

    def _inspect(self, texts: list[Text]) -> list[Verdict]:
        """Flag the texts whose label differs from the wrapped model's.

        The score, from -1 to 1, is the highest probability of another class minus the probability
        of the wrapped model's class.
        """
        verdicts = []
        for row, victim_label in zip(self(texts), self.victim.predict(texts), strict=True):
            score = float(np.delete(row, victim_label).max() - row[victim_label])
            label, flagged = int(row.argmax()), score > self.gamma
            verdicts.append(Verdict(label, victim_label, flagged, score, tuple(row.tolist())))
        return verdicts

    def fit(
        self,
        train: ExampleSource,
        validation: ExampleSource | None = None,
        attacked: ExampleSource | None = None,
    ) -> Self:
        """Fit every layer on clean texts, which must not be the ones that will be evaluated.

        Args:
            train: Examples or plain texts.
            validation: Examples or plain texts. A layer that needs them splits `train` by default.
            attacked: (adversarial text, true label) examples generated from the validation texts.

        Returns:
            This defense.

        Raises:
            InputError: If the data cannot be read, or is insufficient for a layer.
        """
        train = load_clean_examples(train)
        validation = None if validation is None else load_clean_examples(validation)
        is_empty = isinstance(attacked, Sized) and len(attacked) == 0
        if attacked is not None:
            attacked = None if is_empty else align_examples(self, load_examples(attacked))
        for index, layer in reversed(list(enumerate(self.layers))):
            layer._fit_in_stack(self.layers[:index], train, validation, attacked)
            layer.fitted = True
        return self

    def _fit_in_stack(
        self,
        outer_layers: Sequence[Defense],
        train: Examples,
        validation: Examples | None,
        attacked: Examples | None,
    ) -> None:
        """Fit this layer, which `outer_layers` wrap. They are fitted afterwards."""
        self._fit(train, validation, attacked)

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        """Fit this layer by rebinding attributes: `reseeded` copies share the old objects."""

    def _check_fitted(self) -> None:
        if not self.fitted:
            raise NotFittedError(f"{self.name} is not fitted. Call `fit(train)`.")

    def check_resources(self) -> None:
        """Check, before any long computation, that the models and files for `fit` are available.

        Raises:
            InputError: If one is missing.
        """

    def reseeded(self, seed: int | None) -> Self:
        """Copy this defense with another seed in every layer.

        Args:
            seed: The new seed. `None` generates a secret one.

        Returns:
            A shallow copy.
        """
        model_copy = copy.copy(self)
        model_copy.seed = _resolve_seed(seed)
        if isinstance(self.victim, Defense):
            model_copy.victim = self.victim.reseeded(seed)
        return model_copy

    def with_sampling(self, options: SamplingOptions) -> Self:
        model_copy = copy.copy(self)
        model_copy.victim = self.victim.with_sampling(options)
        return model_copy

    def with_precision(self, precision: str) -> Self:
        super().with_precision(precision)
        victim = self.victim.with_precision(precision)
        if victim is self.victim or not self.tolerates_mixed_precision:
            return self
        model_copy = copy.copy(self)
        model_copy.victim = victim
        return model_copy

    @classmethod
    def check_can_rebuild(cls) -> None:
        """Check that a saved directory can record this class's key and all its settings.

        Raises:
            InputError: If the class defines no valid `key`, or a setting is not keyword-only.
        """
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", str(vars(cls).get("key", ""))):
            raise InputError(
                f"{cls.__name__} must define a lowercase `key` to be saved and rebuilt. "
                f'Add one to the class, as in key = "{cls.__name__.lower()}".'
            )
        signature = inspect.signature(cls, annotation_format=Format.FORWARDREF)
        _victim, *settings = signature.parameters.values()
        for setting in settings:
            if setting.kind not in (setting.KEYWORD_ONLY, setting.VAR_KEYWORD):
                raise InputError(
                    f"{cls.__name__}'s setting `{setting.name}` would not be saved. Make it "
                    f"keyword-only: __init__(self, victim, *, {setting.name}=..., **options)."
                )

    def save(self, directory: PathLike, *, bundle: bool = False) -> None:
        """Save every layer for `load_defense`, including the seed. The directory can be moved.

        Args:
            directory: The directory to create.
            bundle: Whether to include the victim's weights and any local encoder.

        Raises:
            InputError: If `directory` is not empty, `check_can_rebuild` fails for a layer, or
                `bundle` is set and the victim is not a Word-CNN or a Hugging Face classifier.
        """
        # Deferred, because `serialization` imports this module.
        from textattack_defenses.defenses.serialization import save_defense

        save_defense(self, directory, bundle=bundle)

    def _save_learned(self, directory: Path) -> JsonDict:
        """Write large fitted state to files in `directory`, and return the rest as JSON values."""
        return {}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        """Load the state that `_save_learned` wrote and returned."""

    def get_grad(self, text_input: Text) -> NoReturn:
        """Raise `NotImplementedError`, because the victim's gradients ignore the defense."""
        raise NotImplementedError(
            f"{self.name} has no gradients, and the victim's gradients are not the defense's. "
            "Use a black-box attack, or attack the bare victim (SAE)."
        )

    def __repr__(self) -> str:
        keywords = [f"{name}={value!r}" for name, value in self.settings.items() if name != "seed"]
        return f"{type(self).__name__}({', '.join([self.victim.name, *keywords])})"


def _resolve_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(128)
    check_count("seed", seed, minimum=0)
    return int(seed)
