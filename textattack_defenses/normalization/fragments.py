"""Detection of words that whitespace divides: spaced letters, and longer fragments."""

from collections.abc import Sequence
from itertools import groupby

from textattack_defenses.normalization.tokens import Token
from textattack_defenses.normalization.vocabulary import Vocabulary
from textattack_defenses.text.quantities import is_quantity_word

#: The largest number of fragments that `merge_fragments` joins.
MAX_FRAGMENT_COUNT = 5
_MIN_SPACED_LETTER_COUNT = 3
_SPLIT_COST = 5.0
# By length, the cost above which a known word is more likely a fragment.
_MIN_FRAGMENT_COSTS = {2: 7.8, 3: 10.0, 4: 11.5}
_UNKNOWN_FRAGMENT_COST = 18.0
_MAX_FRAGMENT_SALIENCE = 1.0


def find_spaced_runs(tokens: Sequence[Token]) -> dict[int, int]:
    """Find the runs of tokens that may be the letters of spaced words.

    Args:
        tokens: The tokens of a text.

    Returns:
        The end index of each run, by its start index.
    """
    # The first or last letter may be attached to other text, as in "to:w i n" or "w i n!100".
    is_member = [
        token.is_letter
        or (
            _ends_with_letter(token.core)
            and "'" not in token.core
            and _are_letters(tokens[index + 1 : index + 3])
        )
        or (_ends_with_letter(token.core[::-1]) and _are_letters(tokens[max(0, index - 2) : index]))
        for index, token in enumerate(tokens)
    ]
    run_ends = {}
    for is_run, group in groupby(range(len(tokens)), is_member.__getitem__):
        indexes = list(group)
        has_word = any(tokens[i].core.isalpha() or tokens[i].needs_repair for i in indexes)
        if is_run and len(indexes) >= _MIN_SPACED_LETTER_COUNT and has_word:
            run_ends[indexes[0]] = indexes[-1] + 1
    return run_ends


def merge_fragments(tokens: Sequence[Token], vocabulary: Vocabulary) -> tuple[int, str] | None:
    """Join the first tokens if they are more likely one word than several.

    Args:
        tokens: Consecutive tokens.
        vocabulary: The source model.

    Returns:
        The number of tokens and their joined text, or None.
    """
    word_costs, prefix_costs, _ = vocabulary.trie
    word, separate_cost, merged = "", 0.0, None
    for count, token in enumerate(tokens, start=1):
        letters = token.letters
        word += letters
        if not letters or word not in prefix_costs:
            break
        if count > 1 and not token.text.lower().startswith(token.core):
            break
        separate_cost += vocabulary.get_plain_cost(letters, _UNKNOWN_FRAGMENT_COST)
        is_likely = word_costs.get(word, separate_cost) + _SPLIT_COST + count < separate_cost
        if count > 1 and len(word) > 2 and is_likely and _are_fragments(tokens[:count], vocabulary):
            text = "".join(token.text for token in tokens[:count])
            source = "".join(token.core for token in tokens[:count])
            merged = count, text if source == word else text.lower().replace(source, word, 1)
        if not token.text.lower().endswith(token.core):
            break
    return merged


def _ends_with_letter(core: str) -> bool:
    return len(core) > 2 and core[-1].isalpha() and not core[-2].isalpha()


def _are_letters(tokens: Sequence[Token]) -> bool:
    return len(tokens) == 2 and all(token.is_letter and token.core.isalpha() for token in tokens)


def _are_fragments(tokens: Sequence[Token], vocabulary: Vocabulary) -> bool:
    """Test that some token is unlikely as a word, and that none is a unit or indicates a class."""
    fragments = [token.letters for token in tokens]
    if any(
        is_quantity_word(fragment, follows_quantity=False)
        and len(fragment) < 4
        and fragment != "one"
        for fragment in fragments
    ):
        return False
    if not all(map(vocabulary.is_known, fragments)):
        return True
    if any(
        len(fragment) > 2 and vocabulary.saliences.get(fragment, 0) > _MAX_FRAGMENT_SALIENCE
        for fragment in fragments
    ):
        return False
    if tokens[-1].text[0].isupper() and not tokens[0].text.isupper():
        return False
    return any(_is_unlikely_word(fragment, vocabulary) for fragment in fragments)


def _is_unlikely_word(word: str, vocabulary: Vocabulary) -> bool:
    if len(word) == 1:
        return word not in "ai"
    cost = vocabulary.get_plain_cost(word, _UNKNOWN_FRAGMENT_COST)
    return cost > _MIN_FRAGMENT_COSTS.get(len(word), _UNKNOWN_FRAGMENT_COST)
