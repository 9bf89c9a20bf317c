import numpy as np
import pytest
import torch
import transformers

import textattack_defenses as td
from textattack_defenses.neural.batching import batch_by_length
from textattack_defenses.neural.encoders.sentence_encoder import (
    UNIVERSAL_ENCODER,
    UniversalEncoder,
    load_sentence_encoder,
)
from textattack_defenses.neural.language_models.causal import (
    SMALL_LANGUAGE_MODEL,
    load_language_model,
)
from textattack_defenses.neural.training_loop import TrainingSchedule, fit_module


def test_batch_by_length_keeps_padded_size_within_budget():
    assert list(batch_by_length([5, 2, 9, 2, 3], token_budget=9)) == [[1, 3, 4], [0], [2]]


@pytest.mark.parametrize("model_type", ["bert", "electra"])
def test_sentence_encoder_returns_normalized_mean_hidden_state(tiny_model, model_type):
    directory = tiny_model(model_type)
    texts = ["a good film", "what a dull story this is", "a good film"]
    model = transformers.AutoModel.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    with torch.no_grad():
        means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in texts]
    expected = torch.nn.functional.normalize(torch.stack(means))
    np.testing.assert_allclose(load_sentence_encoder(str(directory))(texts), expected, atol=1e-5)


def test_sentence_encoder_uses_tokens_beyond_max_length(tiny_model):
    encoder = load_sentence_encoder(str(tiny_model()))
    first, second = encoder(["film " * 70 + suffix for suffix in "ab"])
    assert not np.allclose(first, second, atol=1e-4)


def test_language_model_scores_equal_separate_forward_passes():
    model = load_language_model(SMALL_LANGUAGE_MODEL)
    words = ["The", "extraordinary", "film", "was", "good"]
    candidates = {0: ["One"], 2: ["movie", "cinematograph", "cinematography"], 4: ["estimable"]}

    def compute_reference_score(position, word):
        context = "".join(f" {context_word}" for context_word in words[:position])
        context_ids = [model.tokenizer.bos_token_id, *model.tokenizer.encode(context)]
        word_ids = model.tokenizer.encode(f" {word}")
        input_ids = torch.tensor([context_ids + word_ids], device=model.network.device)
        with torch.no_grad():
            logits = model.network(input_ids)[0]
        scores = logits[0, len(context_ids) - 1 :].log_softmax(-1)
        return sum(scores[step, token_id].item() for step, token_id in enumerate(word_ids))

    actual = model.compute_log_probabilities(words, candidates)
    for position, row in candidates.items():
        expected = [compute_reference_score(position, word) for word in row]
        assert actual[position] == pytest.approx(expected, abs=1e-3)


def test_fit_module_restores_best_epoch():
    module = torch.nn.Linear(1, 1, bias=False)
    weights, scores = [], iter([0.2, 0.9, 0.5])

    def record_validation():
        weights.append(module.weight.item())
        return next(scores)

    schedule, generator = TrainingSchedule(3, 1, 0.1), np.random.default_rng(0)
    fit_module(
        module,
        lambda _: module.weight.sum(),
        [1, 1],
        schedule,
        generator,
        validate=record_validation,
    )
    assert module.weight.item() == weights[1] != weights[2]


def test_missing_universal_encoder_error_explains_installation(monkeypatch):
    monkeypatch.setenv("TD_USE_PATH", "no-such-directory")
    with pytest.raises(td.InputError, match=r"`use` extra|set TD_USE_PATH"):
        UniversalEncoder(UNIVERSAL_ENCODER)(["a"])


def test_paper_resources_load_local_saved_model(monkeypatch, victim):
    pytest.importorskip("tensorflow_hub")
    import tensorflow as tf

    class LengthEncoder(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
        def __call__(self, texts):
            lengths = tf.cast(tf.strings.length(texts), tf.float32)
            return tf.stack([lengths, tf.fill(tf.shape(lengths), 4.0)], axis=1)

    tf.saved_model.save(LengthEncoder(), "use")
    monkeypatch.setenv("TD_USE_PATH", "use")
    threat_model = td.ThreatModel({"good": ["estimable"]}, resources="paper", min_similarity=0.9)
    np.testing.assert_allclose(threat_model.sentence_encoder(["abc"]), [[0.6, 0.8]], atol=1e-6)
    text = "a good film" + " it is" * 8
    result = td.build_attack("textfooler", victim, threat_model).attack(text, 1)
    assert result.perturbed_text() == text.replace("good", "estimable")
