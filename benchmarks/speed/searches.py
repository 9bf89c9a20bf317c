"""PWWS and GA on a fast victim, where TextAttack's overhead dominates the time."""

import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

from textattack import Attack
from textattack.shared import AttackedText

import textattack_defenses as td
from benchmarks.experiment import Experiment
from benchmarks.speed.baselines import build_stock_attack
from textattack_defenses.reporting.tables.formatting import format_table
from textattack_defenses.seeds import seed_global_generators

_TEXT_COUNT = 5
_QUERY_BUDGET = 1500


class _Measurement(NamedTuple):
    seconds: float
    query_count: int
    perturbed_text: str


def _measure_attack(attack: Attack, text: str, label: int) -> _Measurement:
    # Our attacks set this attribute so that the searches also check their offspring's constraints.
    original = AttackedText(text, {"last_transformation": attack.transformation})
    with seed_global_generators(0):
        start_time = time.perf_counter()
        result = attack.attack(original, label)
    seconds = time.perf_counter() - start_time
    return _Measurement(seconds, result.num_queries, result.perturbed_text())


def _compare_with_stock(name: str, victim: td.Victim, texts: list[str]) -> list[str]:
    """Return the median stock time, our time and speedup, and how many results are identical."""
    attack = td.build_attack(name, victim, td.ThreatModel(query_budget=_QUERY_BUDGET))
    timings, identical_count = [], 0
    for text, label in zip(texts, victim.predict(texts), strict=True):
        stock_attack = build_stock_attack(attack, AttackedText(text).num_words)
        # Warm up GA's cache of language model rankings, which both attacks share.
        _measure_attack(attack, text, label)
        stock = _measure_attack(stock_attack, text, label)
        optimized = _measure_attack(attack, text, label)
        timings.append((stock.seconds, optimized.seconds, stock.seconds / optimized.seconds))
        identical_count += (
            stock.query_count == optimized.query_count
            and stock.perturbed_text == optimized.perturbed_text
        )
    medians = (f"{statistics.median(column):.3g}" for column in zip(*timings, strict=True))
    return [*medians, f"{identical_count} of {len(texts)}"]


def iterate_tables(experiment: Experiment) -> Iterator[str]:
    """Time PWWS and GA against their stock versions, on short and on long texts.

    Args:
        experiment: The source of the data and the victims.

    Yields:
        One Markdown section.
    """
    rows = []
    for dataset, word_count in (("ag-news", 40), ("imdb", 230)):
        victim = experiment.load_victim(dataset, "cnn")
        texts = [str(text) for text in experiment.load_split(dataset, "test").texts]
        texts = sorted(texts, key=lambda text: abs(len(text.split()) - word_count))[:_TEXT_COUNT]
        for name in ("pwws", "ga"):
            rows.append([name, str(word_count), *_compare_with_stock(name, victim, texts)])
    header = ["Attack", "Words", "Stock (s)", "Ours (s)", "Times stock", "Same queries and text"]
    yield f"### Searches on the Word-CNN\n\n{format_table(header, rows)}"
