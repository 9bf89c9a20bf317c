import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.cli.main import main
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

TEXTS, LABELS = map(list, zip(*toys.TEST, strict=True))


@pytest.fixture
def train_cnn(tiny_model):
    options = {"validation": toys.TEST, "vectors": tiny_model(), "batch_size": 8}
    return lambda out, **overrides: td.train_victim("cnn", toys.TRAIN, out, **options | overrides)


def test_noise_is_resampled_per_epoch_and_once_for_validation(train_cnn):
    calls = []
    train_cnn("victim", epochs=3, noise=lambda text, seed: calls.append((text, seed)) or text)
    expected = {text: 3 for text, _ in toys.TRAIN} | dict.fromkeys(TEXTS, 1)
    assert Counter(text for text, _ in calls) == expected
    assert len({seed for _, seed in calls}) == len(calls)


def test_train_victim_learns_from_noisy_texts(train_cnn):
    antonyms = {"good": "bad", "great": "awful", "lovely": "dull"}
    antonyms |= {antonym: word for word, antonym in antonyms.items()}

    def swap_antonyms(text, seed):
        return " ".join(antonyms.get(word, word) for word in text.split())

    result = train_cnn("victim", epochs=10, learning_rate=3e-3, noise=swap_antonyms)
    assert max(result.validation_accuracies) > 0.8
    assert np.equal(result.victim.predict(TEXTS), LABELS).mean() < 0.2


def test_voter_noise_depends_only_on_training_seed(train_cnn, victim):
    noise_functions = [td.noise_of(td.RanMASK(victim)) for _ in range(2)]
    assert len({noise_functions[0](TEXTS[0], seed) for seed in range(10)}) > 5
    first = train_cnn("first", epochs=1, noise=noise_functions[0]).victim
    second = train_cnn("second", epochs=1, noise=noise_functions[1]).victim
    np.testing.assert_allclose(first(TEXTS), second(TEXTS), atol=1e-6)


def test_train_command_uses_mask_token_of_new_victim(files, tiny_model, monkeypatch):
    encoded_texts, encode = [], HuggingFaceVictim.encode

    def record_and_encode(self, texts):
        encoded_texts.extend(texts)
        return encode(self, texts)

    monkeypatch.setattr(HuggingFaceVictim, "encode", record_and_encode)
    arguments = ["train", "--arch", str(tiny_model()), "--train", str(files / "train.csv")]
    assert not main([*arguments, "--epochs", "1", "--noise", "ranmask:rate=0.5", "--out", "victim"])
    assert sum(text.count("[MASK]") == 4 for text in encoded_texts) >= len(toys.TRAIN)
    assert "rate=0.5" in json.loads(Path("victim/victim.json").read_text())["training"]["noise"]


@pytest.mark.parametrize("spec", ["fgws", "rsv+ranmask"])
def test_train_command_rejects_noise_other_than_single_voter(files, capsys, spec):
    arguments = ["train", "--arch", "cnn", "--train", str(files / "train.csv"), "--out", "victim"]
    assert main([*arguments, "--noise", spec, "--synonyms", str(files / "synonyms.json")])
    assert f"{spec} is not a single Voter" in capsys.readouterr().err


def test_train_victim_rejects_defense_as_noise(train_cnn, victim):
    with pytest.raises(td.InputError, match="noise_of"):
        train_cnn("victim", noise=td.RanMASK(victim))
