"""Pairs from training to logs, under every defense."""

import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.registry import DEFENSES
from textattack_defenses.specs import get_option_names

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


def to_pairs(examples):
    return [(("Was it any use?", text), label) for text, label in examples]


@pytest.mark.slow
def test_defenses_accept_pairs_under_both_settings(tiny_model):
    options = {"vectors": tiny_model(), "epochs": 8, "batch_size": 4, "learning_rate": 0.01}
    victim = td.train_victim("cnn", to_pairs(toys.TRAIN), "cnn", **options).victim
    overrides = {"votes": 3, "positive_label": 1, "training_words": 100, "encoder": tiny_model()}
    specs = []
    for name, defense_class in DEFENSES.items():
        keys = [key for key in overrides if key in get_option_names(defense_class)]
        specs.append(f"{name}:" + ",".join(f"{key}={overrides[key]}" for key in keys))
    report = td.evaluate(
        victim,
        to_pairs(toys.TEST),
        train=to_pairs(toys.TRAIN),
        defenses=specs,
        synonyms=toys.SYNONYMS,
        threat_model=td.ThreatModel({"good": ["bad"], "great": ["awful"], "bad": ["good"]}),
        examples=6,
        out="run",
        progress=False,
    )
    assert len(report.rows) == 2 * (1 + len(DEFENSES))
    assert {(row.examples, row.errors, row.violations) for row in report.rows} == {(6, 0, 0)}
    assert report.row("none", "pwws").fooled > 0
    for record in report.records:
        assert record.perturbed[0] == "Was it any use?"
        assert len(record.on_perturbed.restored or record.perturbed) == 2
