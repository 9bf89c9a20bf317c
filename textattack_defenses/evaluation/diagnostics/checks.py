"""Checks of a run's models and data. Each warning states an observation and a remedy."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, filterfalse

import numpy as np

from textattack_defenses.attacks.evasion.perturbation_sets import EvasionSet
from textattack_defenses.attacks.synonyms.loading import is_contextual
from textattack_defenses.data.examples import Examples, normalize_text
from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.retraining.retrainer import get_original_victim
from textattack_defenses.defenses.retrieval.retriever import Retriever
from textattack_defenses.errors import ResultWarning
from textattack_defenses.evaluation.attackers.search import SearchAttacker
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.tasks import EvaluationData
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.text.words import split_lowercase_words
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import use_precision, use_seed
from textattack_defenses.victims.outputs import Scores

_MIN_STEERING_AGREEMENT = 0.9
PROBE_TEXT_COUNT = 4
_MIN_SYNONYM_COVERAGE = 0.3
_MIN_EXAMPLE_COUNT = 4
# An accuracy within this fraction of the range from chance to 100% counts as chance.
_CHANCE_MARGIN = 0.2


def collect_input_warnings(config: EvaluationConfig, data: EvaluationData) -> Iterator[str]:
    """Check a run's models and data before any attack.

    Args:
        config: The models, attacks and settings.
        data: The examples.

    Yields:
        One message per problem.
    """
    sample = data.sample
    yield from _check_dropped_rows(data.examples, data.train)
    if data.overlap_count:
        yield (
            f"{data.overlap_count} of the {len(sample)} evaluated texts also occur in the training "
            "data. They are excluded from fitting defenses, but a victim trained on that data has "
            "seen them. Split the data by distinct text."
        )
    with use_seed(config.seed, "check"):
        scores = config.victim(sample.texts)
        mismatches = list(_check_wrapped_victims(config, sample.texts[:PROBE_TEXT_COUNT]))
    yield from _check_victim(sample, scores, is_filter=data.filter_data is not None)
    for steer in sorted(filter(None, {attacker.steer for attacker in config.attackers.values()})):
        yield from _check_steering(config.victim, sample, scores, steer)
    yield from mismatches
    yield from _check_references(sample, config.models)
    if config.threat_model.perturbations is None:
        yield from _check_synonym_coverage(sample, collect_synonym_sources(config))


def collect_synonym_sources(config: EvaluationConfig) -> dict[str, Synonyms]:
    """Find the synonyms that a run uses.

    Args:
        config: The models and attacks.

    Returns:
        The source of each attack and defense that has one, by name.
    """
    sources = {
        name: attacker.checked_limits.synonym_source
        for name, attacker in config.attackers.items()
        if isinstance(attacker, SearchAttacker)
        and attacker.swaps_synonyms
        and not isinstance(attacker.threat_model.perturbations, EvasionSet)
    }
    for name, model in config.models.items():
        for layer in model.layers if isinstance(model, Defense) else [model]:
            if isinstance(synonyms := getattr(layer, "synonyms", None), Synonyms):
                is_repeated = name in sources and layer is not model
                sources[f"{name}, layer {layer.name}" if is_repeated else name] = synonyms
    return sources


def _check_dropped_rows(*datasets: Examples | None) -> list[str]:
    """Return one message per source with rows whose label is empty, -1 or mapped to -1."""
    messages = (
        f"{examples.unlabelled_count} unlabelled row(s) of {examples.source} were left out."
        for examples in datasets
        if examples and examples.unlabelled_count
    )
    return list(dict.fromkeys(messages))


def warn_dropped_rows(*datasets: Examples | None) -> None:
    """Warn about unlabelled rows, for a command that has no report.

    Args:
        *datasets: The loaded data sets. `None` is ignored.
    """
    for message in _check_dropped_rows(*datasets):
        warnings.warn(message, ResultWarning, stacklevel=2)


def _check_victim(sample: Examples, scores: Scores, is_filter: bool) -> Iterator[str]:
    class_count = scores.shape[1]
    accuracy = float((scores.argmax(axis=1) == sample.labels).mean())
    chance_threshold = 1 / class_count + _CHANCE_MARGIN * (1 - 1 / class_count)
    if len(set(sample.texts)) > 1 and np.allclose(scores, scores[0], atol=1e-6):
        yield (
            f"The victim's predictions are constant: all {len(sample)} texts get the same "
            "scores, so no attack can change them. Check that it reads its input."
        )
    elif not is_filter and len(sample) >= _MIN_EXAMPLE_COUNT and accuracy <= chance_threshold:
        yield (
            f"The victim's clean accuracy is {accuracy:.0%}, no better than chance among "
            f"{class_count} classes. If its classes are in another order, pass `label_map`."
        )


def _check_steering(victim: Victim, sample: Examples, scores: Scores, steer: str) -> Iterator[str]:
    with use_precision(steer):
        agreement_count = np.equal(victim.predict(sample.texts), scores.argmax(axis=1)).sum()
    message = (
        f"An approximate victim ({steer}) steered the searches. It gives the exact label for "
        f"{agreement_count} of the {len(sample)} clean texts. Every verdict is exact."
    )
    if steer != "fastest":
        yield message
    elif agreement_count < _MIN_STEERING_AGREEMENT * len(sample):
        yield f'{message} The attacks may be weakened, so pass `precision="exact"`.'


def _check_wrapped_victims(config: EvaluationConfig, texts: Sequence[Text]) -> Iterator[str]:
    victim = get_original_victim(config.victim)
    for name, model in config.models.items():
        if isinstance(model, Defense) and (bare := get_original_victim(model)) is not victim:
            expected, actual = victim(texts), bare(texts)
            if expected.shape != actual.shape or not np.allclose(expected, actual, atol=1e-3):
                yield (
                    f"{name} wraps {bare.name}, whose outputs differ from the victim "
                    f"{victim.name}. Its rows do not measure its effect on this victim."
                )


def is_oracle(model: Victim) -> bool:
    """Check whether a model is fitted on the test texts.

    Args:
        model: A victim or a defense.

    Returns:
        Whether any of its layers is an oracle.
    """
    return isinstance(model, Defense) and any(layer.oracle for layer in model.layers)


def _check_references(sample: Examples, models: Mapping[str, Victim]) -> Iterator[str]:
    for name, model in models.items():
        if is_oracle(model):
            yield (
                f"{name} is an oracle: it matches against the clean test texts, which no deployed "
                "defense has. Use its rows only for comparison with the paper."
            )
        elif isinstance(model, Retriever):
            references = set(map(normalize_text, model.references))
            if leaked_count := sum(normalize_text(text) in references for text in sample.texts):
                yield (
                    f"{leaked_count} of the {len(sample)} evaluated texts are among the references "
                    f"of {name}, which inflates its accuracy. Split the data by distinct text."
                )


def _check_synonym_coverage(sample: Examples, sources: Mapping[str, Synonyms]) -> Iterator[str]:
    all_words = chain.from_iterable(map(split_lowercase_words, sample.texts))
    words = [word for word in all_words if word not in load_stopwords()]
    for source in filterfalse(is_contextual, dict.fromkeys(sources.values())):
        coverage = sum(bool(source(word)) for word in words) / max(1, len(words))
        if coverage < _MIN_SYNONYM_COVERAGE:
            names = ", ".join(name for name in sources if sources[name] is source)
            yield (
                f"Only {coverage:.0%} of the content words have synonyms in {source.name}, used by "
                f"{names}. This may inflate the accuracy. Pass `synonyms` that cover these texts."
            )
