"""Word vectors in the text formats of GloVe, word2vec and fastText."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textattack_defenses import limits
from textattack_defenses.errors import InputError
from textattack_defenses.text.files import TextFile

Matrix = NDArray[np.float32]


def read_vectors(path: Path) -> tuple[list[str], Matrix]:
    """Read one word and its vector per line, after an optional header of two counts.

    Args:
        path: The UTF-8 file, optionally gzipped.

    Returns:
        The words, and a matrix with one row per word. A repeated word keeps its first vector.

    Raises:
        InputError: If the file is missing, empty, malformed or over the size limit.
    """
    vectors: dict[str, Matrix] = {}
    dimension = 0
    if not path.is_file():
        raise InputError(f"{path}: no such file of word vectors.")
    file = TextFile(path)
    file.check_size(limits.MAX_VECTOR_FILE_SIZE)
    for line_number, line in enumerate(file.iterate_lines(), 1):
        fields = [field for field in line.replace("\t", " ").rstrip("\r\n").split(" ") if field]
        is_header = not vectors and len(fields) == 2 and all(map(str.isdigit, fields))
        if fields and not is_header:
            dimension = dimension or len(fields) - 1
            word, vector = _parse_line(fields, dimension, f"{path}, line {line_number}")
            vectors.setdefault(word, vector)
    if not vectors:
        raise InputError(f"{path} contains no word vectors.")
    return list(vectors), np.stack(list(vectors.values()))


def _parse_line(fields: list[str], dimension: int, location: str) -> tuple[str, Matrix]:
    # GloVe's largest file has a few words that contain spaces, so split from the right.
    tokens, components = fields[:-dimension], fields[-dimension:]
    has_extra_number = len(tokens) > 1 and tokens[-1].lstrip("-").replace(".", "", 1).isdigit()
    with suppress(ValueError):
        vector = np.array(components, dtype=np.float32)
        if tokens and not has_extra_number and np.isfinite(vector).all():
            return " ".join(tokens), vector
    expected = f"a word and {dimension or 'its'} numbers"
    raise InputError(f"{location}: expected {expected}. A synonym table must end in .json.")
