"""The `train` command."""

import argparse
from pathlib import Path

import textattack_defenses as td
from textattack_defenses.cli import options
from textattack_defenses.storage import check_output_directory

SUMMARY = "train a victim"
DESCRIPTION = (
    "Train a Word-CNN or fine-tune a Hugging Face encoder, and save the epoch with the best "
    "validation accuracy. Pass the output directory to --model."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `train`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("--arch", required=True, help="cnn, or an encoder's hub name or directory")
    parser.add_argument("--train", required=True, metavar="DATA", help=options.DATA_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument("--validation", metavar="DATA", help="default: a tenth of --train")
    parser.add_argument("--examples", type=int, metavar="N", help="train on a sample of this size")
    parser.add_argument("--epochs", type=int, metavar="N", help="default: 3")
    parser.add_argument("--batch-size", type=int, metavar="N", help="default: 64 for cnn, else 16")
    parser.add_argument(
        "--learning-rate", type=float, metavar="X", help="default: 1e-3 for cnn, else 5e-5"
    )
    parser.add_argument(
        "--vectors",
        metavar="SOURCE",
        help="the CNN's initial word vectors: a file such as GloVe's, or an encoder "
        "(default: DistilBERT)",
    )
    parser.add_argument(
        "--noise",
        metavar="DEFENSE",
        help="train on this Voter's randomized texts, resampled each epoch, as in ranmask:rate=0.9",
    )
    parser.add_argument(
        "--objective",
        metavar="NAME",
        help="the loss: advtrain, freelb, flooding, as in freelb:steps=5, or a Python file that "
        "defines `objective` (default: cross-entropy)",
    )
    parser.add_argument(
        "--checkpoints", type=Path, metavar="DIR", help="resume from here after an interruption"
    )
    parser.add_argument(
        "--no-mixed-precision", action="store_true", help="train an encoder in float32 on a GPU too"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    options.add_resource_options(parser)
    options.add_data_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    """Train a victim, save it, and print its validation accuracy.

    Args:
        arguments: The parsed command line.

    Raises:
        InputError: If `--synonyms` is passed, and neither `--noise` nor the objective uses it.
    """
    check_output_directory(arguments.out)

    from textattack_defenses.training.registry import load_objective, uses_synonyms

    if arguments.synonyms and not (arguments.noise or uses_synonyms(arguments.objective)):
        raise td.InputError(
            "--synonyms applies only to the defense in --noise and to --objective advtrain. "
            "Pass --noise or that objective."
        )
    objective = arguments.objective and load_objective(arguments.objective, arguments.synonyms)
    train = options.load_split(arguments, arguments.train, "train")
    validation = arguments.validation and options.load_split(
        arguments, arguments.validation, "validation"
    )

    from textattack_defenses.evaluation.diagnostics.checks import warn_dropped_rows

    warn_dropped_rows(train, validation)
    noise = None
    if arguments.noise:
        from textattack_defenses.defenses.voting.noise import UntrainedVictim, require_voter

        defense = options.build_defense(arguments, arguments.noise, UntrainedVictim(arguments.arch))
        noise = td.noise_of(require_voter(defense).fit(train))
    result = td.train_victim(
        arguments.arch,
        train,
        arguments.out,
        validation=validation,
        examples=arguments.examples,
        epochs=arguments.epochs,
        batch_size=arguments.batch_size,
        learning_rate=arguments.learning_rate,
        vectors=arguments.vectors,
        noise=noise,
        objective=objective,
        checkpoints=arguments.checkpoints,
        mixed_precision=not arguments.no_mixed_precision,
        seed=arguments.seed,
    )
    print(
        f"Saved a victim with {result.victim.class_count} classes in {arguments.out}. "
        f"Its best epoch has an accuracy of {max(result.validation_accuracies):.1%} on "
        f"{result.validation_example_count} {'noisy ' if arguments.noise else ''}"
        "validation examples."
    )
