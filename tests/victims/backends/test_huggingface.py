"""Hugging Face models that users have customized, wrapped or saved."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import peft
import pytest
import torch
import transformers
from scipy.special import expit
from textattack.models.wrappers import HuggingFaceModelWrapper

import textattack_defenses as td
from tests.support.tiny_models import build_model, build_tokenizer, compute_reference_logits
from textattack_defenses.neural import kernels
from textattack_defenses.victims.context import use_precision

TEXTS = ["a good film", "what a dull story this is to see", "a bad cast"]


def assert_reference_logits(victim, model, texts=TEXTS):
    expected = compute_reference_logits(model, build_tokenizer(model.config.model_type), texts)
    np.testing.assert_allclose(victim.logits(TEXTS), expected, atol=1e-4)


def build_pipeline(model, pipeline_class=transformers.TextClassificationPipeline, **options):
    return pipeline_class(model=model, tokenizer=build_tokenizer(), device="cpu", **options)


def add_forward_hook(model):
    # The mean includes padding, so this model also depends on how a batch is padded.
    layer = model.bert.encoder.layer[0].output
    layer.register_forward_hook(lambda _, __, output: output - output.mean(1, keepdim=True))


def add_pre_hook(model):
    layer = model.bert.encoder.layer[1].intermediate
    layer.register_forward_pre_hook(lambda _, inputs: (-inputs[0],))


def replace_layer(model):
    class NegatedOutput(type(model.bert.encoder.layer[1].output)):
        def forward(self, *inputs):
            return -super().forward(*inputs)

    model.bert.encoder.layer[1].output.__class__ = NegatedOutput


def replace_dropout(model):
    model.bert.encoder.layer[0].output.dropout = torch.nn.Tanh()


def replace_forward(model):
    forward = model.dropout.forward
    model.dropout.forward = lambda inputs: -forward(inputs)


@pytest.mark.parametrize(
    "customize_model",
    [add_forward_hook, add_pre_hook, replace_layer, replace_dropout, replace_forward],
)
def test_customized_model_logits_equal_forward_pass(customize_model):
    model = build_model()
    victim = td.load_victim(HuggingFaceModelWrapper(model, build_tokenizer()))
    stock_logits = victim.logits(TEXTS)
    customize_model(model)
    assert_reference_logits(victim, model)
    assert not np.allclose(victim.logits(TEXTS), stock_logits, atol=1e-2)


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_unmodified_model_uses_packed_path(tiny_model, model_type, monkeypatch):
    victim = td.load_victim(tiny_model(model_type))
    victim.logits(TEXTS)
    monkeypatch.setattr(kernels, "compute_hidden_states", Mock(wraps=kernels.compute_hidden_states))
    victim.logits(TEXTS)
    kernels.compute_hidden_states.assert_called_once()


@pytest.mark.parametrize("problem_type", ["multi_label_classification", "regression"])
@pytest.mark.parametrize(
    "wrap_model", [build_pipeline, lambda model: HuggingFaceModelWrapper(model, build_tokenizer())]
)
def test_multi_label_and_regression_models_are_rejected(problem_type, wrap_model):
    with pytest.raises(td.InputError, match=f'problem_type="{problem_type}"'):
        td.load_victim(wrap_model(build_model(problem_type=problem_type)))


def test_sigmoid_pipeline_is_rejected():
    with pytest.raises(td.InputError, match='function_to_apply="sigmoid"'):
        td.load_victim(build_pipeline(build_model(), function_to_apply="sigmoid"))


def test_single_sigmoid_logit_defines_two_classes():
    model = build_model(id2label={0: "toxic"})
    victim = td.load_victim(build_pipeline(model))
    positive = expit(compute_reference_logits(model, build_tokenizer(), TEXTS))
    np.testing.assert_allclose(victim(TEXTS), np.hstack([1 - positive, positive]), atol=1e-5)
    assert victim.label_names == ("not toxic", "toxic")


def build_lora_model(tiny_model, class_count):
    base = transformers.AutoModelForSequenceClassification.from_pretrained(
        tiny_model(), num_labels=class_count, ignore_mismatched_sizes=True
    )
    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    return peft.get_peft_model(base, config).eval()


@pytest.mark.parametrize("class_count", [2, 3])
def test_adapter_directory_logits_equal_forward_pass(tiny_model, class_count):
    model = build_lora_model(tiny_model, class_count)
    model.save_pretrained("adapter")
    victim = td.load_victim("adapter")
    assert_reference_logits(victim, model)
    assert victim.get_grad(TEXTS[0])["gradient"].any()


def test_peft_pipeline_logits_equal_forward_pass(tiny_model):
    model = build_lora_model(tiny_model, 2)
    assert_reference_logits(td.load_victim(build_pipeline(model)), model)


def test_adapter_without_trained_head_is_rejected(tiny_model):
    transformers.AutoModel.from_pretrained(tiny_model()).save_pretrained("encoder")
    build_tokenizer().save_pretrained("encoder")
    base = transformers.AutoModelForSequenceClassification.from_pretrained("encoder")
    peft.get_peft_model(base, peft.LoraConfig()).save_pretrained("adapter")
    with pytest.raises(td.InputError, match="not a trained classifier"):
        td.load_victim("adapter")


def test_pipeline_subclass_applies_overridden_preprocess():
    class ReversingPipeline(transformers.TextClassificationPipeline):
        def preprocess(self, inputs, **options):
            return super().preprocess(inputs[::-1], **options)

    model = build_model()
    victim = td.load_victim(build_pipeline(model, ReversingPipeline))
    assert_reference_logits(victim, model, [text[::-1] for text in TEXTS])
    assert victim.label_names == ("negative", "positive")


def test_directory_without_tokenizer_is_rejected():
    build_model().save_pretrained("model")
    with pytest.raises(td.InputError, match="model has no tokenizer"):
        td.load_victim("model")


@pytest.mark.parametrize("name", ["cnn/weights.safetensors", "transformer/model.safetensors"])
def test_truncated_weights_error_names_file(name):
    directory = Path(name).parent
    shutil.copytree(Path(__file__).parents[2] / "stored" / "format-1" / directory, directory)
    Path(name).write_bytes(Path(name).read_bytes()[:-50])
    with pytest.raises(td.InputError, match=f"{name} is missing, truncated or corrupt"):
        td.load_victim(directory)


def test_stock_wrapper_moves_cpu_model_to_default_device(monkeypatch):
    # The meta device substitutes for a GPU.
    monkeypatch.setattr("textattack.shared.utils.device", "meta")
    victim = td.load_victim(HuggingFaceModelWrapper(build_model(), build_tokenizer()))
    assert victim.model.device.type == "meta"


@pytest.mark.parametrize("model_type", ["bert", "deberta-v2", "t5"])
def test_int8_logits_are_close_and_independent_of_batch(tiny_model, model_type, monkeypatch):
    monkeypatch.delattr(torch, "ao")
    victim = td.load_victim(tiny_model(model_type))
    exact = victim.logits(TEXTS)
    with use_precision("int8"):
        batched, [unbatched] = victim.logits(TEXTS), victim.logits(TEXTS[:1])
    assert 1e-5 < np.abs(batched - exact).max() < 0.15
    np.testing.assert_allclose(batched[0], unbatched, atol=1e-4)
