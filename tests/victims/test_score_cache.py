import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import textattack_defenses as td
from tests.support import tiny_models
from textattack_defenses.errors import ResultWarning
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.context import count_passes, use_precision
from textattack_defenses.victims.score_cache import ScoreCache, use_score_cache

TEXTS = ["a good film", "a dull story", ("a good", "film")]
WRITER_SCRIPT = """
import itertools, pathlib, sys
import numpy as np
from textattack_defenses.victims.score_cache import ScoreCache

class Model:
    get_weights_version = compute_digest = lambda self: "model"

cache, model = ScoreCache(pathlib.Path("cache")), Model()
for start in itertools.count(0, 5):
    texts = list(map(str, range(start, start + 10)))
    cache.get_or_compute(model, None, texts, lambda batch: np.array(batch, float)[:, None])
    if start == 500:
        print(flush=True)
"""


def build_victim():
    victim = HuggingFaceVictim(tiny_models.build_model(), tiny_models.build_tokenizer())
    victim._compute_logits = Mock(wraps=victim._compute_logits)
    return victim


def build_stub_model():
    return Mock(get_weights_version=lambda: "model", compute_digest=lambda: "model")


def parse_numbers(texts):
    return np.array(texts, float)[:, None]


def test_second_victim_computes_only_new_texts():
    with use_score_cache("cache"):
        build_victim().logits(TEXTS[:2])
    victim = build_victim()
    with use_score_cache("cache"), count_passes() as counter:
        logits = victim.logits(TEXTS)
    victim._compute_logits.assert_called_once_with(TEXTS[2:])
    np.testing.assert_array_equal(logits, victim.logits(TEXTS))
    assert counter.total() == len(TEXTS)
    assert b"film" not in b"".join(path.read_bytes() for path in Path("cache").iterdir())


def modify_weights(victim):
    with torch.no_grad():
        victim.model.classifier.bias += 1


@pytest.mark.parametrize(
    "modify",
    [
        modify_weights,
        lambda victim: victim.tokenizer.add_special_tokens({"eos_token": "a"}),
        lambda victim: setattr(victim, "max_length", 30),
    ],
)
def test_modified_victim_misses_cache(modify):
    victim = build_victim()
    with use_score_cache("cache"):
        victim.logits(TEXTS)
    modify(victim)
    with use_score_cache("cache"):
        victim.logits(TEXTS)
    assert victim._compute_logits.call_count == 2


def test_precisions_have_separate_entries():
    victim = build_victim()
    with use_score_cache("cache"):
        with use_precision("int8"):
            approximate = victim.logits(TEXTS)
        assert not np.array_equal(victim.logits(TEXTS), approximate)


def test_cached_long_text_still_warns_of_truncation():
    for _ in range(2):
        with use_score_cache("cache"), pytest.warns(ResultWarning, match="reads only the first"):
            build_victim().logits(["good " * 100])


def test_victim_without_digest_warns_and_is_scored(victim):
    with use_score_cache("cache"), pytest.warns(ResultWarning, match="`cache` has no effect"):
        logits = victim.logits(TEXTS[:2])
    np.testing.assert_array_equal(logits, victim.logits(TEXTS[:2]))


def test_size_is_bounded_and_oldest_entries_are_evicted():
    model, texts = build_stub_model(), list(map(str, range(20_000)))
    with closing(ScoreCache(Path("cache"), max_byte_count=200_000)) as cache:
        for start in range(0, len(texts), 200):
            cache.get_or_compute(model, None, texts[start : start + 200], parse_numbers)
        compute = Mock(wraps=parse_numbers)
        cache.get_or_compute(model, None, ["0", "19999"], compute)
    compute.assert_called_once_with(["0"])
    assert sum(path.stat().st_size for path in Path("cache").iterdir()) < 250_000


@pytest.mark.slow
def test_killed_concurrent_writers_leave_correct_entries():
    command = [sys.executable, "-c", WRITER_SCRIPT]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    for writer in writers:
        with writer:
            assert writer.stdout.readline()
            writer.kill()
    texts, compute = list(map(str, range(500))), Mock()
    with closing(ScoreCache(Path("cache"))) as cache:
        logits = cache.get_or_compute(build_stub_model(), None, texts, compute)
    np.testing.assert_array_equal(logits[:, 0], range(500))


def test_corrupt_file_is_named():
    Path("cache").mkdir()
    Path("cache/scores-1.sqlite").write_text("not a database" * 100)
    with pytest.raises(td.InputError, match=r"scores-1\.sqlite"), use_score_cache("cache"):
        pass


def test_failure_during_use_warns_and_computes():
    with closing(ScoreCache(Path("cache"))) as cache:
        with closing(sqlite3.connect("cache/scores-1.sqlite")) as connection:
            connection.execute("DROP TABLE scores")
        with pytest.warns(ResultWarning, match="no longer used"):
            assert cache.get_or_compute(build_stub_model(), None, ["7"], parse_numbers) == [[7]]
