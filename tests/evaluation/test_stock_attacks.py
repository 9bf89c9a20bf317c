"""Stock TextAttack goals and recipes inside `evaluate`."""

from pathlib import Path

import pandas as pd
import pytest
import textattack
from textattack.attack_recipes import TextBuggerLi2018
from textattack.constraints.pre_transformation import RepeatModification
from textattack.goal_functions import TargetedClassification, UntargetedClassification
from textattack.search_methods import GreedySearch

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.writers.terminal import format_report

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


class BlocklistDefense(Defense):
    """Rejects the texts that contain "awful"."""

    def logits(self, texts):
        return self.victim.logits(texts)

    def _inspect(self, texts):
        verdicts = []
        for text, scores in zip(texts, self.victim(texts), strict=True):
            label, score = int(scores.argmax()), 1.0 if "awful" in text else -1.0
            verdicts.append(Verdict(label, label, score > 0, score, tuple(scores.tolist())))
        return verdicts


def run_stock_attack(goal_class, synonyms, test, **options):
    threat_model = td.ThreatModel(synonyms, max_perturbed=None)

    def build_attack(model):
        swap = parts.SynonymSwap(threat_model)
        return textattack.Attack(goal_class(model), [RepeatModification()], swap, GreedySearch())

    options = {"defenses": [], "attacks": {"stock": build_attack}, "settings": "tae"} | options
    return td.evaluate(
        toys.score_sentiment, test, threat_model=threat_model, out="run", progress=False, **options
    )


@pytest.mark.parametrize("is_averaged", [False, True])
@pytest.mark.parametrize("goal_class", [UntargetedClassification, TargetedClassification])
def test_stock_goal_searches_past_rejected_texts(goal_class, is_averaged):
    defense = BlocklistDefense(toys.score_sentiment, reject=True)
    report = run_stock_attack(
        goal_class,
        {"good": ["awful", "poor"], "great": ["awful"]},
        [("a good film", 1), ("a great film", 1), ("great superb awful", 1)],
        defenses={"blocklist": parts.Averaged(defense, 2) if is_averaged else defense},
    )
    continued, blocked, rejected = (
        record for record in report.records if record.defense == "blocklist"
    )
    assert (continued.outcome, continued.perturbed) == ("successful", "a poor film")
    assert (blocked.outcome, blocked.is_robust_as_run, rejected.outcome) == (
        "failed",
        True,
        "skipped",
    )
    logged = pd.read_csv("run/logs/blocklist_stock_tae.csv").result_type
    assert logged.tolist() == ["Successful", "Failed", "Skipped"]


def test_targeted_attack_skips_examples_in_the_target_class():
    report = run_stock_attack(TargetedClassification, toys.SYNONYMS, toys.TEST, worst_case="also")
    row = report.row("none", "stock", "tae")
    # Class 0 is the target. Of the three positive adjectives, only "good" can be flipped.
    assert (row.attacked, row.fooled) == (12, 4)
    assert (row.accuracy_fresh, row.attack_success_rate) == pytest.approx((2 / 3, 1 / 3))
    assert (row.examples, row.excluded, row.clean_accuracy) == (24, 12, 1)
    assert (row.threat_model, row.per_class[0].accuracy_fresh) == ("words, targeted", None)
    logged = pd.read_csv("run/logs/none_stock_tae.csv")
    assert set(logged.result_type[logged.ground_truth_output == 0]) == {"Skipped"}
    assert td.load_run("run").rows == report.rows


def test_targeted_attack_without_eligible_examples_has_no_attacked_accuracy():
    report = run_stock_attack(TargetedClassification, toys.SYNONYMS, [("a bad film", 0)])
    assert report.rows[0].accuracy_fresh is None
    for text in (
        format_report(report),
        *(render_report(report, output_format) for output_format in ("html", "latex")),
    ):
        assert "leave out the examples of its target class" in text


@pytest.mark.skipif(
    (Path(textattack.__file__).parent / "shared" / "intentional_homoglyphs.txt").exists(),
    reason="this TextAttack installation has the file",
)
def test_textbugger_error_names_missing_file():
    with pytest.raises(td.InputError, match=r"homoglyphs\.txt, which TextAttack's wheel does not"):
        td.evaluate(toys.score_sentiment, toys.TEST, defenses=[], attacks=TextBuggerLi2018)
