"""Tables from the `datasets` library."""

from pathlib import Path
from typing import TYPE_CHECKING

from textattack_defenses.data.tables import Table
from textattack_defenses.errors import MissingResourceError, check_choice, summarize_exception

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict


def fetch_dataset(name: str, split: str) -> Dataset:
    """Load one split of a dataset from the hub or from a directory.

    Args:
        name: `NAME`, `NAME:SPLIT` or `NAME:SUBSET:SPLIT`.
        split: The split to load if `name` specifies none.

    Returns:
        The split.

    Raises:
        MissingResourceError: If it cannot be loaded.
    """
    import datasets

    path, *suffixes = [name] if Path(name).is_dir() else name.rsplit(":", 2)
    subset, split = suffixes[0] if len(suffixes) == 2 else None, suffixes[-1] if suffixes else split
    try:
        if any(Path(path, marker).is_file() for marker in ("dataset_dict.json", "state.json")):
            return select_split(datasets.load_from_disk(path), split)
        return datasets.load_dataset(path, subset, split=split)
    except Exception as error:
        raise MissingResourceError(
            f'"{name}" is neither a file nor a dataset that could be loaded '
            f"({summarize_exception(error)}). Pass a file path, or NAME[:SUBSET]:SPLIT."
        ) from error


def select_split(dataset: Dataset | DatasetDict, split: str) -> Dataset:
    """Select one split of a dataset.

    Args:
        dataset: A dictionary of splits, or a single split, which is returned unchanged.
        split: The split's name.

    Returns:
        The split.

    Raises:
        InputError: If the dictionary has no such split.
    """
    if not isinstance(dataset, dict):
        return dataset
    check_choice("split", split, dataset)
    return dataset[split]


def read_dataset(dataset: Dataset, source: str) -> Table:
    """Open one split of a dataset as a table.

    Args:
        dataset: The split.
        source: Its description, for messages.

    Returns:
        The table, with the class names of each `ClassLabel` column.
    """
    features = (dataset.features or {}).items()
    names = {key: tuple(value.names) for key, value in features if getattr(value, "names", None)}
    rows = enumerate(dataset.with_format(None), 1)
    return Table(source, tuple(dataset.column_names), rows, class_names=names)
