"""A word's typos as its synonyms, which turns any word-level search into a character-level one."""

from collections.abc import Iterable
from itertools import chain, zip_longest
from pathlib import Path
from string import ascii_lowercase

from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.seeds import compute_digest, create_generator
from textattack_defenses.text.homoglyphs import HOMOGLYPHS

_MIN_WORD_LENGTH = 3
_MAX_WORD_LENGTH = 40


class TypoCandidates(Synonyms):
    """Single-edit typos: a transposition, deletion, homoglyph, insertion or substitution.

    The edit types are interleaved, so that a candidate limit truncates each equally. No typo is
    shorter than two letters, and only alphabetic words have typos.
    """

    def __init__(self) -> None:
        super().__init__("typos")

    def _get_candidates(self, word: str) -> Iterable[str]:
        if not (_MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH and word.isalpha()):
            return ()
        generator = create_generator("slips", word)
        order = generator.permutation(len(word))
        splits = [(word[:index], word[index], word[index + 1 :]) for index in order]
        letters = generator.choice(list(ascii_lowercase), (2, len(word))).tolist()
        insertions, substitutions = (zip(splits, row, strict=True) for row in letters)
        typos_by_edit = (
            [left + right[:1] + old + right[1:] for left, old, right in splits],
            [left + right for left, _, right in splits],
            [left + HOMOGLYPHS[old] + right for left, old, right in splits if old in HOMOGLYPHS],
            [left + new + old + right for (left, old, right), new in insertions],
            [left + new + right for (left, _, right), new in substitutions],
        )
        return filter(None, chain(*zip_longest(*typos_by_edit)))

    @property
    def digest(self) -> str:
        return compute_digest(self("misspellings"))

    def save(self, stem: Path) -> list[Path]:
        raise InputError('"typos" is a threat model for attacks. Pass the defense real synonyms.')
