"""Detection of the spans that normalization must copy: addresses, code, quantities and scripts."""

import regex

from textattack_defenses.normalization.vocabulary import load_english_words
from textattack_defenses.text.quantities import is_quantity_word

_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
#: Group 1 matches the part of a token that is a URL, an address, a path, a hash or a flag emoji.
VERBATIM_PATTERN = regex.compile(
    r"((?:https?|ftp|file)://\S+|www\.\S+"
    r"|(?<![\w.@+-])(?:[\w.+-]{1,64}@[\w-]{1,63}(?:\.[a-z]{2,20}){1,3}"
    r"|(?:[A-Za-z0-9-]{2,24}\.){1,3}(?:com|org|net|edu|gov|io|uk|de|biz|info|py|js|json|txt|html"
    r"|csv|pdf|exe|jpg|png))\b(?:/\S*)?"
    r"|^(?:[~.]{0,2}/|[A-Z]:\\)[\w.-]{2,64}[/\\]\S+"
    r"|&?#\d{2,6};|&[a-z]{2,6};|\b(?=[a-f]{0,16}\d)(?:0x[0-9a-fA-F]+|[0-9a-f-]{12,128})\b"
    r"|(?<![\p{RI}\p{L}])\p{RI}{2}(?![\p{RI}\p{L}]))"
)
#: Group 1 matches a run in a script that has no spaces between words.
UNSPACED_PATTERN = regex.compile(
    rf"((?:{_UNSPACED_LETTER}[\p{{M}}\u30fc]*){{2,}}"
    rf"|(?<!\p{{Latin}}){_UNSPACED_LETTER}(?!\p{{Latin}}))"
)
#: Group 1 matches fenced or inline code.
CODE_PATTERN = regex.compile(r"(```[^`]+```|(?<!\S)`[^`\n]{2,200}`(?![\p{L}\p{N}]))")

_QUANTITY = regex.compile(
    r"[\p{Sc}\"'(\[#<>~=+\u2212\u00b1.-]{0,3}\p{N}++(?:[.,:/x\u00d7*+^=\u2013-]\p{Sc}?\p{N}++)*+"
    r"[-\u00b0]?(\p{L}*+)[\u00b2\u00b3]?(?:/\p{N}*+\p{L}{1,5})?[\p{Sc}%+\"'.,:;?!)\]]*"
)
_EMBEDDED_NUMBER = regex.compile(
    r"""
    [\u00a3\u20ac$]\d++(?:[.,]\d++)*+(?!\p{L}|\p{Sc})(?<=\d\d|[.,]\d|(?<![\p{L}\\|]).\d)  # $25
    | \u00a3\d++
    | (?<!\d)(?:
        \d++(?:,\d{3})++ | \d++[.:]\d\d++                   # 12,000 and 1.50
        | 0?[1-9]\d{0,8}?00\d++ | [1-9](?:\ \d){0,9}?\ 0\ 0(?:\ \d)*+  # 1000 and 5 0 0
        | (?:(?<=^|[ /,;])\d(?=\p{L}{2})|(?<!\p{L})\d\d(?=\d*+\p{L}{2})
           |[1-9]0(?=\p{L}[\p{L}/])|[1-9]\d{0,2}[05]0)
          \d*+(?=(?<unit>\p{L}{1,12}+)(?:[ /,.;-]|$))       # 25mg
    )
    """,
    regex.VERBOSE,
)
_UPPER_CASE_CODE = regex.compile(
    r"[\"'(]*([A-Z]{1,5}-?\d+(?:[A-Z]\d*)?|\d[A-Z]{2,3}\d?)[\"').,:;?!]*"
)
_NUMBERED_WORD = regex.compile(r"[\"'(]*(([A-Za-z]{3,})\d+)[\"').,:;?!]*")
# "m\u00b2", "R&D", "m-16", "5-HTP", "#p2" and "Alt+F4".
_NOTATION = regex.compile(
    r"\W*(?:[a-z]{1,2}[\u00b2\u00b3]|\p{Lu}{1,2}&\p{Lu}(?:'?s)?|[a-z]-\d+"
    r"|[A-Z][A-Za-z-]{0,9}[A-Za-z][A-Z]-\d+|\d+-[A-Z]{2,5}|[\d.]+e[-+]\d+"
    r"|#[a-z]\d|(?i:ctrl|alt|cmd)\+\w+)\W*"
)
_CODE_SYNTAX = regex.compile(
    r"\w\w\((?:\)(?!\w)|[\w\"'][^()]{0,60}[,)])|\w(?:==?|::|->)\w\w|^--\w\w|^</?\w+/?>$"
)
_INDEXING = regex.compile(r"[a-z_]+(?:\[\w+\])+[,;:]?")
_IDENTIFIER = regex.compile(r"\p{Ll}{2}\p{Lu}\p{Ll}|[\p{L}\p{N}]{2}_\p{L}{2}|^__?\p{L}{2}")
_MAX_CODE_LENGTH = 60


def is_protected_token(token: str) -> bool:
    """Test whether a token is a quantity, a code or an indexed variable.

    Args:
        token: A string without whitespace.

    Returns:
        True if no reading of it may be considered.
    """
    if len(token) > _MAX_CODE_LENGTH:
        return False
    if _NOTATION.fullmatch(token):
        return True
    if match := _QUANTITY.fullmatch(token):
        return not match[1] or _is_unit(match[1])
    if match := _UPPER_CASE_CODE.fullmatch(token):
        return is_quantity_word(match[1], follows_quantity=False)
    if (match := _NUMBERED_WORD.fullmatch(token)) and match[2].lower() in load_english_words():
        return is_quantity_word(match[1], follows_quantity=False)
    return _INDEXING.fullmatch(token) is not None


def find_quantities(span: str) -> dict[int, int]:
    """Find the quantities inside a span, which must not be read as letters.

    Args:
        span: A token, or a run of spaced letters.

    Returns:
        By its start index, the end index of each formatted number, price or number with a unit.
    """
    return {
        match.start(): match.end("unit") if match["unit"] else match.end()
        for match in _EMBEDDED_NUMBER.finditer(span)
        if not match["unit"] or _is_unit(match["unit"])
    }


def is_identifier(token: str) -> bool:
    """Test whether a token has the form of an identifier, in camel case or snake case.

    Args:
        token: A string without whitespace.

    Returns:
        True if it has that form.
    """
    return token.isascii() and _IDENTIFIER.search(token) is not None


def has_code_syntax(token: str) -> bool:
    """Test whether a token has a call, an assignment, an option or a tag.

    Args:
        token: A string without whitespace.

    Returns:
        True if it has one.
    """
    return token.isascii() and _CODE_SYNTAX.search(token) is not None


def _is_unit(word: str) -> bool:
    singular = word.removesuffix("s") if len(word) > 2 else word
    return any(is_quantity_word(form, follows_quantity=True) for form in (word, singular))
