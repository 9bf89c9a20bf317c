"""The synonym source `mlm`: a masked language model's predictions for each word of a text."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NoReturn, override

from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.synonyms.meaning import MeaningFilter
from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.neural.encoders.sentence_encoder import load_sentence_encoder
from textattack_defenses.neural.language_models.masked import load_masked_language_model
from textattack_defenses.seeds import compute_digest
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.stopwords import load_stopwords

#: BERT-Attack's number of predictions per word, before any is filtered.
PREDICTION_COUNT = 48


class MaskedSynonyms(Synonyms):
    """Synonyms in context. A word on its own has none, so only an attack can use this source.

    Args:
        model: The name or directory of a masked language model.
        encoder: The name or directory of the encoder that measures similarity and polarity.

    Raises:
        InputError: If either cannot be loaded.
    """

    def __init__(self, model: str, encoder: str) -> None:
        super().__init__(f"mlm:{model}")
        self.model, self.encoder = model, encoder
        load_masked_language_model(model)
        _load_filter(encoder)

    def get_text_synonyms(self, text: Text) -> list[list[str]]:
        """Look up the synonyms of each word of a text.

        Args:
            text: An unperturbed text.

        Returns:
            For each of TextAttack's words, lower-case words by decreasing probability. Stop words
            and words with digits or punctuation have none.
        """
        return _compute_synonyms(self.model, self.encoder, text)

    @override
    def _get_candidates(self, word: str) -> Iterable[str]:
        return ()

    @property
    @override
    def digest(self) -> str:
        return compute_digest(["mlm", self.model, self.encoder])

    @override
    def save(self, stem: Path) -> NoReturn:
        raise InputError(f"{self.name} depends on the text, so a defense cannot use or save it.")


@lru_cache(maxsize=4)
def _load_filter(encoder: str) -> MeaningFilter:
    return MeaningFilter(load_sentence_encoder(encoder))


# Every attack on an example, and the check of each final text, asks for the same original.
@lru_cache(maxsize=256)
def _compute_synonyms(model: str, encoder: str, text: Text) -> list[list[str]]:
    original = SplicedText.from_text(text)
    words, string = original.words, original.text
    # Word i is piece 2i, and the characters that follow it are piece 2i + 1.
    starts = [*map(original._text_index_of_word_index, range(len(words))), len(string)]
    pieces = []
    for word, (start, end) in zip(words, pairwise(starts), strict=True):
        pieces += [word, string[start + len(word) : end].strip()]
    piece_indices = [index for index, piece in enumerate(pieces) if piece]
    positions = {
        index: piece_index // 2
        for index, piece_index in enumerate(piece_indices)
        if piece_index % 2 == 0
        and pieces[piece_index].isalpha()
        and pieces[piece_index].lower() not in load_stopwords()
    }
    predictions = load_masked_language_model(model).predict_words(
        list(filter(None, pieces)), list(positions), PREDICTION_COUNT
    )
    predicted_positions = [positions[index] for index in predictions]
    rows = _load_filter(encoder).filter_candidates(
        [words[position] for position in predicted_positions], list(predictions.values())
    )
    synonyms = dict(zip(predicted_positions, rows, strict=True))
    return [synonyms.get(position, []) for position in range(len(words))]
