"""Build the table of antonyms that the synonym source `mlm` excludes, from WordNet 3.0.

    python scripts/build_antonym_table.py WORDNET_DICT_DIRECTORY

Each line is a pair of antonyms, of which both are among `wordfreq`'s 40,000
most frequent English words.
"""

import argparse
import lzma
from pathlib import Path

import wordfreq
from build_neighbour_table import read_antonyms

from textattack_defenses.attacks.synonyms.meaning import ANTONYM_PATH

VOCABULARY_SIZE = 40_000


def main() -> None:
    """Parse the command line and write the table."""
    parser = argparse.ArgumentParser(description="Build the package's WordNet antonym table.")
    parser.add_argument("directory", type=Path, help="WordNet 3.0's dict directory")
    pairs = read_antonyms(parser.parse_args().directory)
    vocabulary = set(wordfreq.top_n_list("en", VOCABULARY_SIZE))
    lines = {" ".join(sorted(pair)) for pair in pairs if len(vocabulary.intersection(pair)) == 2}
    ANTONYM_PATH.write_bytes(lzma.compress("\n".join(sorted(lines)).encode()))
    print(f"Wrote {len(lines):,} pairs to {ANTONYM_PATH}.")


if __name__ == "__main__":
    main()
