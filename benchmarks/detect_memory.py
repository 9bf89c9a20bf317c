"""Compare the peak memory of `detect` on a file and on one ten times as long.

python -m benchmarks.detect_memory FITTED DATA/ag_news/test.csv
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from textattack_defenses.data.loading import load_examples
from textattack_defenses.seeds import create_generator
from textattack_defenses.text.words import split_words

_MAX_MEMORY_RATIO = 1.2


def _write_texts(path: Path, words: list[str], row_count: int, word_count: int) -> None:
    """Write spans of `words`. Each ends in a unique word, so an unbounded cache keeps growing."""
    start_indices = create_generator("detect").integers(len(words) - word_count, size=row_count)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text"])
        for row_index, start in enumerate(start_indices):
            writer.writerow([" ".join([*words[start : start + word_count - 1], f"ref{row_index}"])])


def _measure_peak_megabytes(defense: str, path: Path, row_count: int) -> float:
    command = [sys.executable, "-m", "textattack_defenses", "detect", defense, str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        verdict_count = sum(1 for _ in process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status or verdict_count != row_count:
        sys.exit(f"detect printed {verdict_count:,} of {row_count:,} verdicts, status {status}.")
    # Linux counts in kibibytes, and macOS in bytes.
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    """Print both peaks and their ratio, and exit with an error if it is too high."""
    parser = argparse.ArgumentParser(description="Measure how detect's memory grows with its file.")
    parser.add_argument("defense", help="the output directory of `fit`")
    parser.add_argument("dataset", help="the source of the texts' words")
    parser.add_argument("--rows", type=int, default=20_000, help="in the shorter file")
    parser.add_argument("--words", type=int, default=12, help="in each text")
    arguments = parser.parse_args()

    words = [word for text in load_examples(arguments.dataset).texts for word in split_words(text)]
    peaks = []
    with tempfile.TemporaryDirectory() as directory:
        for row_count in (arguments.rows, 10 * arguments.rows):
            path = Path(directory, "texts.csv")
            _write_texts(path, words, row_count, arguments.words)
            peaks.append(_measure_peak_megabytes(arguments.defense, path, row_count))
            print(f"{row_count:,} rows: {peaks[-1]:,.1f} MB", flush=True)
    ratio = peaks[1] / peaks[0]
    print(f"Ratio: {ratio:.3f}")
    if ratio > _MAX_MEMORY_RATIO:
        sys.exit(f"The ratio exceeds {_MAX_MEMORY_RATIO}.")


if __name__ == "__main__":
    main()
