"""Build the package's table of encoder neighbours, the synonym source `neighbours`.

    python scripts/build_neighbour_table.py WORDNET_DICT_DIRECTORY

The directory contains WordNet 3.0's `data.*` files, from which antonyms are read. Debian's
`wordnet-base` supplies it.
"""

import argparse
import re
from collections.abc import Iterator
from itertools import batched, product
from pathlib import Path

import lemminflect
from build_wordnet_table import PARTS_OF_SPEECH, read_records

from textattack_defenses.lexicon.encoder_neighbours import build_neighbour_table, list_vocabulary
from textattack_defenses.lexicon.neighbour_table import TABLE_PATH
from textattack_defenses.neural.encoders.sentence_encoder import load_sentence_encoder
from textattack_defenses.neural.encoders.token_encoder import SMALL_ENCODER

VOCABULARY_SIZE = 60_000


def read_antonyms(directory: Path) -> Iterator[tuple[str, str]]:
    """Read the pairs of words whose synsets are antonyms, in every inflection.

    Args:
        directory: WordNet's database directory.

    Yields:
        Each pair, in both orders.
    """
    for suffix, _, tag, _ in PARTS_OF_SPEECH:
        forms, opposites = {}, []
        for fields in read_records(directory / f"data.{suffix}"):
            end = 4 + 2 * int(fields[3], 16)
            pointers = batched(fields[end + 1 : end + 1 + 4 * int(fields[end])], 4, strict=True)
            if offsets := [offset for symbol, offset, *_ in pointers if symbol == "!"]:
                lemmas = {re.sub(r"\(.*", "", lemma).lower() for lemma in fields[4:end:2]}
                tables = (lemminflect.getAllInflections(lemma, tag) for lemma in lemmas)
                forms[fields[0]] = lemmas.union(*(row for t in tables for row in t.values()))
                opposites += [(fields[0], offset) for offset in offsets]
        for first, second in opposites:
            yield from product(forms[first], forms.get(second, set()) - forms[first])


def main() -> None:
    """Build the table, and replace the packaged file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    antonyms = set(read_antonyms(parser.parse_args().directory))
    words, encoder = list_vocabulary("en", VOCABULARY_SIZE), load_sentence_encoder(SMALL_ENCODER)
    table = build_neighbour_table(words, encoder, "neighbours", lambda *pair: pair in antonyms)
    table.save(TABLE_PATH)


if __name__ == "__main__":
    main()
