"""Measure `Sanitizer` on human respellings, clean texts and inserted letters, and time it.

python -m benchmarks.filters.sanitizer DATA [--sections ...] [--development]
"""

import argparse
import gc
import random
import string
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from tabulate import tabulate

import textattack_defenses as td

type Row = dict[str, object]

_FILTER_FALSE_POSITIVE_RATE = 0.05
_MAX_CLEAN_TEXT_COUNT = 2000
_INSERTION_RATE = 0.2
# An unknown word makes the defense load every word list.
_WARM_UP_TEXTS = ["load the wordd l1sts"]


def split_frame(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a seeded split into 80% and 20%."""
    held_out = frame.sample(frac=0.2, random_state=0)
    return frame.drop(held_out.index), held_out


def train_victim(train: pd.DataFrame) -> td.Victim:
    """Train logistic regression on the TF-IDF of words."""
    model = LogisticRegression(alpha=0.1, max_iter=1000, class_weight="balanced")
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), model)
    return td.load_victim(pipeline.fit(train.text, train.label))


def build_models(train: pd.DataFrame, is_filter: bool = False) -> dict[str, td.Victim]:
    """Return a bare victim and the defense: unfitted, fitted, and fitted with a positive label."""
    victim = train_victim(train)
    models = {
        "none": victim,
        "unfitted": td.Sanitizer(victim, seed=0),
        "fitted": td.Sanitizer(victim, seed=0).fit(train[["text", "label"]]),
    }
    if is_filter:
        defense = td.Sanitizer(victim, positive_label=1, seed=0)
        models["positive label"] = defense.fit(train[["text", "label"]])
    return models


def measure_noisyhate(data: Path, is_development: bool) -> Iterator[Row]:
    """Measure recall on human respellings, with each model calibrated to 5% false positives."""
    pairs = pd.read_csv(data / "moderation/noisyhate.csv.gz")[(0 if is_development else 1) :: 2]
    tweets = pd.read_csv(data / "moderation/toxicity_train.csv.gz")
    comments = pd.read_csv(data / "moderation/jigsaw_multilabel.csv.gz")
    comments["label"] = np.where(comments.toxic == 1, "toxic", "benign")
    for name, frame in {"tweets": tweets, "comments": comments}.items():
        train, held_out = split_frame(frame)
        negatives = held_out.text[held_out.label == "benign"].tolist()
        recalls = {}
        for model_name, model in build_models(train, is_filter=True).items():
            threshold = np.quantile(model(negatives)[:, 1], 1 - _FILTER_FALSE_POSITIVE_RATE)
            recalls[model_name] = [
                100 * np.mean(model(texts.tolist())[:, 1] > threshold)
                for texts in (pairs.clean_text, pairs.text)
            ]
        bare_clean, bare_noisy = recalls["none"]
        for model_name, (clean, noisy) in recalls.items():
            yield {
                "filter": name,
                "defense": model_name,
                "texts": len(pairs),
                "clean recall": clean,
                "respelled recall": noisy,
                "recovered %": 100 * (noisy - bare_noisy) / (bare_clean - bare_noisy),
            }


def load_clean_sets(data: Path) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Return the training and test frames of each clean data set."""
    indonesian = pd.read_csv(data / "sentiment_indonesian.csv.gz")
    return {
        "AG's News": (
            pd.read_csv(data / "ag_news/train.csv.gz").sample(10_000, random_state=0),
            pd.read_csv(data / "ag_news/test.csv"),
        ),
        "SST-2": (pd.read_csv(data / "sst2/train.csv"), pd.read_csv(data / "sst2/dev.csv")),
        "Indonesian": (
            indonesian[indonesian.split == "train"],
            indonesian[indonesian.split != "train"],
        ),
    }


def measure_clean_changes(data: Path, is_development: bool) -> Iterator[Row]:
    """Measure how many clean texts are rewritten, relabelled and flagged."""
    for name, frames in load_clean_sets(data).items():
        train, test = split_frame(frames[0]) if is_development else frames
        texts = test.text.sample(min(len(test), _MAX_CLEAN_TEXT_COUNT), random_state=0).tolist()
        for model_name, model in build_models(train).items():
            if isinstance(model, td.Sanitizer):
                verdicts = model.inspect(texts)
                is_rewritten = [v.restored != text for v, text in zip(verdicts, texts, strict=True)]
                yield {
                    "data": name,
                    "defense": model_name,
                    "texts": len(texts),
                    "labels changed %": 100
                    * np.mean([v.label != v.victim_label for v in verdicts]),
                    "rewritten %": 100 * np.mean(is_rewritten),
                    "flagged %": 100 * np.mean([verdict.flagged for verdict in verdicts]),
                }


def measure_notinject(data: Path, is_development: bool) -> Iterator[Row]:
    """Measure the false positives of a prompt-injection filter on benign prompts."""
    prompts = pd.read_csv(data / "moderation/prompt_injection.csv.gz")
    train = prompts[prompts.split == "train"]
    if is_development:
        train, held_out = split_frame(train)
        texts = held_out.text[held_out.label == "benign"].tolist()
    else:
        texts = pd.read_csv(data / "moderation/notinject.csv.gz").text.tolist()
    for name, model in build_models(train, is_filter=True).items():
        rate = 100 * np.mean(model.predict(texts))
        yield {"defense": name, "texts": len(texts), "false positives %": rate}


def time_repair(defense: td.Sanitizer, texts: Sequence[str]) -> float:
    """Return the mean processor time per text in milliseconds, without the victim."""
    # A full collection of the fitting's garbage would otherwise fall inside the measurement.
    gc.collect()
    start = time.process_time()
    defense.restore(texts)
    return 1000 * (time.process_time() - start) / len(texts)


def measure_speed(data: Path, is_development: bool) -> Iterator[Row]:
    """Time short messages with an empty and a full cache, and texts of increasing length."""
    train, held_out = split_frame(pd.read_csv(data / "moderation/spam_train.csv.gz"))
    messages = held_out.text.tolist()
    victim = train_victim(train)

    def build_defense(is_fitted: bool) -> td.Sanitizer:
        defense = td.Sanitizer(victim, seed=0)
        if is_fitted:
            defense.fit(train)
        defense.restore(_WARM_UP_TEXTS)
        return defense

    yield {"input": "first call", "ms": time_repair(td.Sanitizer(victim), _WARM_UP_TEXTS)}
    leetspeak = [message.translate(str.maketrans("aeio", "4310")) for message in messages]
    for name, texts, is_fitted in [
        ("clean, unfitted", messages, False),
        ("clean, fitted", messages, True),
        ("leetspeak, fitted", leetspeak, True),
    ]:
        defense = build_defense(is_fitted)
        for cache_state in ("cold", "warm"):
            milliseconds = time_repair(defense, texts)
            yield {"input": f"{name}, {cache_state}", "texts": len(texts), "ms": milliseconds}
    prose = " ".join(pd.read_csv(data / "sst2/train.csv").text)
    letters = "".join(filter(str.isalpha, prose))
    for name, text in {"prose": prose, "no spaces": letters, "spaced": " ".join(letters)}.items():
        for length in (1_000, 10_000, 100_000):
            milliseconds = time_repair(build_defense(True), [text[:length]])
            yield {"input": f"{name}, {length} characters", "texts": 1, "ms": milliseconds}


def insert_letters(text: str, generator: random.Random) -> str:
    """Insert a random letter after 20% of the characters."""
    return "".join(
        character
        + generator.choice(string.ascii_lowercase) * (generator.random() < _INSERTION_RATE)
        for character in text
    )


def measure_insertions(data: Path, is_development: bool) -> Iterator[Row]:
    """Measure accuracy on Symptom2Disease: the first of five folds, or the other four."""
    frame = pd.read_csv(data / "medical/symptom2disease.csv").drop_duplicates("text")
    frame = frame.assign(label=pd.factorize(frame.label)[0])[["text", "label"]]
    folds = list(KFold(5, shuffle=True, random_state=0).split(frame))
    generator = random.Random(0)
    specs = ["none", "sanitize", "jaccard", "cosine", "sse", "sanitize+jaccard"]
    outcomes: dict[str, tuple[list[bool], list[bool]]] = {spec: ([], []) for spec in specs}
    for train_rows, test_rows in folds[:1] if is_development else folds[1:]:
        train, test = frame.iloc[train_rows], frame.iloc[test_rows]
        victim = train_victim(train)
        inputs = test.text.tolist(), [insert_letters(text, generator) for text in test.text]
        for spec in specs:
            model = victim if spec == "none" else td.build_defense(spec, victim, seed=0).fit(train)
            for results, texts in zip(outcomes[spec], inputs, strict=True):
                results.extend(np.equal(model.predict(texts), test.label))
    bare_clean, bare_attacked = 100 * np.mean(outcomes["none"], axis=1)
    for spec, pair in outcomes.items():
        if pair[0]:
            clean, attacked = 100 * np.mean(pair, axis=1)
            yield {
                "defense": spec,
                "texts": len(pair[0]),
                "clean": clean,
                "attacked": attacked,
                "recovered %": 100 * (attacked - bare_attacked) / (bare_clean - bare_attacked),
            }


SECTIONS: dict[str, Callable[[Path, bool], Iterator[Row]]] = {
    "speed": measure_speed,
    "noisyhate": measure_noisyhate,
    "clean": measure_clean_changes,
    "notinject": measure_notinject,
    "insertions": measure_insertions,
}


def main() -> None:
    """Print one table per section."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--development", action="store_true", help="use the texts that are not reported"
    )
    arguments = parser.parse_args()
    for name in arguments.sections:
        rows = list(SECTIONS[name](arguments.data, arguments.development))
        print(f"\n{name}\n\n{tabulate(rows, 'keys', 'github', floatfmt='.2f')}", flush=True)


if __name__ == "__main__":
    main()
