"""Objectives, and the view of the model that they receive."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

import textattack_defenses as td
from tests.support import tiny_models, toys
from textattack_defenses.cli.main import main
from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.conformance.sample_victim import build_sample_victim
from textattack_defenses.lexicon.sources import load_synonyms
from textattack_defenses.storage import read_json
from textattack_defenses.text.words import TokenizedText, split_words
from textattack_defenses.training.candidates import load_candidates
from textattack_defenses.training.model import build_trainable_model
from textattack_defenses.training.objectives import FloodingObjective, FreeLBObjective
from textattack_defenses.training.substitutions import GradientSubstituter
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

TEXTS = ["it was a good film, from the start", "dull", ("what a cast", "we saw a bad story")]
CNN = build_sample_victim()


def build_model(arch="cnn"):
    """The model is in evaluation mode, so it has no dropout."""
    if arch == "cnn":
        victim = copy.deepcopy(CNN)
    else:
        network = tiny_models.build_model(arch).to(CNN.model.vectors.device)
        victim = HuggingFaceVictim(network, tiny_models.build_tokenizer(arch))
    return build_trainable_model(victim, Examples(()), np.random.default_rng(0), False)


def create_labels(model, labels):
    return torch.tensor(labels, device=model.embeddings.device)


def create_substituter(model, perturbations="words", synonyms=toys.SYNONYMS):
    return GradientSubstituter(model, load_candidates(perturbations, load_synonyms(synonyms)))


@pytest.mark.parametrize("arch", ["cnn", "bert", "roberta", "gpt2", "xlnet", "longformer"])
def test_offsets_equal_to_embedding_difference_replace_word(arch):
    model = build_model(arch)
    batch = model.encode(TEXTS)
    [[old_id], [new_id]] = model.tokenize_words(["good", "awful"])
    offsets = model.create_offsets(batch)
    index = model.get_token_ids(batch[0]).index(old_id)
    offsets[0, index] = (model.embeddings[new_id] - model.embeddings[old_id]).detach()
    expected = model.victim.logits([TEXTS[0].replace("good", "awful"), *TEXTS[1:]])
    assert not np.allclose(expected, model.victim.logits(TEXTS), atol=1e-3)
    np.testing.assert_allclose(model.forward(batch, offsets).detach().cpu(), expected, atol=1e-4)


@given(st.lists(st.lists(st.integers(0, 20), max_size=9), min_size=1, max_size=4))
@settings(max_examples=25)
def test_cnn_convolution_with_zero_offsets_equals_table_lookup(batch):
    model = build_model()
    actual = model.forward(batch, model.create_offsets(batch))
    torch.testing.assert_close(actual, model.forward(batch), atol=1e-4, rtol=1e-4)


@given(st.lists(st.lists(st.integers(2, 20), max_size=9, unique=True), min_size=1, max_size=4))
@settings(max_examples=25)
def test_cnn_sparse_gradients_equal_autograd_through_convolution(batch):
    model = build_model()
    offsets = model.create_offsets(batch).requires_grad_()
    [expected] = torch.autograd.grad(model.forward(batch, offsets).square().sum(), offsets)
    actual = model.compute_gradients(batch, lambda logits: logits.square().sum())
    for index, ids in enumerate(batch):
        rows = index, slice(len(ids))
        torch.testing.assert_close(actual[rows], expected[rows], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("arch", ["cnn", "bert"])
@pytest.mark.parametrize("label", [0, 1])
def test_substituter_picks_largest_first_order_gain(arch, label):
    model, text = build_model(arch), TokenizedText("it was a good film, a dull story")
    synonyms = {"good": ["great", "lovely"], "film": ["movie", "zq"], "dull": ["bad", "awful"]}
    batch = model.encode([text.text])
    offsets = model.create_offsets(batch).requires_grad_()
    logits = model.forward(batch, offsets)[0]
    [[gradients]] = torch.autograd.grad(logits[1 - label] - logits[label], offsets)
    gains = {}
    for word, candidates in synonyms.items():
        [[word_id]] = model.tokenize_words([word])
        gradient = gradients[model.get_token_ids(batch[0]).index(word_id)]
        for candidate in [*candidates, model.unknown_word]:
            [ids] = model.tokenize_words([candidate])
            change = model.embeddings[ids].mean(0) - model.embeddings[word_id]
            gains[text.text.replace(word, candidate)] = (gradient @ change).item()
    substituter = create_substituter(model, synonyms=synonyms)
    actual = substituter.substitute_words([text.text], create_labels(model, [label]), 0.01, 50)
    assert actual == [max(gains, key=gains.get)]
    assert all(parameter.grad is None for parameter in model.module.parameters())


@given(
    st.lists(st.sampled_from([*toys.EDGE_CASE_TEXTS, *TEXTS]), min_size=1, max_size=4),
    st.sampled_from([0.01, 0.25, 1]),
)
@settings(max_examples=25)
def test_substituter_stays_within_candidates_and_rate(texts, rate):
    model = build_model()
    labels = create_labels(model, [0] * len(texts))
    perturbed = create_substituter(model).substitute_words(texts, labels, rate, 4)
    for old, new in zip(map(split_words, texts), map(split_words, perturbed), strict=True):
        changes = [(a.lower(), b.lower()) for a, b in zip(old, new, strict=True) if a != b]
        assert len(changes) <= max(1, int(rate * len(old)))
        assert all(b in (*toys.SYNONYMS[a], model.unknown_word) for a, b in changes)


def test_substituter_ignores_truncated_words():
    model, text = build_model("bert"), "it " * 80 + "good film"
    with pytest.warns(td.ResultWarning, match="reads only the first"):
        result = create_substituter(model).substitute_words([text], create_labels(model, [0]), 1, 4)
    assert result == [text]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("words", "Movie"),
        ("characters", "Flim"),
        ("obfuscation", "F1lm"),
        ("words/characters", "Fim"),
    ],
)
def test_named_candidates_contain_expected_replacement(name, expected):
    assert expected in load_candidates(name, load_synonyms(toys.SYNONYMS)).get_candidates("Film")


@pytest.mark.parametrize(("level", "sign"), [(0, 1), (100, -1)])
def test_flooding_reverses_gradient_below_level(level, sign):
    model = build_model()
    labels, bias = create_labels(model, [1, 0, 0]), model.module.output.bias
    [expected] = torch.autograd.grad(cross_entropy(model(TEXTS), labels), bias)
    [actual] = torch.autograd.grad(FloodingObjective(level=level)(model, TEXTS, labels), bias)
    torch.testing.assert_close(actual, sign * expected)


@pytest.mark.parametrize("arch", ["cnn", "bert"])
def test_freelb_without_perturbation_accumulates_plain_gradient(arch):
    model = build_model(arch)
    labels, batch = create_labels(model, [1, 0, 0]), model.encode(TEXTS)
    loss = cross_entropy(model.forward(batch, model.create_offsets(batch)), labels)
    [expected] = torch.autograd.grad(loss, model.embeddings)
    FreeLBObjective(steps=4, step_size=0, initial_noise=0)(model, TEXTS, labels).backward()
    torch.testing.assert_close(model.embeddings.grad, expected)


@pytest.mark.parametrize(("max_norm", "limit"), [(0.04, 0.04), (None, 0.15)])
def test_freelb_ascends_within_norm_bound(max_norm, limit):
    model, calls = build_model("bert"), []
    labels, forward = create_labels(model, [1, 0, 0]), model.forward
    model.forward = lambda batch, offsets: calls.append(offsets) or forward(batch, offsets)
    FreeLBObjective(steps=6, initial_noise=0, max_norm=max_norm)(model, TEXTS, labels)
    losses = [cross_entropy(forward(model.encode(TEXTS), item), labels).item() for item in calls]
    assert losses[0] < losses[1] < losses[-1]
    norms = calls[-1].flatten(1).norm(dim=1).cpu()
    assert (0.8 * limit < norms).all() and (norms <= limit + 1e-6).all()


@pytest.fixture
def vectors():
    Path("glove.txt").write_text("good 1 0 0\nbad 0 1 0\nfilm 0 0 1\n")
    return "glove.txt"


@pytest.mark.parametrize("objective", ["advtrain", "freelb:steps=2", "flooding", "mine.py"])
def test_train_command_records_objective(files, vectors, objective):
    Path("mine.py").write_text(
        "def objective(model, texts, labels):\n"
        "    return -model(texts).log_softmax(1).gather(1, labels[:, None]).mean()\n"
    )
    synonyms = ["--synonyms", str(files / "synonyms.json")] * (objective == "advtrain")
    options = ["--vectors", vectors, "--objective", objective, "--out", "victim", *synonyms]
    main(["train", "--arch", "cnn", "--train", str(files / "train.csv"), *options])
    expected = {"a": "synonyms.json", "fr": "steps=2", "fl": "level=0.1", "m": "objective"}
    [fragment] = (value for key, value in expected.items() if objective.startswith(key))
    assert fragment in read_json(Path("victim/victim.json"))["training"]["objective"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "free"}, 'objective "free" is not one of advtrain'),
        ({"objective": "freelb:steps=0"}, "steps must be an integer"),
        ({"objective": "advtrain:perturbations=emoji"}, '"emoji" is not one of words'),
        ({"objective": 3}, "`objective` must be a name"),
        ({"objective": lambda model, texts, labels: model(texts)}, "must return a scalar"),
        ({"objective": lambda model, texts, _: model(texts).sum() * np.nan}, "NaN or infinite"),
        ({"checkpoints": "victim/checkpoints"}, "must be outside `out`"),
        ({"checkpoints": "glove.txt"}, "cannot be created"),
    ],
)
def test_train_victim_reports_invalid_option_and_writes_nothing(vectors, options, message):
    with pytest.raises(td.InputError, match=message):
        td.train_victim("cnn", toys.TRAIN, "victim", vectors=vectors, **options)
    assert not Path("victim").exists()


def test_train_victim_resumes_with_best_epoch_and_accuracies(vectors):
    step_counts, interrupts = [], [7]

    def objective(model, texts, labels):
        step_counts[-1] += 1
        if step_counts[-1] in interrupts:
            interrupts.clear()
            raise KeyboardInterrupt
        return cross_entropy(model(texts), labels)

    def train(out):
        step_counts.append(0)
        options = {"vectors": vectors, "batch_size": 16, "checkpoints": "checkpoints"}
        return td.train_victim("cnn", toys.TRAIN, out, objective=objective, **options)

    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    resumed, expected = train("resumed"), train("expected")
    assert step_counts == [7, 3, 9]
    assert resumed.validation_accuracies == expected.validation_accuracies
    np.testing.assert_allclose(resumed.victim(TEXTS), expected.victim(TEXTS), atol=1e-5)
