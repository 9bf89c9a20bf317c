"""Copy a victim into a saved defense. A bundle holds weights, and never code or a pickle."""

from pathlib import Path

from textattack_defenses.errors import InputError
from textattack_defenses.storage import write_manifest
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.loading import VICTIM_MANIFEST


def check_can_bundle(victim: Classifier) -> None:
    """Check that weights alone can reproduce a victim.

    Args:
        victim: The bare victim.

    Raises:
        InputError: If it is not a Word-CNN or a Hugging Face classifier with all its weights.
    """
    if _get_kind(victim) is None:
        raise InputError(
            f"`bundle` stores a Word-CNN or a Hugging Face classifier, and {victim.name} needs "
            "code, a pickle or an endpoint. Deploy it beside the directory, and name it on loading."
        )
    if hasattr(victim.model, "peft_config"):
        raise InputError(
            f"`bundle` cannot store the PEFT adapter {victim.name}. Merge it into its base model "
            "with `merge_and_unload`, and pass the result."
        )


def bundle_victim(victim: Classifier, directory: Path) -> None:
    """Write a model directory that `load_victim` reads.

    Args:
        victim: The bare victim.
        directory: The directory to create.

    Raises:
        InputError: If `check_can_bundle` fails.
    """
    check_can_bundle(victim)
    directory.mkdir()
    victim.save(directory)  # type: ignore[attr-defined]
    kind, label_names = _get_kind(victim), victim.label_names
    write_manifest(directory / VICTIM_MANIFEST, kind=kind, label_names=label_names)


def _get_kind(victim: Classifier) -> str | None:
    from textattack_defenses.victims.backends.word_cnn import CNNVictim

    # A subclass may override scoring, which its weights would not reproduce.
    if type(victim) is CNNVictim:
        return "cnn"
    from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

    return "huggingface" if type(victim) is HuggingFaceVictim else None
