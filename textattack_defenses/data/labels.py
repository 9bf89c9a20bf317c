"""Conversion of a source's labels to a model's class indices."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Number

import regex

from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.data.tables import describe_cell
from textattack_defenses.errors import InputError

Label = int | str
LabelMap = Mapping[str, Label] | Mapping[int, Label]

# The forms in which spreadsheets and data frames write an integer: 1, 1.0, 1,0 or 1E+00.
_NUMBER = re.compile(r"[-+]?\d{1,18}(\.\d*|,0)?(E[-+]\d\d?)?", re.IGNORECASE)
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(E[-+]?\d+)?", re.IGNORECASE)
# Sentence punctuation and quotes around a name. The symbols of C++, C#, A- and .NET are kept.
_EXTRA_PUNCTUATION = regex.compile(
    r"""^[,;:\s]+|[.,;:!?\s\u3002]+$|^["'\p{Pi}]+|["\p{Pf}]+$|(?<=^'.*)'$|\p{Cf}"""
)
_WORD_SEPARATOR = regex.compile(r"(?<=\p{L})[-_\s]+(?=\p{L})")
_PUNCTUATION_OR_AND = re.compile(r"[\W_]|\band\b")
_ALIASES = {"neg": "negative", "pos": "positive", "negative": "neg", "positive": "pos"}


def parse_label(value: object) -> Label | None:
    """Parse a cell as a label.

    Args:
        value: The cell's value.

    Returns:
        An integer, a class name, or None for an empty cell or NaN.
    """
    string = "" if value is None or value != value else str(value).strip()
    digits = unicodedata.normalize("NFKC", string)
    if _NUMBER.fullmatch(digits) and (number := Decimal(digits.replace(",", "."))) == int(number):
        return int(number)
    return string or None


def normalize_label(label: Label | None) -> str:
    """Compute the key by which labels are compared.

    Args:
        label: A parsed label.

    Returns:
        The label as a case-folded NFKC string.
    """
    return unicodedata.normalize("NFKC", str(label)).casefold()


def is_unlabelled(label: Label | None) -> bool:
    """Test whether a label marks a row as unlabelled.

    Args:
        label: A parsed label.

    Returns:
        True for None, and for the -1 and "-" that GLUE and SNLI use.
    """
    return label in (None, -1, "-")


def extract_label(row: Mapping[str, object], column: str, location: str) -> Label | None:
    """Extract and parse a row's label.

    Args:
        row: The cells by column name.
        column: The label column.
        location: The source and row number, for error messages.

    Returns:
        The result of `parse_label`.

    Raises:
        InputError: If the cell is missing, or is not a single string or number.
    """
    if column not in row:
        raise InputError(f'{location} has no "{column}". For an unlabelled row, write null.')
    value = row[column]
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, str | Number | None):
        raise InputError(
            f'{location}, column "{column}": a label must be one name or number, not '
            f"{describe_cell(value)}. Fix the row, or pass another `label_column`."
        )
    return parse_label(value)


def build_label_mapper(label_map: LabelMap) -> Callable[[Label | None], Label | None]:
    """Build the function that applies a label map.

    Args:
        label_map: The new label for each old label. Keys match case-insensitively.

    Returns:
        A function that replaces the listed labels and returns the others unchanged.
    """
    table = {normalize_label(parse_label(old)): parse_label(new) for old, new in label_map.items()}
    return lambda label: table.get(normalize_label(label), label)


def encode_labels(
    labels: Sequence[Label], locate_row: Callable[[int], str], preset_names: tuple[str, ...] = ()
) -> tuple[list[int], tuple[str, ...] | None]:
    """Convert labels to class indices.

    Integers are kept. Names are indexed in the preset's order, or else in alphabetical order.

    Args:
        labels: One label per example.
        locate_row: Maps an index of `labels` to its source and row number, for error messages.
        preset_names: The preset's class names, if any.

    Returns:
        The class indices, and the class names if they are known.

    Raises:
        InputError: If a label is a fraction, is a name among a majority of integers, or differs
            from another name only in punctuation or spacing.
    """
    names = {index: label for index, label in enumerate(labels) if isinstance(label, str)}
    if not names:
        return [int(label) for label in labels], None
    keys = list(map(normalize_label, labels))
    classes = _index_classes(preset_names)
    if all(keys[index] in classes for index in names):
        encoded = [int(classes.get(key, label)) for key, label in zip(keys, labels, strict=True)]
        return encoded, preset_names if set(encoded) <= set(classes.values()) else None
    for index, name in names.items():
        if _FRACTION.fullmatch(name):
            raise _create_label_error(locate_row(index), name, "is not a class index")
    if 2 * len(names) < len(labels):
        index, problem = min(names), "is not a class index, unlike most other labels"
        raise _create_label_error(locate_row(index), names[index], problem)
    _check_distinct_names(labels, keys, locate_row)
    spellings = dict(zip(reversed(keys), map(str, reversed(labels)), strict=True))
    classes = {key: index for index, key in enumerate(sorted(spellings))}
    return [classes[key] for key in keys], tuple(spellings[key] for key in classes)


def _index_classes(class_names: Sequence[str]) -> dict[str, int]:
    return {normalize_label(name): index for index, name in enumerate(class_names)}


def _create_label_error(location: str, label: Label, problem: str) -> InputError:
    return InputError(f'{location}: label "{label}" {problem}. Fix the row or pass `label_map`.')


def _check_distinct_names(
    labels: Sequence[Label], keys: list[str], locate_row: Callable[[int], str]
) -> None:
    """Reject names that differ only in extra punctuation or in the separator between words."""
    counts = Counter(keys)
    stripped = {key: _EXTRA_PUNCTUATION.sub("", key) or key for key in counts}
    accepted_keys: dict[str, str] = {}
    # Of two such names, the message reports the one with punctuation, or else the rarer one.
    for key in sorted(counts, key=lambda key: (key != stripped[key], -counts[key])):
        accepted_key = accepted_keys.setdefault(_WORD_SEPARATOR.sub(" ", stripped[key]), key)
        if accepted_key != key:
            index = keys.index(key)
            name, expected = labels[index], labels[keys.index(accepted_key)]
            raise InputError(
                f'{locate_row(index)}: label "{name}" differs from "{expected}" only in '
                f"punctuation or spacing. Fix the row, or pass `label_map={ {name: expected} }`. "
                "If it is a separate class, map it to a distinct name."
            )


def match_preset_name(
    name: str, class_names: Sequence[str], label_map: LabelMap, location: str
) -> str:
    """Match a class name to one of a preset's, ignoring case, punctuation and "and".

    Args:
        name: The class name in the data.
        class_names: The preset's class names.
        label_map: The user's label map. A name that it lists is returned unchanged.
        location: The source and row number, for the error message.

    Returns:
        The preset's spelling of the name.

    Raises:
        InputError: If no class of the preset matches.
    """
    if name in class_names or normalize_label(name) in map(normalize_label, label_map):
        return name
    key, *keys = (_PUNCTUATION_OR_AND.sub("", normalize_label(raw)) for raw in (name, *class_names))
    for candidate in (key, _ALIASES.get(key)):
        if candidate in keys:
            return class_names[keys.index(candidate)]
    problem = f"is not one of the preset's classes, {', '.join(class_names)}"
    raise _create_label_error(location, name, problem)


def align_labels(
    examples: Examples, class_count: int, class_names: Sequence[str] | None = None
) -> Examples:
    """Convert the examples' labels to a model's class indices, by name where both have names.

    Args:
        examples: The examples.
        class_count: The model's number of classes.
        class_names: The model's class names, if any.

    Returns:
        The examples with the model's indices and names.

    Raises:
        InputError: If a label corresponds to none of the model's classes, or the examples name
            a different number of classes than a model without class names has.
    """
    label_names = examples.label_names
    has_integer_names = all(isinstance(parse_label(name), int) for name in class_names or ())
    if class_names and (label_names or has_integer_names):
        return _align_by_name(examples, class_names)
    counts = Counter(examples.labels)
    if label_names and len(counts) > class_count:
        # Names are indexed alphabetically, so the highest index is not the likely mistake.
        rarest = min(counts, key=counts.__getitem__)
        location = examples.locate_row(examples.labels.index(rarest))
        problem = f"is the rarest of {len(counts)} labels, and the model has {class_count} classes"
        raise _create_label_error(location, label_names[rarest], problem)
    for index, label in enumerate(examples.labels):
        if not 0 <= label < class_count:
            displayed_label = f'"{label_names[label]}"' if label_names else label
            shift = {class_index + 1: class_index for class_index in range(class_count)}
            remedy = "Fix the row or pass `label_map`."
            if not label_names and counts.keys() <= shift.keys():
                remedy = f"If the labels start at 1, pass `label_map={shift}`."
            raise InputError(
                f"{examples.locate_row(index)}: label {displayed_label} does not fit the model's "
                f"{class_count} classes, 0 to {class_count - 1}. {remedy}"
            )
    if label_names and len(label_names) != class_count:
        raise InputError(
            f"{examples.source} names {len(label_names)} classes, and the model has {class_count} "
            f"unnamed ones. Map them to indices, as in `label_map={ {label_names[0]: 0} }`."
        )
    return replace(examples, label_names=tuple(class_names) if class_names else label_names)


def _align_by_name(examples: Examples, class_names: Sequence[str]) -> Examples:
    classes = _index_classes(class_names)
    classes = {alias: classes[key] for key, alias in _ALIASES.items() if key in classes} | classes
    items = []
    for index, (text, label) in enumerate(examples):
        name = examples.label_names[label] if examples.label_names else label
        if normalize_label(name) not in classes:
            problem = f"is not one of {', '.join(class_names)}"
            raise _create_label_error(examples.locate_row(index), name, problem)
        items.append(Example(text, classes[normalize_label(name)]))
    return replace(examples, items=tuple(items), label_names=tuple(class_names))
