"""The counter-fitted vectors and the HowNet bank, loaded through TextAttack."""

from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

import numpy as np

from textattack_defenses.errors import MissingResourceError, wrap_exceptions
from textattack_defenses.lexicon.neighbours import Neighbourhood, VectorNeighbours
from textattack_defenses.lexicon.synonyms import SynonymTable


def _wrap_load_errors(name: str, cache_entry: str, substitute: str) -> AbstractContextManager[None]:
    from textattack.shared.utils import install

    path = Path(install.TEXTATTACK_CACHE_DIR, cache_entry)
    remedy = f"Copy {path} from a machine that has it, or pass {substitute} as `synonyms`."
    problem = f"TextAttack could not load {name}"
    # TextAttack raises a bare Exception when it cannot connect to its bucket.
    return wrap_exceptions(problem, remedy, raise_as=MissingResourceError)


def load_counterfitted_synonyms(neighbourhood: Neighbourhood) -> VectorNeighbours:
    """Load the counter-fitted vectors as a synonym source.

    Args:
        neighbourhood: The limits on each word's neighbours.

    Returns:
        The source.

    Raises:
        MissingResourceError: If the vectors are not cached and cannot be downloaded.
    """
    from textattack.shared import WordEmbedding

    cache_entry = "word_embeddings/paragramcf"
    with _wrap_load_errors("the counter-fitted vectors", cache_entry, "a word-vector file"):
        embedding = WordEmbedding.counterfitted_GLOVE_embedding()
    vectors = np.asarray(embedding.embedding_matrix, dtype=np.float32)
    words = [embedding.index2word(row) for row in range(len(vectors))]
    return VectorNeighbours(words, vectors, neighbourhood, "counterfitted")


def load_hownet_synonyms() -> SynonymTable:
    """Load the HowNet bank as a synonym source.

    Returns:
        The source. It merges all parts of speech, because selecting one would require a tagger.

    Raises:
        MissingResourceError: If the bank is not cached and cannot be downloaded.
    """
    from textattack.transformations import WordSwapHowNet

    cache_entry = "transformations/hownet/word_candidates_sense.pkl"
    with _wrap_load_errors("the HowNet bank", cache_entry, "a JSON table"):
        bank = WordSwapHowNet().candidates_bank
    table = {word: list(chain(*synonyms_by_tag.values())) for word, synonyms_by_tag in bank.items()}
    return SynonymTable(table, "hownet")
