"""Construction of a run's defenses from their names, and fitting on unevaluated texts."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
from tqdm.auto import tqdm

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.data.presets import PRESETS
from textattack_defenses.defenses import registry
from textattack_defenses.defenses.aggregation.threshold import Threshold
from textattack_defenses.defenses.base import Defense, Setting
from textattack_defenses.defenses.detection.detector import Detector, split_validation_set
from textattack_defenses.defenses.restoration.restorer import VALIDATION_FRACTION
from textattack_defenses.defenses.retraining.retrainer import Retrainer
from textattack_defenses.defenses.serialization import load_defense
from textattack_defenses.errors import InputError, ResultWarning
from textattack_defenses.evaluation.attackers.base import Attacker, AttackOutcome
from textattack_defenses.evaluation.attackers.loading import build_attacker
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.storage import read_manifest
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.loading import VICTIM_MANIFEST, VictimSource, load_victim
from textattack_defenses.victims.operating_point import (
    count_required_negatives,
    get_calibration_size,
    select_negatives,
)

_TUNING_ATTACK = "pwws"
_PAPER_SYNONYMS = ("wordnet", "counterfitted")
_MAX_CALIBRATION_TEXT_COUNT = 1000
# Another device can round a few close predictions differently.
_ACCURACY_TOLERANCE = 0.002


def load_prebuilt_defense(source: object, victim: Victim) -> Victim | None:
    """Load a saved defense or a model, which the run uses unchanged.

    Args:
        source: One item of `evaluate`'s `defenses`.
        victim: The model that a saved defense wraps.

    Returns:
        The model, or `None` if `source` specifies a defense that the run builds and fits.
    """
    if isinstance(source, type):
        return None
    if not isinstance(source, str | os.PathLike):
        return load_victim(cast("VictimSource", source))
    # A path object is never a name.
    if not registry.is_prebuilt(
        source if isinstance(source, str) else str(Path(source).absolute())
    ):
        return None
    return load_defense(source, victim) if Path(source).is_dir() else load_victim(source)


def build_defense_with_defaults(
    spec: registry.DefenseSpec,
    victim: Victim,
    *,
    seed: int | None,
    synonyms: SynonymSource | None = None,
    resources: str = "portable",
    preset: str | None = None,
    stored_layers: Sequence[Mapping[str, object]] = (),
) -> Defense:
    """Build a defense with the run's options as defaults.

    Options in `spec` override `seed` and `synonyms`, which override the preset's. Each layer of a
    stack receives the options that it accepts.

    Args:
        spec: The defense names with their options, a Python file, or a class.
        victim: The model to wrap.
        seed: The default seed.
        synonyms: The default synonym source.
        resources: `"paper"` defaults `synonyms` to WordNet and the counter-fitted vectors.
        preset: The data set whose published options to use.
        stored_layers: The description of this defense in the `run.json` to resume.

    Returns:
        The unfitted defense.

    Raises:
        InputError: If `spec` is invalid or names the bare victim.
    """
    if synonyms is None and resources == "paper":
        synonyms = _PAPER_SYNONYMS
    options = {"seed": seed} | ({} if synonyms is None else {"synonyms": synonyms})
    presets: Mapping[str, Mapping[str, Setting]] = PRESETS[preset].defense_options if preset else {}
    # Runs of release 0.1.0 have PosteriorVote with WordNet alone as its default.
    digests = [item.get("synonyms") for item in stored_layers if item["defense"] == "posterior"]
    if digests and load_synonyms("wordnet").digest in digests:
        presets = {**presets, "posterior": {**presets.get("posterior", {}), "synonyms": "wordnet"}}
    layers = registry.parse_layers(spec)
    if not layers:
        raise InputError(f'"{spec}" is the bare victim. Pass a defense, such as rsv.')
    return registry.build_layers(layers, victim, lambda name: {**presets.get(name, {}), **options})


def check_can_fit(defense: Defense, train: Examples | None, resources: str) -> None:
    """Check that the data and resources for fitting a defense are available.

    Args:
        defense: The unfitted defense.
        train: The training examples, if any.
        resources: `"paper"` requires `train`, its only source of word frequencies.

    Raises:
        InputError: If `train` or a resource is missing, or a stack contains an oracle.
    """
    layers = defense.layers
    if len(layers) > 1 and any(layer.oracle for layer in layers):
        raise InputError(
            f"{defense.name} contains an oracle, which is fitted on the test texts. They must not "
            "leak into other layers. Evaluate the oracle alone, or remove oracle=true."
        )
    needs_training = any(layer.needs_training for layer in layers)
    if not train and not defense.oracle and (needs_training or resources == "paper"):
        reason = "" if needs_training else " with the paper resources"
        raise InputError(
            f"{defense.name} needs training texts{reason} that are not evaluated. Pass `train`."
        )
    for layer in layers:
        layer.check_resources()


def recover_unseen_examples(victim: Victim, train: Examples) -> Examples | None:
    """Recover the part of `train` that `train_victim` did not train a victim on.

    The split is repeated from the victim's manifest, and accepted only if it reproduces the
    recorded sizes and validation accuracy.

    Args:
        victim: The victim.
        train: The data that was passed to `train_victim`.

    Returns:
        The examples, or `None` if the split cannot be reproduced.
    """
    source = victim.bare.source
    if source is None or not Path(source, VICTIM_MANIFEST).is_file():
        return None
    training = read_manifest(Path(source, VICTIM_MANIFEST), "victim").get("training")
    if not training or training["examples"] + training["validation_examples"] > len(train):
        return None
    sample = train.sample(training["examples"] + training["validation_examples"], training["seed"])
    if len(sample.distinct()) < 2:
        return None
    trained_on, held_out = sample.split(VALIDATION_FRACTION, training["seed"])
    if len(trained_on) != training["examples"]:
        return None
    accuracy = np.equal(victim.predict(held_out.texts), held_out.labels).mean()
    is_same_split = abs(accuracy - max(training["validation_accuracies"])) <= _ACCURACY_TOLERANCE
    return train.exclude_texts(trained_on) if is_same_split else None


@dataclass
class DefenseFitter:
    """Fits defenses on the same data. Those that learn from attacks share the adversarial texts.

    A victim scores its training texts as more typical than new ones, so detectors are calibrated on
    texts that it was not trained on.

    Args:
        victim: The bare victim.
        train: The training examples.
        threat_model: The limits of the attack that generates adversarial texts.
        seed: The seed of the validation split and of that attack.
        progress: Whether to show a progress bar.
        unseen_examples: Clean examples that are not evaluated and did not train the victim.
    """

    victim: Victim
    train: Examples
    threat_model: ThreatModel
    seed: int
    progress: bool = True
    unseen_examples: Examples | None = None
    _cache: dict[Example, AttackOutcome] = field(default_factory=dict, repr=False)

    def fit(self, defense: Defense, checkpoints: Path | None = None) -> Defense:
        """Fit a defense in place, and calibrate its detectors and thresholds.

        Args:
            defense: The unfitted defense.
            checkpoints: A directory for a retraining layer that has no `checkpoints`. It is deleted
                after the fit if it is empty.

        Returns:
            `defense`.
        """
        innermost = defense.layers[-1]
        if not (checkpoints and isinstance(innermost, Retrainer)) or innermost.checkpoints:
            return self._fit_and_calibrate(defense)
        innermost.checkpoints = checkpoints
        self._fit_and_calibrate(defense)
        innermost.checkpoints = None
        with suppress(OSError):
            checkpoints.rmdir()
        return defense

    def _fit_and_calibrate(self, defense: Defense) -> Defense:
        layers = [layer for layer in defense.layers if isinstance(layer, Detector | Threshold)]
        calibration = self._select_calibration_examples(layers) if layers else None
        if calibration is None:
            return self._fit_layers(defense, self.train)
        with warnings.catch_warnings():
            # The threshold that `fit` sets is replaced below.
            warnings.filterwarnings("ignore", ".* set its threshold on", ResultWarning)
            self._fit_layers(defense, self.train.exclude_texts(calibration))
        for layer in reversed(layers):
            examples = calibration
            if isinstance(layer, Threshold):
                examples = select_negatives(examples, layer.positive_label)
            layer.calibrate(examples.texts)
        return defense

    def _select_calibration_examples(
        self, detectors: list[Detector | Threshold]
    ) -> Examples | None:
        """Return enough unseen examples for every layer's rate, or warn and return `None`."""
        rate = min(filter(None, (layer.false_positive_rate for layer in detectors)), default=0.5)
        required_count = max(1, count_required_negatives(rate))
        candidates = (
            self.unseen_examples.exclude_texts(self.train).distinct()
            if self.unseen_examples
            else None
        )
        if len(candidates or ()) < required_count:
            recovered = recover_unseen_examples(self.victim, self.train)
            candidates = recovered.distinct() if recovered else None
        if candidates and len(candidates) >= required_count:
            return candidates.sample(get_calibration_size(rate, _MAX_CALIBRATION_TEXT_COUNT), 0)
        warnings.warn(
            f"{detectors[0].name} is calibrated on training texts, because fewer than "
            f"{required_count} other clean texts are available. If the victim was trained on "
            f"{self.train.source}, more than false_positive_rate={rate} of new texts may be "
            "flagged. Pass `validation` to the fit command, or lower `examples` when evaluating.",
            ResultWarning,
            stacklevel=3,
        )
        return None

    def _fit_layers(self, defense: Defense, examples: Examples) -> Defense:
        layers = [layer for layer in defense.layers if layer.learns_from_attacks]
        if not layers:
            return defense.fit(examples)
        train, validation = examples.split(VALIDATION_FRACTION, self.seed)
        has_detector = any(isinstance(layer, Detector) for layer in layers)
        # A detector must not learn from attacked copies of the texts that set its threshold.
        targets = split_validation_set(validation)[0] if has_detector else validation
        sample_size = max(layer.texts_to_attack for layer in layers)
        return defense.fit(train, validation, self._attack_examples(targets, sample_size))

    @cached_property
    def _attacker(self) -> Attacker:
        return build_attacker(_TUNING_ATTACK, self.victim, self.threat_model, _TUNING_ATTACK)

    def _attack_examples(self, targets: Examples, sample_size: int) -> Examples:
        """Attack the bare victim on a sample, and return the successes with their true labels."""
        indices = targets.sample_indices(sample_size, self.seed)
        successes = []
        bar = tqdm(indices, "Attacking validation texts", leave=False, disable=not self.progress)
        for index in bar:
            example = targets[index]
            if example not in self._cache:
                task = ExampleTask(index, example, targets.columns)
                self._cache[example] = self._attacker.attack_example(self.victim, task, self.seed)
            if self._cache[example].status == "successful":
                successes.append(Example(self._cache[example].perturbed, example.label))
        return Examples(tuple(successes), targets.label_names)
