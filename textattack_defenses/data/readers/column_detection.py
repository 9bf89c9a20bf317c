"""Detection of the text and label columns of a table."""

from collections.abc import Mapping, Sequence
from itertools import chain

from textattack_defenses.data.columns import TextColumns
from textattack_defenses.data.labels import is_unlabelled, normalize_label, parse_label
from textattack_defenses.data.tables import Table, normalize_name
from textattack_defenses.errors import InputError

_PAIR_NAMES = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("text_a", "text_b"),
)
_TEXT_NAMES = ("text", "sentence", "review", "content", "phrase", "comment", "tweet", "message")
_LABEL_NAMES = (
    "label",
    "labels",
    "gold_label",
    "class",
    "target",
    "sentiment",
    "category",
    "topic",
)
_PAIR_TASK_LABELS = {"entailment", "not_entailment", "contradiction", "paraphrase", "duplicate"}
_MAX_LABEL_WORD_COUNT = 6
# In more rows than this, some class is expected to occur twice.
_MAX_UNIQUE_LABEL_COUNT = 10

STANDARD_COLUMN_NAMES = (*_TEXT_NAMES, *_LABEL_NAMES, *chain(*_PAIR_NAMES))


def is_label_column(values: Sequence[object]) -> bool:
    """Test whether a column's values resemble class labels.

    Args:
        values: The column's leading values.

    Returns:
        True if they are integers or short names, and repeat as class labels do.
    """
    labels = [label for label in map(parse_label, values) if not is_unlabelled(label)]
    class_count = len(set(map(normalize_label, labels)))
    has_repeats = class_count < len(labels)
    if all(isinstance(label, int) for label in labels):
        return has_repeats or 0 < len(labels) <= _MAX_UNIQUE_LABEL_COUNT
    are_short = all(len(str(label).split()) <= _MAX_LABEL_WORD_COUNT for label in labels)
    return are_short and has_repeats and class_count <= max(3, len(labels) // 2)


def find_text_columns(
    table: Table, names: Sequence[str], label_column: str | None = None
) -> TextColumns:
    """Resolve or detect the text columns.

    Args:
        table: The table.
        names: One column name or `"a+b"` per part of the text. If empty, they are detected.
        label_column: The label column, if the user specified it.

    Returns:
        The columns of each part of the text.

    Raises:
        InputError: If a requested column is missing, or detection has no unique result.
    """
    if names:
        groups = ([name] if table.find_column(name) else name.split("+") for name in names)
        return tuple(tuple(map(table.require_column, group)) for group in groups)
    if table.column_samples is not None:
        return _detect_text_columns(table, table.column_samples, label_column)
    for pair in _PAIR_NAMES:
        if all(map(table.find_column, pair)):
            return tuple((table.require_column(name),) for name in pair)
    return ((_find_standard_column(table, _TEXT_NAMES, "text"),),)


def find_label_column(table: Table, name: str | None, text_columns: TextColumns) -> str:
    """Resolve or detect the label column.

    Args:
        table: The table.
        name: The requested column, or None to detect it.
        text_columns: The result of `find_text_columns`.

    Returns:
        The column's name in the table.

    Raises:
        InputError: If the column is missing or is a text column, or detection has no unique result.
    """
    text_names = set(chain(*text_columns))
    if name:
        column = table.require_column(name)
    elif (samples := table.column_samples) is None:
        column = _find_standard_column(table, _LABEL_NAMES, "label")
    else:
        candidates = [column for column in samples if column not in text_names]
        matches = [column for column in candidates if is_label_column(samples[column])]
        column = _require_one(table, matches, "label", "no column of integers or repeated names")
    if column in text_names:
        raise InputError(f'{table.source}: column "{column}" cannot be both text and label.')
    return column


def find_original_columns(table: Table, layouts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Detect whether a table has the columns of a preset's original files.

    Args:
        table: The table.
        layouts: The preset's `original_columns`.

    Returns:
        The first matching element of `layouts`, or an empty tuple.
    """
    if table.column_samples and not is_label_column(table.column_samples["1"]):
        return ()
    keys = list(map(normalize_name, table.columns))
    return next((names for names in layouts if list(map(normalize_name, names)) == keys), ())


def _detect_text_columns(
    table: Table, samples: Mapping[str, list[object]], label_column: str | None
) -> TextColumns:
    """Detect the text columns of a table without a header from their values."""
    filled = [name for name in samples if any(cell not in (None, "") for cell in samples[name])]
    candidates = [name for name in filled if name != label_column]
    label_names = [name for name in candidates if is_label_column(samples[name])]
    numeric = [
        name for name in filled if all(str(cell).strip().isdigit() for cell in samples[name])
    ]
    matches = [name for name in candidates if name not in label_names + numeric] or candidates
    if len(matches) != 2:
        return ((_require_one(table, matches, "text", "no column"),),)
    labels = samples.get(label_column or "".join(label_names[:1]), [])
    if _PAIR_TASK_LABELS.intersection(map(normalize_name, labels)):
        return tuple((name,) for name in matches)
    raise InputError(
        f"{table.source}: two columns could contain the text. {table.describe_columns()} Pass "
        f"`text_column={'+'.join(matches)!r}` to concatenate them, `text_column={matches}` for a "
        "pair, or `text_column` with just one."
    )


def _find_standard_column(table: Table, standard_names: Sequence[str], role: str) -> str:
    matches = list(filter(None, map(table.find_column, standard_names)))
    return table.find_column(role) or _require_one(
        table, matches, role, "no column with a standard name"
    )


def _require_one(table: Table, matches: Sequence[str], role: str, no_match_phrase: str) -> str:
    if len(matches) == 1:
        return matches[0]
    problem = f"could be in {' or '.join(matches[:12])}" if matches else f"is in {no_match_phrase}"
    raise InputError(
        f"{table.source}: the {role} {problem}. {table.describe_columns()} "
        f"Select one with `{role}_column`.{table.header_hint}"
    )
