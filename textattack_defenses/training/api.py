"""`train_victim`: train a Word-CNN or fine-tune an encoder, and save it for `load_victim`."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForSequenceClassification

from textattack_defenses import storage
from textattack_defenses.data.examples import Examples
from textattack_defenses.data.labels import align_labels
from textattack_defenses.data.loading import ExampleSource, load_examples
from textattack_defenses.errors import InputError, check_count
from textattack_defenses.lexicon.frequencies import Frequencies
from textattack_defenses.lexicon.vector_files import read_vectors
from textattack_defenses.neural.encoders.word_vectors import compute_word_vectors
from textattack_defenses.neural.loading import get_default_device, load_model, load_tokenizer
from textattack_defenses.neural.training_loop import TrainingSchedule
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.training.fine_tuning import (
    NoiseFunction,
    apply_noise,
    fit_victim,
    resolve_schedule,
)
from textattack_defenses.training.objectives import Objective, describe_function
from textattack_defenses.training.registry import load_objective
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.backends.word_cnn import RESERVED_ID_COUNT, CNNVictim, WordCNN
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.loading import VICTIM_MANIFEST

__all__ = ["NoiseFunction", "TrainingResult", "train_victim"]

_DEFAULT_VECTOR_SOURCE = "distilbert/distilbert-base-uncased"

_CNN_SCHEDULE = TrainingSchedule(epochs=3, batch_size=64, learning_rate=1e-3)
_ENCODER_SCHEDULE = TrainingSchedule(epochs=3, batch_size=16, learning_rate=5e-5)
_VALIDATION_FRACTION = 0.1
_MAX_VOCABULARY_SIZE = 50_000
_MAX_VECTOR_SIZE = 300
_VECTOR_STD = 0.2


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train_victim`.

    Args:
        victim: The victim, with the weights of the best epoch.
        validation_accuracies: The accuracy of each epoch.
        validation_example_count: The number of validation examples.
    """

    victim: CNNVictim | HuggingFaceVictim
    validation_accuracies: tuple[float, ...]
    validation_example_count: int


def train_victim(
    arch: str,
    train: ExampleSource,
    out: storage.PathLike,
    *,
    validation: ExampleSource | None = None,
    examples: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    vectors: storage.PathLike | None = None,
    noise: NoiseFunction | None = None,
    objective: Objective | storage.PathLike | None = None,
    checkpoints: storage.PathLike | None = None,
    mixed_precision: bool = True,
    seed: int = 0,
) -> TrainingResult:
    """Train a victim, and save the epoch with the best validation accuracy.

    Args:
        arch: `"cnn"`, or a Hugging Face encoder's hub name or directory.
        train: The training examples, as any source of `load_examples`.
        out: The output directory, which must be new or empty.
        validation: The validation examples. By default a tenth of `train` is held out.
        examples: The size of a random sample of `train` to use, including any held-out part.
        epochs: The number of epochs, by default 3.
        batch_size: The examples per step, by default 64 for the CNN and 16 for an encoder.
        learning_rate: The peak learning rate, by default 1e-3 for the CNN and 5e-5 for an encoder.
        vectors: The source of the CNN's initial word vectors: a file such as GloVe's, or an encoder
            whose subword embeddings are averaged. The default is DistilBERT.
        noise: The victim trains on `noise(text, seed)`, with a new seed for each text in each
            epoch. The validation texts are perturbed once, so all epochs use the same ones.
        objective: The loss, by default cross-entropy: a spec such as `"advtrain"`, `"flooding"` or
            `"freelb:steps=5"`, a function of the model, the texts and the labels, or a Python file
            that assigns one to `objective`.
        checkpoints: A directory outside `out`, from which the same call resumes if interrupted.
        mixed_precision: Whether an encoder computes in bfloat16 on a GPU that supports it.
        seed: The seed of the sample, the split, the initial weights, the batches and the noise.

    Returns:
        The victim and its validation accuracies.

    Raises:
        InputError: If an argument is invalid, `out` is in use, a model cannot be loaded, or `train`
            has fewer than two classes or, for the CNN, no words.
    """
    storage.check_output_directory(Path(out))
    if noise is not None and (isinstance(noise, Victim) or not callable(noise)):
        raise InputError("`noise` must be a function of a text and a seed, as `noise_of` returns.")
    check_count("seed", seed, minimum=0)
    is_cnn = arch == "cnn"
    if checkpoints is not None and Path(checkpoints).resolve().is_relative_to(Path(out).resolve()):
        raise InputError(
            f"`checkpoints` ({checkpoints}) must be outside `out`, which must be empty."
        )
    defaults = _CNN_SCHEDULE if is_cnn else _ENCODER_SCHEDULE
    schedule = resolve_schedule(defaults, epochs, batch_size, learning_rate)
    compute_loss = load_objective(objective)
    train_set = load_examples(train, split="train")
    if examples is not None:
        check_count("examples", examples, minimum=2)
        train_set = train_set.sample(examples, seed)
    vectors = str(vectors or _DEFAULT_VECTOR_SOURCE)
    label_names = _infer_label_names(train_set)
    class_count = len(label_names or set(train_set.labels))
    train_set = align_labels(train_set, class_count, label_names)
    if validation is None:
        train_set, validation_set = train_set.split(_VALIDATION_FRACTION, seed)
    else:
        validation_set = load_examples(validation, split="validation")
        validation_set = align_labels(validation_set, class_count, label_names)

    with seed_global_generators(seed, "train"):
        victim: CNNVictim | HuggingFaceVictim
        if is_cnn:
            victim = _build_cnn_victim(train_set, class_count, vectors)
        else:
            victim = _build_encoder_victim(arch, class_count, label_names)
        accuracies = fit_victim(
            victim,
            train_set,
            schedule,
            compute_loss,
            seed=seed,
            noise=partial(apply_noise, noise),
            validation=validation_set,
            checkpoints=checkpoints,
            checkpoint_key=describe_function(noise),
            mixed_precision=mixed_precision,
        )
    with storage.create_directory_atomically(out) as directory:
        victim.save(directory)
        storage.write_manifest(
            directory / VICTIM_MANIFEST,
            kind="cnn" if is_cnn else "huggingface",
            label_names=label_names,
            training={
                "arch": arch,
                "vectors": vectors if is_cnn else None,
                **asdict(schedule),
                "noise": noise and describe_function(noise),
                "objective": objective and describe_function(compute_loss),
                "seed": seed,
                "examples": len(train_set),
                "validation_examples": len(validation_set),
                "validation_accuracies": accuracies,
            },
        )
    victim.name, victim.source = str(out), str(Path(out).resolve())
    return TrainingResult(victim, tuple(accuracies), len(validation_set))


def _infer_label_names(examples: Examples) -> tuple[str, ...] | None:
    """Use labels such as 1 to 4 as the class names, so that no class is shifted or empty."""
    labels = sorted(set(examples.labels))
    if len(labels) < 2:
        raise InputError(f"{examples.source} contains one class. Training requires two or more.")
    if examples.label_names or labels == list(range(len(labels))):
        return examples.label_names
    return tuple(map(str, labels))


def _build_encoder_victim(
    arch: str, class_count: int, label_names: tuple[str, ...] | None
) -> HuggingFaceVictim:
    label_names = label_names or tuple(f"LABEL_{index}" for index in range(class_count))
    model, _ = load_model(
        AutoModelForSequenceClassification,
        arch,
        id2label=dict(enumerate(label_names)),
        label2id={name: index for index, name in enumerate(label_names)},
        problem_type="single_label_classification",
    )
    return HuggingFaceVictim(model.to(get_default_device()), load_tokenizer(arch), arch)


def _build_cnn_victim(examples: Examples, class_count: int, vector_source: str) -> CNNVictim:
    vocabulary = Frequencies.from_texts(examples.texts).get_most_frequent(_MAX_VOCABULARY_SIZE)
    if not vocabulary:
        raise InputError(f"{examples.source} contains no words. Check `text_column`.")
    if Path(vector_source).is_file():
        words, matrix = read_vectors(Path(vector_source))
        row_by_word = {word: row for row, word in enumerate(words)}
        rows = torch.tensor([row_by_word.get(word, -1) for word in vocabulary])
        vectors = torch.from_numpy(matrix)[rows] * (rows >= 0)[:, None]
    else:
        encoder, _ = load_model(AutoModel, vector_source)
        vectors = compute_word_vectors(encoder, load_tokenizer(vector_source), vocabulary)
        principal_axes = torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -_MAX_VECTOR_SIZE:]
        vectors = vectors @ principal_axes
    vectors = vectors * _VECTOR_STD / vectors.std().clamp(min=1e-8)
    model = WordCNN(
        torch.cat([torch.zeros(RESERVED_ID_COUNT, vectors.shape[1]), vectors]), class_count
    )
    return CNNVictim(model, vocabulary, examples.label_names)
