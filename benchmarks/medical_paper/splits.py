"""The three data sets, split by distinct text or, as in the paper, at random."""

from pathlib import Path
from typing import NamedTuple

import textattack_defenses as td
from textattack_defenses.seeds import create_generator

DATASETS = ("symptom2disease", "speech-transcripts", "speech-transcripts-random", "ag-news")
_FOLD_COUNT = 5
# With a fifth for testing, this gives the paper's 70, 10 and 20 percent.
_VALIDATION_FRACTION = 0.125


class Split(NamedTuple):
    """The examples of one fold.

    Args:
        train: The training examples.
        validation: The examples for model selection and tuning.
        test: The examples to evaluate.
    """

    train: td.Examples
    validation: td.Examples
    test: td.Examples


def load_splits(dataset: str, data_directory: Path, train_example_count: int | None) -> list[Split]:
    """Load a data set and split it.

    Args:
        dataset: One of `DATASETS`.
        data_directory: Contains `medical/` and `ag_news/`.
        train_example_count: The maximum number of training and validation examples, or None.

    Returns:
        Five folds of a medical data set, or the one standard split of AG's News.
    """
    preset = dataset.removesuffix("-random")
    if dataset == "ag-news":
        train, test = (
            td.load_examples(data_directory / "ag_news" / name, preset=preset)
            for name in ("train.csv.gz", "test.csv")
        )
        train = train.sample(train_example_count, seed=0)
        return [Split(*train.split(0.1, seed=0), test.exclude_texts(train))]
    examples = td.load_examples(
        data_directory / "medical" / f"{preset.replace('-', '_')}.csv", preset=preset
    )
    folds = _split_by_text(examples) if dataset == preset else _split_by_row(examples)
    return [
        Split(*train.sample(train_example_count, seed=0).split(_VALIDATION_FRACTION, seed=0), test)
        for train, test in folds
    ]


def _split_by_text(examples: td.Examples) -> list[tuple[td.Examples, td.Examples]]:
    examples = remainder = examples.distinct()
    test_sets = []
    for remaining_fold_count in range(_FOLD_COUNT, 1, -1):
        remainder, test = remainder.split(1 / remaining_fold_count, seed=0)
        test_sets.append(test)
    return [(examples.exclude_texts(test), test) for test in (*test_sets, remainder)]


def _split_by_row(examples: td.Examples) -> list[tuple[td.Examples, td.Examples]]:
    """Split at random, so that duplicates of a text can be in both the training and test sets."""
    fold_indices = create_generator("rows").permutation(len(examples)) % _FOLD_COUNT
    return [
        (
            examples.select((fold_indices != fold_index).nonzero()[0].tolist()),
            examples.select((fold_indices == fold_index).nonzero()[0].tolist()),
        )
        for fold_index in range(_FOLD_COUNT)
    ]
