"""The data of an evaluation, and the task for each of its examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.evaluation.filters import FilterData
from textattack_defenses.evaluation.results.records import Cell, Record
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.victims.operating_point import select_negatives

_MAX_PADDING_TEXT_COUNT = 2000


@dataclass(frozen=True)
class ExampleTask:
    """A worker's input for one example, in addition to the `EvaluationConfig`.

    Args:
        index: The example's index in its data set, which its seeds are derived from.
        example: The text and its label.
        columns: TextAttack's names for the parts of the text.
        logged_text: The attacked text in a replayed log.
        cells: The cells that have no record yet.
        finished_records: The records of the other cells.
    """

    index: int
    example: Example
    columns: Sequence[str] = ()
    logged_text: Text | None = None
    cells: Sequence[Cell] = ()
    finished_records: Sequence[Record] = ()


@dataclass(frozen=True)
class EvaluationData:
    """The data of a run, which stays in the main process.

    Args:
        examples: The whole test set.
        indices: The indices of the evaluated examples.
        train: The training examples, without any that are evaluated.
        overlap_count: The number of evaluated texts that were in the training data.
        filter_data: The negatives, if the run has a positive label.
        logged_texts: For a replayed log, the attacked text of each example.
    """

    examples: Examples
    indices: Sequence[int]
    train: Examples | None = None
    overlap_count: int = 0
    filter_data: FilterData | None = None
    logged_texts: Sequence[Text] = ()

    @classmethod
    def from_sample(
        cls,
        test: Examples,
        train: Examples | None,
        filter_data: FilterData | None,
        count: int | None,
        seed: int,
    ) -> EvaluationData:
        """Draw the evaluated examples, and remove them from the training data.

        Args:
            test: The test set.
            train: The training set, if any.
            filter_data: If given, only positives are drawn.
            count: The sample size, or `None` for all.
            seed: The seed of the sample.

        Returns:
            The data.
        """
        pool = test.find_indices(filter_data.positive_index) if filter_data else range(len(test))
        indices = [pool[index] for index in test.select(pool).sample_indices(count, seed)]
        if not train:
            return cls(test, indices, filter_data=filter_data)
        sample = test.select(indices)
        overlap_count = len(sample) - len(sample.exclude_texts(train))
        return cls(test, indices, train.exclude_texts(sample) or None, overlap_count, filter_data)

    @cached_property
    def padding_texts(self) -> list[str]:
        """The negatives that an attacker may pad with: training texts, if there are any."""
        if not self.filter_data:
            return []
        negatives = self.filter_data.calibration
        if self.train:
            negatives = select_negatives(self.train, self.filter_data.positive_index) or negatives
        sample = negatives.sample(_MAX_PADDING_TEXT_COUNT, seed=0)
        return [get_parts(text)[-1] for text in sample.texts]

    @cached_property
    def sample(self) -> Examples:
        """The evaluated examples."""
        return self.examples.select(self.indices)
