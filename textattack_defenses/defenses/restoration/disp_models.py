"""DISP's two networks, and the corruption that its tagger is trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import save_file
from torch.nn import functional

from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.frequencies import Frequencies
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.lexicon.vector_files import read_vectors
from textattack_defenses.neural.encoders.token_encoder import TokenEncoder
from textattack_defenses.neural.encoders.word_encoder import Passage, WordEncoder
from textattack_defenses.neural.encoders.word_vectors import compute_word_vectors
from textattack_defenses.neural.training_loop import TrainingSchedule, fit_module
from textattack_defenses.storage import read_json, read_tensors, write_json
from textattack_defenses.text.typos import misspell_word
from textattack_defenses.text.words import match_case
from textattack_defenses.victims.context import get_or_compute

type WordLists = Sequence[Sequence[str]]

_MAX_PASSAGE_LENGTH = 64
_VOCABULARY_SIZE = 20_000
# A small training set is repeated to reach the word count, but at most this many times.
_MAX_EPOCH_COUNT = 10
_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Corruption:
    """A function that randomly corrupts a list of words.

    Args:
        synonyms: The source of substitutions.
        rate: The probability that a word is corrupted.
        swap_share: The probability that a corrupted word gets a synonym instead of a typo.
    """

    synonyms: Synonyms
    rate: float
    swap_share: float

    def __call__(self, words: Sequence[str], generator: Generator) -> list[str]:
        corrupted = list(words)
        for index in np.flatnonzero(generator.random(len(words)) < self.rate).tolist():
            word = words[index]
            if generator.random() >= self.swap_share:
                corrupted[index] = misspell_word(word, generator)
            elif synonyms := self.synonyms(word):
                corrupted[index] = match_case(synonyms[generator.integers(len(synonyms))], word)
        return corrupted


def _sample_items[Item](items: Sequence[Item], count: int, generator: Generator) -> list[Item]:
    """Sample without replacement, and reshuffle whenever all items have been used."""
    epoch_count = min(math.ceil(count / len(items)), _MAX_EPOCH_COUNT)
    indices = np.concatenate([generator.permutation(len(items)) for _ in range(epoch_count)])
    return [items[index] for index in indices[:count].tolist()]


@dataclass(eq=False)
class Tagger:
    """A classifier of words as corrupted or original.

    Args:
        network: An encoder with one output per word.
    """

    network: WordEncoder

    def _split_passages(self, texts: WordLists) -> list[tuple[str, ...]]:
        length = min(_MAX_PASSAGE_LENGTH, self.network.max_passage_length)
        return [passage for words in texts for passage in batched(words, length, strict=False)]

    def fit(
        self,
        texts: WordLists,
        corruption: Corruption,
        word_count: int,
        learning_rate: float,
        generator: Generator,
    ) -> None:
        """Train on clean passages, which are corrupted anew for each batch.

        Args:
            texts: The words of each clean text.
            corruption: The corruption to detect.
            word_count: Approximately how many words to train on.
            learning_rate: The optimizer's learning rate.
            generator: The source of the sampling, the batch order and the corruption.
        """
        passages = self._split_passages(texts)
        passage_count = math.ceil(word_count * len(passages) / sum(map(len, passages)))
        passages = _sample_items(passages, passage_count, generator)

        def compute_loss(indices: list[int]) -> torch.Tensor:
            corrupted = [corruption(passages[index], generator) for index in indices]
            targets = [
                original != word
                for index, passage in zip(indices, corrupted, strict=True)
                for original, word in zip(passages[index], passage, strict=True)
            ]
            logits = torch.cat(self.network(corrupted))[:, 0]
            return functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(targets))

        lengths, schedule = list(map(len, passages)), TrainingSchedule(1, 16, learning_rate)
        fit_module(
            self.network, compute_loss, lengths, schedule, generator, description="DISP's tagger"
        )

    def predict_probabilities(self, texts: WordLists) -> list[np.ndarray]:
        """Score every word.

        Args:
            texts: The words of each text.

        Returns:
            For each text, the probability that each word is corrupted.
        """
        with torch.inference_mode():
            outputs = self.network(self._split_passages(texts))
        # A copy to the CPU waits for the device, so there is one for all passages.
        probabilities = torch.cat(outputs)[:, 0].cpu().sigmoid() if outputs else torch.zeros(0)
        return [row.numpy() for row in probabilities.split(list(map(len, texts)))]


class Estimator:
    """A model that predicts a masked word's vector from its context, and finds the nearest word.

    Args:
        network: An encoder with one output per vector dimension.
        vocabulary: The words that can be predicted.
        vectors: Their unit vectors, so that the largest dot product identifies the nearest word.
        context: How many words are read on each side of the masked word.

    Raises:
        InputError: If `context` exceeds the encoder's window.
    """

    def __init__(
        self, network: WordEncoder, vocabulary: list[str], vectors: torch.Tensor, context: int
    ) -> None:
        if 2 * context + 1 > network.max_passage_length:
            raise InputError(f"`context={context}` exceeds the encoder's window. Reduce it.")
        self.network = network
        self.vocabulary = vocabulary
        self.vectors = vectors.to(network.encoder.device)
        self.context = context

    @classmethod
    def from_texts(
        cls, texts: WordLists, encoder: str, vector_file: str | None, context: int
    ) -> Estimator:
        """Create an untrained estimator for the most frequent words of some texts.

        Args:
            texts: The words of each training text.
            encoder: The name or directory of a Hugging Face encoder.
            vector_file: A word vector file, or `None` to derive vectors from the encoder.
            context: As for the constructor.

        Returns:
            The estimator.

        Raises:
            InputError: If `vector_file` contains none of the words.
        """
        frequencies = Frequencies.from_texts(map(" ".join, texts))
        vocabulary = frequencies.get_most_frequent(_VOCABULARY_SIZE)
        if vector_file:
            words, matrix = read_vectors(Path(vector_file))
            row_indices = {word: index for index, word in enumerate(words)}
            if not (vocabulary := [word for word in vocabulary if word in row_indices]):
                raise InputError(f"{vector_file} has a vector for none of the training words.")
            vectors = torch.from_numpy(matrix[[row_indices[word] for word in vocabulary]])
        else:
            source = TokenEncoder(encoder)
            vectors = compute_word_vectors(source.network, source.tokenizer, vocabulary)
        network = WordEncoder(encoder, output_size=vectors.shape[1])
        return cls(network, vocabulary, functional.normalize(vectors), context)

    @classmethod
    def load(cls, directory: Path, context: int) -> Estimator:
        """Load an estimator that `save` wrote.

        Args:
            directory: The saved estimator.
            context: As for the constructor.

        Returns:
            The estimator.

        Raises:
            InputError: If a file is missing or corrupt.
        """
        vectors = read_tensors(directory / "vectors.safetensors", ["vectors"])["vectors"]
        network = WordEncoder.load(directory)
        return cls(network, read_json(directory / "words.json"), vectors, context)

    def save(self, directory: Path) -> None:
        """Write the network, the vectors and the vocabulary.

        Args:
            directory: The directory to create.
        """
        self.network.save(directory)
        save_file({"vectors": self.vectors}, directory / "vectors.safetensors")
        write_json(directory / "words.json", self.vocabulary)

    def _get_window(self, words: Sequence[str], position: int) -> Passage:
        before = words[max(0, position - self.context) : position]
        return (*before, None, *words[position + 1 : position + 1 + self.context])

    def _compute_logits(self, windows: Sequence[Passage]) -> torch.Tensor:
        outputs = zip(self.network(windows), windows, strict=True)
        return torch.stack([rows[window.index(None)] for rows, window in outputs]) @ self.vectors.T

    def fit(
        self, texts: WordLists, word_count: int, learning_rate: float, generator: Generator
    ) -> None:
        """Train to predict randomly masked words.

        Args:
            texts: The words of each clean text.
            word_count: How many masked words to train on.
            learning_rate: The optimizer's learning rate.
            generator: The source of the sampling and the batch order.
        """
        word_ids = {word: index for index, word in enumerate(self.vocabulary)}
        # Each text has at least one word, so `word_count` texts always suffice.
        occurrences = [
            (texts[index], position)
            for index in generator.permutation(len(texts))[:word_count].tolist()
            for position, word in enumerate(texts[index])
            if word.lower() in word_ids
        ]
        occurrences = _sample_items(occurrences, word_count, generator)
        windows = [self._get_window(words, position) for words, position in occurrences]
        target_ids = [word_ids[words[position].lower()] for words, position in occurrences]
        targets = torch.tensor(target_ids, device=self.vectors.device)

        def compute_loss(indices: list[int]) -> torch.Tensor:
            logits = self._compute_logits([windows[index] for index in indices])
            return functional.cross_entropy(logits, targets[indices])

        lengths, schedule = list(map(len, windows)), TrainingSchedule(1, 64, learning_rate)
        fit_module(
            self.network, compute_loss, lengths, schedule, generator, description="DISP's estimator"
        )

    def predict_words(self, texts: WordLists, positions: list[list[int]]) -> list[dict[int, str]]:
        """Predict words from their contexts.

        Args:
            texts: The words of each text.
            positions: For each text, the positions to predict.

        Returns:
            For each text, the most probable word by position.
        """
        windows = [
            self._get_window(words, position)
            for words, row in zip(texts, positions, strict=True)
            for position in row
        ]
        # An attacker's candidates have most of their windows in common.
        predictions = iter(get_or_compute(self, windows, self._predict_masked_words))
        return [{position: next(predictions) for position in row} for row in positions]

    @torch.inference_mode()
    def _predict_masked_words(self, windows: list[Passage]) -> list[str]:
        logits = map(self._compute_logits, batched(windows, _BATCH_SIZE, strict=False))
        return [self.vocabulary[index] for rows in logits for index in rows.argmax(1).tolist()]
