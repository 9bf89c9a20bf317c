"""Attack results that can be logged for any text.

TextAttack's results call `langdetect` before they highlight changes, which raises on a text with no
letters. The CSV logger writes the class name, so these classes keep TextAttack's names.
"""

from difflib import SequenceMatcher

from textattack import attack_results
from textattack.shared import AttackedText
from textattack.shared.utils import color_text

from textattack_defenses.attacks.spliced_text import find_changed_positions


def _diff_words(old_words: list[str], new_words: list[str]) -> tuple[list[int], list[int]]:
    """Return the positions of the removed words and those of the added words."""
    if len(old_words) == len(new_words):
        positions = find_changed_positions(old_words, new_words)
        return positions, positions
    opcodes = SequenceMatcher(None, old_words, new_words).get_opcodes()
    edits = [opcode for opcode in opcodes if opcode[0] != "equal"]
    removed = [position for _, start, end, _, _ in edits for position in range(start, end)]
    added = [position for _, _, _, start, end in edits for position in range(start, end)]
    return removed, added


def _highlight_words(text: AttackedText, positions: list[int], color: str, method: str) -> str:
    colored_words = [color_text(text.words[position], color, method) for position in positions]
    colored_text = text.replace_words_at_indices(positions, colored_words)
    return colored_text.printable_text(key_color=("bold", "underline"), key_color_method=method)


class _DiffColorMixin(attack_results.AttackResult):
    def diff_color(self, color_method: str | None = None) -> tuple[str, str]:
        original, perturbed = self.original_result, self.perturbed_result
        old_text, new_text = original.attacked_text, perturbed.attacked_text
        if color_method is None:
            return old_text.printable_text(), new_text.printable_text()
        removed, added = _diff_words(old_text.words, new_text.words)
        return (
            _highlight_words(old_text, removed, original.get_text_color_input(), color_method),
            _highlight_words(new_text, added, perturbed.get_text_color_perturbed(), color_method),
        )


class SuccessfulAttackResult(_DiffColorMixin, attack_results.SuccessfulAttackResult):
    """The result of an attack that reached its goal."""


class FailedAttackResult(_DiffColorMixin, attack_results.FailedAttackResult):
    """The result of an attack that did not reach its goal."""


class SkippedAttackResult(_DiffColorMixin, attack_results.SkippedAttackResult):
    """The result for an example that needs no attack."""
