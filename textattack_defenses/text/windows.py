"""Overlapping windows of a text."""

import re

from textattack_defenses.text.pairs import Text, get_parts, join_parts

# A longer run of characters counts as several words, so text without spaces has windows too.
_WORD = re.compile(r"\S{1,24}")
_WINDOWS_PER_SIZE = 4


def count_words(text: Text) -> int:
    """Count the units of which windows consist.

    Args:
        text: A string or a pair.

    Returns:
        The number of words in all parts.
    """
    return sum(len(_WORD.findall(part)) for part in get_parts(text))


def split_windows(text: Text, size: int) -> list[Text]:
    """Cut a text into windows, each a quarter of its size after the last.

    Args:
        text: A string or a pair.
        size: The number of words per window.

    Returns:
        Slices of each part that is longer than `size`, which cover it. In a pair, a slice keeps
        the first `size` words of the other parts.
    """
    slices = [_slice_string(part, size) for part in get_parts(text)]
    heads = [windows[0] for windows in slices]
    return [
        join_parts([*heads[:index], window, *heads[index + 1 :]])
        for index, windows in enumerate(slices)
        if len(windows) > 1
        for window in windows
    ]


def _slice_string(string: str, size: int) -> list[str]:
    spans = [match.span() for match in _WORD.finditer(string)]
    last_start = len(spans) - size
    if last_start <= 0:
        return [string]
    starts = [*range(0, last_start, max(1, size // _WINDOWS_PER_SIZE)), last_start]
    return [string[spans[start][0] : spans[start + size - 1][1]] for start in starts]
