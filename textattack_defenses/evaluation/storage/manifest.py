"""The contents of `run.json`, which let a run be repeated and prevent resuming a different one."""

from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import version
from numbers import Number

import numpy as np

from textattack_defenses import __version__
from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import Defense
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.diagnostics import checks
from textattack_defenses.evaluation.diagnostics.synonym_knowledge import measure_synonym_knowledge
from textattack_defenses.evaluation.filters import get_calibrated_log_odds
from textattack_defenses.evaluation.results.records import BARE_VICTIM, WORST_CASE
from textattack_defenses.evaluation.tasks import EvaluationData
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.seeds import compute_digest
from textattack_defenses.specs import get_source_file
from textattack_defenses.storage import JsonValue
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import use_seed

_PROBE_REPEAT_COUNT = 5
_LIBRARIES = ("textattack", "transformers", "torch", "numpy", "wordfreq")


def describe_run(config: EvaluationConfig, data: EvaluationData) -> dict[str, JsonValue]:
    """Describe a run as JSON. The keys are part of the stored format.

    Args:
        config: The models, attacks and settings.
        data: The examples.

    Returns:
        The `config` member of `run.json` and `summary.json`.
    """
    models, synonyms = config.models.items(), checks.collect_synonym_sources(config)
    return {
        "seed": config.seed,
        "fresh_seeds": config.fresh_seeds,
        "settings": list(config.settings),
        "worst_case": config.worst_case,
        "certify": config.certify,
        # Format 1 has none of these keys, and a missing key resumes as `None`.
        "worst_cases": None if set(config.worst_cases) <= {WORST_CASE} else [*config.worst_cases],
        "filter": data.filter_data and data.filter_data.to_manifest(config.victim),
        "log_odds": data.filter_data
        and {name: get_calibrated_log_odds(model) for name, model in models},
        "knowledge": {
            name: "design" if model.exposes_design else "queries" for name, model in models
        },
        "resources": config.threat_model.resources,
        "threat_model": config.threat_model.describe(),
        "examples": data.sample.digest,
        "indices": data.indices,
        "train": data.train.digest if data.train else None,
        "train_overlap": data.overlap_count,
        "oracles": [name for name, model in models if checks.is_oracle(model)],
        "defenses": {
            name: _describe_defense(model, config.seed)
            for name, model in models
            if name != BARE_VICTIM
        },
        "attacks": {name: attacker.to_manifest() for name, attacker in config.attackers.items()},
        "sources": {
            "victim": config.victim.name,
            "dataset": data.examples.source,
            "train": data.train.source if data.train else None,
            "label_names": data.examples.label_names,
            "synonyms": {name: source.name for name, source in synonyms.items()},
            "synonym_knowledge": measure_synonym_knowledge(config, data.sample),
        },
        "versions": {"textattack-defenses": __version__}
        | {library: version(library) for library in _LIBRARIES},
    }


def add_probes(
    config: EvaluationConfig, sample: Examples, exclude: Collection[str]
) -> EvaluationConfig:
    """Record a few outputs of each model, which identify it when its weights cannot be read.

    Args:
        config: The run's configuration.
        sample: Examples that the victim can score.
        exclude: The names of models that are not fitted yet.

    Returns:
        The configuration with `probe_texts` and `probes`.
    """
    texts = sample.texts[: checks.PROBE_TEXT_COUNT]
    probes: dict[str, list[list[float]] | None] = {}
    with use_seed(config.seed, "probe"):
        for name, model in config.models.items():
            if name not in exclude:
                scores = model(texts)
                is_repeatable = model.deterministic or all(
                    np.allclose(model(texts), scores) for _ in range(_PROBE_REPEAT_COUNT)
                )
                probes[name] = scores.tolist() if is_repeatable else None
    return replace(config, probe_texts=texts, probes=probes)


def _describe_defense(defense: Victim, run_seed: int) -> list[dict[str, object]]:
    """Describe each layer as JSON. A seed other than the run's may be secret, so it is hashed."""
    if not isinstance(defense, Defense):
        return [{"defense": defense.name}]

    def describe_setting(name: str, value: object) -> object:
        if isinstance(value, Synonyms):
            return value.digest
        if name == "seed" and value != run_seed:
            return compute_digest(value)
        return value if isinstance(value, str | Number | None) else type(value).__name__

    return [
        {"defense": layer.name.partition("+")[0]}
        | {name: describe_setting(name, value) for name, value in layer.settings.items()}
        | ({"code": file.digest} if (file := get_source_file(type(layer))) else {})
        for layer in defense.layers
    ]
