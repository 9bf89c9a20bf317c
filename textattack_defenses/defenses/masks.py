"""The token that replaces a masked word."""

from textattack_defenses.victims.base import Victim

#: In no vocabulary, so a word-level model encodes it as unknown. `[MASK]` would encode as "mask".
UNKNOWN_WORD = "xxunknownxx"


def get_mask_token(victim: Victim) -> str:
    """Get the token with which to mask a word.

    Args:
        victim: The model that will score the masked text.

    Returns:
        Its tokenizer's mask token, or else its unknown token, or else `UNKNOWN_WORD`.
    """
    tokenizer = getattr(getattr(victim.bare, "wrapped", victim.bare), "tokenizer", None)
    tokens = (getattr(tokenizer, name, None) for name in ("mask_token", "unk_token"))
    return next((token for token in tokens if token and isinstance(token, str)), UNKNOWN_WORD)
