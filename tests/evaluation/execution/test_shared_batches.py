"""Examples that share batches get the records that they get one at a time."""

from unittest.mock import Mock

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import tiny_models, toys
from textattack_defenses.victims.backends import huggingface
from textattack_defenses.victims.shared_scorer import SharedScorer, score_in_shared_batch

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.errors.ResultWarning")


def run_evaluation(threat_model, attack, **options):
    victim = tiny_models.build_wide_victim()
    texts = [text for text, _ in toys.TEST[:6]]
    examples = list(zip(texts, victim.predict(texts), strict=True))
    victim._compute_logits = Mock(wraps=victim._compute_logits)
    report = td.evaluate(
        victim,
        examples,
        defenses="rsv:votes=3,protected=0",
        attacks=attack,
        synonyms=toys.SYNONYMS,
        threat_model=threat_model,
        fresh_seeds=2,
        precision="mixed",
        progress=False,
        **options,
    )
    return report.records, victim._compute_logits.call_count


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["adaptive", "pwws", "pso:population=4,iterations=2"])
def test_shared_batches_give_sequential_records_in_fewer_calls(threat_model, attack, monkeypatch):
    shared_records, shared_call_count = run_evaluation(threat_model, attack)
    monkeypatch.setattr(huggingface, "_CONCURRENT_EXAMPLE_COUNTS", {})
    records, call_count = run_evaluation(threat_model, attack)
    assert shared_records == records
    assert shared_call_count < 0.7 * call_count


def parse_numbers(texts):
    return np.array(texts, float)[:, None]


def test_failing_text_fails_only_its_caller():
    def score_text(text):
        try:
            return score_in_shared_batch("model", parse_numbers, [text]).item()
        except ValueError:
            return None

    scorer = SharedScorer()
    futures = [scorer.submit_call(lambda text=text: score_text(text)) for text in "1x3"]
    for _ in futures:
        scorer.run_until_result()
    assert [future.result(0) for future in futures] == [1, None, 3]


def test_close_unwinds_waiting_functions():
    unwound = []

    def wait_for_score():
        try:
            score_in_shared_batch("model", parse_numbers, ["1"])
        finally:
            unwound.append(True)

    scorer = SharedScorer()
    waiting, finished = scorer.submit_call(wait_for_score), scorer.submit_call(lambda: 5)
    scorer.run_until_result()
    scorer.close()
    assert (waiting.done(), finished.result(0), unwound) == (False, 5, [True])
