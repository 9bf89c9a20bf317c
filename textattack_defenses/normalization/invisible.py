"""Invisible characters: removal, hidden payloads, and controls that change the display order."""

from itertools import chain

import regex

_INVISIBLE = r"[[\p{DI}\p{Cf}\p{Cc}\u2800]--[\s\p{Prepended_Concatenation_Mark}]]"
_JOINING_SCRIPT = (
    r"[[\p{L}\p{M}]&&[\u0590-\u0dff\u0e00-\u109f\u1780-\u18af\ufb1d-\ufdff\ufe70-\ufefc]]"
)
# Group 1 matches the invisible characters that spelling and emoji require.
_INVISIBLE_CHARACTER = regex.compile(
    r"(?V1)(\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f"
    r"|(?<=\p{ExtPict})[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    r"|(?<=[\p{ExtPict}\p{EMod}]\ufe0f?)\u200d(?=\p{ExtPict})"
    r"|(?<=\p{Han})\p{VS}"
    rf"|(?<={_JOINING_SCRIPT})[\u200b-\u200f\u180b-\u180f](?![\p{{Latin}}\p{{DI}}]))"
    rf"|{_INVISIBLE}"
)
_PAYLOAD = regex.compile(r"\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f|([\p{DI}]{3,})")
# Tag characters mirror ASCII, and variation selectors 17 to 256 encode the bytes from 16.
_PAYLOAD_TABLE = {
    base + code: chr(code) for base in (0xE0000, 0xE0100 - 16) for code in range(32, 127)
}

_RIGHT_TO_LEFT_OVERRIDE = "\u202e"
_RIGHT_TO_LEFT_EMBEDDINGS = "\u202b\u2067"
_OPENING_CONTROLS = "\u202a\u202b\u202d\u202e\u2066\u2067\u2068"
_CLOSING_CONTROLS = "\u202c\u2069"
_DISPLAY_CONTROL = regex.compile(r"[\x08\u202b\u202e\u2067]")
_BIDI_CONTROL = regex.compile(r"([\u202a-\u202e\u2066-\u2069])")
_RIGHT_TO_LEFT_LETTER = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]{2}")
_ERASED_CHARACTER = regex.compile(r"[^\x08]\x08")
_GRAPHEME = regex.compile(r"\X")
# The limit of the Unicode Bidirectional Algorithm. It also keeps reordering linear.
_MAX_DEPTH = 125


def remove_invisible_characters(text: str) -> str:
    """Remove the characters that have no glyph.

    Args:
        text: The text.

    Returns:
        The text without them, except where emoji or a script's spelling require one.
    """
    return _INVISIBLE_CHARACTER.sub(r"\1", text)


def extract_payloads(text: str) -> list[str]:
    """Decode the ASCII text that tag characters and variation selectors encode.

    Args:
        text: The text.

    Returns:
        One string per run of such characters.
    """
    runs = (
        remove_invisible_characters(run.translate(_PAYLOAD_TABLE)) for run in _PAYLOAD.findall(text)
    )
    return [run for run in runs if run]


def apply_display_controls(text: str) -> str:
    """Apply backspaces, and the bidirectional controls that reorder left-to-right text.

    Args:
        text: The text in logical order.

    Returns:
        The text in display order, or `text` itself if it has no such control.
    """
    if not _DISPLAY_CONTROL.search(text):
        return text
    return "\n".join(map(_reorder_line, _ERASED_CHARACTER.sub("", text).split("\n")))


def _reorder_line(line: str) -> str:
    # Each scope is its opening control and its segments: (text, whether it is a nested scope).
    scopes: list[tuple[str, list[tuple[str, bool]]]] = [("", [])]

    def close_scope() -> None:
        control, segments = scopes.pop()
        scopes[-1][1].append((_render_scope(control, segments), True))

    for segment in filter(None, _BIDI_CONTROL.split(line)):
        if segment in _OPENING_CONTROLS:
            if len(scopes) <= _MAX_DEPTH:
                scopes.append((segment, []))
        elif segment not in _CLOSING_CONTROLS:
            scopes[-1][1].append((segment, False))
        elif len(scopes) > 1:
            close_scope()
    while len(scopes) > 1:
        close_scope()
    return "".join(segment for segment, _ in scopes[0][1])


def _render_scope(control: str, segments: list[tuple[str, bool]]) -> str:
    logical_text = "".join(segment for segment, _ in segments)
    if _RIGHT_TO_LEFT_LETTER.search(logical_text):
        return logical_text
    if control == _RIGHT_TO_LEFT_OVERRIDE:
        units = ([text] if is_nested else _GRAPHEME.findall(text) for text, is_nested in segments)
        return "".join(reversed(list(chain.from_iterable(units))))
    if control in _RIGHT_TO_LEFT_EMBEDDINGS and all(is_nested for _, is_nested in segments):
        return "".join(segment for segment, _ in reversed(segments))
    return logical_text
