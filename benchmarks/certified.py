"""Train Word-CNNs on RanMASK's and SAFER's noise, and print certified accuracy by radius.

python -m benchmarks.certified DATA/ag_news/train.csv.gz DATA/ag_news/test.csv --out certified

Without a test file, it certifies held-out training texts. Use that mode to tune settings.
"""

import argparse
from pathlib import Path
from typing import cast

import numpy as np

import textattack_defenses as td
from textattack_defenses.defenses.voting.noise import UntrainedVictim
from textattack_defenses.evaluation.storage.run_directory import to_file_name
from textattack_defenses.reporting.tables.formatting import format_percent, format_table
from textattack_defenses.seeds import compute_digest

_DEFAULT_DEFENSES = ("ranmask:rate=0.9", "safer:size=100", "safer:size=none")
_RADII = (0, 1, 2, 3, 4, 5, 10)
_SEED = 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Certified accuracy on AG's News, by radius.")
    parser.add_argument("train")
    parser.add_argument("test", nargs="?")
    parser.add_argument("--out", type=Path, required=True, help="the cache directory for victims")
    parser.add_argument("--defense", nargs="+", default=_DEFAULT_DEFENSES)
    parser.add_argument("--train-examples", type=int, help="default: all")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--confidence", type=float, default=0.99)
    return parser.parse_args()


def _compute_row(
    spec: str, train: td.Examples, test: td.Examples, arguments: argparse.Namespace
) -> list[str]:
    digest = compute_digest(train.digest, arguments.epochs)[:6]
    directory = arguments.out / f"{to_file_name(spec)}-{digest}"
    if not directory.exists():
        noise = td.noise_of(cast(td.Certifier, td.build_defense(spec, UntrainedVictim("cnn"))))
        td.train_victim("cnn", train, directory, epochs=arguments.epochs, noise=noise, seed=_SEED)
    defense = cast(td.Certifier, td.build_defense(spec, directory, seed=_SEED))
    certificates = defense.certify(
        test.texts, samples=arguments.samples, confidence=arguments.confidence
    )
    is_correct = np.equal([certificate.label for certificate in certificates], test.labels)
    radii = np.array([certificate.radius for certificate in certificates])
    fractions = [
        np.equal(defense.predict(test.texts), test.labels).mean(),
        np.mean([certificate.label is None for certificate in certificates]),
        *(np.mean(is_correct & (radii >= radius)) for radius in _RADII),
    ]
    return [spec, *(format_percent(float(fraction)) for fraction in fractions)]


def main() -> None:
    """Print the certified accuracy of each defense."""
    arguments = _parse_arguments()
    train = td.load_examples(arguments.train, split="train", preset="ag-news")
    if arguments.test:
        test = td.load_examples(arguments.test, preset="ag-news")
    else:
        train, test = train.split(0.1, _SEED)
    test = test.sample(arguments.examples, _SEED)
    train = train.exclude_texts(test).sample(arguments.train_examples, _SEED)
    rows = [_compute_row(spec, train, test, arguments) for spec in arguments.defense]
    header = ["Defense", "Clean", "Abstains", *(f"Radius {radius}" for radius in _RADII)]
    print(f"{len(train):,} training texts, {len(test)} certified.\n{format_table(header, rows)}")


if __name__ == "__main__":
    main()
