"""Transformer scoring against a general engine: ONNX Runtime, or a float16 script on a GPU.

python -m benchmarks.speed.engines DATA [--model NAME] [--agreement 5000]

On a CPU it needs onnxruntime, onnx and onnxscript. Every timing includes tokenization.
"""

import argparse
import copy
import statistics
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path

import numpy as np
import torch

import textattack_defenses as td
from benchmarks.speed.timing import measure_seconds
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.reporting.tables.formatting import format_table
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.outputs import Scores

type Scorer = Callable[[list[str]], Scores]

_ROUND_COUNT = 5
#: By device type: the short and the long texts per round.
_TEXT_COUNTS = {"cpu": (160, 16), "cuda": (6_400, 1_600)}


def _score_sorted_batches(score_batch: Scorer, batch_size: int, texts: list[str]) -> Scores:
    order = np.argsort(list(map(len, texts)))
    batches = batched((texts[index] for index in order), batch_size, strict=False)
    return np.concatenate([score_batch(list(batch)) for batch in batches])[order.argsort()]


def _build_onnx_scorers(victim: HuggingFaceVictim) -> dict[str, Scorer]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    tokenize = partial(victim.tokenizer, padding=True, truncation=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Spinning threads would take processor time from the next scorer.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    inputs = dict(tokenize(["a film", "a very good film"], return_tensors="pt"))
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "float32.onnx"), Path(directory, "int8.onnx")
        torch.onnx.export(
            copy.deepcopy(victim.model),
            (),
            paths[0],
            kwargs=inputs,
            input_names=list(inputs),
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in inputs},
            dynamo=False,
        )
        # Without VNNI, 8-bit weights saturate the products.
        quantize_dynamic(*paths, per_channel=True, reduce_range=True)
        sessions = [onnxruntime.InferenceSession(path, options) for path in paths]

    def score_batch(session: onnxruntime.InferenceSession, batch: list[str]) -> Scores:
        return session.run(None, dict(tokenize(batch, return_tensors="np")))[0]

    def score_texts(session: onnxruntime.InferenceSession, texts: list[str]) -> Scores:
        # Small batches are faster for long texts: less padding, and activations that fit a cache.
        batch_size = 16 if len(texts) > _TEXT_COUNTS["cpu"][1] else 2
        return _score_sorted_batches(partial(score_batch, session), batch_size, texts)

    names = "ONNX Runtime, float32", "ONNX Runtime, int8"
    return {name: partial(score_texts, item) for name, item in zip(names, sessions, strict=True)}


def _build_half_scorers(victim: HuggingFaceVictim) -> dict[str, Scorer]:
    model = copy.deepcopy(victim.model).half()

    @torch.inference_mode()
    def score_batch(batch: list[str]) -> Scores:
        inputs = victim.tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        return model(**inputs.to(model.device)).logits.float().cpu().numpy()

    return {"transformers, float16": partial(_score_sorted_batches, score_batch, 256)}


def _measure_rates(scorers: dict[str, Scorer], texts: Sequence[str], count: int) -> list[list[str]]:
    """Alternate between the scorers, and take medians of the rates and of the paired ratios."""
    rng, count = np.random.default_rng(7), min(count, len(texts))
    rounds = [
        [texts[int(index)] for index in rng.choice(len(texts), count, replace=False)]
        for _ in range(_ROUND_COUNT + 1)
    ]
    seconds = [[measure_seconds(score, batch) for score in scorers.values()] for batch in rounds]
    rates = len(rounds[0]) / np.array(seconds[1:])
    return [
        [f"{statistics.median(column):,.1f}", f"{statistics.median(column / rates[:, 0]):.2f}"]
        for column in rates.T
    ]


def main() -> None:
    """Print the throughput of each scorer, and how many labels it changes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="contains sst2/, ag_news/ and imdb/")
    parser.add_argument("--model", default=SAMPLE_VICTIM)
    parser.add_argument("--agreement", type=int, default=5_000, help="texts to compare labels on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    victim = HuggingFaceVictim.load(arguments.model)
    device = victim.model.device
    scorers = (_build_onnx_scorers if device.type == "cpu" else _build_half_scorers)(victim)
    scorers |= {"Ours, exact": victim.logits, "Ours, mixed": victim.with_precision("mixed").logits}

    def load_texts(path: str) -> list[str]:
        return list(map(str, td.load_examples(arguments.data / path).texts))

    # The first texts of each file were used during development.
    sentences, reviews = load_texts("sst2/train.csv")[100:], load_texts("imdb/test.csv.gz")
    short_count, long_count = _TEXT_COUNTS[device.type]
    columns = [_measure_rates(scorers, sentences, short_count)]
    columns.append(_measure_rates(scorers, reviews, long_count))
    header = ["", "Sentences per second", "Ratio", "Reviews per second", "Ratio"]
    print(
        f"{device}, {torch.get_num_threads()} threads, {torch.cpu.get_capabilities()['cpu_name']}"
    )
    rows = [[name, *chain(*cells)] for name, *cells in zip(scorers, *columns, strict=True)]
    print(format_table(header, rows), flush=True)
    if count := arguments.agreement:
        # A sentiment model is often uncertain about news, which makes its labels easy to change.
        texts = (load_texts("sst2/dev.csv") + sentences)[: count * 4 // 5]
        texts += load_texts("ag_news/test.csv")[: count - len(texts)]
        exact = victim.logits(texts)
        for name in scorers.keys() - {"Ours, exact", "ONNX Runtime, float32"}:
            logits = scorers[name](texts)
            change_count = (logits.argmax(axis=1) != exact.argmax(axis=1)).sum()
            print(
                f"{name}: {change_count} of {len(texts)} labels changed, "
                f"{(logits == exact).all(axis=1).mean():.1%} exact scores, "
                f"largest margin error {np.ptp(logits - exact, axis=1).max():.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
