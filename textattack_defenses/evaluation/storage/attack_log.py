"""Parsing of the CSV logs that TextAttack writes."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from textattack_defenses.data.columns import extract_text
from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.data.labels import LabelMap, build_label_mapper, extract_label
from textattack_defenses.data.readers.dispatch import read_table
from textattack_defenses.data.tables import DEFAULT_ENCODING, ReadOptions
from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.storage.run_directory import RunDirectory, to_file_name
from textattack_defenses.storage import PathLike
from textattack_defenses.text.pairs import Text, get_parts, join_parts
from textattack_defenses.text.spreadsheet import unescape_formula
from textattack_defenses.text.words import split_words

_COLUMNS = ("original_text", "perturbed_text", "ground_truth_output")
# A pair's parts each follow their column's name. Older logs join them with >>>>.
_PART_NAME = re.compile(r"(?:^|<SPLIT>|>>>>|\n)\[\[\[\[([^\[\]]+)\]\]\]\]: ")
_MARKER = re.compile(r"\[\[([^\[\]\s]+)\]\]")
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class AttackLog:
    """The contents of a TextAttack log.

    Args:
        examples: The original examples.
        perturbed: The attack's final text for each example.
    """

    examples: Examples
    perturbed: tuple[Text, ...]


def get_log_name(cell: Iterable[str]) -> str:
    """Build the file stem of a cell's log.

    Args:
        cell: The defense, attack and setting.

    Returns:
        The stem.
    """
    return "_".join(map(to_file_name, cell))


def replace_unwritable(text: str) -> str:
    """Replace the characters that a UTF-8 CSV file cannot store.

    Args:
        text: Any text.

    Returns:
        `text` with U+FFFD for each lone surrogate and NUL.
    """
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def load_attack_log(
    path: PathLike, *, label_map: LabelMap | None = None, encoding: str = DEFAULT_ENCODING
) -> AttackLog:
    """Read a log that `--log-to-csv` wrote, and remove its `[[word]]` markers.

    The CSV format is lossy, so a log inside a run directory takes its texts from the run's records.

    Args:
        path: The CSV file.
        label_map: Replacements for the logged labels. A label that maps to -1 drops its rows.
        encoding: The file's encoding.

    Returns:
        The log.

    Raises:
        InputError: If the file is not a log of an attack on a classifier.
    """
    table = read_table(Path(path), ReadOptions(encoding, column_names=_COLUMNS))
    if not all(map(table.find_column, _COLUMNS)):
        raise InputError(
            f"{path} is not an attack log, which has the columns {', '.join(_COLUMNS)}. "
            f"{table.describe_columns()} Create one with TextAttack's --log-to-csv."
        )
    *text_columns, label_column = map(table.require_column, _COLUMNS)
    map_label = build_label_mapper(label_map or {})
    examples, perturbed_texts, row_numbers = [], [], []
    columns: tuple[str, ...] = ("text",)
    recorded_texts = _read_recorded_texts(Path(path))
    dropped_count = 0
    for row_number, row in table.rows:
        location = f"{table.source}, row {row_number}"
        label = map_label(extract_label(row, label_column, location))
        cells = [str(extract_text(row, ((name,),), location)) for name in text_columns]
        cells = list(map(unescape_formula, cells))
        (names, original_parts), (_, perturbed_parts) = map(_split_cell, cells)
        original_key, perturbed_key = map(_get_match_key, cells)
        matches = recorded_texts.get(original_key)
        texts: tuple[Text, ...] = matches.popleft() if matches else ()
        if label == -1:
            dropped_count += 1
            continue
        if label is None:
            raise InputError(f"{location} has no {label_column}. Fill the row or delete it.")
        if not isinstance(label, int):
            raise InputError(
                f'{location}: "{label}" is not a class index. Only classifier logs can be replayed.'
            )
        # A skipped result logs its original twice. An edited row matches neither text.
        exact_match = {_get_match_key(text): text for text in texts}.get(perturbed_key)
        if exact_match is not None:
            original, attacked = get_parts(texts[0]), get_parts(exact_match)
        elif len(original_parts) != len(perturbed_parts):
            raise InputError(f"{location}: the two texts differ in their number of parts.")
        else:
            original, attacked = zip(
                *map(_unmark_pair, original_parts, perturbed_parts, strict=False), strict=True
            )
        columns = names if len(names) == len(original) else columns
        examples.append(Example(join_parts(original), label))
        perturbed_texts.append(join_parts(attacked))
        row_numbers.append(row_number)
    if not examples:
        raise InputError(f"{path} contains no attack results.")
    if not any(text for text, _ in examples) and any(perturbed_texts):
        raise InputError(f"{path}: {text_columns[0]} is empty in every row.")
    if len({len(get_parts(text)) for text in perturbed_texts}) > 1:
        raise InputError(f"{path} mixes single texts and pairs. Replay one attack's log at a time.")
    dataset = Examples(tuple(examples), None, str(path), columns, tuple(row_numbers), dropped_count)
    return AttackLog(dataset, tuple(perturbed_texts))


def _read_recorded_texts(log_path: Path) -> dict[str, deque[tuple[Text, Text]]]:
    """Read the (original, perturbed) texts of the log's cell in log order, by match key."""
    log_path = log_path.resolve()
    is_in_run = log_path.parent.name == "logs"
    records = RunDirectory(log_path.parent.parent).read_records() if is_in_run else ()
    texts_by_index = {
        record.index: (record.original, record.perturbed)
        for record in records
        if get_log_name(record.cell) == log_path.name.partition(".")[0]
    }
    texts_by_key: dict[str, deque[tuple[Text, Text]]] = defaultdict(deque)
    for _, texts in sorted(texts_by_index.items()):
        texts_by_key[_get_match_key(texts[0])].append(texts)
    return texts_by_key


def _get_match_key(text: Text) -> str:
    """Reduce a text to the characters that it shares with its CSV cell."""
    content = re.sub(r"\[{4}[^\[\]]+\]{4}:", "", replace_unwritable("".join(get_parts(text))))
    return re.sub(r"<SPLIT>|\s", "", re.sub(r"[\[\]]", "", content))


def _split_cell(cell: str) -> tuple[tuple[str, ...], list[str]]:
    segments = _PART_NAME.split(cell)
    is_pair = len(segments) > 3 and not segments[0]
    names = tuple(name.lower() for name in segments[1::2]) if is_pair else ("text",)
    parts = segments[2::2] if is_pair else [cell]
    return names, [part.replace("<SPLIT>", "\n") for part in parts]


def _unmark_pair(original: str, perturbed: str) -> tuple[str, str]:
    """Remove `[[word]]` markers. Brackets that are identical in both texts are literal text."""
    old_words, new_words = _MARKER.findall(original), _MARKER.findall(perturbed)
    if len(old_words) == len(new_words):
        literals = {i: i for i, word in enumerate(old_words) if new_words[i] == word}
    else:
        # Words were inserted or deleted, so align the markers by the unmarked words before them.
        old_indices, new_indices = _index_markers(original), _index_markers(perturbed)
        literals = {old_indices[key]: new_indices[key] for key in old_indices if key in new_indices}
    return _strip_markers(original, literals.keys()), _strip_markers(perturbed, literals.values())


def _index_markers(text: str) -> dict[tuple[int, str, int], int]:
    """Map (offset in unmarked words, word, occurrence at that offset) to each marker's index."""
    segments = _MARKER.split(text)
    offsets = accumulate(len(split_words(segment)) for segment in segments[::2])
    occurrences: Counter[tuple[int, str]] = Counter()
    indices = {}
    for index, marker in enumerate(zip(offsets, segments[1::2], strict=False)):
        occurrences[marker] += 1
        indices[*marker, occurrences[marker]] = index
    return indices


def _strip_markers(text: str, literal_indices: Iterable[int]) -> str:
    segments = _MARKER.split(text)
    for index in literal_indices:
        segments[2 * index + 1] = f"[[{segments[2 * index + 1]}]]"
    return "".join(segments)
