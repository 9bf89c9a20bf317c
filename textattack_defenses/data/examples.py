"""Labelled examples, with seeded stratified sampling and splitting."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple, overload

from textattack_defenses.errors import InputError
from textattack_defenses.seeds import compute_digest, create_generator
from textattack_defenses.text.pairs import Text, get_parts


class Example(NamedTuple):
    """One labelled text.

    Args:
        text: A string, or a tuple of strings for a pair.
        label: The class index.
    """

    text: Text
    label: int


@dataclass(frozen=True)
class Examples(Sequence[Example]):
    """An immutable sequence of examples, with their origin and class names.

    Args:
        items: The examples.
        label_names: The class names by index, if known.
        source: A description of the origin, for messages.
        columns: The name of each part of a text.
        row_numbers: Each example's row in the source, for error messages. Defaults to 1, 2, ...
        unlabelled_count: The number of rows dropped because their label was empty or -1.
    """

    items: tuple[Example, ...] = field(repr=False)
    label_names: tuple[str, ...] | None = None
    source: str = "the examples"
    columns: tuple[str, ...] = ("text",)
    row_numbers: tuple[int, ...] = field(default=(), repr=False)
    unlabelled_count: int = 0

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> Examples: ...
    def __getitem__(self, index: int | slice) -> Example | Examples:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        return self.items[index]

    @property
    def texts(self) -> list[Text]:
        """The text of each example."""
        return [example.text for example in self.items]

    @property
    def labels(self) -> list[int]:
        """The class index of each example."""
        return [example.label for example in self.items]

    @property
    def digest(self) -> str:
        """A hash of the texts and labels."""
        return compute_digest(self.items)

    def locate_row(self, index: int) -> str:
        """Describe an example's origin for an error message.

        Args:
            index: The example's index.

        Returns:
            A string such as "reviews.csv, row 7".
        """
        return f"{self.source}, row {self.row_numbers[index] if self.row_numbers else index + 1}"

    def select(self, indices: Iterable[int]) -> Examples:
        """Select examples by index.

        Args:
            indices: The indices, in output order.

        Returns:
            The selected examples, which keep their row numbers.
        """
        indices = list(indices)
        items = tuple(self.items[index] for index in indices)
        row_numbers = (
            self.row_numbers[index] if self.row_numbers else index + 1 for index in indices
        )
        return replace(self, items=items, row_numbers=tuple(row_numbers))

    def sample_indices(self, count: int | None, seed: int) -> list[int]:
        """Draw a stratified sample. For one seed, a larger sample contains every smaller one.

        Args:
            count: The maximum sample size, or None for all examples.
            seed: The random seed.

        Returns:
            The sampled indices in ascending order.
        """
        return sorted(_shuffle_stratified(self.labels, seed)[:count])

    def sample(self, count: int | None, seed: int) -> Examples:
        """Select the examples that `sample_indices` draws.

        Args:
            count: The maximum sample size, or None for all examples.
            seed: The random seed.

        Returns:
            The sampled examples in their original order.
        """
        return self.select(self.sample_indices(count, seed))

    def distinct(self) -> Examples:
        """Remove duplicate texts, ignoring case and spacing.

        Returns:
            The first example of each text.
        """
        return self.select(group[0] for group in self._group_duplicates())

    def exclude_texts(self, others: Examples) -> Examples:
        """Remove the examples whose text occurs in another set, ignoring case and spacing.

        Args:
            others: The examples whose texts to exclude.

        Returns:
            The remaining examples.
        """
        excluded = set(map(normalize_text, others.texts))
        keys = map(normalize_text, self.texts)
        return self.select(index for index, key in enumerate(keys) if key not in excluded)

    def split(self, share: float, seed: int) -> tuple[Examples, Examples]:
        """Make a stratified split that keeps the duplicates of a text in one partition.

        Args:
            share: The fraction of distinct texts to hold out.
            seed: The random seed.

        Returns:
            The remaining examples and the held-out examples. Neither is empty.

        Raises:
            InputError: If `share` is outside (0, 1), or there are fewer than two distinct texts.
        """
        if not (isinstance(share, Real) and 0 < share < 1):
            raise InputError(f"share must be above 0 and below 1 (0.2 for 20%), not {share!r}.")
        groups = self._group_duplicates()
        if len(groups) < 2:
            raise InputError(f"{self.source} has too few distinct texts to hold any out.")
        order = _shuffle_stratified([self.items[group[0]].label for group in groups], seed)
        held_out_count = min(max(1, round(share * len(groups))), len(groups) - 1)
        remaining, held_out = (
            self.select(sorted(index for group_index in partition for index in groups[group_index]))
            for partition in (order[held_out_count:], order[:held_out_count])
        )
        return remaining, held_out

    def _group_duplicates(self) -> list[list[int]]:
        indices_by_text = defaultdict(list)
        for index, text in enumerate(self.texts):
            indices_by_text[normalize_text(text)].append(index)
        return list(indices_by_text.values())


def normalize_text(text: Text) -> str:
    """Compute the key by which duplicate texts are identified.

    Args:
        text: A single text or a pair.

    Returns:
        A string that is equal for texts that differ only in case and spacing.
    """
    return "\n".join(" ".join(part.casefold().split()) for part in get_parts(text))


def _shuffle_stratified(labels: Sequence[int], seed: int) -> list[int]:
    """Permute the indices so that every prefix has about the overall class proportions."""
    generator = create_generator(seed, "sample")
    indices_by_label: dict[int, list[int]] = defaultdict(list)
    for index in generator.permutation(len(labels)).tolist():
        indices_by_label[labels[index]].append(index)
    quantiles = []
    for indices in indices_by_label.values():
        offset = generator.random()
        quantiles += [((rank + offset) / len(indices), index) for rank, index in enumerate(indices)]
    return [index for _, index in sorted(quantiles)]
