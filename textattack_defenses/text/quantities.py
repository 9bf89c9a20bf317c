"""Detection of quantities, units and codes in English text, which no defense may change."""

from collections.abc import Sequence
from functools import cache
from string import ascii_lowercase

import regex

from textattack_defenses.text.homoglyphs import decode_leetspeak
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.text.words import TokenizedText


def _parse_word_list(words: str) -> frozenset[str]:
    return frozenset(words.casefold().split())


# The lists are closed, so that a number cannot protect an arbitrary word that follows it.
_NUMBER_WORDS = _parse_word_list(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
    "hundred thousand million billion trillion dozen half twice ii iii iv"
)
# Protected in any context. The last two introduce a one-letter code, as in "vitamin D".
_UNAMBIGUOUS_TERMS = _parse_word_list(
    "mg mcg ug \u00b5g ng kg ml dl \u00b5l mmol \u00b5mol meq iu mmhg bpm kcal mm cm km nm oz lb "
    "lbs tsp tbsp mph kph khz mhz ghz kb mb gb tb kw kwh mah ppm vitamin hepatitis"
)
_STANDALONE_WORDS = _NUMBER_WORDS | _UNAMBIGUOUS_TERMS
# Protected only after another protected word, or joined to a number.
_UNITS = _UNAMBIGUOUS_TERMS | _parse_word_list(
    f"{' '.join(ascii_lowercase)} cc cl pg gm mol cal ft yd mi sq gal qt pt fl hz db mw kv psi rpm "
    "ms sec secs min mins hr hrs wk wks mo yr yrs am pm st nd rd th bn pct per percent usd eur gbp "
    "celsius fahrenheit foot feet inch inches times"
)
_UNIT_NAME = regex.compile(
    r"(?:(?:nano|micro|milli|centi|deci|kilo|mega|giga|tera)?"
    r"(?:gram|gramme|liter|litre|meter|metre|mole|second|byte|bit|watt|volt|amp|calorie|hertz)"
    r"|unit|kilo|ton|tonne|pound|ounce|pint|quart|gallon|cup|teaspoon|tablespoon|yard|mile|acre"
    r"|degree|minute|hour|day|week|month|year|tab|tablet|pill|cap|capsule|dose|drop"
    r"|puff|dollar|euro|cent)s?"
)
# Words that form a code with one digit, as in "stage4".
_CODE_PREFIXES = _parse_word_list("type stage grade phase class level tier factor omega covid")

_DIGIT = regex.compile(r"\p{N}")
_LEADING_DIGITS = regex.compile(r"^\p{N}+")
_SHORT_CODE = regex.compile(r"\p{Lu}{2}\p{N}")
_MIN_WORD_FREQUENCY = 1e-6
# A decoding must be this many times more frequent than the spelling itself: "ps4" is not "psa".
_MIN_FREQUENCY_RATIO = 100
_MAX_WORD_LENGTH = 40
_QUANTITY_TOKEN = regex.compile(r"[-+\u2212<>.\p{Sc}]*\p{N}+(?:[.,:/]\p{N}+)*(?: ?%)?|\p{L}+")


def mark_quantities(words: Sequence[str]) -> list[bool]:
    """Mark the words that are part of a quantity, unit or code.

    Args:
        words: The words of a text, in order.

    Returns:
        One flag per word.
    """
    is_quantity = False
    return [is_quantity := is_quantity_word(word, is_quantity) for word in words]


def is_quantity_word(word: str, follows_quantity: bool) -> bool:
    """Test whether one word is part of a quantity, unit or code.

    SAFER's certificates rely on two properties: no other context matters, and a word that is
    protected in any letter case is protected in upper case.

    Args:
        word: The word.
        follows_quantity: The result for the previous word.

    Returns:
        True if the word is protected.
    """
    if word.isalpha():
        folded = word.casefold()
        return folded in _STANDALONE_WORDS or (follows_quantity and _is_unit(folded))
    parts = word.split("-")
    if _DIGIT.search(word):
        return any(_DIGIT.search(part) and not _is_obfuscated_word(part) for part in parts)
    first, *others = map(str.casefold, parts)
    starts_quantity = first in _STANDALONE_WORDS or (follows_quantity and _is_unit(first))
    return starts_quantity and all(part in _NUMBER_WORDS or _is_unit(part) for part in others)


def extract_quantities(text: Text) -> list[list[str]]:
    """Extract the quantities of a text for comparison.

    Args:
        text: A single text or a pair.

    Returns:
        For each part, its numbers, with their signs and separators, and its units, in order.
    """
    tokens = TokenizedText(text)
    marked = zip(tokens.words, mark_quantities(tokens.words), strict=True)
    masked = tokens.join_words([word if is_quantity else "_" for word, is_quantity in marked])
    return [_QUANTITY_TOKEN.findall(part.casefold()) for part in get_parts(masked)]


def _is_unit(word: str) -> bool:
    return word in _UNITS or _UNIT_NAME.fullmatch(word) is not None


def _is_obfuscated_word(word: str) -> bool:
    """Test whether a word with digits is leetspeak (`fr33`) or has one extra digit (`great7`)."""
    folded = word.casefold()
    letters = _DIGIT.sub("", folded)
    if not 2 <= len(letters) <= _MAX_WORD_LENGTH:
        return False
    if _is_unit(_LEADING_DIGITS.sub("", folded)) or _SHORT_CODE.fullmatch(word):
        return False
    frequencies = _load_word_frequencies()
    decodings = decode_leetspeak(folded)
    has_extra_digit = (
        len(folded) - 1 == len(letters) >= 3
        and word[1:] == word[1:].lower()
        and folded not in frequencies
        and letters not in _CODE_PREFIXES
    )
    if has_extra_digit:
        decodings += [_DIGIT.sub(letter, folded) for letter in ("", *ascii_lowercase)]
    threshold = max(_MIN_WORD_FREQUENCY, _MIN_FREQUENCY_RATIO * frequencies.get(folded, 0))
    return any(frequencies.get(key, 0) >= threshold for key in filter(str.isalpha, decodings))


@cache
def _load_word_frequencies() -> dict[str, float]:
    import wordfreq

    return wordfreq.get_frequency_dict("en")
