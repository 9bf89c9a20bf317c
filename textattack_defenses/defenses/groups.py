"""Groups of texts: a layer maps each input to the group that the wrapped model scores."""

from collections.abc import Iterable, Sized
from itertools import chain, islice

from textattack_defenses.text.pairs import Text


def split_into_groups[Item](items: Iterable[Item], groups: Iterable[Sized]) -> list[list[Item]]:
    """Split the results for concatenated groups back into those groups.

    Args:
        items: One result per member of a group, in order.
        groups: The groups, of which only the lengths are used.

    Returns:
        The results of each group.
    """
    remaining = iter(items)
    return [list(islice(remaining, len(group))) for group in groups]


def merge_groups(groups: list[list[Text]], inner_groups: list[list[Text]]) -> list[list[Text]]:
    """Compose the input transformations of two layers.

    Args:
        groups: For each input, the texts that the outer layer passes on.
        inner_groups: For each of those texts in turn, the texts that the inner layer passes on.

    Returns:
        For each input, the texts that the inner layer passes on.
    """
    return [list(chain(*nested)) for nested in split_into_groups(inner_groups, groups)]
