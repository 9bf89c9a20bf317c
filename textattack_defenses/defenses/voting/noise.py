"""A voter's sampling, as the noise function that `train_victim` accepts."""

from textattack_defenses.defenses.voting.voter import Voter
from textattack_defenses.errors import InputError
from textattack_defenses.neural.loading import load_tokenizer
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.api import NoiseFunction
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import Scores


class UntrainedVictim(Classifier):
    """A placeholder for a victim that has yet to be trained. It has only a tokenizer.

    Args:
        arch: `"cnn"`, or the name or directory of a Hugging Face model.
    """

    def __init__(self, arch: str) -> None:
        super().__init__(None, arch)
        self.tokenizer = None if arch == "cnn" else load_tokenizer(arch)

    def _compute_logits(self, texts: list[Text]) -> Scores:
        raise InputError(
            "This defense queries the victim during fitting or sampling, but the victim is not "
            "trained yet. Wrap a trained one, and pass `noise_of(defense)` to `train_victim`."
        )


def require_voter(defense: object) -> Voter:
    """Check that a defense is a voter, and not a stack.

    Args:
        defense: The defense.

    Returns:
        The same defense.

    Raises:
        InputError: If it is not a single `Voter`.
    """
    if not isinstance(defense, Voter) or len(defense.layers) > 1:
        raise InputError(
            f"{getattr(defense, 'name', defense)} is not a single Voter, so it has no samples "
            "to train on. Use one such as rsv, ranmask or safer."
        )
    return defense


def noise_of(voter: Voter) -> NoiseFunction:
    """Create a noise function for `train_victim`.

    Args:
        voter: The defense whose samples the victim will be trained on.

    Returns:
        A function from a text and a seed to one sample.

    Raises:
        InputError: If `voter` is not a single `Voter`.
    """

    def sample_text(text: Text, seed: int) -> Text:
        return voter.reseeded(seed).sample_texts(text, 1)[0]

    sample_text.__name__ = repr(require_voter(voter))
    return sample_text
