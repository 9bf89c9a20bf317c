"""`load_synonyms`: a synonym source from a name, a file, a mapping or a list of those."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.downloads import load_counterfitted_synonyms, load_hownet_synonyms
from textattack_defenses.lexicon.encoder_neighbours import ENCODER_PREFIX, load_encoder_neighbours
from textattack_defenses.lexicon.neighbour_table import NeighbourTable, load_packaged_neighbours
from textattack_defenses.lexicon.neighbours import Neighbourhood, VectorNeighbours
from textattack_defenses.lexicon.synonyms import Synonyms, SynonymTable, SynonymUnion
from textattack_defenses.lexicon.typos import TypoCandidates
from textattack_defenses.lexicon.vector_files import read_vectors
from textattack_defenses.lexicon.wordnet import load_common_synonyms, load_wordnet_synonyms
from textattack_defenses.storage import PathLike, read_arrays

SingleSource = PathLike | Mapping[str, Sequence[str]] | Synonyms
SynonymSource = SingleSource | Sequence[SingleSource]

RESOURCE_SETS = ("portable", "paper")


def load_synonyms(source: SynonymSource, neighbourhood: Neighbourhood | None = None) -> Synonyms:
    """Load a synonym source.

    Args:
        source: A name, a JSON table, a word-vector file, a mapping, or a list of those for their
            union. The names are `wordnet`, `wordnet-common`, `neighbours`, `counterfitted`,
            `hownet`, `typos` and `encoder:NAME[@LANGUAGE]`.
        neighbourhood: The limits on the neighbours from word vectors.

    Returns:
        A function from a word to its synonyms.

    Raises:
        InputError: If the source is unknown, malformed or cannot be downloaded.
    """
    neighbourhood = neighbourhood or Neighbourhood()
    if isinstance(source, Synonyms):
        return source
    if isinstance(source, Mapping):
        return SynonymTable(source)
    if isinstance(source, str | os.PathLike):
        return _load_by_name(os.fspath(source), neighbourhood)
    if not isinstance(source, list | tuple) or not source:
        raise InputError(f"synonyms must be a name, a file or a list of those, not {source!r}.")
    members = [load_synonyms(member, neighbourhood) for member in source]
    return members[0] if len(members) == 1 else SynonymUnion(members)


def _load_by_name(name: str, neighbourhood: Neighbourhood) -> Synonyms:
    loaders: dict[str, Callable[[], Synonyms]] = {
        "wordnet": load_wordnet_synonyms,
        "wordnet-common": load_common_synonyms,
        "neighbours": load_packaged_neighbours,
        "counterfitted": partial(load_counterfitted_synonyms, neighbourhood),
        "hownet": load_hownet_synonyms,
        "typos": TypoCandidates,
    }
    if name in loaders:
        return loaders[name]()
    if name.startswith(ENCODER_PREFIX):
        return load_encoder_neighbours(name)
    path = Path(name)
    if not path.is_file():
        raise InputError(f'synonyms "{name}": no such file, and not one of {", ".join(loaders)}.')
    stat = path.stat()
    return _read_file(path, neighbourhood, (stat.st_ino, stat.st_mtime_ns, stat.st_size))


# Every defense and attack of a run opens the same few files.
@lru_cache(maxsize=8)
def _read_file(path: Path, neighbourhood: Neighbourhood, _version: tuple[int, ...]) -> Synonyms:
    if path.suffix.lower() == ".json":
        return SynonymTable.from_json(path)
    if path.suffix == ".npz":
        arrays = read_arrays(path)
        if "neighbours" in arrays:
            return NeighbourTable.from_arrays(arrays, str(path))
        return VectorNeighbours.from_arrays(arrays, path)
    return VectorNeighbours(*read_vectors(path), neighbourhood, str(path))
