"""A filter's decision in a verdict, and the precision of a defense's victim."""

import pytest

import textattack_defenses as td
from tests.support import spam

TEXTS = ["win free cash", "see you at home"]


@pytest.mark.parametrize(
    ("label", "rejection_margin", "positive_index", "expected"),
    [
        (1, None, 1, True),
        (0, None, 0, True),
        (0, -1, 1, False),
        (0, 1, 1, True),
        (1, 1, None, None),
    ],
)
def test_text_is_blocked_if_positive_or_rejected(label, rejection_margin, positive_index, expected):
    fields = {"rejection_margin": rejection_margin, "positive_index": positive_index}
    verdict = td.Verdict(label, label, False, 0, (0.5, 0.5), **fields)
    assert verdict.blocked is expected
    assert verdict.to_record(None).get("blocked") is expected


@pytest.mark.parametrize("spec", ["ranmask:rate=0", "sanitize", "threshold+ranmask:rate=0"])
@pytest.mark.parametrize(("label", "expected"), [("spam", [True, False]), ("ham", [False, True])])
def test_defended_filter_blocks_victim_positive_class(spec, label, expected):
    defense = td.build_defense(spec, spam.load_filter(positive_label=label))
    assert [verdict.blocked for verdict in defense.inspect(TEXTS)] == expected


def test_outer_threshold_makes_filter_of_any_defense():
    defense = td.RanMASK(spam.load_filter(), rate=0)
    assert [verdict.blocked for verdict in defense.inspect(TEXTS)] == [None, None]
    verdicts = td.Threshold(defense, positive_label="spam").inspect(TEXTS)
    assert [verdict.blocked for verdict in verdicts] == [True, False]


def test_mixed_precision_reaches_victim_only_if_every_layer_tolerates_it():
    class TolerantLayer(td.Defense):
        tolerates_mixed_precision = True

        def logits(self, texts):
            return self.victim.logits(texts)

    mixed = spam.load_filter(precision="mixed", positive_label="spam")
    assert TolerantLayer(mixed).bare.precision == "mixed"
    for stack in (td.Threshold(TolerantLayer(mixed)), TolerantLayer(td.Threshold(mixed))):
        assert stack.bare.precision == stack.with_precision("mixed").bare.precision == "exact"
    exact = TolerantLayer(spam.load_filter())
    assert td.load_victim(exact, precision="mixed").bare.precision == "mixed"
    assert exact.bare.precision == "exact"
    with pytest.raises(td.InputError, match="precision"):
        spam.load_filter(precision="int4")
