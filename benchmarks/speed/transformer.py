"""DistilBERT on SST-2: scoring, verdicts and targeted attacks."""

from collections.abc import Iterator
from itertools import batched, chain

import numpy as np
import torch

import textattack_defenses as td
from benchmarks.experiment import Experiment
from benchmarks.speed.baselines import (
    build_dynamic_padding_scorer,
    build_sequential_voter,
    build_stock_scorer,
)
from benchmarks.speed.timing import measure_seconds, measure_throughput
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.reporting.tables.formatting import format_table
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.context import count_passes, use_precision

_BATCH_COUNT = 3
_AGREEMENT_TEXT_COUNT = 400


def iterate_tables(experiment: Experiment) -> Iterator[str]:
    """Time scoring, verdicts, attacks on a defense, and the overhead of Voters.

    Args:
        experiment: The source of the data.

    Yields:
        One Markdown section for each.
    """
    victim = HuggingFaceVictim.load(SAMPLE_VICTIM)
    examples = experiment.load_split("sst2", "test")
    indices = np.random.default_rng(1).permutation(len(examples)).tolist()
    texts = [examples[index].text for index in indices]
    train = experiment.load_training_data("sst2")
    rsv = td.RSV(victim, seed=0).fit(train)
    yield _measure_scoring(victim, texts)
    yield _measure_verdicts(victim, rsv, texts)
    yield _measure_attacks(victim, rsv, texts)
    yield _measure_voter_overhead([rsv, td.PosteriorVote(victim, seed=0).fit(train)], texts)


def _take_batches(texts: list[Text], size: int) -> list[list[Text]]:
    return list(map(list, batched(texts[: _BATCH_COUNT * size], size, strict=False)))


def _copy_with_early_stop(rsv: td.RSV) -> td.RSV:
    rsv_copy = rsv.reseeded(0)
    rsv_copy.early_stop = True
    return rsv_copy


def _format_comparison(title: str, unit: str, rates: dict[str, float], note: str) -> str:
    baseline_names = [name for name in ("stock", "careful") if name in rates]
    rows = [
        [name, f"{rate:.3g}", *(f"{rate / rates[baseline]:.2f}" for baseline in baseline_names)]
        for name, rate in rates.items()
    ]
    header = ["", f"{unit} per second", *(f"Times {baseline}" for baseline in baseline_names)]
    return f"### {title}\n\n{format_table(header, rows)}\n\n{note}"


def _measure_scoring(victim: HuggingFaceVictim, texts: list[Text]) -> str:
    batches = _take_batches(texts, 128)
    stock_scorer = build_stock_scorer(victim)
    max_logit_error = np.abs(stock_scorer(texts[:4]).numpy() - victim.logits(texts[:4])).max()
    rates = {
        "stock": measure_throughput(stock_scorer, _take_batches(texts, 8)),
        "careful": measure_throughput(build_dynamic_padding_scorer(victim), batches),
        "ours": measure_throughput(victim.logits, batches),
    }
    config = victim.model.config
    weights = torch.randn(config.hidden_dim, config.dim, device=victim.model.device)
    inputs = torch.randn(1024, config.dim, device=victim.model.device)
    min_seconds = min(measure_seconds(lambda: (inputs @ weights.T)[0, 0].item()) for _ in range(30))
    peak_flop_rate = 2 * 1024 * weights.numel() / min_seconds
    encodings = victim.encode(list(chain(*batches)))
    token_count = np.mean([len(encoding["input_ids"]) for encoding in encodings])
    layer_flops = 2 * (4 * config.dim**2 + 2 * config.dim * config.hidden_dim)
    model_flops = token_count * layer_flops * config.n_layers
    # In the last layer, tokens other than the first need only the key and value projections.
    flops_per_token = layer_flops * (config.n_layers - 1) + 4 * config.dim**2
    required_flops = token_count * flops_per_token + layer_flops
    rates["limit, for all matrix products"] = peak_flop_rate / model_flops
    rates["limit, for the required matrix products"] = peak_flop_rate / required_flops
    note = (
        f"{token_count:.0f} tokens per text; limit {peak_flop_rate / 1e9:.0f} GFLOPS; "
        f"logits within {max_logit_error:.0e}."
    )
    return _format_comparison("Scoring", "Texts", rates, note)


def _measure_verdicts(victim: HuggingFaceVictim, rsv: td.RSV, texts: list[Text]) -> str:
    early_stop_rsv = _copy_with_early_stop(rsv)
    baseline_voter = build_sequential_voter(build_dynamic_padding_scorer(victim), rsv)
    batches = _take_batches(texts, 32)
    rates = {
        "careful": measure_throughput(baseline_voter, batches),
        "ours": measure_throughput(rsv.inspect, batches),
        "ours, early_stop": measure_throughput(early_stop_rsv.inspect, batches),
    }
    sample = texts[:_AGREEMENT_TEXT_COUNT]
    with count_passes() as counter:
        early_stop_labels = early_stop_rsv.predict(sample)
        pass_count = counter.total()
        agreement_count = np.equal(early_stop_labels, rsv.predict(sample)).sum()
    note = (
        f"`early_stop` took {pass_count / len(sample):.1f} passes per text, and agreed with the "
        f"full vote on {agreement_count} of {len(sample)}."
    )
    return _format_comparison("RS&V verdicts on clean text", "Texts", rates, note)


def _record_queries(text: Text, threat_model: td.ThreatModel) -> list[Text]:
    """Return the queries that PWWS submits to a constant model."""
    queries: list[Text] = []

    def record_batch(batch: list[Text]) -> np.ndarray:
        queries.extend(batch)
        return np.tile([1.0, 0.0], (len(batch), 1))

    constant_model = td.load_victim(record_batch, outputs="probabilities")
    td.build_attack("pwws", constant_model, threat_model).attack(text, 0)
    return queries


def _measure_attacks(victim: HuggingFaceVictim, rsv: td.RSV, texts: list[Text]) -> str:
    """Time our whole attack. The baselines only score its queries."""
    threat_model = td.ThreatModel(query_budget=16)
    targets = texts[-_BATCH_COUNT:]
    query_batches = [_record_queries(text, threat_model) for text in targets]
    labels = rsv.predict(targets)

    def measure_query_rate(defense: td.RSV, steer: str | None = None) -> float:
        attack, rates = td.build_attack("pwws", defense, threat_model, steer=steer), []
        for text, label in zip(targets, labels, strict=True):
            seconds = measure_seconds(attack.attack, text, label)
            rates.append(attack.goal_function.num_queries / seconds)
        return float(np.median(rates))

    sample = texts[:_AGREEMENT_TEXT_COUNT]
    with use_precision("int8"):
        int8_labels = victim.predict(sample)
    agreement_count = np.equal(int8_labels, victim.predict(sample)).sum()
    early_stop_rsv = _copy_with_early_stop(rsv)
    stock_voter = build_sequential_voter(build_stock_scorer(victim), rsv)
    dynamic_padding_voter = build_sequential_voter(build_dynamic_padding_scorer(victim), rsv)
    rates = {
        "stock": measure_throughput(stock_voter, [batch[-1:] for batch in query_batches]),
        "careful": measure_throughput(dynamic_padding_voter, query_batches),
        "ours": measure_query_rate(rsv),
        "ours, early_stop": measure_query_rate(early_stop_rsv),
        "ours, steer=int8": measure_query_rate(rsv, "int8"),
        "ours, steer=int8 and early_stop": measure_query_rate(early_stop_rsv, "int8"),
    }
    note = f"int8 agreed with the exact victim on {agreement_count} of {len(sample)} clean texts."
    return _format_comparison("PWWS against RS&V", "Queries", rates, note)


def _measure_voter_overhead(voters: list[td.Voter], texts: list[Text]) -> str:
    """Time each Voter around a constant model, on words that are not in its cache."""
    constant_model = td.load_victim(lambda batch: np.zeros((len(batch), 2)), outputs="logits")
    batches = _take_batches(texts[_AGREEMENT_TEXT_COUNT:], 6)
    rows = []
    for voter in voters:
        isolated_voter = voter.reseeded(0)
        isolated_voter.victim = constant_model
        isolated_voter(texts[:10])
        overhead_ms = 1000 / measure_throughput(isolated_voter, batches)
        total_ms = 1000 / measure_throughput(voter, batches)
        fraction = overhead_ms / total_ms
        rows.append([voter.name, f"{overhead_ms:.2f}", f"{total_ms:.0f}", f"{fraction:.1%}"])
    header = ["Voter", "Overhead (ms per text)", "With the victim", "Fraction"]
    return f"### Voter overhead\n\n{format_table(header, rows)}"
