"""The victim contract: the logits of transformers, for a text alone and in any batch."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from textattack.models.wrappers import HuggingFaceModelWrapper

import textattack_defenses as td
from tests.support.tiny_models import build_model, build_tokenizer, compute_reference_logits

MODEL_TYPES = [
    *("albert", "bart", "bert", "camembert", "convbert", "deberta", "deberta-v2", "distilbert"),
    *("electra", "fnet", "gpt2", "llama", "longformer", "modernbert", "mpnet", "qwen2", "qwen3"),
    *("roberta", "t5", "xlm-roberta", "xlnet"),
]
TEXTS = ["a good film", "what a dull story this is to see", "a bad cast", "a [SEP] cast", "good"]
PAIRS = [(TEXTS[1], TEXTS[2]), (TEXTS[0], TEXTS[4]), (TEXTS[2], TEXTS[4])]
VERSION_5_DIRECTORY = Path(__file__).parents[2] / "stored" / "transformers-5"
EXPECTED_OUTPUTS = json.loads((VERSION_5_DIRECTORY / "expected.json").read_text())


@pytest.fixture(scope="module")
def load_tiny_victim(tiny_model):
    def load_victim(model_type):
        # transformers 5 loads a fixed tokenizer class for Qwen2, whichever class was saved.
        if model_type == "qwen2":
            wrapper = HuggingFaceModelWrapper(build_model(model_type), build_tokenizer(model_type))
            return td.load_victim(wrapper)
        return td.load_victim(tiny_model(model_type))

    return load_victim


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize("texts", [TEXTS, PAIRS], ids=["texts", "pairs"])
@pytest.mark.slow
def test_logits_equal_forward_pass_alone_and_batched(load_tiny_victim, model_type, texts):
    victim = load_tiny_victim(model_type)
    expected = compute_reference_logits(build_model(model_type), build_tokenizer(model_type), texts)
    assert np.ptp(expected, axis=0).min() > 1e-2
    np.testing.assert_allclose(victim.logits(texts), expected, atol=1e-4)
    np.testing.assert_allclose([victim.logits([text])[0] for text in texts], expected, atol=1e-4)


WORD_STRATEGY = st.sampled_from(["good", "film", "xyz", "[PAD]", "[SEP]", "[CLS]", "\N{SNOWMAN}"])
TEXT_STRATEGY = st.lists(WORD_STRATEGY, max_size=8).map(" ".join)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@settings(max_examples=3)
@given(st.lists(TEXT_STRATEGY, min_size=3, max_size=5, unique=True))
@pytest.mark.slow
def test_logits_and_features_do_not_depend_on_batch(load_tiny_victim, model_type, texts):
    victim = load_tiny_victim(model_type)
    for compute in (victim.logits, victim.features):
        expected = [compute([text])[0] for text in texts]
        np.testing.assert_allclose(compute(texts), expected, atol=1e-4)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_gradient_matches_finite_difference(load_tiny_victim, model_type):
    victim = load_tiny_victim(model_type)
    victim.model.double()
    output = victim.get_grad("a good film")
    token_id = victim.tokenizer.convert_tokens_to_ids("good")
    gradient = output["gradient"][output["ids"][0].tolist().index(token_id)]
    assert len(output["gradient"]) == output["ids"].shape[1]

    [probabilities] = victim(["a good film"])
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    weight = victim.model.get_input_embeddings().weight
    weight.data[token_id] += torch.tensor(step, device=weight.device)
    [new_probabilities] = victim(["a good film"])
    loss_change = np.log(probabilities.max() / new_probabilities[probabilities.argmax()])
    # The decoder of BART and T5 embeds the text again, and the gradient is the encoder's only.
    if not getattr(victim.model.config, "is_encoder_decoder", False):
        assert loss_change == pytest.approx(gradient @ step, rel=0.05)
    assert loss_change != 0


@pytest.mark.parametrize("model_type", ["bert", "gpt2", "t5", "xlnet", "longformer"])
@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_empty_overlong_and_surrogate_texts_get_logits(load_tiny_victim, model_type):
    logits = load_tiny_victim(model_type).logits(
        ["", "film " * 700, "a film \ud83d", ("\udc00", "a")]
    )
    assert logits.shape == (4, 2)
    assert np.isfinite(logits).all()


def test_decoder_without_padding_token_scores_batches():
    model, tokenizer = build_model("gpt2", pad_token_id=None), build_tokenizer("gpt2")
    model.save_pretrained("decoder")
    tokenizer.save_pretrained("decoder")
    expected = compute_reference_logits(model, tokenizer, TEXTS)
    np.testing.assert_allclose(td.load_victim("decoder").logits(TEXTS), expected, atol=1e-4)


@pytest.mark.parametrize("model_type", EXPECTED_OUTPUTS["logits"])
def test_checkpoint_of_transformers_5_gives_saved_logits(model_type):
    logits = td.load_victim(VERSION_5_DIRECTORY / model_type).logits(EXPECTED_OUTPUTS["texts"])
    np.testing.assert_allclose(logits, EXPECTED_OUTPUTS["logits"][model_type], atol=1e-4)


def test_rope_parameters_that_transformers_4_cannot_express_are_rejected(monkeypatch):
    monkeypatch.setattr("textattack_defenses.compatibility.checkpoints._IS_VERSION_4", True)
    path = Path(shutil.copytree(VERSION_5_DIRECTORY / "modernbert", "model"), "config.json")
    config = json.loads(path.read_text())
    config["rope_parameters"]["full_attention"] |= {"rope_type": "linear", "factor": 4.0}
    path.write_text(json.dumps(config))
    with pytest.raises(td.InputError, match=r"saved by transformers 5.*rope_parameters.*upgrade"):
        td.load_victim("model")


def test_half_precision_checkpoint_runs_in_float32():
    build_model().bfloat16().save_pretrained("model")
    build_tokenizer().save_pretrained("model")
    assert td.load_victim("model").model.dtype == torch.float32
