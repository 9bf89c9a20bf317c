"""`check_defense`: the contract of every defense, as checks that also run on third-party ones."""

import pickle
import random
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textattack_defenses.data.examples import Examples
from textattack_defenses.data.loading import ExampleSource, load_examples
from textattack_defenses.defenses.base import ConformanceError, Defense, Setting
from textattack_defenses.defenses.conformance import sample_victim
from textattack_defenses.defenses.registry import DefenseSpec, build_defense
from textattack_defenses.defenses.retraining.retrainer import Retrainer, get_original_victim
from textattack_defenses.defenses.serialization import load_defense
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.defenses.voting.voter import Voter
from textattack_defenses.errors import Error, InputError, ResultWarning, summarize_exception
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.loading import VictimSource, load_victim

type _Builder = Callable[[Victim, int | None], Defense]

_EDGE_CASE_TEXTS: list[Text] = [
    "Superb",
    "",
    "   ",
    "?!",
    "10/10 !!!",
    "a gr\u0435at, fi\u200bne cafe\u0301",
    "\u0130yi film \U0001f642",
    "\u5f88\u597d\u770b",
    "=SUM(1) a good <SPLIT> film\nwith [[notes]]",
]
_PAIR = ("Is it a good film?", "I think IT is a dull story!")
_TOLERANCE = 1e-5
# A detector's score is divided by a standard deviation that can be small, which magnifies rounding.
_SCORE_TOLERANCE = 1e-3
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".bin")


def check_defense(
    defense: DefenseSpec | Defense,
    victim: VictimSource | None = None,
    train: ExampleSource | None = None,
    attacked: ExampleSource | None = None,
    **options: Setting,
) -> None:
    """Check that a defense satisfies the contract that evaluation and serving rely on.

    Args:
        defense: Anything that `build_defense` accepts, or a defense. A defense is not modified:
            new instances with its settings and its victim are checked.
        victim: A deterministic classifier. The default is a tiny Word-CNN for English reviews.
        train: The `train` argument of `fit`. The default is a set of short reviews.
        attacked: The `attacked` argument of `fit`, with a similar default.
        **options: The defense's settings.

    Raises:
        ConformanceError: If any check fails. It lists all failures.
        InputError: If `defense` has an unsupported type.
    """
    if isinstance(defense, Defense) and victim is None:
        victim = get_original_victim(defense)
    sample_train, sample_attacked = sample_victim.build_sample_data()
    suite = _ConformanceSuite(
        _create_builder(defense, options),
        sample_victim.build_sample_victim() if victim is None else load_victim(victim),
        sample_train if train is None else load_examples(train, split="train"),
        sample_attacked if attacked is None else attacked,
    )
    with warnings.catch_warnings(action="ignore", category=ResultWarning):
        failures = suite.run_checks()
    if failures:
        name = getattr(defense, "__name__", None) or getattr(defense, "name", defense)
        raise ConformanceError(str(name), failures)


def _create_builder(defense: object, options: dict[str, Setting]) -> _Builder:
    if isinstance(defense, str | Path):
        return lambda victim, seed: build_defense(str(defense), victim, **options | {"seed": seed})
    if isinstance(defense, Defense):
        layers = [(type(layer), layer.settings) for layer in defense.layers]
    elif isinstance(defense, type) and issubclass(defense, Defense):
        layers = [(defense, {})]
    else:
        raise InputError(f"{defense!r} is not a Defense, a subclass of it, or the name of one.")

    def build_stack(model: Any, seed: int | None) -> Defense:
        for defense_class, settings in reversed(layers):
            model = defense_class(model, **{**settings, **options, "seed": seed})
        return model

    return build_stack


class _CheckError(Exception):
    """A check's condition is false. The message states the violated requirement."""


def _check(condition: object, message: str) -> None:
    if not condition:
        raise _CheckError(message)


def _is_close(actual: Any, expected: Any, tolerance: float = _TOLERANCE) -> bool:
    return np.shape(actual) == np.shape(expected) and np.allclose(actual, expected, atol=tolerance)


def _is_raised(error_class: type[Exception], call: Callable[[], object]) -> bool:
    with suppress(error_class):
        call()
        return False
    return True


def _get_generator_states() -> tuple[object, ...]:
    numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    return random.getstate(), numpy_state, torch.get_rng_state().tolist()


@dataclass
class _ConformanceSuite:
    """The checks. Each `check_NAME` method runs in definition order, and is reported as NAME."""

    build_defense: _Builder
    victim: Victim
    train: Examples
    attacked: ExampleSource

    def run_checks(self) -> dict[str, str]:
        """Return the failure message of each failed check, by the check's name."""
        failures: dict[str, str] = {}
        for method_name in [name for name in vars(type(self)) if name.startswith("check_")]:
            name = method_name.removeprefix("check_")
            try:
                getattr(self, method_name)()
            except ConformanceError as error:
                failures |= error.failures
            except Exception as error:
                is_check_error = isinstance(error, _CheckError)
                failures[name] = str(error) if is_check_error else summarize_exception(error)
            # No other check can run without a fitted defense.
            if failures and name == "fitting":
                break
        return failures

    @cached_property
    def defense(self) -> Defense:
        return self._fit_new_defense(0)

    @cached_property
    def texts(self) -> list[Text]:
        return [*sample_victim.SAMPLE_TEXTS, *self.train.texts[:2]]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return self.defense.inspect(self.texts)

    def _fit_new_defense(self, seed: int | None) -> Defense:
        return self.build_defense(self.victim, seed).fit(self.train, attacked=self.attacked)

    def _compare_verdicts(self, verdicts: list[Verdict], message: str) -> None:
        for verdict, expected_verdict in zip(verdicts, self.verdicts, strict=True):
            for field, expected in asdict(expected_verdict).items():
                actual = getattr(verdict, field)
                if field == "probabilities":
                    _check(_is_close(actual, expected), message)
                elif isinstance(expected, float) and actual is not None:
                    _check(_is_close(actual, expected, _SCORE_TOLERANCE), message)
                else:
                    _check(actual == expected, message)

    def check_fitting(self) -> None:
        _check(getattr(self.defense, "fitted", False), "`fit` must return the fitted defense.")

    def check_use_before_fit(self) -> None:
        defense = self.build_defense(self.victim, 0)
        if any(layer.needs_training for layer in defense.layers):
            message = "With `needs_training`, a call before `fit` must raise NotFittedError."
            _check(_is_raised(Error, lambda: defense(self.texts)), message)
        else:
            defense.inspect(self.texts)

    def check_any_text(self) -> None:
        defense, class_count = self.defense, self.victim(self.texts).shape[1]
        rows = defense(_EDGE_CASE_TEXTS)
        is_normalized = _is_close(rows.sum(axis=1), np.ones(len(_EDGE_CASE_TEXTS)))
        message = "Any text, even an empty one, must get one row of probabilities."
        _check(is_normalized and rows.shape[1] == class_count, message)
        scores = [verdict.score for verdict in defense.inspect(_EDGE_CASE_TEXTS)]
        _check(np.isfinite(scores).all(), "Any text, even an empty one, must get a finite score.")
        is_empty = defense([]).shape == (0, class_count) and defense.inspect([]) == []
        _check(is_empty, "An empty batch must return an empty result.")
        _check(_is_raised(InputError, lambda: defense("a film")), "A string is not a valid batch.")

    def check_pairs(self) -> None:
        # A defense need not support pairs, provided that it raises an error.
        if not _is_raised(InputError, lambda: self.defense.inspect([_PAIR])):
            texts: list[Text] = [_PAIR]
            for layer in self.defense.layers:
                texts = list(chain(*layer.transform_inputs(texts)))
            has_pairs = all(len(get_parts(text)) == len(_PAIR) for text in texts)
            _check(has_pairs, "A pair must reach the victim as a pair, or raise an InputError.")

    def check_batches(self) -> None:
        defense, texts = self.defense, self.texts
        message = "A text must get the same verdict on every call, alone and in any batch."
        self._compare_verdicts([defense.inspect([text])[0] for text in texts], message)
        self._compare_verdicts(defense.inspect(texts[::-1] * 3)[: len(texts)][::-1], message)

    def check_verdicts(self) -> None:
        defense, verdicts = self.defense, self.verdicts
        message = "A verdict's `probabilities` and `label` must match the result of a call."
        rows = defense(self.texts)
        _check(_is_close([verdict.probabilities for verdict in verdicts], rows), message)
        _check([verdict.label for verdict in verdicts] == rows.argmax(axis=1).tolist(), message)
        labels = [verdict.victim_label for verdict in verdicts]
        _check(labels == defense.bare.predict(self.texts), "`victim_label` must match `bare`.")
        message = "A text must be flagged exactly when its score is above `gamma`."
        for verdict in verdicts:
            _check(verdict.flagged == (verdict.score > defense.gamma), message)

    def check_seeds(self) -> None:
        verdicts = self._fit_new_defense(0).inspect(self.texts)
        self._compare_verdicts(verdicts, "Equal seeds must produce equal verdicts.")
        reseeded = self.defense.reseeded(1)
        if self.defense.deterministic:
            message = "`deterministic` is True, but another seed changes the verdicts."
            self._compare_verdicts(reseeded.inspect(self.texts), message)
        verdicts = reseeded.reseeded(0).inspect(self.texts)
        self._compare_verdicts(verdicts, "`reseeded` must be reversible.")

    def check_votes(self) -> None:
        for voter in [layer for layer in self.defense.layers if isinstance(layer, Voter)]:
            for text in self.texts:
                is_prefix = voter.sample_texts(text, 3) == voter.sample_texts(text, 8)[:3]
                _check(is_prefix, "Vote `v` must depend only on `draws[v]`.")

    def check_global_generators(self) -> None:
        states = _get_generator_states()
        self._fit_new_defense(None).reseeded(3).inspect(self.texts)
        _check(_get_generator_states() == states, "The defense must not use a global generator.")

    def check_gradients(self) -> None:
        gradients = []
        # A retrainer's `bare` is its own model, so it may return that one's gradients.
        victim = self.victim if isinstance(self.defense, Retrainer) else self.defense.bare
        for model in (self.defense, victim):
            # TextAttack computes gradients with dropout enabled.
            with seed_global_generators("gradients"), suppress(NotImplementedError):
                gradients.append(model.get_grad(self.texts[0])["gradient"])
        is_forwarded = len(gradients) == 2 and _is_close(*gradients)
        _check(not is_forwarded, "`get_grad` must not return the victim's gradients.")

    def check_saving(self) -> None:
        with tempfile.TemporaryDirectory() as parent_directory:
            directory = Path(parent_directory, "saved")
            self.defense.save(directory)
            for path in directory.rglob("*"):
                message = f"{path.name} may be an unsafe pickle. Use JSON, npz or safetensors."
                _check(path.suffix not in _PICKLE_SUFFIXES, message)
            classes = [type(layer) for layer in self.defense.layers]
            self._compare_verdicts(
                load_defense(directory, self.victim, plugins=classes).inspect(self.texts),
                "The verdicts change after saving and loading. Store each setting as an attribute "
                "of the same name, and implement `_save_learned` and `_load_learned`.",
            )
