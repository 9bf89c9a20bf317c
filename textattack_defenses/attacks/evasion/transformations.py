"""Query-free transformations. Each is a deterministic function of the text."""

from collections.abc import Sequence

import numpy as np
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_defenses.attacks.evasion.alignment import MAX_PADDING_WORDS
from textattack_defenses.attacks.evasion.respellings import OPERATORS, choose_item
from textattack_defenses.attacks.evasion.segments import Candidate, Replacement, SegmentedText
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.seeds import derive_seed
from textattack_defenses.text.pairs import Text

OBFUSCATION_NAMES = (*OPERATORS, "joined")
PADDING_NAMES = ("padded", "padded-before", "padded-long")
TRANSFORMATION_NAMES = (*OBFUSCATION_NAMES, *PADDING_NAMES)

_PADDING_TEXT_COUNT = 4


def apply_transformation(name: str, text: Text, padding_texts: Sequence[str] = ()) -> Text:
    """Apply one query-free transformation.

    Args:
        name: One of `TRANSFORMATION_NAMES`.
        text: A single text or a pair.
        padding_texts: The source of padding. It must not be empty for one of `PADDING_NAMES`.

    Returns:
        The transformed text.
    """
    segmented = SegmentedText(text)
    generator = np.random.default_rng(derive_seed("fixed", name, text))
    if name in PADDING_NAMES:
        words: list[str] = []
        for _ in range(MAX_PADDING_WORDS if name == "padded-long" else _PADDING_TEXT_COUNT):
            if len(words) < MAX_PADDING_WORDS:
                words += choose_item(padding_texts, generator).split()
        padding = tuple(words[:MAX_PADDING_WORDS])
        candidate = Candidate(suffix=padding) if name == "padded" else Candidate(prefix=padding)
    elif name == "joined":
        candidate = Candidate(dict.fromkeys(segmented.space_indices, Replacement("")))
    else:
        operator, segments = OPERATORS[name], segmented.segments
        candidate = Candidate(
            {
                index: Replacement("".join(operator(list(segments[index]), 1, generator)))
                for index in segmented.word_indices
            }
        )
    return segmented.render(candidate)


class QueryFreeTransformations(Transformation):
    """Generates one text per query-free transformation.

    Args:
        names: Elements of `TRANSFORMATION_NAMES`.
        padding_texts: The source of padding.
    """

    def __init__(self, names: Sequence[str], padding_texts: Sequence[str] = ()) -> None:
        self.names = names
        self.padding_texts = padding_texts

    def _get_transformations(self, text: AttackedText, _: set[int]) -> list[AttackedText]:
        texts = (
            apply_transformation(name, text.tokenizer_input, self.padding_texts)
            for name in self.names
        )
        return [SplicedText.from_text(new_text, text.column_labels) for new_text in texts]
