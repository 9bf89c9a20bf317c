"""Generate the attacker's look-alike table: `python scripts/build_look_alike_table.py`.

Each line has an ASCII character, a source and the look-alikes from that source. The sources are
`nfkc` (compatibility forms), `name` (Unicode names) and `glyph` (similarity of rendered glyphs).
"""

import argparse
import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

TABLE_PATH = Path(__file__).parents[1] / "textattack_defenses/attacks/evasion/look_alikes.txt"

_ALPHANUMERIC = string.ascii_letters + string.digits
_SYMBOLS = "\u00a3$!?%&@:/"
_FONT_PATH = font_manager.findfont("DejaVu Sans", fallback_to_default=False)
_FONT_SIZE = 32
_CANVAS_SIZE = 56
_BLUR_SIGMA = 1.2
_MIN_SIMILARITY = 0.915
# Glyphs above `_MIN_SIMILARITY` that do not read as their nearest letter in the sample image.
_EXCLUDED = (
    "\u2d4a\U00010306\u018e\u2d3a\u03d0\u03d1\U00010301\u03b8\u0551\U00010307\u0411"
    "\u2647\u2d4e\U0001031b\u2046\u230b\u2773\u01b1\u03a9\u2127\u272a\u2c6d"
    "\ua4f7\u1548\u2200\u2c6f\ua4ef\u03f6\u0432\u044d\u01dd\u0259\u04d9"
    "\u0252\u0565\u0250\u025e\u029a\u0ead\u0473\u04e9\u260c\u01c0\u2223"
    "\u2224\u2758\u2759\u205e\u028a\u050d\u056e\u0562\u0584\u0265\u01bc"
    "\ua725"
)
# Alphas, which are nearest to o but read as a.
_CORRECTED_BASES = dict.fromkeys("\u0251\u03b1\u237a", "a")
# Its hundreds of accented vowels would dominate a random choice.
_GREEK_EXTENDED = range(0x1F00, 0x2000)
# The prefixes and suffixes keep the base letter upright. TURNED and REVERSED letters do not match.
_LETTER_NAME = re.compile(
    r"(?:(?:NEGATIVE )?(?:CIRCLED|SQUARED) |PARENTHESIZED )?LATIN "
    r"(?P<case>SMALL LETTER|CAPITAL LETTER|LETTER SMALL CAPITAL) "
    r"(?:SCRIPT |DOTLESS |BARRED )?(?P<letter>[A-Z])(?: BAR| WITH (?!.*LETTER).+)?"
)
_DIGIT_NAME = re.compile(r"(?:DINGBAT )?(?:NEGATIVE |DOUBLE )?CIRCLED (?:SANS-SERIF )?DIGIT \w+")


def list_eligible_characters() -> Iterator[str]:
    """Yield visible non-ASCII characters, except right-to-left ones, which reorder a line."""
    for character in map(chr, range(0xA1, 0x20000)):
        is_visible = unicodedata.category(character)[0] in "LNSP"
        if is_visible and unicodedata.bidirectional(character) not in ("R", "AL", "AN"):
            yield character


def classify_by_unicode_data(character: str) -> tuple[str, str] | None:
    """Return the base character and the source, `nfkc` or `name`, if either applies."""
    folded, name = unicodedata.normalize("NFKC", character), unicodedata.name(character, "")
    if folded != character and len(folded) == 1 and folded in _ALPHANUMERIC + _SYMBOLS:
        # The long s resembles f.
        return None if "LONG S" in name else (folded, "nfkc")
    if match := _LETTER_NAME.fullmatch(name):
        is_upper = match["case"] == "CAPITAL LETTER"
        return match["letter"] if is_upper else match["letter"].lower(), "name"
    digit = unicodedata.digit(character, None)
    return (str(digit), "name") if digit is not None and _DIGIT_NAME.fullmatch(name) else None


def render_glyphs(characters: Sequence[str]) -> NDArray[np.float32]:
    """Return one unit vector of blurred pixels per glyph, centered on a common baseline."""
    font = ImageFont.truetype(_FONT_PATH, _FONT_SIZE)
    rows = []
    for character in characters:
        image = Image.new("L", (_CANVAS_SIZE, _CANVAS_SIZE))
        left, _, right, _ = font.getbbox(character, anchor="ls")
        origin = (_CANVAS_SIZE - left - right) / 2, _CANVAS_SIZE * 0.7
        ImageDraw.Draw(image).text(origin, character, fill=255, font=font, anchor="ls")
        pixels = gaussian_filter(np.asarray(image, dtype=np.float32), _BLUR_SIGMA).ravel()
        rows.append(pixels / (np.linalg.norm(pixels) or 1))
    return np.array(rows)


def build_table() -> dict[tuple[str, str], str]:
    """Return the look-alikes by base character and source. Glyphs are sorted by similarity."""
    table: dict[tuple[str, str], str] = defaultdict(str)
    font_characters = font_manager.get_font(_FONT_PATH).get_charmap()
    unclassified = []
    for character in list_eligible_characters():
        if key := classify_by_unicode_data(character):
            table[key] += character
        elif ord(character) in font_characters and ord(character) not in _GREEK_EXTENDED:
            unclassified.append(character)
    # An accent would pass for an ascender, so a decomposable character is compared without it.
    bases = [unicodedata.normalize("NFD", character)[0] for character in unclassified]
    similarities = render_glyphs(bases) @ render_glyphs(_ALPHANUMERIC).T
    for index in np.argsort(-similarities.max(axis=1), kind="stable"):
        row, base = similarities[index], bases[index]
        if row.max() >= _MIN_SIMILARITY and base not in _EXCLUDED:
            letter = _CORRECTED_BASES.get(base, _ALPHANUMERIC[row.argmax()])
            table[letter, "glyph"] += unclassified[index]
    return dict(sorted(table.items()))


def draw_sample(table: dict[tuple[str, str], str], source: str, path: Path) -> None:
    """Write an image of the look-alikes of one source that the font has, for visual review."""
    font_characters = font_manager.get_font(_FONT_PATH).get_charmap()
    lines = [
        f"{base}:  "
        + " ".join([glyph for glyph in characters if ord(glyph) in font_characters][:22])
        for (base, row_source), characters in table.items()
        if row_source == source
    ]
    image = Image.new("L", (1600, 36 * (len(lines) // 2 + 1)), 255)
    font = ImageFont.truetype(_FONT_PATH, 24)
    for index, line in enumerate(lines):
        ImageDraw.Draw(image).text((10 + 800 * (index % 2), 36 * (index // 2)), line, 0, font)
    image.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample-directory", type=Path, help="write one image per source here")
    sample_directory = parser.parse_args().sample_directory
    table = build_table()
    lines = (f"{base}\t{source}\t{characters}\n" for (base, source), characters in table.items())
    TABLE_PATH.write_text("".join(lines), encoding="utf-8")
    if sample_directory:
        for source in ("name", "glyph"):
            draw_sample(table, source, sample_directory / f"{source}.png")


if __name__ == "__main__":
    main()
