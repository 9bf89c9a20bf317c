"""The attacker's synonyms: any source of `load_synonyms`, or `mlm`, or a union of those."""

from itertools import chain, zip_longest

from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.synonyms.masked import MaskedSynonyms
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.neural.language_models.masked import MASKED_LANGUAGE_MODEL
from textattack_defenses.text.pairs import Text

MASKED_SOURCE = "mlm"


def load_attack_synonyms(
    source: SynonymSource, encoder: str, neighbourhood: Neighbourhood | None = None
) -> Synonyms:
    """Load a synonym source for an attack.

    Args:
        source: An argument of `load_synonyms`, in which `mlm` and `mlm:MODEL` are names too.
        encoder: The name of the encoder that filters a masked language model's predictions.
        neighbourhood: The limits on the neighbours from word vectors.

    Returns:
        The source.

    Raises:
        InputError: If the source is unknown, malformed or cannot be downloaded.
    """
    if isinstance(source, str) and source.partition(":")[0] == MASKED_SOURCE:
        return MaskedSynonyms(source.partition(":")[2] or MASKED_LANGUAGE_MODEL, encoder)
    if isinstance(source, list | tuple):
        source = [load_attack_synonyms(member, encoder, neighbourhood) for member in source]
    return load_synonyms(source, neighbourhood)


def is_contextual(source: Synonyms) -> bool:
    """Check whether a source's synonyms depend on the text.

    Args:
        source: A loaded source.

    Returns:
        True for `mlm`, and for a union that contains it.
    """
    return any(isinstance(member, MaskedSynonyms) for member in source.members)


def get_text_synonyms(source: Synonyms, text: Text) -> list[list[str]]:
    """Look up the synonyms of each word of a text.

    Args:
        source: A loaded source. The members of a union are interleaved.
        text: An unperturbed text.

    Returns:
        Distinct lower-case synonyms for each of TextAttack's words.
    """
    tables = [
        member.get_text_synonyms(text)
        if isinstance(member, MaskedSynonyms)
        else list(map(member, SplicedText.from_text(text).words))
        for member in source.members
    ]
    return [
        list(dict.fromkeys(filter(None, chain(*zip_longest(*rows)))))
        for rows in zip(*tables, strict=True)
    ]
