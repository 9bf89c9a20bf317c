"""Every host's kernels give the model's logits, with the same bits in any batch."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import tiny_models, toys
from textattack_defenses.neural import batching, host_kernels, kernels, precision
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.context import use_precision

TEXTS = [text for text, _ in toys.TEST[:8]] + ["", "a", "a [PAD] film", ("good", "a bad film")]


def set_instructions(monkeypatch, *names):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(names, True))


@pytest.fixture(scope="module")
def wide_victim():
    return tiny_models.build_wide_victim()


@pytest.mark.parametrize(
    ("instructions", "uses_onednn"), [(["avx2"], False), (["avx2", "avx512_f"], True)]
)
def test_host_selects_exact_kernel(wide_victim, monkeypatch, instructions, uses_onednn):
    set_instructions(monkeypatch, *instructions)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        logits = wide_victim.logits(TEXTS)
    expected = tiny_models.compute_reference_logits(wide_victim.model, wide_victim.tokenizer, TEXTS)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    names = {event.name for event in profile.events()}
    assert ("mkldnn::_linear_pointwise" in names) == (
        uses_onednn and wide_victim.model.device.type == "cpu"
    )


@pytest.mark.parametrize("precision_name", ["exact", "fastest"])
@settings(max_examples=10)
@given(st.lists(st.integers(0, len(TEXTS) - 1), min_size=1, unique=True))
def test_logits_have_same_bits_in_any_batch(wide_victim, precision_name, indices):
    with use_precision(precision_name):
        subset_logits = wide_victim.logits([TEXTS[index] for index in indices])
        np.testing.assert_array_equal(subset_logits, wide_victim.logits(TEXTS)[indices])


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "roberta"])
def test_padded_layout_equals_forward_pass_in_one_attention_call(model_type, monkeypatch):
    model, tokenizer = tiny_models.build_model(model_type), tiny_models.build_tokenizer(model_type)
    victim = HuggingFaceVictim(model, tokenizer)
    batch = victim.encode(TEXTS)
    packed_states = kernels.compute_hidden_states(model.base_model, batch)
    monkeypatch.setattr(kernels, "_PADDED_DEVICE_TYPES", {"cpu"})
    expected = tiny_models.compute_reference_logits(model, tokenizer, TEXTS)
    np.testing.assert_allclose(victim.logits(TEXTS), expected, atol=1e-5)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        padded_states = kernels.compute_hidden_states(model.base_model, batch)
    torch.testing.assert_close(padded_states, packed_states, atol=1e-5, rtol=0)
    names = [event.name for event in profile.events()]
    assert names.count("aten::scaled_dot_product_attention") == model.config.num_hidden_layers


@pytest.mark.parametrize("instructions", [[], ["avx2"]])
def test_int8_linear_is_close_despite_outlier_channel(monkeypatch, instructions):
    set_instructions(monkeypatch, *instructions)
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 32), torch.randn(200, 64)
    inputs[:, 3] *= 40
    linear.weight.data[:, 3] /= 40
    with torch.no_grad():
        errors = precision.Int8Linear(linear, inputs[:100])(inputs[100:]) - linear(inputs[100:])
    assert 0 < errors.abs().mean() < 0.015


@pytest.mark.parametrize(
    ("device", "instructions", "expected"),
    [("cuda", [], "half"), ("cpu", ["avx2"], "int8"), ("cpu", ["neon"], None)],
)
def test_reduced_precision_depends_on_host(monkeypatch, device, instructions, expected):
    set_instructions(monkeypatch, *instructions)
    assert host_kernels.select_reduced_precision(torch.device(device)) == expected


def test_chunked_tokenization_keeps_text_order(monkeypatch):
    monkeypatch.setattr(batching, "_FIRST_CHUNK_SIZE", 2)
    model, tokenizer = tiny_models.build_model(), tiny_models.build_tokenizer()
    expected = tiny_models.compute_reference_logits(model, tokenizer, TEXTS)
    np.testing.assert_allclose(
        HuggingFaceVictim(model, tokenizer).logits(TEXTS), expected, atol=1e-5
    )


@pytest.mark.parametrize("side", ["left", "right"])
def test_backend_tokenization_equals_tokenizer_call(tmp_path, side):
    (tmp_path / "vocab.txt").write_text("\n".join(tiny_models.VOCABULARY))
    tokenizer = transformers.BertTokenizerFast.from_pretrained(tmp_path, truncation_side=side)
    tokenizer(["a film"], padding="max_length", max_length=20)
    actual = batching.tokenize_texts(tokenizer, TEXTS, 7)
    expected = tokenizer(TEXTS, truncation=True, max_length=7)
    for key in ("input_ids", "token_type_ids"):
        assert [tokens[key] for tokens in actual] == expected[key]
