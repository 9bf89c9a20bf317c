"""Readable respellings of one word.

An operator maps cells, one string per character of the word, to new cells. `rate` is the fraction
of the eligible characters that it changes, rounded up.
"""

import math
import string
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from textattack_defenses.attacks.evasion import alphabets

type Operator = Callable[[list[str], float, np.random.Generator], list[str]]

_RATES = (0.01, 0.3, 0.6, 1.0)
_PLAIN_SPACERS = " .-'"


def choose_item[Item](items: Sequence[Item], generator: np.random.Generator) -> Item:
    """Return a random element. `Generator.choice` would convert `items` to an array."""
    return items[int(generator.integers(len(items)))]


def _choose_indices(
    indices: Sequence[int], rate: float, generator: np.random.Generator
) -> list[int]:
    count = math.ceil(rate * len(indices))
    return [indices[index] for index in generator.permutation(len(indices))[:count].tolist()]


def _substitute(
    get_table: Callable[[], Mapping[str, str]],
    cells: list[str],
    rate: float,
    generator: np.random.Generator,
) -> list[str]:
    table, cells = get_table(), cells.copy()
    for index in _choose_indices([i for i, c in enumerate(cells) if c in table], rate, generator):
        cells[index] = choose_item(table[cells[index]], generator)
    return cells


def _append(
    characters: str, cells: list[str], rate: float, generator: np.random.Generator
) -> list[str]:
    cells = cells.copy()
    for index in _choose_indices(range(max(1, len(cells) - 1)), rate, generator):
        cells[index] += choose_item(characters, generator)
    return cells


def _space(
    spacers: str, cells: list[str], rate: float, generator: np.random.Generator
) -> list[str]:
    spacer = choose_item(spacers, generator)
    return _append(spacer, cells, rate, generator) if len(cells) > 1 else cells


def _write_leetspeak(
    form_count: int | None, cells: list[str], rate: float, generator: np.random.Generator
) -> list[str]:
    forms = {
        index: alphabets.LEETSPEAK[cell.lower()][:form_count]
        for index, cell in enumerate(cells)
        if cell.isascii() and cell.lower() in alphabets.LEETSPEAK
    }
    if form_count:
        forms = {
            index: substitutes for index, substitutes in forms.items() if substitutes[0].isdigit()
        }
    limit, cells = alphabets.get_max_substitutes(len(cells)), cells.copy()
    for index in _choose_indices(list(forms), rate, generator):
        form = choose_item(forms[index], generator)
        if (cost := alphabets.get_substitute_cost(form)) <= limit:
            cells[index], limit = form, limit - cost
    return cells


def _mask(masks: str, cells: list[str], rate: float, generator: np.random.Generator) -> list[str]:
    interior = [index for index in range(1, len(cells) - 1) if cells[index].isalpha()]
    mask, cells = choose_item(masks, generator), cells.copy()
    for index in _choose_indices(interior, rate, generator)[: alphabets.get_max_masks(len(cells))]:
        cells[index] = mask
    return cells


def _repeat(cells: list[str], rate: float, generator: np.random.Generator) -> list[str]:
    letters = [index for index, cell in enumerate(cells) if _is_ascii_letter(cell)]
    indices, cells = _choose_indices(letters, rate, generator)[:2], cells.copy()
    for index in indices:
        cells[index] *= 1 + math.ceil(rate * alphabets.MAX_REPEAT_COUNT / len(indices))
    return cells


def _swap_case(cells: list[str], rate: float, generator: np.random.Generator) -> list[str]:
    indices = set(_choose_indices(range(len(cells)), rate, generator))
    return [
        c.swapcase() if i in indices and _is_ascii_letter(c) else c for i, c in enumerate(cells)
    ]


def _reverse(cells: list[str], _rate: float, _generator: np.random.Generator) -> list[str]:
    if len(cells) < 2 or not all(map(_is_ascii_letter, cells)):
        return cells
    return [alphabets.RIGHT_TO_LEFT_OVERRIDE, *cells[::-1], alphabets.POP_DIRECTIONAL_FORMATTING]


def _is_ascii_letter(cell: str) -> bool:
    return len(cell) == 1 and cell in string.ascii_letters


@cache
def _build_style_table(name_template: str) -> dict[str, str]:
    """Look up each ASCII letter's styled form by its Unicode name."""
    table = {}
    for letter in string.ascii_letters:
        case = "CAPITAL" if letter.isupper() else "SMALL"
        with suppress(KeyError):
            table[letter] = unicodedata.lookup(name_template.format(letter.upper(), case=case))
    return table


@cache
def _build_bold_table() -> dict[str, str]:
    zero = ord(unicodedata.lookup("MATHEMATICAL BOLD DIGIT ZERO"))
    digits = {str(digit): chr(zero + digit) for digit in range(10)}
    return _build_style_table("MATHEMATICAL BOLD {case} {}") | digits


@cache
def _build_homoglyph_table() -> dict[str, str]:
    """Keep the first Greek or Cyrillic letter without an accent. Rows are sorted by similarity."""
    table: dict[str, str] = {}
    for base, characters in alphabets.load_homoglyphs("glyph").items():
        for character in characters:
            if "\u0370" <= character <= "\u052f" and not unicodedata.decomposition(character):
                table.setdefault(base, character)
    return table


@cache
def _build_source_table(source: str) -> dict[str, str]:
    """A letter with no homoglyph in its own case gets those of the other case."""
    table = alphabets.load_homoglyphs(source)
    return {base.swapcase(): characters for base, characters in table.items()} | table


def _create_table_operator(source: str) -> Operator:
    return partial(_substitute, partial(_build_source_table, source))


#: The operators of the query-free transformations.
OPERATORS: dict[str, Operator] = {
    "zero-width": partial(_append, alphabets.ZERO_WIDTH[0]),
    "tags": partial(_append, alphabets.TAGS),
    "variation-selectors": partial(_append, alphabets.VARIATION_SELECTORS),
    "bidi": _reverse,
    "homoglyphs": partial(_substitute, _build_homoglyph_table),
    "similar-glyphs": _create_table_operator("glyph"),
    "letter-variants": _create_table_operator("name"),
    "bold": partial(_substitute, _build_bold_table),
    "small-capitals": partial(
        _substitute, partial(_build_style_table, "LATIN LETTER SMALL CAPITAL {}")
    ),
    "diacritics": partial(_append, alphabets.DIACRITICS),
    "leet": partial(_write_leetspeak, 1),
    "masked": partial(_mask, "*"),
    "repeated": _repeat,
    "spaced": partial(_space, "."),
}
# Leetspeak and masks share a limit, so a word gets only one of these operators.
_SUBSTITUTIONS: tuple[Operator, ...] = (
    *[partial(_write_leetspeak, None)] * 2,
    partial(_mask, alphabets.MASKS),
)
_SPACINGS: tuple[Operator, ...] = (partial(_space, " "), partial(_space, alphabets.SPACERS))
# The probability and the operators of each stage that leaves one glyph per character.
_GLYPH_STAGES: tuple[tuple[float, tuple[Operator, ...]], ...] = (
    (0.1, (_swap_case,)),
    (0.5, tuple(map(_create_table_operator, ("glyph", "glyph", "name", "nfkc")))),
    (0.08, (OPERATORS["diacritics"],)),
    (0.12, (partial(_append, alphabets.INVISIBLE),)),
)
_SUBSTITUTION_PROBABILITY = 0.45
_REPEAT_PROBABILITY = 0.25
_SPACING_PROBABILITY = 0.4


def edit_cells(cells: list[str], generator: np.random.Generator) -> list[str]:
    """Insert, substitute or delete one cell. A word of one character gets an insertion."""
    index, cells = int(generator.integers(len(cells))), cells.copy()
    character = choose_item(
        choose_item((string.ascii_lowercase, alphabets.EDIT_ALPHABET), generator), generator
    )
    edits = (cells[index] + character, character + cells[index], character, "")
    cells[index] = choose_item(edits[: 4 if len(cells) > 1 and character != " " else 2], generator)
    return cells


def sample_respelling(word: str, generator: np.random.Generator, *, edit: bool = False) -> str:
    """Compose random operators.

    Args:
        word: A nonempty word.
        generator: The source of randomness.
        edit: Whether to apply one character edit in place of leetspeak and masks.

    Returns:
        A respelling, which may equal `word`.
    """

    def apply_stage(
        cells: list[str], probability: float, operators: Sequence[Operator]
    ) -> list[str]:
        if generator.random() >= probability:
            return cells
        return choose_item(operators, generator)(cells, choose_item(_RATES, generator), generator)

    plain = list(word)
    substituted = apply_stage(plain, 0 if edit else _SUBSTITUTION_PROBABILITY, _SUBSTITUTIONS)
    cells = repeated = apply_stage(plain, _REPEAT_PROBABILITY, [_repeat])
    for stage in _GLYPH_STAGES:
        cells = apply_stage(cells, *stage)
    # A homoglyph or a repetition of a substitute would be two steps from the letter.
    cells = [
        cell if substitute == character else substitute
        for character, substitute, cell in zip(plain, substituted, cells, strict=True)
    ]
    if edit:
        return "".join(edit_cells(cells, generator))
    is_masked = any(
        new != old and new in alphabets.MASKS for old, new in zip(plain, substituted, strict=True)
    )
    if not (is_masked or plain not in (substituted, repeated)):
        cells = apply_stage(cells, _SPACING_PROBABILITY, _SPACINGS)
    return "".join(cells)


def list_minimal_respellings(word: str) -> list[str]:
    """List the respellings with one ASCII change, which leave the least evidence of obfuscation.

    Args:
        word: A nonempty word.

    Returns:
        Each single spacer, doubled letter, leetspeak form and mask.
    """
    spellings = []
    max_cost = alphabets.get_max_substitutes(len(word))
    for index, character in enumerate(word):
        forms = [spacer + character for spacer in _PLAIN_SPACERS if index]
        if _is_ascii_letter(character):
            leetspeak = alphabets.LEETSPEAK.get(character.lower(), ())
            forms += [form for form in leetspeak if alphabets.get_substitute_cost(form) <= max_cost]
            forms += [2 * character, *(alphabets.MASKS if 0 < index < len(word) - 1 else "")]
        spellings += [word[:index] + form + word[index + 1 :] for form in forms]
    return spellings


def list_edits(word: str, position: int, alphabet: str = alphabets.EDIT_ALPHABET) -> list[str]:
    """List the single edits at one position.

    Args:
        word: A nonempty word.
        position: An even value `2 * i` is the gap before character `i`, and an odd value
            `2 * i + 1` is that character.
        alphabet: The characters to insert or substitute.

    Returns:
        The edited words. The only character of a word is never substituted or deleted.
    """
    index, is_character = divmod(position, 2)
    if is_character and len(word) == 1:
        return []
    edits = (word[:index] + new + word[index + is_character :] for new in ("", *alphabet))
    return [edit for edit in edits if edit != word]
