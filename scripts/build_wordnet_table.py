"""Build the package's synonym table from WordNet 3.0's database files.

    python scripts/build_wordnet_table.py WORDNET_DICT_DIRECTORY

The directory contains the `data.*` and `index.*` files. Debian's `wordnet-base` supplies it.
Each line of the table is a word, its parts of speech, and its synonyms in the same inflection:

    films <tab> nv <tab> movies pictures pics flicks ...

Synonyms are sorted by the frequency of their sense in WordNet's tagged corpus. Proper names,
phrases, and inflections that are not in `wordfreq` are excluded.
"""

import argparse
import lzma
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import lemminflect
import wordfreq

from textattack_defenses.lexicon.wordnet import TABLE_PATH

# WordNet's file suffix, the table's letter, the universal tag, and Penn Treebank inflection tags.
PARTS_OF_SPEECH = (
    ("noun", "n", "NOUN", ("NNS",)),
    ("verb", "v", "VERB", ("VBD", "VBN", "VBG", "VBZ")),
    ("adj", "a", "ADJ", ("JJR", "JJS")),
    ("adv", "r", "ADV", ("RBR", "RBS")),
)
PLAIN_WORD = re.compile(r"[a-z]{2,}(-[a-z]+)*")


@dataclass(frozen=True)
class WordSense:
    """One sense of one inflected word.

    Args:
        part_of_speech: One of the letters `nvar`.
        count: The sense's frequency in the tagged corpus.
        sense_number: Its one-based rank among the lemma's senses.
        synonyms: The other members of its synset, in the same inflection.
    """

    part_of_speech: str
    count: int
    sense_number: int
    synonyms: tuple[str, ...]


def read_records(path: Path) -> Iterator[list[str]]:
    """Read a WordNet database file, skipping its indented license header.

    Args:
        path: The file.

    Yields:
        The fields of each line.
    """
    for line in path.read_text(encoding="utf-8").splitlines():
        if not line.startswith(" "):
            yield line.split()


def read_sense_counts(directory: Path) -> dict[tuple[str, str, int], int]:
    """Read the frequency of each sense in the tagged corpus.

    Args:
        directory: WordNet's dict directory.

    Returns:
        The counts by lemma, part of speech and sense number.
    """
    letters = dict(zip("12345", "nvara", strict=True))
    counts = {}
    for key, sense_number, count in read_records(directory / "cntlist.rev"):
        lemma, _, lexical_key = key.partition("%")
        counts[lemma, letters[lexical_key[0]], int(sense_number)] = int(count)
    return counts


def read_senses(directory: Path, file_suffix: str) -> dict[str, list[tuple[int, list[str]]]]:
    """Read the senses for one part of speech.

    Args:
        directory: WordNet's dict directory.
        file_suffix: "noun", "verb", "adj" or "adv".

    Returns:
        For each lemma, the number and the synset members of each sense.
    """
    members = {}
    for offset, _, _, count, *rest in read_records(directory / f"data.{file_suffix}"):
        # Adjectives may carry a marker of their position, as in `galore(ip)`.
        lemmas = [word.partition("(")[0] for word in rest[: 2 * int(count, 16) : 2]]
        members[offset] = [lemma for lemma in lemmas if PLAIN_WORD.fullmatch(lemma)]
    senses = defaultdict(list)
    for lemma, _, count, *rest in read_records(directory / f"index.{file_suffix}"):
        for sense_number, offset in enumerate(rest[-int(count) :], 1):
            if lemma in members[offset]:
                senses[lemma].append((sense_number, members[offset]))
    return senses


@cache
def inflect_lemma(lemma: str, universal_tag: str, tag: str | None) -> str | None:
    """Inflect a lemma.

    Args:
        lemma: The base form.
        universal_tag: Its universal part-of-speech tag.
        tag: The Penn Treebank tag of the inflection, or None for the base form.

    Returns:
        The inflected form, or None if `wordfreq` does not attest it.
    """
    if tag is None:
        return lemma
    inflections = lemminflect.getAllInflections(lemma, upos=universal_tag)
    # Rules would generate comparatives such as "beautifuler", so those must be in the dictionary.
    if not inflections and universal_tag in ("NOUN", "VERB"):
        inflections = lemminflect.getAllInflectionsOOV(lemma, upos=universal_tag)
    forms = inflections.get(tag) or (inflections.get("VBD") if tag == "VBN" else None)
    if forms and PLAIN_WORD.fullmatch(forms[0]) and wordfreq.word_frequency(forms[0], "en"):
        return forms[0]
    return None


def collect_word_senses(directory: Path) -> dict[str, list[WordSense]]:
    """Collect the senses of every inflection of every lemma.

    Args:
        directory: WordNet's dict directory.

    Returns:
        The senses by inflected word.
    """
    counts = read_sense_counts(directory)
    senses = defaultdict(list)
    for file_suffix, letter, universal_tag, tags in PARTS_OF_SPEECH:
        senses_by_lemma = read_senses(directory, file_suffix)
        for (lemma, lemma_senses), tag in product(senses_by_lemma.items(), (None, *tags)):
            for sense_number, members in lemma_senses:
                word = inflect_lemma(lemma, universal_tag, tag)
                # An uncountable noun has no plural for its synonyms to agree with.
                if word is None or (tag == "NNS" and word == lemma):
                    continue
                other_lemmas = (member for member in members if member != lemma)
                forms = (inflect_lemma(member, universal_tag, tag) for member in other_lemmas)
                synonyms = tuple(form for form in forms if form and form != word)
                count = counts.get((lemma, letter, sense_number), 0)
                senses[word].append(WordSense(letter, count, sense_number, synonyms))
    return senses


def generate_table_lines(directory: Path) -> Iterator[str]:
    """Generate the synonym table.

    Args:
        directory: WordNet's dict directory.

    Yields:
        One line per word, in alphabetical order.
    """
    for word, senses in sorted(collect_word_senses(directory).items()):
        letters = dict.fromkeys(sense.part_of_speech for sense in senses)
        ranked = sorted(senses, key=lambda sense: (-sense.count, sense.sense_number))
        synonyms = dict.fromkeys(form for sense in ranked for form in sense.synonyms)
        yield f"{word}\t{''.join(letters)}\t{' '.join(synonyms)}\n"


def main() -> None:
    """Parse the command line and write the compressed table."""
    parser = argparse.ArgumentParser(description="Build the package's WordNet synonym table.")
    parser.add_argument("directory", type=Path, help="WordNet 3.0's dict directory")
    parser.add_argument("--out", type=Path, default=TABLE_PATH)
    arguments = parser.parse_args()
    lines = list(generate_table_lines(arguments.directory))
    arguments.out.write_bytes(lzma.compress("".join(lines).encode()))
    print(f"Wrote {len(lines):,} words to {arguments.out}.")


if __name__ == "__main__":
    main()
